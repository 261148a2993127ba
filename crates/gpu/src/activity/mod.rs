//! SM activity, from whichever source each GPU has.
//!
//! The counters give shares of clock cycles, and the clock changes sixfold with the
//! load. So each source is read in short spans, on a thread of its own, and a
//! window is the mean of its spans by time.

mod counter;
mod dcgm;
mod gpm;
mod grid;
mod local;
mod member;
mod meter;
mod monitor;
mod plan;
mod sampler;
mod sensors;
mod stall;
mod tenancy;
mod thread;
mod track;
mod watch;

pub use crate::driver::dcgm::Address;
pub use member::Row;
pub use meter::{Meter, Tick};
pub use monitor::{Monitor, WithoutSource};
pub use plan::{LEAST_INTERVAL, Plan, Source, parse_window};
