//! Gathers readings by GPU and period, and decides when a period has closed.

use std::time::{Duration, Instant};

use gputools_core::record::Output;
use gputools_core::units::Time;
use gputools_core::{Error, Result, os};
use gputools_log::{Metric, Pause, Reading, Rejection};
use gputools_stats::Summary;

use super::spill::Spill;
use super::summary::Lines;
use crate::fields::{self, SummaryRecord};
use crate::options::Options;

/// Once the summaries take more memory than this, they are moved to a file.
const MOST_BYTES: u64 = 64 << 20;
/// The shortest silence that counts as a pause of live input. A pipe from zcat runs empty too, but not for so long.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
/// Input also counts as live if it gives recent readings for this long. Many live hosts together leave
/// no pause, and no log takes so long.
const LEAST_FLOW: Duration = Duration::from_secs(5);

pub struct Gathered {
    /// The length of a period, in milliseconds. A summary with no periods has only period 0.
    length: Option<u64>,
    metrics: Vec<Metric>,
    summary: Summary,
    newest: Option<Time>,
}

pub struct Periods<'a> {
    gathered: Gathered,
    spill: Spill,
    most_bytes: usize,
    lines: Lines<'a>,
    /// `Some` if there was a pause since the last reading, and `Some(true)` if it was a long one.
    paused: Option<bool>,
    /// Since when all readings have been dated within the last minute.
    recent_since: Option<Instant>,
    is_live: bool,
    warned: bool,
}

impl Gathered {
    #[inline]
    pub fn put(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        let period = match (self.length, reading.time) {
            (None, _) => 0,
            (Some(length), Some(time)) => time.millis() / length.max(1),
            (Some(_), None) => {
                return Err(Rejection::Shared(Error::failed(
                    "--every leaves out readings that have no time; use --summary for those",
                )));
            }
        };
        reading.device.check_length().map_err(Rejection::Line)?;
        self.newest = self.newest.max(reading.time);
        Ok(self
            .summary
            .add(&reading.device.names(), period, reading, &self.metrics)?)
    }
}

impl<'a> Periods<'a> {
    pub fn new(options: &'a Options, output: Output) -> Result<Self> {
        let chosen = options.common.fields(fields::SUMMARY, &[])?;
        Ok(Self {
            gathered: Gathered {
                length: options.every,
                metrics: chosen
                    .iter()
                    .filter_map(|field| fields::metric(field.name))
                    .collect(),
                summary: Summary::default(),
                newest: None,
            },
            spill: Spill::default(),
            most_bytes: os::address_space().map_or(MOST_BYTES, |limit| MOST_BYTES.min(limit.0 / 8))
                as usize,
            lines: Lines::new(options, output),
            paused: None,
            recent_since: None,
            is_live: false,
            warned: false,
        })
    }

    pub fn has_periods(&self) -> bool {
        self.gathered.length.is_some()
    }

    pub fn fork(&self) -> Gathered {
        Gathered {
            metrics: self.gathered.metrics.clone(),
            summary: Summary::default(),
            ..self.gathered
        }
    }

    pub fn join(&mut self, mut part: Gathered) -> Result<()> {
        self.gathered.newest = self.gathered.newest.max(part.newest);
        part.summary
            .take()
            .iter()
            .try_for_each(|row| self.gathered.summary.add_row(row))?;
        self.settle()
    }

    #[inline]
    pub fn put(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        if let Some(was_long) = self.paused.take().or(self.is_live.then_some(false)) {
            self.judge(reading.time, was_long);
        }
        self.gathered.put(reading)?;
        Ok(self.settle()?)
    }

    /// Decides whether the input is live. A pause alone is not enough: the reading after it must be the
    /// newest so far, and recent.
    fn judge(&mut self, time: Option<Time>, after_long_pause: bool) {
        let age = time
            .zip(Time::now())
            .map(|(time, now)| now.millis().abs_diff(time.millis()));
        if age.is_some_and(|age| age > 60_000) {
            (self.is_live, self.recent_since) = (false, None);
        } else if age.is_some() && time > self.gathered.newest {
            let flow = self.recent_since.get_or_insert_with(Instant::now).elapsed();
            self.is_live |= after_long_pause || flow >= LEAST_FLOW;
        }
    }

    #[inline]
    fn settle(&mut self) -> Result<()> {
        let summary = &mut self.gathered.summary;
        if summary.is_late() && !std::mem::replace(&mut self.warned, true) {
            os::report(&Error::failed(
                "a reading came after its period was printed, so that may have two lines; sort the input",
            ));
        }
        match summary.bytes() > self.most_bytes {
            true => self.spill.add(summary.take()),
            false => Ok(()),
        }
    }

    /// A log may come in any order, so only live input closes periods before its end.
    pub fn pause(&mut self, pause: Pause<'_>) -> Result<()> {
        if self.is_live && self.gathered.summary.has_ended() {
            self.print(false)?;
        }
        if self.has_periods() && !self.is_live && self.gathered.newest.is_some() {
            self.paused = Some(self.paused == Some(true) || pause.lasts(LEAST_PAUSE));
        }
        Ok(())
    }

    /// Prints all periods, or all but each GPU's last.
    pub fn print(&mut self, all: bool) -> Result<()> {
        let Gathered {
            summary, length, ..
        } = &mut self.gathered;
        let rows = if all { summary.take() } else { summary.close() };
        for row in std::mem::take(&mut self.spill).with(rows) {
            let row = row?;
            if !all && summary.is_open(&row) {
                summary.add_row(&row)?;
                continue;
            }
            let start = |length: u64, number: u64| Time::from_millis(number.saturating_mul(length));
            let period =
                length.map(|length| (start(length, row.period), start(length, row.period + 1)));
            self.lines.add(SummaryRecord {
                key: row.key,
                period,
                figures: row.figures,
            })?;
        }
        self.lines.print()
    }
}
