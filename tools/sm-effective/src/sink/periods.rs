//! Gathers readings by GPU and period, and decides when a period has closed.

use std::ops::Range;
use std::time::{Duration, Instant};

use gputools_core::record::Output;
use gputools_core::units::Time;
use gputools_core::{Error, Result, os};
use gputools_log::{Pause, Record, Rejection, Sink};
use gputools_stats::{Consumer, Entry, Groups, Run, Runs, Selection, Stage, Terms};

use super::spill::Spill;
use super::summary::Lines;
use crate::fields::SummaryRecord;
use crate::options::Options;

/// The shortest silence that counts as a pause of live input. A pipe from zcat runs empty too, but not for so long.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
/// Input also counts as live if it gives recent readings for this long. Many live hosts together leave
/// no pause, and no log takes so long.
const LEAST_FLOW: Duration = Duration::from_secs(5);

/// Makes a summary of each GPU and period from the stage's entries.
pub struct Summaries {
    runs: Runs,
    pub has_periods: bool,
    rows: Spill,
}

impl Summaries {
    fn keep(rows: &mut Spill, has_periods: bool, run: Run) -> Result<()> {
        rows.add(SummaryRecord {
            period: run.period.filter(|_| has_periods),
            names: run.labels.names.clone(),
            account: run.account,
        })
    }
}

impl Consumer for Summaries {
    #[inline]
    fn take(&mut self, entry: &Entry<'_>) -> Result<()> {
        self.runs.add(entry, &Terms::default(), |run| {
            Self::keep(&mut self.rows, self.has_periods, run)
        })
    }
}

pub struct Periods<'a> {
    pub stage: Stage<Summaries>,
    lines: Lines<'a>,
    /// For each GPU, the starts of the periods that have been printed while the input went on.
    printed: Groups<Option<Range<u64>>>,
    /// `Some` if there was a pause since the last reading, and `Some(true)` if it was a long one.
    paused: Option<bool>,
    /// Since when all readings have been dated within the last minute.
    recent_since: Option<Instant>,
    /// The time of the newest reading.
    newest: Option<Time>,
    is_live: bool,
    warned: bool,
}

impl<'a> Periods<'a> {
    pub fn new(options: &'a Options, output: Output) -> Self {
        let has_periods = options.every.is_some();
        let summaries = Summaries {
            runs: Runs::new(options.every),
            rows: Spill::new(),
            has_periods,
        };
        Self {
            stage: Stage::new(
                Selection {
                    has_periods,
                    ..Selection::default()
                },
                summaries,
            ),
            lines: Lines::new(options, output),
            printed: Groups::up_to(usize::MAX),
            paused: None,
            recent_since: None,
            newest: None,
            is_live: false,
            warned: false,
        }
    }

    #[inline]
    pub fn put(&mut self, record: &Record<'_>) -> Result<(), Rejection> {
        if let Some(was_long) = self.paused.take().or(self.is_live.then_some(false)) {
            self.judge(record.reading.time, was_long);
        }
        self.newest = self.newest.max(record.reading.time);
        self.stage.put(record)
    }

    /// Decides whether the input is live. A pause alone is not enough: the reading after it must be the
    /// newest so far, and recent.
    fn judge(&mut self, time: Option<Time>, after_long_pause: bool) {
        let age = time
            .zip(Time::now())
            .map(|(time, now)| now.millis().abs_diff(time.millis()));
        if age.is_some_and(|age| age > 60_000) {
            (self.is_live, self.recent_since) = (false, None);
        } else if age.is_some() && time > self.newest {
            let flow = self.recent_since.get_or_insert_with(Instant::now).elapsed();
            self.is_live |= after_long_pause || flow >= LEAST_FLOW;
        }
    }

    /// A log may come in any order, so only live input closes periods before its end.
    pub fn pause(&mut self, pause: Pause<'_>) -> Result<()> {
        if self.is_live {
            self.stage.flush()?;
            self.print(false)?;
        } else if self.stage.consumer.has_periods && self.newest.is_some() {
            self.paused = Some(self.paused == Some(true) || pause.lasts(LEAST_PAUSE));
        }
        Ok(())
    }

    /// Prints all periods, or all but each GPU's last.
    pub fn print(&mut self, all: bool) -> Result<()> {
        let Summaries {
            runs,
            rows,
            has_periods,
        } = &mut self.stage.consumer;
        runs.close()
            .try_for_each(|run| Summaries::keep(rows, *has_periods, run))?;
        // A GPU's row is held back until a later one of that GPU comes.
        let mut latest = Groups::<Option<SummaryRecord>>::default();
        for row in rows.take()? {
            let row = row?;
            let ended = if all {
                Some(row)
            } else {
                latest.entry_of(&row.names)?.replace(row)
            };
            let Some(row) = ended else { continue };
            if let Some((start, end)) = row.period {
                let printed = self
                    .printed
                    .entry_of(&row.names)?
                    .get_or_insert(start..start);
                if printed.contains(&start) && !std::mem::replace(&mut self.warned, true) {
                    os::report(&Error::failed(
                        "a reading came after its period was printed, so that may have two lines; sort the input",
                    ));
                }
                printed.end = printed.end.max(end);
            }
            self.lines.add(row)?;
        }
        latest
            .iter_mut()
            .filter_map(|(_, row)| row.take())
            .try_for_each(|row| rows.add(row))?;
        self.lines.print()
    }
}
