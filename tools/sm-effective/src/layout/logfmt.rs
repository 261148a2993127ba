//! `key=value` pairs, with or without a prefix.

use std::borrow::Cow;

use super::{Verdict, keyed, prefix};
use crate::complaints::excerpt;
use crate::number::untypeset;
use crate::record::{Form, Key, Record};

/// Reads a line that is as sm-active writes it: ASCII, unquoted, with single
/// spaces. Nearly every line is, and this is where a long log's time goes.
#[inline]
pub fn read_tidy(line: &str, record: &mut Record) -> bool {
    record.refill(line) || split_tidy(line, record)
}

fn split_tidy(line: &str, record: &mut Record) -> bool {
    let bytes = line.as_bytes();
    record.begin_tidy(line);
    let mut start = 0;
    loop {
        let equals = word_end(bytes, start);
        if equals == start || bytes.get(equals) != Some(&b'=') {
            return false;
        }
        let end = word_end(bytes, equals + 1);
        let mut key = bytes.get(start..equals).and_then(Key::usual);
        if key.is_none() {
            let name = line.get(start..equals).unwrap_or_default();
            key = Key::named(name);
            if name.contains([':', '#', '{', ',', ';']) || key.is_some_and(|key| key.name() != name)
            {
                return false;
            }
        }
        record.push_part(key, start..equals, equals + 1..end, Form::Plain);
        match bytes.get(end) {
            None => break,
            Some(b' ') => start = end + 1,
            Some(_) => return false,
        }
    }
    record.end_tidy();
    true
}

/// The first `=`, `"`, space, control or non-ASCII byte from `at` on. It looks at eight at a time.
#[inline]
fn word_end(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(eight) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*eight);
        let zero_at = |byte: u8| (word ^ (ONES * u64::from(byte))).wrapping_sub(ONES);
        // Each term sets the top bit of a byte that it looks for, and of none before the first.
        let found = word.wrapping_sub(ONES * 0x21)
            | word.wrapping_add(ONES)
            | word
            | zero_at(b'=')
            | zero_at(b'"');
        match found & (ONES * 0x80) {
            0 => at += 8,
            found => return at + found.trailing_zeros() as usize / 8,
        }
    }
    let ordinary = |byte: &&u8| byte.is_ascii_graphic() && !matches!(byte, b'=' | b'"');
    at + bytes.iter().skip(at).take_while(ordinary).count()
}

pub fn read(line: &str, wanted: Key, record: &mut Record) -> Option<Verdict> {
    let (before, pairs) = split_prefix(line)?;
    let result = read_pairs(pairs, record);
    // Else it is some other line that has an equals sign.
    let ours = record.pairs().any(|(_, key, _)| key.is_some())
        || line.contains("active=") && !line.starts_with('"');
    prefix::add_host(before, record);
    ours.then(|| result.map_or_else(Verdict::Bad, |()| keyed(record, wanted)))
}

fn split_prefix(line: &str) -> Option<(&str, &str)> {
    if line.trim_start().starts_with('"') {
        return Some(("", line));
    }
    let skipped = prefix::least_length(line);
    let equals = skipped + line.get(skipped..)?.find('=')?;
    let before = line
        .get(..equals)?
        .trim_end_matches(|c: char| !c.is_whitespace() && c != ':');
    // Else it is a row of CSV, with an equals sign in a cell.
    let is_prefix = !before.get(skipped..)?.contains('"');
    line.split_at_checked(before.len()).filter(|_| is_prefix)
}

fn read_pairs(mut rest: &str, record: &mut Record) -> Result<(), String> {
    loop {
        rest = rest.trim_start();
        if rest.is_empty() || rest.starts_with('#') {
            return Ok(());
        }
        let bad = || format!("{}: not key=value", excerpt(rest));
        let (name, _, after) = word(rest, |c| c == '=' || c.is_whitespace()).ok_or_else(bad)?;
        let after = after
            .strip_prefix('=')
            .filter(|_| !rest.starts_with('='))
            .ok_or_else(bad)?;
        let (value, form, after) = word(after, char::is_whitespace).ok_or_else(bad)?;
        if after.starts_with(|c: char| !c.is_whitespace()) {
            return Err(bad());
        }
        record.push(&name, &value, form);
        rest = after;
    }
}

/// A quoted string, or what comes before `ends`; then the rest.
fn word(text: &str, ends: fn(char) -> bool) -> Option<(Cow<'_, str>, Form, &str)> {
    if !text.starts_with('"') {
        let (word, rest) = text.split_at_checked(text.find(ends).unwrap_or(text.len()))?;
        return (!word.contains(char::is_control)).then(|| (untypeset(word), Form::Plain, rest));
    }
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let word = strings.next()?.ok()?;
    Some((
        word.into(),
        Form::Quoted,
        text.get(strings.byte_offset()..)?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_ends_a_word_or_not_at_every_position() {
        for byte in 0..=255u8 {
            let ends = !byte.is_ascii_graphic() || byte == b'=' || byte == b'"';
            for (position, filler) in (0..20).flat_map(|at| [(at, b'!'), (at, b'~'), (at, b'<')]) {
                let mut bytes = [filler; 20];
                bytes[position] = byte;
                assert_eq!(word_end(&bytes, 0), if ends { position } else { 20 });
            }
        }
    }
}
