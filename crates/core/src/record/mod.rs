//! Records, as gputools-records(5) describes them: values, the tables that
//! define a tool's fields, and the one writer.

mod field;
mod log_file;
pub mod metrics;
mod output;
mod table;
mod value;
mod writer;

pub use field::{Field, Getter, Pair, Query, Unit, gather, record};
pub use log_file::LogFile;
pub use output::Output;
pub use value::Value;
pub use writer::{Format, Writer};
