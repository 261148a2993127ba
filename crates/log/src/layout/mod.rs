//! Step 3: a line becomes a record. Each layout is one file, and one row of the table in `table`.

mod bare;
mod dcgmi;
mod delimited;
pub mod exporter;
mod headers;
mod journal;
pub mod json;
mod logfmt;
pub mod prose;
mod smi;
mod spelling;
mod table;
mod verdict;
mod wide;

pub(crate) use headers::Headers;
pub(crate) use table::{header_of_lines, read};
pub(crate) use verdict::{Context, Verdict};
