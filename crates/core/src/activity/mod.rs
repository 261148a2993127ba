//! SM activity, from whichever source each GPU has.
//!
//! A new source is one module with a [`Probe`], and one arm in [`Sampler::open`].

mod dcgm;
mod gpm;
mod lane;
mod sampler;
mod status;
mod track;
mod watch;

use std::time::{Duration, Instant};

pub use sampler::{Round, Sampler};

pub use crate::driver::dcgm::Address;
use crate::units::{Bytes, Ratio};
use crate::{Error, Result};

/// The driver refreshes its counters ten times a second, so no shorter window has a value.
pub const LEAST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Gpm,
    Dcgm,
}

/// What can be read of a GPU beside `active`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    Occupancy,
    Tensor,
    Dram,
    Busy,
    MemoryUsed,
}

/// What to read, and from where.
#[derive(Clone)]
pub struct Plan {
    /// `None` takes GPM where a GPU has it, and DCGM elsewhere.
    pub source: Option<Source>,
    pub dcgm: Address,
    pub extras: Vec<Extra>,
    pub timeout: Duration,
}

/// One GPU over one window. `None` is a missing reading.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub active: Option<Ratio>,
    pub occupancy: Option<Ratio>,
    pub tensor: Option<Ratio>,
    pub dram: Option<Ratio>,
    pub busy: Option<Ratio>,
    pub memory_used: Option<Bytes>,
}

impl Reading {
    fn or(self, other: Self) -> Self {
        Self {
            active: self.active.or(other.active),
            occupancy: self.occupancy.or(other.occupancy),
            tensor: self.tensor.or(other.tensor),
            dram: self.dram.or(other.dram),
            busy: self.busy.or(other.busy),
            memory_used: self.memory_used.or(other.memory_used),
        }
    }
}

/// What could be read, and what went wrong if anything did.
pub type Outcome = (Reading, Option<Error>);

fn outcome(result: Result<Reading>) -> Outcome {
    result.map_or_else(
        |error| (Reading::default(), Some(error)),
        |reading| (reading, None),
    )
}

#[derive(Clone, Copy)]
struct Window {
    start: Instant,
    end: Instant,
}

/// Reads a fixed set of GPUs. Its calls may hang; a [`lane::Lane`] guards against that.
trait Probe: Send {
    /// One outcome for each GPU, over a window that has just ended. The first
    /// window is empty, and only marks where the second begins.
    fn read(&mut self, window: Window) -> Vec<Outcome>;

    /// Called within long windows.
    fn tend(&mut self) {}
}
