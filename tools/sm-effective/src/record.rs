//! A line taken apart into keys and values, whatever layout it had.

use std::ops::Range;

use gputools_core::record::{Value, is_literal};

/// The keys that mean something here. All others are passed through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Time,
    Host,
    Gpu,
    Uuid,
    Window,
    Sms,
    Active,
    Effective,
    Event,
}

impl Key {
    const NAMES: [(&str, Self); 9] = [
        ("time", Self::Time),
        ("host", Self::Host),
        ("gpu", Self::Gpu),
        ("uuid", Self::Uuid),
        ("window", Self::Window),
        ("sms", Self::Sms),
        ("active", Self::Active),
        ("effective", Self::Effective),
        ("event", Self::Event),
    ];

    /// In any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let mut names = Self::NAMES.iter();
        names
            .find(|(own, _)| own.eq_ignore_ascii_case(name))
            .map(|&(_, key)| key)
    }

    /// The keys of sm-active's default record, without a search.
    #[inline]
    pub fn usual(name: &[u8]) -> Option<Self> {
        match name {
            b"time" => Some(Self::Time),
            b"host" => Some(Self::Host),
            b"gpu" => Some(Self::Gpu),
            b"window" => Some(Self::Window),
            b"sms" => Some(Self::Sms),
            b"active" => Some(Self::Active),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        Self::NAMES.get(self as usize).map_or("", |&(name, _)| name)
    }
}

/// How a value was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Unquoted: `NA`, a number or a word.
    Plain,
    /// Text, whatever it looks like.
    Quoted,
    /// An array or an object.
    Json,
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub form: Form,
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn is_na(self) -> bool {
        self.form == Form::Plain && self.text == "NA"
    }

    pub fn value(self) -> Value<'a> {
        match (self.form, is_literal(self.text)) {
            _ if self.is_na() => Value::Missing,
            (Form::Plain, true) | (Form::Json, _) => Value::Literal(self.text),
            (Form::Quoted, true) => Value::Quoted(self.text),
            (_, false) => self.text.into(),
        }
    }
}

#[derive(Clone)]
struct Entry {
    key: Option<Key>,
    name: Range<usize>,
    value: Range<usize>,
    form: Form,
}

/// One is filled again for every line, so that reading allocates nothing.
#[derive(Default)]
pub struct Record {
    /// What the entries point into.
    text: String,
    entries: Vec<Entry>,
    /// For each [`Key`], its entry's position.
    positions: [Option<u16>; Key::NAMES.len()],
    /// The length of the line at the start of `text`, if that is logfmt as we would write it.
    tidy_line: Option<usize>,
    any_digit_in_names: bool,
    fault: Option<String>,
}

impl Record {
    const MOST_KEYS: usize = 1000;

    #[inline]
    pub fn clear(&mut self) {
        self.text.clear();
        self.entries.clear();
        self.positions = Default::default();
        self.tidy_line = None;
        self.fault = None;
    }

    /// Starts over with a line whose parts [`push_part`](Self::push_part) will point to.
    #[inline]
    pub fn begin_tidy(&mut self, line: &str) {
        self.clear();
        self.text.push_str(line);
    }

    /// Takes a line that differs from the last tidy one in digits only, as most
    /// lines of a log do. Its keys and values are where they were.
    #[inline]
    pub fn refill(&mut self, line: &str) -> bool {
        if self.tidy_line != Some(line.len()) || self.fault.is_some() || self.any_digit_in_names {
            return false;
        }
        let (old, new) = (self.text.as_bytes(), line.as_bytes());
        let mut words = old.as_chunks().0.iter().zip(new.as_chunks().0);
        let ends = old.last_chunk().zip(new.last_chunk());
        let same = words.all(alike_but_for_digits) && ends.is_some_and(alike_but_for_digits);
        if same {
            self.text.clear();
            self.text.push_str(line);
        }
        same
    }

    /// Ends what [`begin_tidy`](Self::begin_tidy) began.
    #[inline]
    pub fn end_tidy(&mut self) {
        let foreign = self.entries.iter().filter(|entry| entry.key.is_none());
        let mut names = foreign.flat_map(|entry| self.part(&entry.name).bytes());
        self.any_digit_in_names = names.any(|byte| byte.is_ascii_digit());
        self.tidy_line = Some(self.text.len());
    }

