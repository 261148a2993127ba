//! The time that a reading with no window covers: that since its GPU's last reading, unless that was an outage.

use std::sync::Arc;

use gputools_core::{Reading, Result};

use super::batch::Labels;
use super::cover::Span;
use super::readings::{Readings, Slot};

/// So many of the nearest gaps tell what is usual, since an interval may change.
const NEAR: usize = 12;
/// A gap is an outage if it is over this many times the length that 40% of the nearest gaps reach.
/// That is not their median, because two samplers make long and short gaps in turn.
const OUTAGE_FACTOR: u64 = 3;

/// A longer gap than this is an outage, unless it is part of a schedule: an hour, and a minute for a late sampler.
const LONGEST_UNSCHEDULED: u64 = 61 * 60_000;
/// No schedule is slower than once a day, and a day may have 25 hours.
const LONGEST_SCHEDULED: u64 = 25 * 3_600_000;

/// Whether a reading can stand for this gap. A long gap is part of a schedule if three of `gaps` are as long, to a tenth.
fn is_credible(gap: u64, gaps: impl Iterator<Item = u64>) -> bool {
    gap <= LONGEST_UNSCHEDULED
        || gap <= LONGEST_SCHEDULED
            && gaps.filter(|other| other.abs_diff(gap) <= gap / 10).count() >= 3
}

/// How many of `count` gaps are 40%.
fn quorum(count: usize) -> usize {
    (2 * count).div_ceil(5)
}

fn is_outage(gap: u64, near: impl Iterator<Item = u64> + Clone) -> bool {
    let alike = near.clone().filter(|&other| gap <= OUTAGE_FACTOR * other);
    alike.count() < quorum(near.clone().count()) || !is_credible(gap, near.chain([gap]))
}

/// The median of the gaps that are credible, or 0.
fn median(all: impl Iterator<Item = u64> + Clone) -> u64 {
    let mut gaps: Vec<u64> = all
        .clone()
        .filter(|&gap| is_credible(gap, all.clone()))
        .collect();
    gaps.sort_unstable();
    gaps.get(gaps.len().saturating_sub(1) / 2)
        .copied()
        .unwrap_or(0)
}

/// The gaps nearest to the one at `index`, without that one.
fn around(gaps: &[u64], index: usize) -> impl Iterator<Item = u64> + Clone {
    let first = index
        .saturating_sub(NEAR / 2)
        .min(gaps.len().saturating_sub(NEAR + 1));
    let before = gaps.get(first..index).unwrap_or_default();
    let after = gaps.get(index + 1..).unwrap_or_default();
    before.iter().chain(after).take(NEAR).copied()
}

/// The latest gaps between one GPU's readings, in milliseconds.
#[derive(Clone, Default)]
pub(crate) struct RecentGaps(Vec<u64>);

impl RecentGaps {
    /// Adds a gap, and gives the length that 40% of the gaps reach. The next reading is overdue after three times that.
    pub fn interval_after(&mut self, gap: u64) -> Option<u64> {
        self.0.drain(..self.0.len().saturating_sub(NEAR - 1));
        self.0.push(gap);
        if self.0.iter().all(|&other| other == gap) {
            return Some(gap);
        }
        let reached = |length: &u64| {
            self.0.iter().filter(|&gap| gap >= length).count() >= quorum(self.0.len())
        };
        self.0.iter().copied().filter(reached).max()
    }
}

/// One GPU's readings that have a time and no window. They wait until they can be sorted.
#[derive(Default)]
pub(super) struct Spacing {
    waiting: Readings,
    labels: Vec<Arc<Labels>>,
    /// The gaps between the last readings that have left, and the latest time of all that have.
    gaps: RecentGaps,
    last: Option<u64>,
    /// Whether any of those that wait names a holder.
    pub has_holders: bool,
}

/// Readings of one GPU that have the same time.
pub(super) struct Moment<'a> {
    spacing: &'a Spacing,
    pub slots: &'a [Slot],
    /// The time that they cover. It is empty where that cannot be told.
    pub span: Span,
    pub follows_outage: bool,
    /// Whether later readings have left already, so that these come too late to be sorted among them.
    pub is_late: bool,
}

impl<'a> Moment<'a> {
    /// Makes `reading` the one in `slot`, and gives its labels.
    #[inline]
    pub fn load(&self, slot: &Slot, reading: &mut Reading) -> Option<&'a Arc<Labels>> {
        let labels = self.spacing.labels.get(slot.labels as usize)?;
        self.spacing.waiting.load(slot, labels.names.sms, reading);
        Some(labels)
    }
}

impl Spacing {
    /// The memory that waits, counted in readings. Labels take as much as four.
    #[inline]
    pub fn load(&self) -> usize {
        self.waiting.slots.len() + 4 * self.labels.len()
    }

    #[inline]
    pub fn push(&mut self, reading: &Reading, labels: &Arc<Labels>) {
        if !self
            .labels
            .last()
            .is_some_and(|last| Arc::ptr_eq(last, labels))
        {
            self.labels.push(labels.clone());
        }
        self.has_holders |= reading.lists_holder() == Some(true);
        self.waiting.push(reading, self.labels.len() as u32 - 1);
    }

    /// Gives the waiting readings to `take`, in order of time. Unless this `is_last`, they go on waiting while no gap is known.
    pub fn release(
        &mut self,
        is_last: bool,
        mut take: impl FnMut(&Moment<'_>) -> Result<()>,
    ) -> Result<()> {
        self.waiting.slots.sort_by_key(|slot| slot.time);
        let moments = || {
            let moments = self.waiting.slots.chunk_by(|a, b| a.time == b.time);
            moments.filter_map(|slots| Some((slots.first()?.time, slots)))
        };
        let times = || moments().map(|(time, _)| time);
        let mut previous = self.last.filter(|&last| times().next() > Some(last));
        let (mut gaps, mut index) = (self.gaps.0.clone(), self.gaps.0.len());
        let all_times = || previous.into_iter().chain(times());
        gaps.extend(
            all_times()
                .zip(all_times().skip(1))
                .map(|(time, next)| next - time),
        );
        if gaps.is_empty() && !is_last {
            return Ok(());
        }
        for (time, slots) in moments() {
            let near = around(&gaps, index);
            let gap = previous.map(|previous| time - previous);
            let follows_outage = gap.is_some_and(|gap| is_outage(gap, near.clone()));
            let length = match gap {
                Some(gap) if !follows_outage => gap,
                Some(_) => median(near),
                None => median(gaps.get(index).copied().into_iter().chain(near).take(NEAR)),
            };
            index += usize::from(previous.replace(time).is_some());
            let (span, is_late) = ((time.saturating_sub(length), time), Some(time) <= self.last);
            take(&Moment {
                spacing: self,
                slots,
                span,
                follows_outage,
                is_late,
            })?;
        }
        *self = Self {
            gaps: RecentGaps(gaps.split_off(gaps.len().saturating_sub(NEAR))),
            last: previous.max(self.last),
            ..Self::default()
        };
        Ok(())
    }
}
