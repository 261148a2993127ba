//! The layouts of input. Each is one file, and one row of [`LAYOUTS`].

mod bare;
mod dcgmi;
mod delimited;
pub(crate) mod exporter;
pub(crate) mod json;
mod logfmt;
pub(crate) mod prose;
mod smi;

use std::sync::Arc;

use crate::document::Covered;
use crate::prefix::{self, Prefix};
use crate::scanner::Csv;
use crate::{Names, Record, Role};

/// What a layout makes of a line that it recognises.
pub(crate) enum Verdict {
    /// The record has been filled.
    Record,
    /// The same, of a line that ends the rows under a header. It may come with a warning.
    Bare(Option<&'static str>),
    /// A warning, and whether the record has been filled.
    Doubtful(&'static str, bool),
    /// It holds no reading, and nothing is wrong with that.
    Skip,
    /// The same, with what to say if no line holds a reading.
    Unwanted(&'static str),
    /// The same above a header. Elsewhere, this is said once.
    Title(&'static str),
    /// Where it begins in its line, and what reads the rows that follow.
    Header(usize, Arc<dyn Rows>),
    /// A quoted cell goes on in the next line.
    Unclosed,
    /// Unless a later layout makes sense of it.
    Bad(String),
    /// Another program's message.
    Error(String),
    /// Bad, as all rows under this header are.
    Refused(&'static str),
}

/// Reads the rows under a header.
pub(crate) trait Rows: Send + Sync {
    /// `None` if the line looks nothing like a row.
    fn read(&self, line: &str, is_first: bool, context: &mut Context) -> Option<Verdict>;

    /// Whether it matters which row is the first.
    fn may_have_units(&self) -> bool {
        false
    }
}

/// What a layout works with. Nothing in it outlasts a line, except to save time.
pub(crate) struct Context {
    /// What a record must have.
    pub wanted: Role,
    pub record: Record,
    pub scratch: String,
    /// By separator.
    csv: Vec<(u8, Csv)>,
}

/// What the layouts remember from line to line.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Memory {
    scrape: exporter::Scrape,
    pub covered: Covered,
    /// The lines are those of a JSON document that was not understood.
    pub in_document: bool,
}

struct Layout {
    /// Where it would begin in a line, behind the prefix.
    start: fn(&str) -> Option<usize>,
    /// Takes the line from there on. `None` if it is of another layout.
    read: fn(&str, &mut Memory, &mut Context) -> Option<Verdict>,
}

/// In the order in which they are tried.
#[rustfmt::skip]
const LAYOUTS: &[Layout] = &[
    Layout { start: logfmt::start, read: logfmt::read },
    Layout { start: json::start, read: json::read },
    Layout { start: exporter::start, read: exporter::read },
    Layout { start: at_hash, read: dcgmi::header },
    Layout { start: at_hash, read: smi::header },
    Layout { start: |_| Some(0), read: prose::read },
    Layout { start: marked, read: smi::query },
    Layout { start: marked, read: prose::read },
    Layout { start: delimited::last_word, read: delimited::header },
    Layout { start: marked, read: delimited::header },
];

fn marked(line: &str) -> Option<usize> {
    Some(prefix::marked_length(line))
}

fn at_hash(line: &str) -> Option<usize> {
    let before = line.get(..memchr::memchr(b'#', line.as_bytes())?)?;
    Some(before.trim_end_matches('"').len())
}

/// Tries each layout. `is_row` says that the line is a bad row under some header.
#[inline]
pub(crate) fn read<'a>(
    line: &'a str,
    is_row: bool,
    memory: &mut Memory,
    context: &mut Context,
) -> Option<(Verdict, Prefix<'a>)> {
    // No other layout is without words, and all of them would be tried in vain.
    let is_figures = |byte| matches!(byte, b'+'..=b':' | b' ' | b'%' | b'T' | b'Z');
    if line.bytes().all(is_figures)
        && !is_row
        && !memory.in_document
        && let Some(bare) = bare::read(line, context)
    {
        return Some(bare);
    }
    let mut doubt = None;
    for layout in LAYOUTS {
        let Some((before, text)) =
            (layout.start)(line).and_then(|start| line.split_at_checked(start))
        else {
            continue;
        };
        context.record.undo();
        let verdict = match (layout.read)(text, memory, context) {
            None => continue,
            Some(verdict @ (Verdict::Bad(_) | Verdict::Unclosed)) => {
                doubt = doubt.or(Some(verdict));
                continue;
            }
            Some(Verdict::Header(_, rows)) => Verdict::Header(before.len(), rows),
            Some(verdict) => verdict,
        };
        memory.in_document &= !matches!(verdict, Verdict::Record | Verdict::Header(..));
        let is_needless =
            before.is_empty() || matches!(verdict, Verdict::Record) && context.record.is_placed();
        return Some((verdict, Prefix::of(if is_needless { "" } else { before })));
    }
    // A row that is cut short must not pass for a bare number.
    doubt
        .map(|doubt| (doubt, Prefix::default()))
        .or_else(|| bare::read(line, context).filter(|_| !is_row))
}

/// A header of CSV that has a line end in a name.
pub(crate) fn header_of_lines(text: &str, context: &mut Context) -> Option<Verdict> {
    delimited::header(text, &mut Memory::default(), context)
        .filter(|verdict| matches!(verdict, Verdict::Header(..)))
}

impl Context {
    pub fn new(wanted: Role, names: Arc<Names>) -> Self {
        Self {
            wanted,
            record: Record::new(names),
            scratch: String::new(),
            csv: Vec::new(),
        }
    }

    /// Judges a record that names its own keys.
    #[inline]
    pub fn keyed(&mut self) -> Verdict {
        self.record.finish();
        match self.record.has(self.wanted) || self.record.has(Role::Event) {
            true => Verdict::Record,
            false => Verdict::Bad(format!(
                "the record has no key '{0}'; if another means that, give --map {0}=KEY",
                self.wanted.name()
            )),
        }
    }
}

fn header(rows: impl Rows + 'static) -> Option<Verdict> {
    Some(Verdict::Header(0, Arc::new(rows)))
}

/// The rows under a header that cannot be used. None of them may pass for a bare number.
struct Unusable(&'static str);

impl Rows for Unusable {
    fn read(&self, line: &str, _: bool, _: &mut Context) -> Option<Verdict> {
        let has_figures = line.contains(|c: char| c.is_ascii_digit());
        has_figures.then_some(Verdict::Refused(self.0))
    }
}
