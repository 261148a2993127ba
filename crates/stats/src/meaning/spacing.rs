//! The time that a reading with no window covers: that since its GPU's last reading, unless that was an outage.

use super::batch::Packed;
use super::cover::Span;

/// So many of the nearest gaps tell what is usual, since an interval may change.
const NEAR: usize = 12;
/// A gap is an outage if it is over this many times the length that 40% of the nearest gaps reach.
/// That is not their median, because two samplers make long and short gaps in turn.
const OUTAGE_FACTOR: u64 = 3;

/// How many of `count` gaps are 40%.
fn quorum(count: usize) -> usize {
    (2 * count).div_ceil(5)
}

fn is_outage(gap: u64, near: impl Iterator<Item = u64> + Clone) -> bool {
    let alike = near.clone().filter(|&other| gap <= OUTAGE_FACTOR * other);
    alike.count() < quorum(near.count())
}

fn median(gaps: impl Iterator<Item = u64>) -> u64 {
    let mut gaps: Vec<u64> = gaps.collect();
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
    pub waiting: Vec<Packed>,
    /// The gaps between the last readings that have left, and the time of the very last.
    gaps: RecentGaps,
    last: Option<u64>,
}

/// Readings in order of time, each with the time that it covers. That is empty where it cannot be told.
#[derive(Default)]
pub(super) struct Spaced {
    pub readings: Vec<(Packed, Span)>,
    /// The times of the readings that came after an outage.
    pub outage_ends: Vec<u64>,
}

impl Spacing {
    /// Takes the waiting readings out. Unless this `is_last`, they go on waiting while no gap is known.
    pub fn take(&mut self, is_last: bool) -> Spaced {
        self.waiting.sort_by_key(Packed::time);
        let groups = || {
            let groups = self.waiting.chunk_by(|a, b| a.time() == b.time());
            groups.filter_map(|group| Some((group.first()?.time()?, group)))
        };
        let times = || groups().map(|(time, _)| time);
        let mut previous = self.last.filter(|&last| times().next() > Some(last));
        let (mut gaps, mut index) = (self.gaps.0.clone(), self.gaps.0.len());
        let all_times = || previous.into_iter().chain(times());
        gaps.extend(
            all_times()
                .zip(all_times().skip(1))
                .map(|(time, next)| next - time),
        );
        let mut spaced = Spaced::default();
        if self.waiting.is_empty() || gaps.is_empty() && !is_last {
            return spaced;
        }
        for (time, group) in groups() {
            let near = around(&gaps, index);
            let length = match previous.map(|previous| time - previous) {
                Some(gap) if !is_outage(gap, near.clone()) => gap,
                Some(_) => {
                    spaced.outage_ends.push(time);
                    median(near)
                }
                None => median(gaps.get(index).copied().into_iter().chain(near).take(NEAR)),
            };
            index += usize::from(previous.is_some());
            previous = Some(time);
            spaced.share_out(group, (time.saturating_sub(length), time));
        }
        gaps.drain(..gaps.len().saturating_sub(NEAR));
        *self = Self {
            waiting: Vec::new(),
            gaps: RecentGaps(gaps),
            last: previous,
        };
        spaced
    }
}

impl Spaced {
    /// Under a coarse clock, readings that follow each other have one time, and share it.
    /// Any others of that time are from another file or sampler, and get all of it, to be found repeats.
    fn share_out(&mut self, group: &[Packed], (start, end): Span) {
        for run in group.chunk_by(|_, next| next.continues) {
            let valued = run.iter().filter(|reading| reading.has_value());
            let agree = valued
                .clone()
                .zip(valued.clone().skip(1))
                .all(|(one, next)| !one.contradicts(next));
            let count = if agree {
                1
            } else {
                valued.clone().count() as u64
            };
            let bound = |index: u64| start + (end - start) * index / count;
            let shares = valued
                .zip(0..count)
                .map(|(&reading, index)| (reading, (bound(index), bound(index + 1))));
            self.readings
                .extend(shares.filter(|(_, share)| share.0 < share.1 || start == end));
            let outages = run.iter().filter(|reading| !reading.has_value());
            self.readings
                .extend(outages.map(|&reading| (reading, (start, end))));
        }
    }
}
