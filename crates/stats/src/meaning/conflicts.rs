//! Notices readings that claim the same time of one GPU and cannot both be true, as when two machines have one name.
//!
//! Such readings may lie far apart in the input, so a sample of each GPU's readings is kept, in blocks of time.

use gputools_core::{Key, Reading};

use super::cover::{SLACK, Span};

/// The readings that are kept of all GPUs together, and the least that one GPU may keep.
const SAMPLE: usize = 1 << 16;
const LEAST_SAMPLE: usize = 96;
/// A block has at least so many readings, so that those of two loggers can be compared although their windows are offset.
const BLOCK: u64 = 16;
/// No more loggers of one GPU than this are compared with each other.
const MOST_LOGGERS: usize = 8;
/// Ratios are kept in so many parts.
const PARTS: f64 = 10_000.0;

/// What is kept of a reading.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    end: u64,
    length: u32,
    value: u16,
    /// Whether the value is utilization, and not SM activity.
    is_utilization: bool,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Window,
    /// The UUID proves that it is of one card, so only a reading of the very same window can contradict it.
    WindowOfCard,
    /// It has no window, and has been sorted among the others.
    Sorted,
    /// It has no window, came too late to be sorted, and has not counted.
    Dropped,
}

/// Whether two loggers of one card could give these amounts of work in `time`. They round, and may read other sources.
fn are_close(one: f64, other: f64, time: f64) -> bool {
    (one - other).abs() <= 0.005 * time + 0.04 * one.max(other)
}

impl Claim {
    #[inline]
    pub fn of(reading: &Reading, (start, end): Span, kind: Kind) -> Self {
        let active = reading.get(Key::Active);
        Self {
            length: (end - start).try_into().unwrap_or(u32::MAX),
            value: (active.or(reading.get(Key::Busy)).unwrap_or(0.0) * PARTS + 0.5) as u16,
            is_utilization: active.is_none(),
            end,
            kind,
        }
    }

    fn start(&self) -> u64 {
        self.end - u64::from(self.length)
    }

    fn ratio(&self) -> f64 {
        f64::from(self.value) / PARTS
    }

    fn has_window(&self) -> bool {
        matches!(self.kind, Kind::Window | Kind::WindowOfCard)
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        self.is_utilization == other.is_utilization && !are_close(self.ratio(), other.ratio(), 1.0)
    }

    /// Whether both state the same window, and differ.
    #[inline]
    fn contradicts(&self, other: &Self) -> bool {
        self.end == other.end
            && self.has_window()
            && other.has_window()
            && u64::from(self.length.abs_diff(other.length)) <= SLACK + u64::from(self.length) / 100
            && self.differs_from(other)
    }
}

/// How many of a GPU's readings have a fault.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Amount {
    None,
    Strays,
    OverOnePercent,
}

#[derive(Default)]
pub(super) struct Conflicts {
    /// Whether any of the GPU's readings is chosen.
    pub is_chosen: bool,
    readings: u64,
    /// How many of them have claimed time that another had, and how many are known to contradict that.
    overlapping: u64,
    contradicting: u64,
    latest: Option<Claim>,
    sample: Vec<Claim>,
    /// Blocks begin at this time, and their length is 2 to this power.
    blocks: (u64, u32),
    /// A block is in the sample if its number has none of these bits.
    skipped: u64,
}

impl Conflicts {
    /// `gpus` is how many GPUs share the room for samples.
    #[inline]
    pub fn add(&mut self, claim: Claim, overlaps: bool, gpus: usize) {
        self.readings += 1;
        self.overlapping += u64::from(overlaps);
        match self.latest.replace(claim) {
            Some(latest) => self.contradicting += u64::from(claim.contradicts(&latest)),
            None => {
                self.blocks = (
                    claim.start(),
                    (BLOCK * u64::from(claim.length))
                        .next_power_of_two()
                        .ilog2(),
                )
            }
        }
        let (origin, power) = self.blocks;
        let is_sampled =
            |claim: &Claim, skipped| (claim.end.wrapping_sub(origin) >> power) & skipped == 0;
        if is_sampled(&claim, self.skipped) {
            if self.sample.len() < (SAMPLE / gpus).max(LEAST_SAMPLE) {
                self.sample.push(claim);
            } else if self.skipped < u64::MAX {
                self.skipped = self.skipped << 1 | 1;
                self.sample.push(claim);
                self.sample.retain(|claim| is_sampled(claim, self.skipped));
            }
        }
    }

    /// Of readings with no time, only the series of one scrape are known to claim the same moment.
    pub fn add_undated(&mut self, is_rival: bool) {
        self.readings += 1;
        self.contradicting += u64::from(is_rival);
    }

    /// Counts readings with no window that differ from another of the same time.
    pub fn add_contradicting(&mut self, count: u64) {
        self.contradicting += count;
    }

