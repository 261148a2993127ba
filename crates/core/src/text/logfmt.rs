//! Takes `key=value` pairs apart, for logs and for the files of allocations.

use std::borrow::Cow;
use std::ops::Range;

use super::scanner::{Scanner, first_unusual};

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

    /// If `text` begins with a pair of this key that is spelt just as the tools write it: where its value
    /// lies, and whether that is in quotes. This is several times as fast as [`take_pair`].
    #[inline(always)]
    pub fn find_value(&self, text: &[u8]) -> Option<(Range<usize>, bool)> {
        let ((bits, mask), start) = (self.start, self.text.len());
        let has_key = match text.first_chunk() {
            Some(&eight) if start <= 8 => u64::from_le_bytes(eight) & mask == bits,
            _ => text.starts_with(&self.text),
        };
        let rest = text.get(start..).filter(|_| has_key)?;
        let (length, is_quoted) = match rest {
            // The tools quote ASCII text that has a space, and give it no escapes unless it needs them.
            [b'"', inner @ ..] => {
                let length = first_unusual(inner, b' ', [b'"', b'\\']);
                let has_space = first_unusual(inner, b'!', []) < length;
                (has_space && inner.get(length) == Some(&b'"')).then_some((length, true))?
            }
            _ => (first_unusual(rest, b'!', [b'"', b'=']), false),
        };
        let quote = usize::from(is_quoted);
        let is_whole = length > 0 && matches!(rest.get(length + 2 * quote), None | Some(b' '));
        is_whole.then_some((start + quote..start + quote + length, is_quoted))
    }
}

pub struct KeyValue<'a> {
    pub key: Cow<'a, str>,
    pub value: Cow<'a, str>,
    pub is_quoted: bool,
}

/// Takes the next pair; `None` unless one comes next, and a space or the end follows it.
#[inline]
pub fn take_pair<'a>(scanner: &mut Scanner<'a>) -> Option<KeyValue<'a>> {
    let (key, has_quotes) = word(scanner, b'=')?;
    (scanner.eat(b'=') && (has_quotes || !key.is_empty())).then_some(())?;
    let (value, is_quoted) = word(scanner, b' ')?;
    (scanner.skip_spaces() || scanner.peek().is_none()).then_some(KeyValue {
        key,
        value,
        is_quoted,
    })
}

#[inline]
fn word<'a>(scanner: &mut Scanner<'a>, stop: u8) -> Option<(Cow<'a, str>, bool)> {
    match scanner.peek() {
        Some(b'"') => Some((scanner.string()?, true)),
        _ => Some((scanner.word_until(stop).into(), false)),
    }
}
