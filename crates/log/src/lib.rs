//! Bytes in; readings and problems out. It prints nothing, and knows no driver.
//!
//! An [`Input`] is cut into lines. A line has a `prefix`, which may give a host and a
//! time, and one `layout`, which fills a [`Record`] with named cells. [`Names`] tells
//! what the names mean, and so makes a [`Reading`] of it, which goes to a [`Sink`].

mod clock;
mod counts;
mod document;
mod input;
mod layout;
mod lines;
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

pub use counts::Counts;
pub use input::{Input, Pause};
pub use names::{Names, Role};
pub use reader::Reader;
pub use reading::{Metric, Reading, parse_sms};
pub use record::{Column, Record};
pub use sink::{Problem, Rejection, Sink, Split};
