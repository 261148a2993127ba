//! Takes a line apart into words, cells and quoted strings. It copies only what has escapes.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::is_literal;

pub struct Scanner<'a> {
    rest: &'a str,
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
    pub fn take(&mut self, length: usize) -> &'a str {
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
    #[inline]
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

/// As `str::trim`, which takes longer to find that there is nothing to do.
#[inline]
pub fn trim(text: &str) -> &str {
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
pub(super) fn first_unusual<const N: usize>(bytes: &[u8], least: u8, stops: [u8; N]) -> usize {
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
