//! All that was seen of one trial.

use std::time::Duration;

use gputools_core::Reading;
use gputools_core::units::Bytes;
use gputools_gpu::activity::LEAST_INTERVAL;

/// The whole steps in a span of time.
pub fn steps_in(span: Duration) -> usize {
    (span.as_millis() / LEAST_INTERVAL.as_millis())
        .try_into()
        .unwrap_or(usize::MAX)
}

/// A number that a copy printed, and the step in which it did.
pub type Printed = (usize, f64);

/// A copy that ended badly, or had to be ended.
pub struct Failure {
    /// Such as `copy 2 exited with status 1`.
    pub what: String,
    pub last_lines: Vec<String>,
}

#[derive(Default)]
pub struct Trace {
    /// One reading for each step of a tenth of a second.
    pub readings: Vec<Reading>,
    /// How many copies held the GPU in each step.
    pub holding: Vec<u32>,
    /// For each copy, the numbers that the regex captured.
    pub printed: Vec<Vec<Printed>>,
    /// Something that the regex captured, and that is no number.
    pub misprint: Option<String>,
    pub failure: Option<Failure>,
    /// Why its readings are not those of the copies alone.
    pub flaw: Option<&'static str>,
    /// Whether the copies have all ended by themselves.
    pub is_whole: bool,
    pub elapsed: Duration,
    pub cpu_time: Duration,
    /// The most processes that held the GPU at once, and the peaks of their memory.
    pub processes: u32,
    pub gpu_memory: Option<Bytes>,
    pub host_memory: Bytes,
}
