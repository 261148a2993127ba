//! Moments 100 ms apart, on which the driver is read.
//!
//! Its counters are refreshed at that pace, at moments that it does not tell. Only
//! two samples that are both on the grid are a known number of refreshes apart.

use std::time::{Duration, Instant};

use super::plan::LEAST_INTERVAL;

#[derive(Clone, Copy)]
pub(super) struct Grid(pub(super) Instant);

#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) start: Instant,
    pub(super) end: Instant,
}

impl Window {
    /// The part of this window after `cut`, where one GPU's own window last ended. Moves `cut` to this window's end.
    pub(super) fn since(self, cut: &mut Option<Instant>) -> Self {
        let start = cut
            .replace(self.end)
            .map_or(self.start, |cut| cut.max(self.start));
        Self { start, ..self }
    }
}

impl Grid {
    /// The last point of the grid that is not after `time`.
    pub(super) fn floor(self, time: Instant) -> Instant {
        let past = time.duration_since(self.0).as_nanos() % LEAST_INTERVAL.as_nanos();
        time.max(self.0) - Duration::from_nanos(past as u64)
    }

    /// The first point of the grid that is not before `time`.
    pub(super) fn ceil(self, time: Instant) -> Instant {
        self.floor(time + LEAST_INTERVAL - Duration::from_nanos(1))
    }

    /// The start for a series of spans that begins now. That is the grid's own start if it is recent,
    /// so that a thread that wakes late does not shorten the first window.
    pub(super) fn opening(self) -> Instant {
        match self.0.elapsed() < Duration::from_secs(1) {
            true => self.0,
            false => self.floor(Instant::now()),
        }
    }

    /// Converts a moment to the microseconds that a [`Track`](super::track::Track) takes.
    pub(super) fn micros(self, time: Instant) -> i64 {
        micros(time.duration_since(self.0))
    }
}

pub(super) fn micros(span: Duration) -> i64 {
    span.as_micros().try_into().unwrap_or(i64::MAX)
}
