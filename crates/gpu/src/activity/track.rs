//! Turns a series of short means into the mean by time over a window.
//! Times are microseconds, on any one clock.

use std::collections::VecDeque;

use super::grid::micros;
use super::plan::HINDSIGHT;

/// The share of a window that values must cover.
const LEAST_COVER: f64 = 0.8;

/// One reading of one GPU.
#[derive(Default)]
pub(super) struct Track {
    /// When the current window began.
    start: i64,
    /// The spans that may reach past the end of the current window, each as its start, its end and its mean.
    spans: VecDeque<(i64, i64, f64)>,
    sum: f64,
    covered: i64,
}

impl Track {
    /// A value that is not a number, or is negative, leaves a gap.
    pub(super) fn add(&mut self, from: i64, to: i64, value: Option<f64>) {
        let value = value.filter(|value| value.is_finite() && *value >= 0.0);
        self.spans.extend(value.map(|value| (from, to, value)));
        // Old spans are added up, so that a long window takes no more memory than a short one.
        self.fold(to.saturating_sub(2 * micros(HINDSIGHT)));
    }

    /// Adds up what lies before `time`.
    fn fold(&mut self, time: i64) {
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

    /// Continues at `time` on a clock that may have been set, and keeps what the current window has so far.
    pub(super) fn resume(&mut self, time: i64) {
        self.fold(time);
        self.spans.clear();
        self.start = time;
    }

    /// Ends the window at `time`, and gives its mean if values cover enough of its `length`.
    pub(super) fn close(&mut self, time: i64, length: i64) -> Option<f64> {
        self.fold(time);
        self.start = time;
        let sum = std::mem::take(&mut self.sum);
        let covered = std::mem::take(&mut self.covered) as f64;
        (covered > 0.0 && covered >= LEAST_COVER * length as f64).then(|| sum / covered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_shared_between_the_windows_that_it_spans() {
        let mut track = Track::default();
        for (from, to, value) in [(0, 100, 0.0), (100, 300, 1.0), (300, 400, 0.5)] {
            track.add(from, to, Some(value));
        }
        assert_eq!(track.close(200, 200), Some(0.5));
        assert_eq!(track.close(400, 200), Some(0.75));
    }

    #[test]
    fn a_window_that_is_mostly_uncovered_has_no_mean() {
        let mut track = Track::default();
        track.add(0, 100, Some(0.5));
        track.add(100, 200, Some(f64::NAN));
        assert_eq!(track.close(200, 200), None);
    }

    #[test]
    fn a_window_of_a_week_keeps_only_its_last_seconds() {
        let (mut track, span, count) = (Track::default(), 200_000, 7 * 86_400 * 5);
        for index in 0..count {
            let value = f64::from(index % 4 == 0);
            track.add(index * span, (index + 1) * span, Some(value));
        }
        assert!(track.spans.len() <= 41);
        assert_eq!(track.close(count * span, count * span), Some(0.25));
    }
}
