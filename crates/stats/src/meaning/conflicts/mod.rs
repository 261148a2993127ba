//! Notices readings that claim the same time of one GPU and cannot both be true, as when two machines have one name.
//!
//! Such readings may lie far apart in the input, so a sample of each GPU's readings is kept, in blocks of time.

mod claim;
mod loggers;

pub(super) use claim::Claim;

use super::cover::SLACK;

/// The readings that are kept of all GPUs together, and the least that one GPU may keep.
const SAMPLE: usize = 1 << 16;
const LEAST_SAMPLE: usize = 64;
/// A block has about so many readings, so that those of two loggers can be compared although their windows are offset.
const BLOCK: u64 = 16;
/// In a log that is out of order, a longer time since the reading before says nothing of the interval.
const LONGEST_STEP: u32 = 60_000;
/// A logger may take several readings within the second that its times are rounded to.
const SECOND: u32 = 1000;

/// How many of a GPU's readings have a fault.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Amount {
    None,
    Strays,
    OverOnePercent,
}

/// How pairs of readings of one time differ.
#[derive(Clone, Copy, Default)]
struct Differences {
    /// Those that cannot both be true.
    certain: u64,
    /// Those that may only have been taken at slightly different moments, by whether the later is lower or higher.
    lower: u64,
    higher: u64,
    alike: u64,
}

impl Differences {
    fn add(&mut self, earlier: &Claim, later: &Claim, may_be_timing: bool) {
        match may_be_timing && !earlier.kind.is_of_another_size(later.kind) {
            _ if !later.differs_from(earlier) => self.alike += 1,
            false => self.certain += 1,
            true if later.value < earlier.value => self.lower += 1,
            true => self.higher += 1,
        }
    }

    /// Timing errs now and then, and in both directions. It does not explain that most pairs differ in one direction, if at least `least` do.
    fn unexplained(&self, least: u64) -> u64 {
        let doubtful = self.lower + self.higher;
        let is_biased = self.lower.min(self.higher) * 10 <= doubtful
            && doubtful > self.alike
            && doubtful >= least;
        self.certain + if is_biased { doubtful } else { 0 }
    }
}

#[derive(Default)]
pub(super) struct Conflicts {
    /// Whether any of the GPU's readings is chosen.
    pub is_chosen: bool,
    /// Whether readings with no UUID have been taken for those of a logger that is faster than its clock.
    pub has_coarse_clock: bool,
    readings: u64,
    /// How many of them may have claimed time that another had.
    overlapping: u64,
    /// The differences between readings that come in a row.
    in_a_row: Differences,
    /// The first of the readings that have the latest one's time, and whether uncovered time lies before its window.
    latest: Option<Claim>,
    follows_gap: bool,
    /// The greatest time so far.
    newest: u64,
    sample: Vec<Claim>,
    /// The times in the sample at which a reading with no window came too late to be sorted, and has not counted.
    dropped: Vec<u64>,
    /// Blocks begin at this time, and their length is 2 to this power.
    blocks: Option<(u64, u32)>,
    /// A block is in the sample if its number has none of these bits.
    skipped: u64,
}

impl Conflicts {
    /// Adds a reading that has a window. `gpus` is how many GPUs share the room for samples.
    #[inline]
    pub fn add_window(&mut self, claim: Claim, overlaps: bool, gpus: usize) {
        self.count(&claim, overlaps);
        match self.latest.filter(|latest| claim.is_beside(latest)) {
            // Rounded times pile windows up behind a gap. Unless they are copies, they are of that gap.
            Some(latest) if self.follows_gap && claim.value != latest.value => {
                self.in_a_row.certain += 1
            }
            Some(latest) => self.in_a_row.add(&latest, &claim, claim.kind.has_uuid()),
            None => {
                self.follows_gap = self
                    .latest
                    .is_some_and(|latest| latest.end + SLACK < claim.start());
                self.keep(claim, gpus);
            }
        }
    }

    /// Adds a reading that has a time and no window, in the order of the input.
    #[inline]
    pub fn add_moment(&mut self, mut claim: Claim, is_rival: bool, gpus: usize) {
        self.count(&claim, false);
        let has_uuid = claim.kind.has_uuid();
        match self.latest {
            // With a UUID, they are of one card, and share the time. Only series of one scrape can contradict each other.
            Some(latest) if claim.is_beside(&latest) && has_uuid && !is_rival => {}
            Some(latest) if claim.is_beside(&latest) => {
                let is_fast = !is_rival && latest.length <= SECOND;
                self.in_a_row.add(&latest, &claim, has_uuid || is_fast);
                self.has_coarse_clock |= is_fast && claim.value != latest.value;
            }
            latest => {
                let step = latest.map_or(0, |latest| claim.end.saturating_sub(latest.end));
                claim.length = step.try_into().unwrap_or(0);
                self.keep(claim, gpus);
            }
        }
    }

