//! Turns DCGM's stream of short means into the mean over a window of ours.
//! Times are microseconds on the engine's clock.

use std::collections::VecDeque;

/// After a longer gap, values have been lost, and the next one does not speak for all of it.
const LONGEST_SPAN: i64 = 1_500_000;
/// The share of a window that values must cover.
const LEAST_COVER: f64 = 0.8;

/// One field of one GPU.
pub(super) struct Track {
    /// When the open window began, or the watch if that is later.
    start: i64,
    /// The time of the newest value; `None` before the first.
    newest: Option<i64>,
    /// Whether the newest value was a real one.
    flowing: bool,
    /// Values that may reach past the end of the open window: from, to, mean.
    spans: VecDeque<(i64, i64, f64)>,
    sum: f64,
    covered: i64,
}

impl Track {
    /// Values from before `start` are another client's, and are ignored.
    pub(super) fn new(start: i64) -> Self {
        Self {
            start,
            newest: None,
            flowing: false,
            spans: VecDeque::new(),
            sum: 0.0,
            covered: 0,
        }
    }

    /// Goes on under a new watch, keeping what the open window has so far.
    pub(super) fn resume(&mut self, start: i64) {
        self.fold(start);
        *self = Self {
            sum: self.sum,
            covered: self.covered,
            ..Self::new(start)
        };
    }

    /// The first value only marks a time: it is blank, or a mean from before the watch.
    pub(super) fn push(&mut self, time: i64, value: Option<f64>) {
        if time < self.wanted_from() {
            return;
        }
        let span = self.newest.replace(time).zip(value);
        self.flowing = span.is_some();
        if let Some((from, value)) = span {
            let from = from.max(time.saturating_sub(LONGEST_SPAN));
            self.spans.push_back((from, time, value));
        }
    }

    pub(super) fn wanted_from(&self) -> i64 {
        self.newest
            .map_or(self.start, |newest| newest.saturating_add(1))
    }

    pub(super) fn is_flowing(&self) -> bool {
        self.flowing
    }

    /// Whether a value is to be expected that reaches `time`.
    pub(super) fn awaits(&self, time: i64) -> bool {
        self.flowing && self.wanted_from() <= time
    }

    /// Adds up what lies before `time`, so that a long window takes no memory.
    pub(super) fn fold(&mut self, time: i64) {
        while let Some((from, to, value)) = self.spans.pop_front() {
            let overlap = to.min(time).saturating_sub(from.max(self.start)).max(0);
            self.sum += value * overlap as f64;
            self.covered = self.covered.saturating_add(overlap);
            if to > time {
                self.spans.push_front((from.max(time), to, value));
                break;
            }
        }
    }

    /// Ends the window at `time`, and gives its mean if values cover enough of its `length`.
    pub(super) fn close(&mut self, time: i64, length: i64) -> Option<f64> {
        self.fold(time);
        // Do not wait again for a value that is overdue.
        self.flowing &= length == 0 || !self.awaits(time);
        self.start = time;
        let sum = std::mem::take(&mut self.sum);
        let covered = std::mem::take(&mut self.covered) as f64;
        (covered > 0.0 && covered >= LEAST_COVER * length as f64).then(|| sum / covered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn track(values: &[(i64, Option<f64>)]) -> Track {
        let mut track = Track::new(0);
        values
            .iter()
            .for_each(|&(time, value)| track.push(time, value));
        track
    }

    #[test]
    fn a_value_is_shared_between_the_windows_that_it_spans() {
        let mut track = track(&[
            (0, None),
            (100, Some(0.0)),
            (300, Some(1.0)),
            (400, Some(0.5)),
        ]);
        track.fold(150);
        assert_eq!(track.close(200, 200), Some(0.5));
        assert_eq!(track.close(400, 200), Some(0.75));
    }

    #[test]
    fn old_first_and_repeated_values_do_not_count() {
        let (old, new) = (Some(0.9), Some(0.25));
        let mut track = track(&[(-200, old), (-100, old), (0, old), (100, new), (100, old)]);
        assert_eq!(track.close(100, 100), Some(0.25));
    }

    #[test]
    fn a_window_that_is_mostly_uncovered_has_no_mean() {
        let mut track = track(&[(0, None), (100, Some(0.5)), (200, None)]);
        assert_eq!(track.close(200, 200), None);
        track.push(60_000_000, Some(0.5));
        assert_eq!(track.close(60_000_000, 59_999_800), None);
    }
}
