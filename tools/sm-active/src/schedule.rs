//! When each window ends: on a fixed grid, and never too soon after the one before.

use std::time::{Duration, Instant};

use gputools_gpu::activity::LEAST_INTERVAL;

/// A little under the least interval, so that a run at that interval regains
/// its grid after waking late.
const SHORTEST: Duration = LEAST_INTERVAL.saturating_sub(Duration::from_micros(500));

pub struct Schedule {
    start: Instant,
    interval: Duration,
    end: Option<Instant>,
}

/// The earliest end of a window that began at `mark`.
pub fn earliest(mark: Instant) -> Instant {
    mark + SHORTEST
}

impl Schedule {
    pub fn new(start: Instant, interval: Duration, total: Duration) -> Self {
        Self {
            start,
            interval,
            end: start.checked_add(total),
        }
    }

    pub fn is_over(&self, mark: Instant) -> bool {
        self.end.is_some_and(|end| mark >= end)
    }

    /// When the window that began at `mark` is to end; `None` is never.
    pub fn due(&self, mark: Instant) -> Option<Instant> {
        let point = match (self.grid_point(mark), self.end) {
            // What is left over would be too short for a window of its own.
            (Some(point), Some(end)) if point + LEAST_INTERVAL > end => end,
            (point, end) => point.or(end)?,
        };
        Some(point.max(earliest(mark)))
    }

    /// The first point of the grid that is at least half an interval after `mark`. Points that were
    /// missed in a stall are skipped.
    fn grid_point(&self, mark: Instant) -> Option<Instant> {
        let interval = self.interval.as_nanos().max(1);
        let passed = mark.duration_since(self.start).as_nanos();
        let offset = (passed + interval / 2).div_ceil(interval) * interval;
        self.start
            .checked_add(Duration::from_nanos(offset.try_into().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use gputools_core::units::FOREVER;

    use super::*;

    fn due(interval: u64, total: Duration, mark: u64) -> Option<u128> {
        let start = Instant::now();
        let schedule = Schedule::new(start, Duration::from_millis(interval), total);
        let due = schedule.due(start + Duration::from_millis(mark))?;
        Some((due - start).as_millis())
    }

    #[test]
    fn waking_late_does_not_move_the_grid() {
        assert_eq!(due(1000, FOREVER, 0), Some(1000));
        assert_eq!(due(1000, FOREVER, 1030), Some(2000));
        assert_eq!(due(1000, FOREVER, 86_400_004), Some(86_401_000));
    }

    #[test]
    fn a_stall_is_never_followed_by_a_short_window() {
        assert_eq!(due(1000, FOREVER, 4990), Some(6000));
        assert_eq!(due(100, FOREVER, 730), Some(829));
    }

    #[test]
    fn the_last_window_ends_with_the_total() {
        let total = Duration::from_millis;
        assert_eq!(due(1000, total(2500), 2000), Some(2500));
        assert_eq!(due(1000, total(2050), 1000), Some(2050));
        assert_eq!(due(100, total(1000), 800), Some(900));
    }

    #[test]
    fn an_endless_interval_is_never_due() {
        let start = Instant::now();
        assert_eq!(Schedule::new(start, FOREVER, FOREVER).due(start), None);
    }
}
