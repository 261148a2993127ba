//! A record as a filter writes it: its keys, and their values.

use gputools_core::Key;
use gputools_core::record::Value;

use super::Record;

/// Where a key's value comes from. It holds for all records of one [`kind`](Record::kind).
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Own(Key),
    Column(usize),
    Nowhere,
}

impl<'a> Record<'a> {
    /// Records of one kind have the same keys.
    #[inline]
    pub fn kind(&self) -> u64 {
        let named = [
            self.reading.time.is_some(),
            !self.device.host.is_empty(),
            !self.device.gpu.is_empty(),
            self.reading.is_exported,
        ];
        named.into_iter().fold(self.cells.version(), |kind, has| {
            kind.rotate_left(1) ^ u64::from(has)
        })
    }

    /// One of the keys that a filter writes anew.
    #[inline]
    pub fn value(&self, key: Key) -> Value<'a> {
        let name = |name: &'a str| match name {
            "" => self.cells.given(key).filter(|text| text.is_empty()).into(),
            name => name.into(),
        };
        match key {
            Key::Host => name(self.device.host),
            Key::Gpu => name(self.device.gpu),
            Key::Uuid | Key::Event => self.cells.given(key).into(),
            _ => self.reading.value(key),
        }
    }

    /// The names of the keys that it came with.
    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.cells.names()
    }

    #[inline]
    pub fn value_at(&self, source: Source) -> Value<'a> {
        match source {
            Source::Own(key) => self.value(key),
            Source::Column(column) => self.cells.value(column),
            Source::Nowhere => Value::Missing,
        }
    }

    /// A record's keys, and ours where it lacks them: before the column that they were read from, or last.
    pub fn keys(&self) -> Vec<(&'a str, Source)> {
        let (cells, own) = (self.cells, |key: Key| (key.name(), Source::Own(key)));
        let is_new = |&key: &Key| {
            let is_known = matches!(
                key,
                Key::Sms | Key::Active | Key::Effective | Key::Uuid | Key::Window
            ) || self.value(key) != Value::Missing;
            is_known
                && cells
                    .columns()
                    .all(|(_, column)| column.rewritten != Some(key))
        };
        let mut keys = Vec::new();
        for (index, column) in cells.columns() {
            let is_active = cells.column_of(Key::Active) == Some(index);
            let is_here = |key: &Key| {
                cells
                    .column_of(*key)
                    .map_or(is_active && *key == Key::Sms, |place| place == index)
            };
            use Key::{Active, Gpu, Host, Sms, Time, Uuid, Window};
            let own_keys = [Time, Host, Gpu, Uuid, Window, Sms, Active];
            keys.extend(own_keys.into_iter().filter(is_here).filter(is_new).map(own));
            match column.rewritten {
                Some(key) => keys.push(own(key)),
                None if is_active => {}
                None => keys.push((&*column.name, Source::Column(index))),
            }
        }
        let last = [Key::Time, Key::Host, Key::Effective].into_iter();
        keys.extend(
            last.filter(|&key| cells.column_of(key).is_none())
                .filter(is_new)
                .map(own),
        );
        keys
    }

    /// The reading's line, if that is just how logfmt output writes these columns. sm-active's lines are.
    #[inline]
    pub fn as_logfmt(&self) -> Option<&'a str> {
        let line = self.cells.canonical()?;
        let cells = self.cells;
        let is_exact = matches!(cells.bytes(Key::Active), Some([b'0' | b'1', b'.', rest @ ..]) if are_digits::<5>(rest))
            && cells.bytes(Key::Window).is_none_or(|text| matches!(text, [b'0'..=b'9', b'.', rest @ ..] | [b'1'..=b'9', b'0'..=b'9', b'.', rest @ ..] if are_digits::<3>(rest)))
            && cells.bytes(Key::Sms).is_some_and(|text| text.first() != Some(&b'0') && self.reading.sms.is_some() && whole(text) == self.reading.sms)
            && cells.bytes(Key::Time).is_none_or(is_our_time)
            && self.reading.known().has(Key::Active)
            && cells.bytes(Key::Host) != Some(b"NA");
        is_exact.then_some(line)
    }
}

/// Whether a time that has been read is spelt as the tools write it.
#[inline]
#[rustfmt::skip]
fn is_our_time(text: &[u8]) -> bool {
    matches!(text, [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, _, _, _, b':', b'0'..=b'5', _, b'.', rest @ .., b'Z']
        if are_digits::<3>(rest))
}

#[inline]
fn are_digits<const COUNT: usize>(text: &[u8]) -> bool {
    <&[u8; COUNT]>::try_from(text).is_ok_and(|digits| digits.iter().all(u8::is_ascii_digit))
}

#[inline]
fn whole(text: &[u8]) -> Option<u32> {
    let digit = |number: u32, &byte: &u8| {
        number
            .checked_mul(10)?
            .checked_add(char::from(byte).to_digit(10)?)
    };
    text.iter().try_fold(0, digit)
}
