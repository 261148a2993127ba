//! What is read of each GPU, from which source, and how often.

use std::time::Duration;

use gputools_core::units::parse_duration;
use gputools_core::{Error, Key, Keys, Reading};

use crate::driver::dcgm::Address;

/// The driver refreshes its counters ten times a second, so no shorter window has a value.
pub const LEAST_INTERVAL: Duration = Duration::from_millis(100);

/// The time between two samples of the counters. It must be a whole number of the driver's refreshes,
/// or a periodic load would be weighed unevenly. Two refreshes cost half as much as one, and are as
/// exact: a context raises the clock 300 ms before its first kernel, and the clock falls 2 s after the
/// last.
pub(super) const SPAN: Duration = LEAST_INTERVAL.saturating_mul(2);

/// A longer span, as after a stall, has only one value, which does not tell when in the span the work was done.
pub(super) const LONGEST_SPAN: Duration = Duration::from_secs(2);

/// How long after its end a window can still be read.
pub(super) const HINDSIGHT: Duration = Duration::from_secs(4);

pub fn parse_window(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|&span| span >= LEAST_INTERVAL)
        .ok_or_else(|| "the least is 100ms; the GPU's counters read 0 over a shorter time".into())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Gpm,
    Dcgm,
    /// No counters are read, so there are only the readings of plain NVML.
    Sensors,
}

/// What could be read, and what went wrong if anything did.
pub(super) type Outcome = (Reading, Option<Error>);

/// What to read, and from where.
#[derive(Clone)]
pub struct Plan {
    /// `None` takes GPM where a GPU has it, and DCGM elsewhere.
    pub source: Option<Source>,
    pub dcgm: Address,
    /// Nothing is read that is not asked for, except `active`.
    pub keys: Keys,
    pub timeout: Duration,
}

impl Plan {
    /// A plan that reads each GPU from its usual source.
    pub fn new(keys: Keys, dcgm: Address, timeout: Duration) -> Self {
        Self {
            source: None,
            dcgm,
            keys,
            timeout,
        }
    }

    pub(super) fn wants(&self, key: Key) -> bool {
        self.keys.with(Key::Active).has(key)
    }

    pub(super) fn wants_holders(&self) -> bool {
        !(self.keys & Keys::OF_HOLDERS).is_empty()
    }
}