    /// `found` readings of the sample have a fault, and `known` of all readings.
    fn amount(&self, found: usize, known: u64) -> Amount {
        // Of a partial sample, one or two may be strays that it happens to have.
        let is_telling = self.skipped == 0 || found > 2;
        let estimate = if is_telling {
            found as u64 * self.readings / self.sample.len().max(1) as u64
        } else {
            0
        };
        match estimate.min(self.overlapping).max(known) {
            count if count * 100 > self.readings => Amount::OverOnePercent,
            0 if found == 0 => Amount::None,
            _ => Amount::Strays,
        }
    }

    /// The readings that disagree with others, and those that have been dropped although they repeat none.
    pub fn judge(&self) -> (Amount, Amount) {
        let mut sample = if self.overlapping > 0 {
            self.sample.clone()
        } else {
            Vec::new()
        };
        sample.sort_by_key(|claim| (claim.end, claim.kind == Kind::Dropped));
        let (mut disagreeing, mut dropped) = (0, 0);
        for claims in sample.chunk_by(|a, b| a.end == b.end) {
            let Some(first) = claims.first() else {
                continue;
            };
            let is_dropped = |claim: &&Claim| claim.kind == Kind::Dropped;
            dropped += claims.iter().filter(is_dropped).count() * usize::from(is_dropped(&first));
            disagreeing += claims
                .iter()
                .filter(|claim| {
                    claim.contradicts(first) || is_dropped(claim) && claim.differs_from(first)
                })
                .count();
        }
        sample.retain(Claim::has_window);
        let disagreeing = disagreeing.max(count_offset_conflicts(sample));
        (
            self.amount(disagreeing, self.contradicting),
            self.amount(dropped, 0),
        )
    }
}

/// Sorts windows into the unbroken sequences that loggers have written, and counts those that another sequence rules out.
fn count_offset_conflicts(mut claims: Vec<Claim>) -> usize {
    claims.sort_by_key(Claim::start);
    let mut sequences: Vec<Vec<Claim>> = Vec::new();
    for claim in claims {
        let goes_on = |last: &Claim| {
            last.end.abs_diff(claim.start()) <= SLACK
                && (last.kind, last.is_utilization) == (claim.kind, claim.is_utilization)
        };
        let recent = sequences.len().saturating_sub(MOST_LOGGERS);
        match sequences
            .iter_mut()
            .skip(recent)
            .find(|sequence| sequence.last().is_some_and(goes_on))
        {
            Some(sequence) => sequence.push(claim),
            None => sequences.push(vec![claim]),
        }
    }
    let conflicts = |(index, later): (usize, &Vec<Claim>)| {
        let earlier = sequences.iter().take(index).rev().take(MOST_LOGGERS);
        earlier
            .filter_map(|earlier| count_conflicts(earlier, later))
            .max()
    };
    sequences.iter().enumerate().filter_map(conflicts).sum()
}

/// The windows of a sequence that reach into `span`.
fn within(sequence: &[Claim], (start, end): Span) -> &[Claim] {
    let from = sequence.partition_point(|claim| claim.end <= start);
    sequence
        .get(from..sequence.partition_point(|claim| claim.start() < end))
        .unwrap_or_default()
}

/// The least and the most work that a sequence allows within `span`. A window does not tell when in it the work was done.
fn work(sequence: &[Claim], (start, end): Span) -> (f64, f64) {
    within(sequence, (start, end))
        .iter()
        .fold((0.0, 0.0), |(least, most), claim| {
            let (length, peak) = (f64::from(claim.length), claim.ratio().max(1.0));
            let all = claim.ratio() * length;
            let inside = (claim.end.min(end) - claim.start().max(start)) as f64;
            (
                least + (all - peak * (length - inside)).max(0.0),
                most + all.min(peak * inside),
            )
        })
}

/// How many windows of `later` cannot be true beside `earlier`. `None` if the two cannot be compared.
fn count_conflicts(earlier: &[Claim], later: &[Claim]) -> Option<usize> {
    let (one, other) = (earlier.first()?, later.first()?);
    let common = (other.start(), earlier.last()?.end.min(later.last()?.end));
    let is_one_card = one.kind == Kind::WindowOfCard && other.kind == Kind::WindowOfCard;
    (common.0 < common.1 && !is_one_card && one.is_utilization == other.is_utilization)
        .then_some(())?;
    // A logger sees a change up to 200 ms late, and utilization lags by up to a second. A span has two ends.
    let lag = if one.is_utilization { 2000.0 } else { 400.0 };
    let disagree = |span: Span| {
        let exceeds = |(least, _): (f64, f64), (_, most): (f64, f64)| {
            least > most + lag && !are_close(least, most + lag, (span.1 - span.0) as f64)
        };
        let (first, second) = (work(earlier, span), work(later, span));
        exceeds(first, second) || exceeds(second, first)
    };
    let (earlier, later) = (within(earlier, common), within(later, common));
    if disagree(common) {
        return Some(later.len());
    }
    let longer = if earlier.len() < later.len() {
        earlier
    } else {
        later
    };
    let spans = longer
        .iter()
        .map(|claim| (claim.start().max(common.0), claim.end.min(common.1)));
    Some(
        spans
            .filter(|&span| disagree(span))
            .map(|span| within(later, span).len())
            .sum(),
    )
}
