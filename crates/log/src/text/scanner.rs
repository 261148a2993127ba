//! The one tokenizer: words, cells and quoted strings. It copies only what has escapes.

use std::borrow::Cow;

use csv_core::{ReadFieldResult, ReaderBuilder, Terminator};
use gputools_core::text::is_literal;
use serde::Deserialize;
use serde_json::value::RawValue;

pub(crate) struct Scanner<'a> {
    rest: &'a str,
}

/// Why a quoted cell is none.
pub(crate) enum Misquote {
    Unclosed,
    TextAfter,
}

impl<'a> Scanner<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        Self { rest: text }
    }

    #[inline]
    pub fn rest(&self) -> &'a str {
        self.rest
    }

    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.rest.as_bytes().first().copied()
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self
            .rest
            .split_at_checked(length)
            .unwrap_or((self.rest, ""));
        taken
    }

    /// Takes this ASCII character if it is next.
    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        if self.peek() != Some(byte) {
            return false;
        }
        self.take(1);
        true
    }

    /// Whether there were any.
    #[inline(always)]
    pub fn skip_spaces(&mut self) -> bool {
        let before = self.rest.len();
        while self.eat(b' ') {}
        if self.peek().is_some_and(|byte| !byte.is_ascii_graphic()) {
            self.rest = rarely(self.rest, str::trim_start);
        }
        self.rest.len() < before
    }

    /// What comes before a space, a control character or `stop`.
    #[inline(always)]
    pub fn word_until(&mut self, stop: u8) -> &'a str {
        let ends = move |c: char| c.is_whitespace() || c.is_control() || c == char::from(stop);
        let end = first_unusual(self.rest.as_bytes(), b'!', [stop]);
        self.take(match self.rest.as_bytes().get(end) {
            Some(0x80..) => rarely(self.rest, |rest| rest.find(ends).unwrap_or(rest.len())),
            _ => end,
        })
    }

    /// What comes before the next of these ASCII characters, which is left.
    #[inline(always)]
    pub fn until_any<const N: usize>(&mut self, stops: [u8; N]) -> &'a str {
        let bytes = self.rest.as_bytes();
        let end = first_unusual(bytes, b' ', stops);
        self.take(match bytes.get(end) {
            Some(byte) if stops.iter().all(|stop| stop != byte) => rarely(bytes, |bytes| {
                bytes
                    .iter()
                    .take_while(|byte| !stops.contains(byte))
                    .count()
            }),
            _ => end,
        })
    }

    #[inline(always)]
    pub fn until(&mut self, stop: u8) -> &'a str {
        self.until_any([stop])
    }

    /// What comes before two spaces, as between a table's cells.
    #[inline(always)]
    pub fn until_gap(&mut self) -> &'a str {
        let start = self.rest;
        loop {
            self.until(b' ');
            if self.rest.starts_with("  ") || !self.eat(b' ') {
                return start
                    .get(..start.len() - self.rest.len())
                    .unwrap_or_default();
            }
        }
    }

    /// A string in quotes, with JSON's escapes. Prometheus' are among those.
    #[inline(always)]
    pub fn string(&mut self) -> Option<Cow<'a, str>> {
        let start = self.rest;
        self.eat(b'"').then_some(())?;
        let text = self.until_any([b'"', b'\\']);
        if self.eat(b'"') {
            return Some(text.into());
        }
        let text: String;
        (text, self.rest) = rarely(start, json_value)?;
        Some(text.into())
    }

    /// JSON's number, word, array or object, as it is spelt.
    #[inline(always)]
    pub fn json(&mut self) -> Option<&'a str> {
        let start = self.rest;
        let word = self.until_any([b',', b'}']);
        // Python writes these, although JSON has none.
        if is_literal(word) || matches!(word, "NaN" | "Infinity" | "-Infinity") {
            return Some(word);
        }
        let value: &RawValue;
        (value, self.rest) = rarely(start, json_value)?;
        Some(value.get())
    }

    /// A quoted cell of CSV, up to the separator.
    pub fn cell<'b>(&mut self, csv: &'b mut Csv) -> Result<&'b str, Misquote> {
        csv.reader.reset();
        csv.cell.resize(csv.cell.len().max(self.rest.len()), 0);
        let (result, read, written) = csv.reader.read_field(self.rest.as_bytes(), &mut csv.cell);
        let spelt = self.take(read - usize::from(matches!(result, ReadFieldResult::Field { .. })));
        // csv-core forgives what would hide a line that is cut short.
        let padding = spelt.len() - spelt.trim_end().len();
        match spelt.bytes().filter(|&byte| byte == b'"').count() % 2 {
            1 if self.rest.is_empty() => Err(Misquote::Unclosed),
            0 if spelt.trim_end().ends_with('"') => {
                let text = csv.cell.get(..written.saturating_sub(padding));
                text.and_then(|text| str::from_utf8(text).ok())
                    .ok_or(Misquote::TextAfter)
            }
            _ => Err(Misquote::TextAfter),
        }
    }
}

/// The words between spaces. A control character is a word of its own.
impl<'a> Iterator for Scanner<'a> {
    type Item = &'a str;