    #[inline]
    pub fn push_part(
        &mut self,
        key: Option<Key>,
        name: Range<usize>,
        value: Range<usize>,
        form: Form,
    ) {
        let twice = match key.and_then(|key| self.positions.get_mut(key as usize)) {
            Some(position) => position.replace(self.entries.len() as u16).is_some(),
            None => self.has_foreign(self.part(&name)),
        };
        if twice || self.entries.len() >= Self::MOST_KEYS {
            self.refuse(&name, twice);
        } else {
            self.entries.push(Entry {
                key,
                name,
                value,
                form,
            });
        }
    }

    fn has_foreign(&self, name: &str) -> bool {
        self.fault.is_none()
            && self
                .entries
                .iter()
                .any(|entry| self.part(&entry.name) == name)
    }

    #[cold]
    fn refuse(&mut self, name: &Range<usize>, twice: bool) {
        if self.fault.is_none() {
            self.fault = Some(match twice {
                true => format!(
                    "{} comes twice; two lines may have run together",
                    crate::complaints::excerpt(self.part(name))
                ),
                false => format!("more than {} keys", Self::MOST_KEYS),
            });
        }
    }

    pub fn push(&mut self, name: &str, value: &str, form: Form) {
        let key = Key::named(name);
        let [name, value] = [key.map_or(name, |key| key.name()), value].map(|part| {
            let start = self.text.len();
            self.text.push_str(part);
            start..self.text.len()
        });
        self.tidy_line = None;
        self.push_part(key, name, value, form);
    }

    /// Adds a value that a layout has worked out.
    pub fn set(&mut self, key: Key, value: &str) {
        self.push(key.name(), value, Form::Quoted);
    }

    /// Why the keys make no record.
    #[inline]
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    #[inline]
    fn part(&self, range: &Range<usize>) -> &str {
        self.text.get(range.clone()).unwrap_or_default()
    }

    #[inline]
    fn cell(&self, entry: &Entry) -> Cell<'_> {
        Cell {
            text: self.part(&entry.value),
            form: entry.form,
        }
    }

    #[inline]
    fn entry(&self, key: Key) -> Option<&Entry> {
        let position = (*self.positions.get(key as usize)?)?;
        self.entries.get(usize::from(position))
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<Cell<'_>> {
        self.entry(key).map(|entry| self.cell(entry))
    }

    /// The value's text, unless it is `NA`.
    #[inline]
    pub fn given(&self, key: Key) -> Option<&str> {
        self.get(key)
            .filter(|cell| !cell.is_na())
            .map(|cell| cell.text)
    }

    /// The value without a look at its characters, for the parsers of numbers.
    #[inline]
    pub fn bytes(&self, key: Key) -> Option<&[u8]> {
        self.text.as_bytes().get(self.entry(key)?.value.clone())
    }

    #[inline]
    pub fn has(&self, key: Key) -> bool {
        self.positions
            .get(key as usize)
            .is_some_and(Option::is_some)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, Option<Key>, Cell<'_>)> {
        let entries = self.entries.iter();
        entries.map(|entry| (self.part(&entry.name), entry.key, self.cell(entry)))
    }

    #[inline]
    pub fn tidy_line(&self) -> Option<&str> {
        self.text.get(..self.tidy_line?)
    }
}

#[inline(always)]
fn alike_but_for_digits((old, new): (&[u8; 8], &[u8; 8])) -> bool {
    const ONES: u64 = u64::MAX / 255;
    // Sets the top bit of each byte that is at least `least`.
    let from = |word: u64, least: u64| ((word & (ONES * 0x7f)) + ONES * (0x80 - least)) | word;
    let no_digit = |word| from(word ^ (ONES * u64::from(b'0')), 10);
    let (old, new) = (u64::from_ne_bytes(*old), u64::from_ne_bytes(*new));
    old == new || from(old ^ new, 1) & (no_digit(old) | no_digit(new)) & (ONES * 0x80) == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_digit_may_turn_into_another() {
        for (old, new) in (0..=255u8).flat_map(|old| (0..=255u8).map(move |new| (old, new))) {
            let words = [old, new].map(|byte| [b'=', b'7', 0xff, byte, b'/', b':', b'a', b' ']);
            let expected = old == new || old.is_ascii_digit() && new.is_ascii_digit();
            assert_eq!(alike_but_for_digits((&words[0], &words[1])), expected);
        }
    }
}
