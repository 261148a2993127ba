//! Text as records have it: how it is escaped when written, and taken apart when read.

mod escape;
mod logfmt;
mod scanner;

pub use escape::*;
pub use logfmt::{KeyPattern, KeyValue, take_pair};
pub use scanner::{Scanner, trim};
