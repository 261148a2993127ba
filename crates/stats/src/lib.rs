//! Readings in; time-weighted figures out, for any group key, period and metric. It does no I/O.
//!
//! Sums can be merged, and give the very same figures however the readings
//! were shared out, so files and threads can be summed apart. [`fleet`] also counts each moment of a GPU once.

mod figures;
pub mod fleet;
mod groups;
mod latest;
mod series;
mod summary;

pub use figures::Figures;
pub use groups::{Groups, Key};
pub use latest::{Latest, Status};
pub use series::{Histogram, Series};
pub use summary::{Row, Summary, merged};

/// A GPU with fewer busy SMs is idle.
pub const IDLE_SMS: f64 = 0.5;
