//! The one tokenizer: words, cells and quoted strings. It copies only what has escapes.

use std::borrow::Cow;

use csv_core::{ReadFieldResult, ReaderBuilder, Terminator};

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

    #[inline]
    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self
            .rest
            .split_at_checked(length)
            .unwrap_or((self.rest, ""));
        taken
    }

    /// Takes this ASCII character if it is next.
    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.take(found.into());
        found
    }

    /// Whether there were any.
    #[inline]
    pub fn skip_spaces(&mut self) -> bool {
        let before = self.rest.len();
        self.take(self.rest.bytes().take_while(|&byte| byte == b' ').count());
        if self.peek().is_some_and(|byte| !byte.is_ascii_graphic()) {
            self.rest = self.rest.trim_start();
        }
        self.rest.len() < before
    }

    /// What comes before a space, a control character or `stop`.
    #[inline]
    pub fn word_until(&mut self, stop: u8) -> &'a str {
        let mut end = first_unusual(self.rest.as_bytes(), stop);
        if self
            .rest
            .as_bytes()
            .get(end)
            .is_some_and(|byte| !byte.is_ascii())
        {
            let ends = |c: char| c.is_whitespace() || c.is_control() || c == char::from(stop);
            end = self.rest.find(ends).unwrap_or(self.rest.len());
        }
        self.take(end)
    }

    /// What comes before the next `separator`, which is left.
    #[inline]
    pub fn until(&mut self, separator: u8) -> &'a str {
        let mut end = first_unusual(self.rest.as_bytes(), separator);
        if self
            .rest
            .as_bytes()
            .get(end)
            .is_some_and(|&byte| byte != separator)
        {
            end = memchr::memchr(separator, self.rest.as_bytes()).unwrap_or(self.rest.len());
        }
        self.take(end)
    }

    /// What comes before two spaces, as between a table's cells.
    #[inline]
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
    #[inline]
    pub fn string(&mut self) -> Option<Cow<'a, str>> {
        let inside = self.rest.strip_prefix('"')?;
        let end = memchr::memchr2(b'"', b'\\', inside.as_bytes())?;
        if let (text, after) = inside.split_at_checked(end)?
            && let Some(after) = after.strip_prefix('"')
        {
            self.rest = after;
            return Some(text.into());
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let text = strings.next()?.ok()?;
        self.take(strings.byte_offset());
        Some(text.into())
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

    #[inline]
    fn next(&mut self) -> Option<&'a str> {
        self.skip_spaces();
        match self.word_until(b' ') {
            "" => Some(self.take(self.rest.chars().next()?.len_utf8())),
            word => Some(word),
        }
    }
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

/// Where `stop` or the first byte that is not printable ASCII is. It looks at eight at a time.
#[inline]
fn first_unusual(bytes: &[u8], stop: u8) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let mut at = 0;
    while let Some(eight) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*eight);
        let at_stop = (word ^ (ONES * u64::from(stop))).wrapping_sub(ONES);
        // Each term sets the top bit of a byte that it looks for, and of none before the first.
        match (word.wrapping_sub(ONES * 0x21) | word.wrapping_add(ONES) | word | at_stop)
            & (ONES * 0x80)
        {
            0 => at += 8,
            found => return at + found.trailing_zeros() as usize / 8,
        }
    }
    let usual = |byte: &&u8| byte.is_ascii_graphic() && **byte != stop;
    at + bytes.iter().skip(at).take_while(usual).count()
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
                    first_unusual(&bytes, b'='),
                    if ends { position } else { 20 }
                );
            }
        }
    }
}
