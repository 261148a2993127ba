//! Gathers readings by GPU and period, and decides when a period has closed.

use std::collections::BTreeMap;
use std::time::Duration;

use gputools_core::units::Time;
use gputools_core::{Error, Result, os};

use super::Sink;
use super::series::Series;
use super::stats::Stats;
use super::summary::{Printer, Row};
use crate::input::Lull;
use crate::layout::Rejection;
use crate::reading::Reading;

/// Enough for a summary of the most GPUs, each with every bin of an H100 in use.
const MOST_BYTES: usize = 1300 << 20;
/// From here on, periods that seem closed are printed to make room.
const CROWDED_BYTES: usize = 256 << 20;
/// Input that rests this long is live, not a log that is being unpacked.
const LULL: Duration = Duration::from_millis(250);

/// One GPU's periods, by their numbers. A plain summary has only period 0.
#[derive(Default)]
struct Open {
    /// The one that had the latest reading.
    current: Option<(u64, Stats)>,
    others: BTreeMap<u64, Stats>,
    /// The first and the last that have been printed.
    printed: Option<(u64, u64)>,
}

pub struct Periods<'a> {
    /// In milliseconds.
    length: Option<u64>,
    gpus: Series<Open>,
    printer: Printer<'a>,
    bytes: usize,
    latest: Option<Time>,
    /// Whether some GPU has gone on to another period.
    any_superseded: bool,
    warned: bool,
}

impl<'a> Periods<'a> {
    pub fn new(every: Option<Duration>, printer: Printer<'a>) -> Self {
        Self {
            length: every.map(|every| every.as_millis().try_into().unwrap_or(u64::MAX)),
            gpus: Series::default(),
            printer,
            bytes: 0,
            latest: None,
            any_superseded: false,
            warned: false,
        }
    }

    /// Prints all periods, or all but each GPU's last.
    fn close(&mut self, all: bool) -> Result<()> {
        let mut rows = Vec::new();
        for (id, open) in self.gpus.iter_mut() {
            open.others.extend(open.current.take());
            open.current = if all { None } else { open.others.pop_last() };
            for (number, stats) in std::mem::take(&mut open.others) {
                self.bytes = self.bytes.saturating_sub(stats.bytes());
                let (first, last) = open.printed.unwrap_or((number, number));
                open.printed = Some((first.min(number), last.max(number)));
                let period = self.length.map(|length| {
                    let start = number * length;
                    (start, start.saturating_add(length))
                });
                let id = id.clone();
                rows.push(Row { id, period, stats });
            }
        }
        self.any_superseded = false;
        self.printer.print(rows)
    }

    #[cold]
    fn make_room(&mut self) -> Result<()> {
        if self.any_superseded {
            self.close(false)?;
        }
        if self.bytes > MOST_BYTES {
            return Err(Error::failed(
                "too many different values to keep; split the input by host",
            ));
        }
        Ok(())
    }
}

impl Sink for Periods<'_> {
    fn put(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        let number = match (self.length, reading.time) {
            (None, _) => 0,
            (Some(length), Some(time)) => time.millis() / length.max(1),
            (Some(_), None) => {
                return Err(Rejection::Shared(Error::failed(
                    "--every leaves out readings that have no time; use --summary for those",
                )));
            }
        };
        let open = self.gpus.entry(&reading.place, reading.sms)?;
        if open
            .current
            .as_ref()
            .is_none_or(|(current, _)| *current != number)
        {
            self.any_superseded |= open.current.is_some();
            open.others.extend(open.current.take());
            let stats = open.others.remove(&number).unwrap_or_else(|| {
                self.bytes += size_of::<Stats>();
                Stats::default()
            });
            open.current = Some((number, stats));
            let late = open
                .printed
                .is_some_and(|(first, last)| (first..=last).contains(&number));
            if late && !std::mem::replace(&mut self.warned, true) {
                os::report(&Error::failed(
                    "a reading came after its period was printed, so that may have two lines; sort the input",
                ));
            }
        }
        if let Some((_, stats)) = &mut open.current {
            let before = stats.bytes();
            stats.add(reading);
            self.bytes += stats.bytes() - before;
        }
        self.latest = reading.time;
        if self.bytes > CROWDED_BYTES {
            self.make_room().map_err(Rejection::Fatal)?;
        }
        Ok(())
    }

    /// A log may come in any order, so only live input closes periods before its end.
    fn pause(&mut self, lull: Lull<'_>) -> Result<()> {
        let recent = self.latest.is_some_and(Time::is_recent);
        if self.any_superseded && (recent || lull(LULL)) {
            self.close(false)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.close(true)
    }
}
