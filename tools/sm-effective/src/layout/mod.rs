//! The layouts of input. Each is one file, and one row of [`LAYOUTS`].

mod bare;
mod dcgmi;
mod delimited;
mod exporter;
mod json;
mod logfmt;
mod prefix;
mod prose;
mod reader;
mod smi;
mod width;

pub use reader::{Consumer, Rejection, read};

use crate::record::{Key, Record};

/// What a layout makes of a line that it recognises.
enum Verdict {
    /// The record has been filled.
    Record,
    /// It holds no reading, and nothing is wrong with that.
    Skip,
    /// The same, with what to say if no line holds a reading.
    Unwanted(&'static str),
    /// The rows that follow are read by this.
    Header(Box<dyn Rows>),
    /// A quoted cell goes on in the next line.
    Unclosed,
    Bad(String),
    /// Bad, as all rows under this header are.
    Refused(&'static str),
}

/// Reads the rows under a header.
trait Rows {
    /// `None` if the line looks nothing like a row.
    fn read(&mut self, line: &str, record: &mut Record) -> Option<Verdict>;
}

/// Takes a line, the key that a record must have, and an empty record.
/// `None` if the line is of another layout.
type Layout = fn(&str, Key, &mut Record) -> Option<Verdict>;

/// In the order in which they are tried.
const LAYOUTS: &[Layout] = &[
    dcgmi::header,
    smi::header,
    exporter::read,
    prose::read,
    json::read,
    logfmt::read,
    delimited::header,
];

const PREFIXED: &str = "only logfmt and JSON are read behind a prefix; run sm-effective on each host, before the prefix is added";

/// The rows under a header that cannot be used. None of them may pass for a bare number.
struct Unusable(&'static str);

impl Rows for Unusable {
    fn read(&mut self, line: &str, _: &mut Record) -> Option<Verdict> {
        let has_figures = line.contains(|c: char| c.is_ascii_digit());
        has_figures.then_some(Verdict::Refused(self.0))
    }
}

fn unusable(why: &'static str) -> Option<Verdict> {
    Some(Verdict::Header(Box::new(Unusable(why))))
}

/// Judges a record that names its own keys.
fn keyed(record: &Record, wanted: Key) -> Verdict {
    match record.has(wanted) || record.has(Key::Event) {
        true => Verdict::Record,
        false => Verdict::Bad(format!("the record has no key '{}'", wanted.name())),
    }
}
