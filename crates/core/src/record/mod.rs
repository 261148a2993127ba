//! Records, as gputools-records(5) describes them: values, the tables that
//! define a tool's fields, and the one writer.

mod field;
pub(crate) mod key;
mod log_file;
pub mod metrics;
mod output;
mod table;
mod unit;
mod value;
mod writer;

pub use field::{Field, Getter, Pair, Query, gather, record};
pub use log_file::LogFile;
pub use output::Output;
pub use unit::Unit;
pub use value::Value;
pub(crate) use writer::Units;
pub use writer::{Format, Writer};
