//! Readings in; time-weighted figures out, for any group key, period and metric. It does no I/O.
//!
//! The [`Stage`] decides what each reading means, and an [`Account`] adds the results up.
//! [`fleet`] and [`Latest`] are built on the two. A [`Summary`] takes readings at face value.

mod account;
mod figures;
pub mod fleet;
mod groups;
mod holding;
mod latest;
mod meaning;
mod series;
mod status;
mod summary;

pub use account::Account;
pub use figures::Figures;
pub use groups::{Groups, Key};
pub use latest::Latest;
pub use meaning::{Entry, Extent, Filter, IDLE_SMS, Means, Sample, Selection, Stage};
pub use series::{Histogram, Series};
pub use status::Status;
pub use summary::{Row, Summary, merged};
