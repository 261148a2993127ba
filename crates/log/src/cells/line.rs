//! A line taken apart into named cells, whatever layout it had.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use gputools_core::record::{Unit, Value};
use gputools_core::text::{KeyPattern, is_literal, is_same};
use gputools_core::{Key, Keys, Role};

use super::names::{Meaning, NO_UNIT, Names, map_advice, rewritten_key};
use crate::text::excerpt;
use crate::text::number::{self, untypeset};

/// How a value was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// Unquoted: `NA`, a number or a word.
    Plain,
    /// Text, whatever it looks like.
    Quoted,
    /// A number, a truth value, an array or an object.
    Json,
}

#[derive(Clone, Copy)]
struct Cell {
    start: usize,
    end: usize,
    form: Form,
}

pub(crate) struct Column {
    pub name: String,
    pattern: Option<KeyPattern>,
    /// False for a column that the layout reads, but does not pass on.
    shown: bool,
    /// The key with this column's name that a filter writes anew, if there is one.
    pub rewritten: Option<Key>,
    pub meaning: Option<Meaning>,
}

impl Column {
    /// The key that it is read in, unless a better column has that key.
    pub fn key(&self) -> Option<Key> {
        self.meaning.map(|meaning| meaning.key)
    }
}

/// The cells are filled again for every line. Most lines have the columns of the one
/// before, so what their names mean is worked out only when they change.
pub(crate) struct Cells {
    pub(crate) names: Arc<Names>,
    /// The line, and behind it what had to be decoded.
    text: String,
    /// Where the line itself lies in memory, and its length.
    line: (usize, usize),
    /// Where in the line its logfmt begins, if that is spelt as we would.
    logfmt: Option<usize>,
    cells: Vec<Cell>,
    columns: Vec<Column>,
    changed: bool,
    version: u64,
    /// For each key, its column.
    places: [Option<(usize, Meaning)>; Key::ALL.len()],
    /// The figures beside `active` that the tool reads and the columns have.
    pub(crate) figures: Keys,
    /// The keys of [`Role::Holder`] that the columns have, if the tool reads the holders.
    pub(crate) holders: Keys,
    fault: Option<String>,
    /// Whether it is a series of metrics, which has no label where the value is empty.
    pub(crate) is_exported: bool,
}

impl Cells {
    const MOST_KEYS: usize = 1000;

    pub(crate) fn new(names: Arc<Names>) -> Self {
        Self {
            names,
            text: String::new(),
            line: (0, 0),
            logfmt: None,
            cells: Vec::new(),
            columns: Vec::new(),
            changed: true,
            version: 0,
            places: [None; Key::ALL.len()],
            figures: Keys::default(),
            holders: Keys::default(),
            fault: None,
            is_exported: false,
        }
    }

    /// Starts over with a line, whose parts need no copy of their own.
    #[inline]
    pub(crate) fn begin(&mut self, line: &str) {
        self.text.clear();
        self.text.push_str(line);
        self.undo();
        self.line = (line.as_ptr().addr(), line.len());
    }

    /// Takes back the cells of a layout that did not fit.
    #[inline]
    pub(crate) fn undo(&mut self) {
        self.cells.clear();
        (self.logfmt, self.is_exported) = (None, false);
    }

