//! Bytes in; readings and problems out. It prints nothing, and knows no driver.
//!
//! Each of the [`Logs`] is cut into lines. A line has a `prefix`, which may give a host and a
//! time, and one `layout`, which fills a [`Record`] with named cells. `names` tells
//! what the names mean, and so makes a [`Reading`] of it, which goes to a [`Sink`].

mod clock;
mod counted;
mod counts;
mod document;
mod input;
mod keys;
mod layout;
mod lines;
mod logs;
mod lookup;
mod mixing;
mod names;
mod number;
mod parallel;
mod parser;
mod prefix;
mod reader;
mod reading;
mod record;
mod scanner;
mod sink;
mod streams;
mod width;

pub use counted::{LocalCount, Tally};
use input::Input;
pub use input::Pause;
pub use keys::Source;
pub use logs::Logs;
pub use lookup::Lookup;
use names::Names;
pub use names::Role;
pub use reading::{Metric, Reading};
pub use record::Record;
pub use sink::{Problem, Rejection, Sink, Split};