    #[inline(always)]
    fn next(&mut self) -> Option<&'a str> {
        self.skip_spaces();
        match self.word_until(b' ') {
            "" => Some(self.take(self.rest.chars().next()?.len_utf8())),
            word => Some(word),
        }
    }
}

/// A key of logfmt that needs no quotes, with its equals sign.
pub(crate) struct Label {
    text: Box<[u8]>,
    /// Its first eight bytes, and a mask of those that it has.
    start: (u64, u64),
}

impl Label {
    pub fn of(key: &str) -> Option<Self> {
        let is_word = !key.is_empty()
            && key
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let text: Box<[u8]> = is_word.then(|| key.bytes().chain([b'=']).collect())?;
        let start = text.iter().take(8).rfold((0, 0), |(bits, mask), &byte| {
            (bits << 8 | u64::from(byte), mask << 8 | 0xff)
        });
        Some(Self { text, start })
    }

    /// What follows, if `text` begins with it.
    #[inline(always)]
    pub fn strip<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let ((own, rest), (bits, mask)) = (text.split_at_checked(self.text.len())?, self.start);
        match text.first_chunk() {
            Some(&eight) if own.len() <= 8 => u64::from_le_bytes(eight) & mask == bits,
            _ => *own == *self.text,
        }
        .then_some(rest)
    }
}

/// A value of logfmt in ASCII that has quotes just if it has a space, and that a space or the end
/// follows: its length, whether it is quoted, and the rest.
#[inline(always)]
pub(crate) fn usual_value(text: &[u8]) -> Option<(usize, bool, &[u8])> {
    let found = match text {
        [b'"', inner @ ..] => {
            let (value, rest) =
                inner.split_at_checked(first_unusual(inner, b' ', [b'"', b'\\']))?;
            let has_space = first_unusual(inner, b'!', []) < value.len();
            (
                value.len(),
                true,
                rest.strip_prefix(b"\"").filter(|_| has_space)?,
            )
        }
        _ => {
            let length = first_unusual(text, b'!', [b'"', b'=']);
            (length, false, text.get(length..)?)
        }
    };
    matches!(found, (1.., _, [] | [b' ', ..])).then_some(found)
}

/// What unquotes the cells between one kind of separator.
pub(crate) struct Csv {
    reader: csv_core::Reader,
    cell: Vec<u8>,
}

impl Csv {
    pub fn new(separator: u8) -> Self {
        // Lines have been cut already, and no text holds this byte.
        let reader = ReaderBuilder::new()
            .delimiter(separator)
            .terminator(Terminator::Any(0xff))
            .build();
        Self {
            reader,
            cell: Vec::new(),
        }
    }
}

/// As `str::trim`, which takes longer to find that there is nothing to do.
#[inline(always)]
pub(crate) fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => rarely(text, str::trim),
    }
}

/// Keeps a rare case out of line, and so the scanner in registers.
#[cold]
#[inline(never)]
fn rarely<T, R>(input: T, work: impl FnOnce(T) -> R) -> R {
    work(input)
}

/// The value that `text` begins with, and the rest.
fn json_value<'a, T: Deserialize<'a>>(text: &'a str) -> Option<(T, &'a str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    Some((values.next()?.ok()?, text.get(values.byte_offset()..)?))
}

/// Where the first byte is that is a stop, or not from `least` to `~`. It looks at eight at a time.
#[inline(always)]
fn first_unusual<const N: usize>(bytes: &[u8], least: u8, stops: [u8; N]) -> usize {
    let each = |byte: u8| u64::MAX / 255 * u64::from(byte);
    let unusual = |word: u64| {
        // Each term sets the top bit of a byte that it looks for, and of none before the first.
        let found = word.wrapping_sub(each(least)) | word.wrapping_add(each(1)) | word;
        let with = |found, &stop| found | (word ^ each(stop)).wrapping_sub(each(1));
        stops.iter().fold(found, with) & each(0x80)
    };
    let mut rest = bytes;
    while let Some((eight, after)) = rest.split_first_chunk() {
        match unusual(u64::from_le_bytes(*eight)) {
            0 => rest = after,
            found => return bytes.len() - rest.len() + found.trailing_zeros() as usize / 8,
        }
    }
    // The last eight, less those that have been seen.
    if let (Some(last), 1..) = (bytes.last_chunk(), rest.len()) {
        let found = unusual(u64::from_le_bytes(*last)) >> (8 * (8 - rest.len()));
        return bytes.len() - rest.len() + rest.len().min(found.trailing_zeros() as usize / 8);
    }
    let usual =
        |&&byte: &&u8| (least..=b'~').contains(&byte) && stops.iter().all(|&stop| stop != byte);
    bytes.len() - rest.len() + rest.iter().take_while(usual).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_ends_a_word_or_not_at_every_position() {
        for byte in 0..=255u8 {
            let ends = !byte.is_ascii_graphic() || byte == b'=';
            for (position, filler) in (0..20).flat_map(|at| [(at, b'!'), (at, b'~'), (at, b'<')]) {
                let mut bytes = [filler; 20];
                bytes[position] = byte;
                assert_eq!(
                    first_unusual(&bytes, b'!', [b'=']),
                    if ends { position } else { 20 }
                );
            }
        }
    }
}
