//! Any key of a record, by its name.

use gputools_core::{Key, Keys};

use super::Record;
use super::values::holder_names;

/// Reads one key of each record. It looks for the key's column only when the columns change.
#[derive(Clone)]
pub struct Finder {
    name: String,
    key: Option<Key>,
    is_of_holders: bool,
    /// The version of the cells in which `column` was looked for.
    version: u64,
    column: Option<usize>,
    /// Whether any record has had the key.
    pub is_seen: bool,
}

impl Finder {
    pub fn new(name: &str) -> Self {
        let key = Key::named(name);
        Self {
            name: name.into(),
            is_of_holders: Keys::OF_HOLDERS.fit(name),
            version: 0,
            column: None,
            is_seen: matches!(key, Some(Key::Host | Key::Gpu | Key::Uuid | Key::Vgpu)),
            key,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// False if all records of this one's [`kind`](Record::kind) lack the key.
    pub fn has_column(&mut self, record: &Record<'_>) -> bool {
        self.text(record);
        self.column.is_some()
    }

    /// `None` if the value is `NA`, or the record has no such key.
    #[inline(always)]
    pub fn text<'a>(&mut self, record: &Record<'a>) -> Option<&'a str> {
        if self.version != record.cells.version() {
            self.find_column(record);
        }
        let name = match self.key {
            Some(Key::Host) => record.device.host,
            Some(Key::Gpu) => record.device.gpu,
            Some(Key::Uuid) => record.device.uuid,
            Some(key) => return Some(holder_names(key, record.cells.text(self.column?)?)),
            None => return record.cells.text(self.column?),
        };
        Some(name).filter(|name| !name.is_empty())
    }

    /// The key's value. A missing one is `NA`, or else the empty holder where an exporter has no label.
    #[inline(always)]
    pub fn value<'a>(&mut self, record: &Record<'a>) -> &'a str {
        let is_free = self.is_of_holders && record.reading.is_exported;
        self.text(record).unwrap_or(if is_free { "" } else { "NA" })
    }

    #[cold]
    fn find_column(&mut self, record: &Record<'_>) {
        let named = || {
            record
                .cells
                .columns()
                .find(|(_, column)| column.name.eq_ignore_ascii_case(&self.name))
        };
        let column = self.key.and_then(|key| record.cells.column_of(key));
        (self.version, self.column) = (record.cells.version(), column.or_else(|| Some(named()?.0)));
        self.is_seen |= self.column.is_some();
    }
}
