//! The moments of one GPU that have been counted.

use rangemap::RangeSet;

/// Milliseconds since 1970: a start, and an end that is not part of it.
pub type Span = (u64, u64);

pub(crate) const ALL_TIME: Span = (0, u64::MAX);
/// Times and windows are rounded, and read from two clocks. So many milliseconds are neither a gap nor an overlap.
pub(crate) const SLACK: u64 = 5;

#[derive(Default)]
pub(crate) struct Cover {
    closed: RangeSet<u64>,
    /// The latest stretch, which is not among the closed ones yet, as the next reading is likely to extend it.
    open: Span,
    /// How far `open` can grow before it meets another stretch.
    limit: u64,
}

impl Cover {
    /// Adds `span`, and tells how many of its milliseconds are new.
    pub fn take(&mut self, span: Span) -> u64 {
        if self.extend(span) {
            return span.1 - span.0;
        }
        let gaps = self.gaps(span);
        gaps.iter().for_each(|&gap| self.add(gap));
        gaps.iter().map(|(start, end)| end - start).sum()
    }

    /// Adds `span` if it begins where the latest one ended, as most do, and tells whether it did.
    #[inline]
    pub(super) fn extend(&mut self, (start, end): Span) -> bool {
        let goes_on =
            start.abs_diff(self.open.1) <= SLACK && end > self.open.1 + SLACK && end <= self.limit;
        if goes_on {
            self.open.1 = end;
        }
        goes_on
    }

    /// Adds a span that [`gaps`](Self::gaps) has given.
    pub(super) fn add(&mut self, span: Span) {
        let (start, end) = std::mem::replace(&mut self.open, span);
        if start < end {
            let near = start.saturating_sub(SLACK + 1)..end + SLACK + 1;
            let joined = self.closed.overlapping(near).fold(start..end, |all, one| {
                all.start.min(one.start)..all.end.max(one.end)
            });
            self.closed.insert(joined);
        }
        let next = self.closed.overlapping(span.1..u64::MAX).next();
        self.limit = next.map_or(u64::MAX, |next| next.start + SLACK);
    }

    /// The covered parts of `span`, in no order.
    pub fn within(&self, (start, end): Span) -> impl Iterator<Item = Span> {
        let stretches = self
            .closed
            .overlapping(start..end.max(start))
            .map(|stretch| (stretch.start, stretch.end))
            .chain([self.open]);
        let parts = stretches.map(move |(from, to)| (from.max(start), to.min(end)));
        parts.filter(|(from, to)| from < to)
    }

    pub fn millis_within(&self, span: Span) -> u64 {
        self.within(span).map(|(start, end)| end - start).sum()
    }

    /// The parts of `span` that are not covered, in order.
    pub fn gaps(&self, (start, end): Span) -> Vec<Span> {
        let mut taken: Vec<Span> = self.within((start, end)).collect();
        if taken.is_empty() {
            return vec![(start, end)];
        }
        taken.sort_unstable();
        let (mut gaps, mut at) = (Vec::new(), start);
        for (from, to) in taken.into_iter().chain([(end, end)]) {
            gaps.extend((from > at + SLACK).then_some((at, from)));
            at = at.max(to);
        }
        gaps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_what_a_bitmap_counts() {
        const STEP: u64 = 1000;
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut cover, mut bitmap, mut total, mut at) = (Cover::default(), [false; 400], 0, 1);
            for _ in 0..60 {
                at = if random.bool() {
                    at.min(300)
                } else {
                    random.usize(1..300)
                };
                let end = at + random.usize(1..8).pow(random.u32(1..3));
                let span = (at as u64 * STEP, end as u64 * STEP);
                total += cover.take(span);
                bitmap[at..end].fill(true);
                assert_eq!(
                    total / STEP,
                    bitmap.iter().filter(|&&set| set).count() as u64
                );
                at = end;
            }
        }
    }
}
