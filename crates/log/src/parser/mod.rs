//! Takes each line, or each JSON document, through steps 2 and 3. Step 4: hands the readings to a sink.

mod counting;
mod counts;
mod delivery;
mod document;
mod joining;
mod lines;
mod mixing;
mod points;
mod samples;
mod state;
mod stream;
mod times;
mod width;

pub(crate) use counting::Counting;
pub use counting::{LocalCount, Tally};
pub(crate) use counts::Counts;
pub(crate) use state::{Findings, Parser, State};
