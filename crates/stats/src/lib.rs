//! Readings in; time-weighted figures out, for any group key, period and metric. It does no I/O.
//!
//! Everything can be merged, and gives the very same figures however the readings
//! were shared out, so files and threads can be summed apart.

mod figures;
mod groups;
mod series;
mod summary;

pub use figures::Figures;
pub use groups::{Groups, Key};
pub use series::{Histogram, Series};
pub use summary::{Row, Summary, merged};
