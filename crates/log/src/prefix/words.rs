//! The kinds of word that a prefix is made of.

use std::net::IpAddr;

use crate::text::clock;
use crate::text::number::is_digits;

#[derive(Clone, Copy, PartialEq)]
pub enum Word {
    /// `2026-12-25`, which a time of day may follow.
    Date,
    /// A date with its time, or a count since 1970.
    Moment,
    TimeOfDay,
    /// A month, a weekday or a zone.
    Calendar,
    /// `INFO`, `WARN` and the like.
    Level,
    Number,
    Name,
    Other,
}

/// A word without the brackets and punctuation around it.
#[inline]
pub fn bare(word: &str) -> &str {
    let start = word
        .bytes()
        .take_while(|byte| matches!(byte, b'[' | b'('))
        .count();
    let end = word
        .bytes()
        .rposition(|byte| !matches!(byte, b']' | b')' | b':' | b',' | b'|'));
    word.get(start..end.map_or(0, |last| last + 1))
        .unwrap_or_default()
}

pub fn classify(word: &str) -> Word {
    const CALENDAR: &str = "JanFebMarAprMayJunJulAugSepOctNovDecMonTueWedThuFriSatSun";
    const LEVELS: [&str; 13] = [
        "info", "warn", "warning", "error", "err", "debug", "trace", "notice", "critical", "fatal",
        "stdout", "stderr", "log",
    ];
    let has_date = matches!(
        word.as_bytes(),
        [b'0'..=b'9', _, _, _, b'-' | b'/', _, _, b'-' | b'/', ..]
    );
    match word.as_bytes() {
        bytes if has_date && bytes.len() == 10 => Word::Date,
        bytes if has_date && bytes.get(13) == Some(&b':') => Word::Moment,
        [b'0'..=b'9', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9', ..]
        | [b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9', b':', ..] => Word::TimeOfDay,
        [b'0'..=b'9', ..] if clock::epoch(word).is_some() => Word::Moment,
        [b'0'..=b'9', ..] if is_digits(word) => Word::Number,
        // Some name their hosts in capitals, but few such names end in T.
        b"AM"
        | b"PM"
        | b"UTC"
        | [b'A'..=b'Z', b'A'..=b'Z', b'T']
        | [b'A'..=b'Z', b'A'..=b'Z', b'S' | b'D', b'T']
        | [b'+' | b'-', b'0' | b'1', ..] => Word::Calendar,
        name @ [b'A'..=b'Z', _, _] if CALENDAR.as_bytes().chunks(3).any(|part| part == name) => {
            Word::Calendar
        }
        _ if LEVELS.iter().any(|level| level.eq_ignore_ascii_case(word)) => Word::Level,
        bytes if bytes.iter().any(u8::is_ascii_alphabetic) && !bytes.contains(&b':') => Word::Name,
        _ if word.parse::<IpAddr>().is_ok() || !word.is_ascii() && !word.contains(':') => {
            Word::Name
        }
        _ => Word::Other,
    }
}

pub(crate) fn is_level(word: &str) -> bool {
    classify(word) == Word::Level
}
