//! All that was seen of one trial.

use std::ops::Range;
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

/// A number that a job has printed.
#[derive(Clone)]
pub struct Printed {
    pub step: usize,
    pub value: f64,
    /// The few letters behind it, such as `ms`.
    pub unit: String,
}

/// A job that ended badly, or had to be ended.
pub struct Failure {
    /// Such as `copy 2 exited with status 1`.
    pub what: String,
    pub last_lines: Vec<String>,
}

/// What was seen of one copy, or of the neighbour.
#[derive(Clone, Default)]
pub struct Member {
    /// The numbers that its regex captured.
    pub printed: Vec<Printed>,
    /// From the first step in which it held the GPU to the last.
    pub held: Range<usize>,
    /// Whether it has ended by itself.
    pub has_ended: bool,
    pub last_lines: Vec<String>,
}

#[derive(Default)]
pub struct Trace {
    /// One reading for each step of a tenth of a second.
    pub readings: Vec<Reading>,
    /// How many members held the GPU in each step.
    pub holding: Vec<u32>,
    /// The neighbour, if there is one, and then the copies.
    pub members: Vec<Member>,
    pub has_neighbour: bool,
    /// How long after the neighbour the command was started.
    pub delay: Duration,
    /// Something that a regex captured, and that is no number.
    pub misprint: Option<String>,
    pub failure: Option<Failure>,
    /// Why its readings are not those of the members alone.
    pub flaw: Option<&'static str>,
    pub elapsed: Duration,
    pub cpu_time: Duration,
    /// The most processes that held the GPU at once, and the peaks of their memory.
    pub processes: u32,
    pub gpu_memory: Option<Bytes>,
    pub host_memory: Bytes,
}

impl Trace {
    pub fn neighbour(&self) -> Option<&Member> {
        self.members.first().filter(|_| self.has_neighbour)
    }

    /// The members whose speed is the trial's.
    pub fn copies(&self) -> &[Member] {
        self.members
            .get(usize::from(self.has_neighbour)..)
            .unwrap_or_default()
    }

    /// Whether the copies have all ended by themselves.
    pub fn is_whole(&self) -> bool {
        self.copies().iter().all(|copy| copy.has_ended)
    }
}