    /// Of readings with no time, only the series of one scrape are known to claim the same moment.
    pub fn add_undated(&mut self, is_rival: bool) {
        self.readings += 1;
        self.in_a_row.certain += u64::from(is_rival);
    }

    pub fn add_dropped(&mut self, time: u64) {
        if self.is_sampled(time) && self.dropped.len() < self.sample.len() {
            self.dropped.push(time);
        }
    }

    #[inline]
    fn count(&mut self, claim: &Claim, overlaps: bool) {
        self.readings += 1;
        self.overlapping += u64::from(overlaps || claim.end <= self.newest);
        self.newest = self.newest.max(claim.end);
    }

    #[inline]
    fn is_sampled(&self, time: u64) -> bool {
        let (origin, power) = self.blocks.unwrap_or_default();
        (time.wrapping_sub(origin) >> power) & self.skipped == 0
    }

    #[inline]
    fn keep(&mut self, claim: Claim, gpus: usize) {
        self.latest = Some(claim);
        if self.blocks.is_none() && claim.length > 0 {
            let length = if claim.kind.has_window() {
                claim.length
            } else {
                claim.length.min(LONGEST_STEP)
            };
            self.blocks = Some((
                claim.start(),
                (BLOCK * u64::from(length)).next_power_of_two().ilog2(),
            ));
        }
        if self.is_sampled(claim.end) && self.skipped < u64::MAX {
            self.sample.push(claim);
            if self.sample.len() >= (SAMPLE / gpus.next_power_of_two()).max(LEAST_SAMPLE) {
                self.halve_sample();
            }
        }
    }

    #[cold]
    fn halve_sample(&mut self) {
        // Readings that come in descending order tell no interval.
        self.blocks.get_or_insert((0, SECOND.ilog2()));
        self.skipped = self.skipped << 1 | 1;
        let (mut sample, mut dropped) = (
            std::mem::take(&mut self.sample),
            std::mem::take(&mut self.dropped),
        );
        sample.retain(|claim| self.is_sampled(claim.end));
        dropped.retain(|&time| self.is_sampled(time));
        (self.sample, self.dropped) = (sample, dropped);
    }

    /// `found` readings of the sample have a fault, and `known` others.
    fn amount(&self, found: u64, known: u64) -> Amount {
        // Of a partial sample, one or two may be strays that it happens to have.
        let estimate = match self.skipped == 0 || found > 2 {
            true => found * self.readings / self.sample.len().max(1) as u64,
            false => 0,
        };
        match estimate.min(self.overlapping) + known {
            count if count * 100 > self.readings => Amount::OverOnePercent,
            0 if found == 0 => Amount::None,
            _ => Amount::Strays,
        }
    }

    /// The readings that disagree with others, and those that have been dropped although they repeat none.
    pub fn judge(&self) -> (Amount, Amount) {
        let mut sample = match self.overlapping {
            0 => Vec::new(),
            _ => self.sample.clone(),
        };
        sample.sort_by_key(|claim| claim.end);
        let has_lengths = sample.iter().any(|claim| claim.length > 0);
        let (mut apart, mut single) = (Differences::default(), Vec::new());
        for claims in sample.chunk_by(|a, b| a.end == b.end) {
            let [first, others @ ..] = claims else {
                continue;
            };
            single.extend(others.is_empty().then_some(first.end));
            for claim in others.iter().filter(|claim| claim.is_beside(first)) {
                let has_uuids = first.kind.has_uuid() && claim.kind.has_uuid();
                // The first readings of two loggers do not tell whether those have one interval.
                if claim.length.min(first.length) > 0 || !has_lengths {
                    apart.add(first, claim, has_uuids);
                }
            }
        }
        // A load that begins within a second makes a fast logger's readings differ in one direction.
        let least = if self.has_coarse_clock { 4 } else { 1 };
        let lost = self
            .dropped
            .iter()
            .filter(|time| single.binary_search(time).is_ok())
            .count();
        let disagreeing = apart
            .unexplained(1)
            .max(loggers::count_offset_conflicts(sample) as u64);
        (
            self.amount(disagreeing, self.in_a_row.unexplained(least)),
            self.amount(lost as u64, 0),
        )
    }
}
