//! Readings in; time-weighted figures out, for any group, period and metric. It does no I/O.
//!
//! The [`Stage`] decides what each reading means, and an [`Account`] adds the results up.
//! [`fleet`], [`idleness`] and [`Latest`] are built on the two.

mod account;
pub mod fleet;
mod gpu_time;
mod groups;
pub mod idleness;
mod latest;
mod meaning;
mod runs;
mod series;
mod status;

pub use account::Account;
pub use gpu_time::{GpuTime, Terms};
pub use groups::{Groups, Names};
pub use latest::Latest;
pub use meaning::{
    Batch, Consumer, Entry, Extent, Filter, Labels, Selection, Span, Stage, parse_condition,
};
pub use runs::{Run, Runs};
pub use series::{Histogram, Series};
pub use status::Status;
