//! Bytes in; readings out, and messages about what cannot be read. It knows no driver.
//!
//! Each of the [`Logs`] is cut into lines. A line has a prefix, which may give a host and a time, and one
//! layout, which takes it apart into named cells. The cells make a [`Record`], which goes to a [`Sink`].

mod cells;
mod files;
mod input;
mod layout;
mod parser;
mod prefix;
mod problems;
mod record;
mod series;
mod sink;
mod text;

pub use cells::rewritten_key;
pub use files::Logs;
pub use input::Pause;
pub use parser::Tally;
pub use record::{Finder, Record, Source, is_no_name};
pub use sink::{Rejection, Sink, Split};
