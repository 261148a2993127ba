//! Adds up the readings of a GPU for as long as their labels, their period and their measure stay the same. Tables
//! then get one account for the whole run, and not each reading.

use std::sync::Arc;

use gputools_core::units::Period;
use gputools_core::{Error, Key, Result};
use la_arena::ArenaMap;

use crate::account::Account;
use crate::gpu_time::Terms;
use crate::groups::Groups;
use crate::meaning::{ALL_TIME, Cover, Entry, Extent, GpuId, Labels, Span};

/// A reading is not split among more periods than this.
pub(crate) const MOST_ROWS: usize = 2_000_000;

pub(crate) fn too_many_rows() -> Error {
    Error::failed(format!(
        "more than {MOST_ROWS} rows; choose a longer period, fewer keys or a shorter span"
    ))
}

pub struct Run {
    pub labels: Arc<Labels>,
    /// All time if there are no periods; `None` for readings outside the chosen time.
    pub period: Option<Span>,
    /// Whether its readings have SM activity.
    pub(crate) has_sms: bool,
    pub account: Account,
}

pub struct Runs {
    every: Option<Period>,
    open: ArenaMap<GpuId, Run>,
    /// The period that was last looked up, as the calendar is slow.
    period: Span,
    /// For each card in MIG mode, the time for which its power has counted.
    powered: Groups<Cover>,
}

impl Runs {
    pub fn new(every: Option<Period>) -> Self {
        Self {
            period: if every.is_some() { (0, 0) } else { ALL_TIME },
            open: ArenaMap::new(),
            powered: Groups::default(),
            every,
        }
    }

    /// A reading is split at the edges of periods. `ended` gets each run that it ends.
    #[inline]
    pub fn add(
        &mut self,
        entry: &Entry<'_>,
        terms: &Terms,
        mut ended: impl FnMut(Run) -> Result<()>,
    ) -> Result<()> {
        let (mut start, end) = match entry.extent {
            // Another logger may have seen a higher peak of memory.
            Extent::Repeat => match entry.reading.time.zip(entry.reading.get(Key::MemoryUsed)) {
                Some((time, _)) => (time.millis().saturating_sub(1), time.millis()),
                None => return Ok(()),
            },
            Extent::Dated(span) => span,
            // An outage belongs to the period in which it ends.
            Extent::Outage(Some((start, end))) => (start.max(end.saturating_sub(1)), end),
            extent => extent.span().unwrap_or_default(),
        };
        loop {
            let period = (entry.extent != Extent::Outside).then(|| self.period_at(start));
            let part = (start, period.map_or(end, |(_, edge)| end.min(edge)));
            if part.1 < end
                && period.is_some_and(|(from, to)| (end - start) / (to - from) > MOST_ROWS as u64)
            {
                return Err(too_many_rows());
            }
            let extent = if let Extent::Dated(_) = entry.extent {
                Extent::Dated(part)
            } else {
                entry.extent
            };
            let card_power = entry.reading.get(Key::CardPower).map(|watts| {
                self.new_card_time(entry, extent)
                    .map(|millis| (watts, millis))
            });
            let has_sms = entry.reading.known().has(Key::Active);
            let new = || Run {
                has_sms,
                labels: entry.labels.clone(),
                period,
                account: Account::default(),
            };
            let run = self.open.entry(entry.labels.gpu).or_insert_with(new);
            if !Arc::ptr_eq(&run.labels, entry.labels)
                || run.period != period
                || run.has_sms != has_sms
            {
                ended(std::mem::replace(run, new()))?;
            }
            run.account.add(entry.reading, extent, terms);
            if let Some((watts, millis @ 1..)) = card_power.transpose()? {
                run.account.add_figure(Key::CardPower, watts, millis);
            }
            if part.1 >= end {
                return Ok(());
            }
            start = part.1;
        }
    }

    #[inline]
    fn period_at(&mut self, time: u64) -> Span {
        if let Some(every) = self
            .every
            .filter(|_| !(self.period.0..self.period.1).contains(&time))
        {
            self.period = every.around(time);
        }
        self.period
    }

    /// The milliseconds of `extent` for which no device of the entry's card has told the card's power yet.
    fn new_card_time(&mut self, entry: &Entry<'_>, extent: Extent) -> Result<u64> {
        let Extent::Dated(span) = extent else {
            return Ok(0);
        };
        let device = entry.labels.names.device();
        let card = [
            device.host,
            device.gpu.split(':').next().unwrap_or_default(),
        ];
        Ok(self.powered.entry(&card, None)?.take(span))
    }

    /// Ends all runs.
    pub fn close(&mut self) -> impl Iterator<Item = Run> + use<> {
        std::mem::take(&mut self.open)
            .into_iter()
            .map(|(_, run)| run)
    }
}