    /// Takes the pairs that begin `text`, the rest of the line, for as long as they have the keys of the line
    /// before and are spelt as the tools write them. Gives what is left.
    #[inline(always)]
    pub(crate) fn take_usual_pairs<'a>(&mut self, text: &'a str) -> &'a str {
        let mut rest = text.as_bytes();
        for key in self
            .columns
            .iter()
            .map_while(|column| column.pattern.as_ref())
        {
            let Some((value, is_quoted)) = key.find_value(rest) else {
                break;
            };
            let offset = self.line.1 - rest.len();
            self.cells.push(Cell {
                start: offset + value.start,
                end: offset + value.end,
                form: if is_quoted { Form::Quoted } else { Form::Plain },
            });
            let Some(after) = rest.get(value.end + usize::from(is_quoted) + 1..) else {
                self.logfmt = Some(self.line.1 - text.len());
                return "";
            };
            rest = after;
        }
        text.get(text.len() - rest.len()..).unwrap_or_default()
    }

    /// The line's pairs, if [`take_usual_pairs`](Self::take_usual_pairs) took them all.
    #[inline]
    pub(crate) fn canonical(&self) -> Option<&str> {
        self.text.get(self.logfmt?..self.line.1)
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, name: &str, value: &str, form: Form) {
        self.add(name, value, form, true);
    }

    /// Adds a value that a layout has worked out.
    #[inline]
    pub(crate) fn set(&mut self, key: Key, value: &str) {
        self.add(key.name(), value, Form::Quoted, true);
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, name: &str, value: &str, form: Form, shown: bool) {
        let known = self.columns.get(self.cells.len());
        if !known.is_some_and(|known| is_same(&known.name, name) && known.shown == shown)
            && !self.rename(name, shown)
        {
            return;
        }
        let start = value.as_ptr().addr().wrapping_sub(self.line.0);
        let cell = match start < self.line.1 && (form != Form::Plain || value.is_ascii()) {
            true => Cell {
                start,
                end: start + value.len(),
                form,
            },
            false => self.copy(value, form),
        };
        self.cells.push(cell);
    }

    #[inline(never)]
    fn copy(&mut self, value: &str, form: Form) -> Cell {
        let start = self.text.len();
        match form {
            Form::Plain => self.text.push_str(&untypeset(value)),
            _ => self.text.push_str(value),
        }
        Cell {
            start,
            end: self.text.len(),
            form,
        }
    }

    /// Gives the next cell its name. False once there are more than enough to refuse the record.
    #[cold]
    fn rename(&mut self, name: &str, shown: bool) -> bool {
        if self.cells.len() > Self::MOST_KEYS {
            return false;
        }
        self.columns.truncate(self.cells.len());
        let (rewritten, meaning) = (rewritten_key(name), self.names.meaning(name));
        self.columns.push(Column {
            name: name.into(),
            pattern: KeyPattern::of(name).filter(|_| shown),
            shown,
            rewritten,
            meaning,
        });
        self.changed = true;
        true
    }

    /// Ends the record. Only then do its keys have values.
    #[inline]
    pub(crate) fn finish(&mut self) {
        if self.changed || self.columns.len() != self.cells.len() {
            self.resolve();
        }
    }

    #[cold]
    fn resolve(&mut self) {
        self.columns.truncate(self.cells.len());
        let columns = Vec::from_iter(
            self.columns
                .iter()
                .map(|column| (&column.name, column.shown)),
        );
        (self.changed, self.version) = (false, FixedState::default().hash_one(columns));
        self.places = [None; Key::ALL.len()];
        let is_smis = self.columns.iter().any(|column| column.name.contains('.'));
        let is_ours = self.names().any(|name| name == "active" || name == "busy");
        for (index, column) in self.columns.iter().enumerate() {
            // In front, that is how pandas numbers its rows, unless the names are nvidia-smi's.
            let is_row_number = index == 0 && column.name == "index" && !is_smis;
            if let Some(meaning) = column
                .meaning
                .filter(|meaning| meaning.is_certain() || !is_row_number)
                && let Some(place) = self.places.get_mut(meaning.key as usize)
                && place.is_none_or(|(_, other)| meaning.rank < other.rank)
            {
                // Many a script has a column memory_used in MiB.
                let is_borrowed =
                    meaning.rank == 1 && meaning.key.unit() == Unit::Bytes && !is_ours;
                let scale = if is_borrowed { NO_UNIT } else { meaning.scale };
                *place = Some((index, Meaning { scale, ..meaning }));
            }
        }
        let keys: Keys = self
            .places
            .iter()
            .flatten()
            .map(|(_, meaning)| meaning.key)
            .collect();
        self.figures = keys & self.names.figures;
        self.holders = match self.names.figures.has(Key::Processes) {
            true => keys & Keys::in_roles(&[Role::Holder]),
            false => Keys::default(),
        };
        let mut seen = HashSet::new();
        let names = self.columns.iter().filter(|column| column.shown);
        let twice = names
            .map(|column| column.rewritten.map_or(&*column.name, |key| key.name()))
            .find(|&name| !seen.insert(name));
        self.fault = match twice {
            Some(name) => Some(format!(
                "{} comes twice; two lines may have run together",
                excerpt(name)
            )),
            None => (self.cells.len() > Self::MOST_KEYS)
                .then(|| format!("more than {} keys", Self::MOST_KEYS)),
        };
    }

    /// Gives a key a value that has been worked out from its own and others'.
    pub(crate) fn replace(&mut self, key: Key, value: &str) {
        let new = self.copy(value, Form::Quoted);
        self.logfmt = None;
        if let Some(cell) = self
            .place(key)
            .and_then(|(index, _)| self.cells.get_mut(index))
        {
            *cell = new;
        }
    }

    /// Why the keys make no record, if they do not.
    #[inline]
    pub(crate) fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    #[inline]
    pub(crate) fn place(&self, key: Key) -> Option<(usize, Meaning)> {
        *self.places.get(key as usize)?
    }

    #[inline]
    pub(crate) fn has(&self, key: Key) -> bool {
        self.place(key).is_some()
    }

    pub(crate) fn has_busy(&self) -> bool {
        Keys::BUSY.iter().any(|key| self.has(key))
    }

    /// The name of the column that has this key.
    pub(crate) fn name_of(&self, key: Key) -> &str {
        let column = self
            .place(key)
            .and_then(|(index, _)| self.columns.get(index));
        column.map_or("", |column| &column.name)
    }

    /// Whether it has the key that a reading needs, or utilization where that will do.
    #[inline]
    pub(crate) fn has_wanted(&self, wanted: Key) -> bool {
        self.has(wanted) || self.has_busy() && self.names.takes_busy(self.names())
    }

    /// A cell's text, unless it is `NA`.
    #[inline(always)]
    pub(crate) fn text(&self, index: usize) -> Option<&str> {
        let cell = self.cells.get(index)?;
        self.text
            .get(cell.start..cell.end)
            .filter(|&text| cell.form != Form::Plain || text != "NA")
    }

    #[inline(always)]
    pub(crate) fn given(&self, key: Key) -> Option<&str> {
        self.text(self.place(key)?.0)
    }

    /// The bytes of a key's cell, also if it is `NA`. This is quicker than [`given`](Self::given).
    #[inline]
    pub(crate) fn bytes(&self, key: Key) -> Option<&[u8]> {
        let cell = self.cells.get(self.place(key)?.0)?;
        self.text.as_bytes().get(cell.start..cell.end)
    }

    /// Says that the cells lack `wanted`, and offers the likeliest column that has a number and no meaning.
    pub(crate) fn lack_of(&self, wanted: Key) -> String {
        let has_number = |(index, column): &(usize, &Column)| {
            column.meaning.is_none() && self.text(*index).and_then(number::share).is_some()
        };
        let is_unlikely = |name: &&String| {
            let name = name.to_ascii_lowercase();
            !["util", "act", "load", "usage", "sm"]
                .iter()
                .any(|word| name.contains(word))
        };
        let names = self
            .columns()
            .filter(has_number)
            .map(|(_, column)| &column.name);
        let advice = match names.min_by_key(is_unlikely) {
            Some(name) => map_advice(wanted, name, &self.names),
            None => "sm-effective(1) lists the layouts that are read".into(),
        };
        format!("'{}'; {advice}", wanted.name())
    }

    /// Whether it has a time and a host of its own, so that a prefix can add nothing.
    pub(crate) fn is_placed(&self) -> bool {
        let is_dated = |time: &str| time.starts_with(|c: char| c.is_ascii_digit());
        let is_certain = |key| {
            self.place(key)
                .is_some_and(|(_, meaning)| meaning.is_certain())
        };
        is_certain(Key::Time)
            && is_certain(Key::Host)
            && self.given(Key::Time).is_some_and(is_dated)
            && self.given(Key::Host).is_some()
    }

    /// A hash of the columns.
    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    /// The columns that are passed on, each with its number.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns
            .iter()
            .enumerate()
            .filter(|(_, column)| column.shown)
    }

    /// The names of the columns that are passed on.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns().map(|(_, column)| &*column.name)
    }

    /// The number of the column that has this key.
    pub(crate) fn column_of(&self, key: Key) -> Option<usize> {
        self.place(key).map(|(index, _)| index)
    }

    /// A cell as it came.
    #[inline]
    pub(crate) fn value(&self, column: usize) -> Value<'_> {
        match (
            self.cells.get(column).map(|cell| cell.form),
            self.text(column),
        ) {
            (_, None) => Value::Missing,
            (Some(Form::Json), Some(text)) => Value::Literal(text),
            (_, Some(text)) if !is_literal(text) => text.into(),
            (Some(Form::Plain), Some(text)) => Value::Literal(text),
            (_, Some(text)) => Value::Quoted(text),
        }
    }
}
