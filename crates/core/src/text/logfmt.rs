//! Takes `key=value` pairs apart, for logs and for the files of allocations.

use std::borrow::Cow;

use super::scanner::{Scanner, first_unusual, rarely};

/// A key that needs no quotes, with its equals sign, in a form that is quick to compare.
pub struct KeyPattern {
    text: Box<[u8]>,
    /// Its first eight bytes, and a mask of those that it has.
    start: (u64, u64),
}

impl KeyPattern {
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
}

/// Gives a key and its value in turn.
pub struct Pairs<'a> {
    rest: &'a str,
    /// Whether the pairs so far are spelt just as the tools would write them.
    pub is_canonical: bool,
}

impl<'a> Pairs<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        Self {
            rest: text,
            is_canonical: true,
        }
    }

    #[inline]
    pub fn rest(&self) -> &'a str {
        self.rest
    }

    /// Passes over the next key if it is this one, which is quicker than reading it.
    #[inline(always)]
    pub fn skip_key(&mut self, key: &KeyPattern) -> bool {
        let (text, (bits, mask)) = (self.rest.as_bytes(), key.start);
        let is_next = match text.first_chunk() {
            Some(&eight) if key.text.len() <= 8 => u64::from_le_bytes(eight) & mask == bits,
            _ => text.starts_with(&key.text),
        };
        if is_next {
            self.rest = self.rest.get(key.text.len()..).unwrap_or_default();
        }
        is_next
    }

    /// The next key; `None` if no key and equals sign come next.
    #[inline]
    pub fn key(&mut self) -> Option<Cow<'a, str>> {
        let mut scanner = Scanner::new(self.rest.trim_start());
        let (key, is_quoted) = word(&mut scanner, b'=')?;
        (scanner.eat(b'=') && (is_quoted || !key.is_empty())).then_some(())?;
        (self.rest, self.is_canonical) = (scanner.rest(), false);
        Some(key)
    }

    /// The value behind a key, and whether it is in quotes; `None` unless a space or the end follows it.
    #[inline(always)]
    pub fn value(&mut self) -> Option<(Cow<'a, str>, bool)> {
        let (text, length) = (
            self.rest,
            first_unusual(self.rest.as_bytes(), b'!', [b'"', b'=']),
        );
        if let (1.., None | Some(b' ')) = (length, text.as_bytes().get(length)) {
            self.rest = text.get(length + 1..).unwrap_or_default();
            return Some((text.get(..length)?.into(), false));
        }
        let mut scanner = Scanner::new(text);
        let (value, is_quoted) = word(&mut scanner, b' ')?;
        // The tools quote ASCII text that has a space, and give it no escapes unless it needs them.
        let bytes = value.as_bytes();
        self.is_canonical &= matches!(value, Cow::Borrowed(_))
            && first_unusual(bytes, b' ', []) == bytes.len()
            && first_unusual(bytes, b'!', []) < bytes.len();
        if !scanner.eat(b' ') && scanner.peek().is_some() {
            self.is_canonical = false;
            rarely(&mut scanner, Scanner::skip_spaces).then_some(())?;
        }
        self.rest = scanner.rest();
        Some((value, is_quoted))
    }
}

#[inline(always)]
fn word<'a>(scanner: &mut Scanner<'a>, stop: u8) -> Option<(Cow<'a, str>, bool)> {
    match scanner.peek() {
        Some(b'"') => Some((scanner.string()?, true)),
        _ => Some((scanner.word_until(stop).into(), false)),
    }
}
