//! What every layout is given, and what it answers.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use gputools_core::Key;

use crate::cells::{Cells, Names};
use crate::series::{Misfit, Point, Scrapes, Series};
use crate::text::csv::Csv;

/// What a layout makes of a line that it recognises.
pub(crate) enum Verdict {
    /// The record has been filled.
    Record,
    /// The context has the points of series that the line holds, and the record has their time.
    Points,
    /// The record has been filled from a bare ratio, which ends the rows under a header. It may come with a warning.
    Bare(Option<&'static str>),
    /// The line holds no reading, and nothing is wrong with that.
    Skip,
    /// The line is skipped, and this is what to say if no other line holds a reading, unless any has more particular advice.
    Unwanted(&'static str, Option<String>),
    /// The line is skipped if a header follows. If none does, this is said once.
    Title(&'static str),
    /// A header: where it begins in its line, and what reads the rows that follow.
    Header(usize, Arc<dyn Rows>),
    /// A quoted cell goes on in the next line.
    Unclosed,
    /// Why the line is a bad one, unless a later layout makes sense of it.
    Bad(String),
    /// Another program's message.
    Error(String),
    /// A number that is no figure of its column.
    Misfit(Misfit),
    /// Why no row under this header can be read. It is said once.
    Refused(Cow<'static, str>),
}

/// Reads the rows under a header.
pub(crate) trait Rows: Send + Sync {
    /// `None` if the line looks nothing like a row.
    fn read(&self, line: &str, is_first: bool, context: &mut Context) -> Option<Verdict>;

    /// Whether the first row may be one of units.
    fn may_have_units(&self) -> bool {
        false
    }
}

/// What a layout works with. Apart from `in_document`, no layout reads anything in it from an earlier line, except to save time.
pub(crate) struct Context {
    /// The key that a record must have.
    pub wanted: Key,
    pub cells: Cells,
    pub scratch: String,
    /// Whether the lines are those of a JSON document that was not understood.
    pub in_document: bool,
    /// A reader of quoted cells for each separator that has been met.
    pub(super) csv: Vec<(u8, Csv)>,
    pub points: Vec<Point>,
    /// Why a column of the line has given no point.
    pub unread: Option<String>,
    /// The series that lines of metrics have begun with; `None` for a metric that is not wanted.
    pub(super) series: HashMap<String, Option<Arc<Series>>>,
    pub scrapes: Scrapes,
}

impl Context {
    pub fn new(wanted: Key, names: Arc<Names>) -> Self {
        Self {
            wanted,
            cells: Cells::new(names),
            scratch: String::new(),
            in_document: false,
            csv: Vec::new(),
            points: Vec::new(),
            unread: None,
            series: HashMap::default(),
            scrapes: Scrapes::default(),
        }
    }

    /// Judges a record that names its own keys.
    #[inline]
    pub fn keyed(&mut self) -> Verdict {
        self.cells.finish();
        match self.cells.has_wanted(self.wanted) || self.cells.has(Key::Event) {
            true => Verdict::Record,
            false if self.wanted == Key::Active && self.cells.has_busy() && !self.cells.names.accepts_utilization => {
                Verdict::Bad("the record has no key 'active', and utilization is not SM activity; sm-report reads that".into())
            }
            false => Verdict::Bad(format!("the record has no key {}", self.cells.lack_of(self.wanted))),
        }
    }
}

pub fn under_header(rows: impl Rows + 'static) -> Option<Verdict> {
    Some(Verdict::Header(0, Arc::new(rows)))
}

/// The rows under a header that cannot be used. None of them may pass for a bare number.
pub struct Unusable(pub &'static str);

impl Rows for Unusable {
    fn read(&self, line: &str, _: bool, _: &mut Context) -> Option<Verdict> {
        let has_figures = line.contains(|c: char| c.is_ascii_digit());
        has_figures.then_some(Verdict::Refused(self.0.into()))
    }
}
