//! Numbers, as programs and spreadsheets write them.

use std::borrow::Cow;

use gputools_core::text::{is_typeset_dash, trim};

/// A finite number, with a decimal point or comma.
#[inline(always)]
pub fn any(text: &str) -> Option<f64> {
    short_decimal(text.as_bytes()).or_else(|| any_other(text))
}

/// Up to 15 digits and a point: those digits as one number, and how many are behind the point.
#[inline(always)]
pub fn digits_and_decimals(text: &[u8]) -> Option<(i64, usize)> {
    if text.len() > 15 || matches!(text, [] | [b'0', b'0'..=b'9', ..] | [.., b'.']) {
        return None;
    }
    let (mut digits, mut decimals) = (0, 0);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if decimals == 0 => decimals = text.len() - at - 1,
            _ => return None,
        }
    }
    Some((digits, decimals))
}

/// Both the digits and a power of ten are exact, so one division gives what the general parser would, several times as soon.
#[inline(always)]
fn short_decimal(text: &[u8]) -> Option<f64> {
    const TENS: [f64; 15] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14,
    ];
    match digits_and_decimals(text)? {
        (digits, 0) => Some(digits as f64),
        (digits, decimals) => Some(digits as f64 / TENS.get(decimals)?),
    }
}

#[inline(never)]
fn any_other(text: &str) -> Option<f64> {
    let mut text = untypeset(text.trim());
    if text.contains(',') {
        text = text.replacen(',', ".", 1).into();
    }
    // 00.5 is two lines that have run together, and 0. is one that was cut short.
    let damaged = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..] | [.., b'.']);
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && !damaged)
}

/// The digits of a small whole number that is spelt in another way, such as `1.0` or `1.00E+00`.
#[inline]
pub fn plain_whole(text: &str) -> Option<String> {
    let number = any(Some(text).filter(|text| !is_digits(text))?)?;
    (number.fract() == 0.0 && (0.0..1000.0).contains(&number)).then(|| number.abs().to_string())
}

/// `0.25` or `25%`.
#[inline]
pub fn share(text: &str) -> Option<f64> {
    scaled_share(text, 1.0)
}

/// A [`share`] in a column whose unit is `scale`.
#[inline(always)]
pub fn scaled_share(text: &str, scale: f64) -> Option<f64> {
    let text = trim(text);
    let percent = text.strip_suffix('%');
    let number = any(percent.unwrap_or(text))?;
    Some(if percent.is_some() || scale < 1.0 {
        number / 100.0
    } else {
        number
    })
}

/// Whether a number has one comma that may mark thousands, as in `12,345`.
#[inline]
pub fn may_be_grouped(text: &str) -> bool {
    matches!(text.as_bytes(), [b'1'..=b'9', middle @ .., b',', _, _, _] if middle.len() < 3)
}

/// The number at the start of `text` without its marks of thousands, and then the rest. `None` unless it has such marks.
pub fn ungrouped(text: &str, marks: &[char]) -> Option<String> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !marks.contains(&c));
    let digits = text.get(..end.unwrap_or(text.len()))?.trim_end();
    let (first, others) = digits.split_once(marks)?;
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && others.split(marks).all(|group| group.len() == 3);
    is_grouped.then(|| digits.replace(marks, "") + text.get(digits.len()..).unwrap_or_default())
}

/// Whether `text` is one of the ways to say that there is no value.
pub fn is_missing(text: &str) -> bool {
    let text = untypeset(text.trim());
    let words = ["", "NA", "N/A", "N/W", "#N/A", "-", "null"];
    words.iter().any(|word| word.eq_ignore_ascii_case(&text))
}

#[inline]
pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `text` with a word processor's dashes and spaces, or a number in full-width digits, put back to ASCII.
#[inline]
pub fn untypeset(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let is_wide_digit = |c| matches!(c, '０'..='９' | '．');
    let is_wide_number = text.chars().all(is_wide_digit);
    let ascii = |c: char| match c {
        // The full-width forms are in the order of ASCII.
        _ if is_wide_number => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        _ if is_typeset_dash(c) => '-',
        _ if c.is_whitespace() && !c.is_ascii() => ' ',
        _ => c,
    };
    text.chars().map(ascii).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_parser_agrees_with_the_general_one() {
        for digits in (0..200_000).step_by(7) {
            for text in [
                format!("{}.{:05}", digits / 100_000, digits % 100_000),
                format!("{digits}.{digits}"),
            ] {
                assert_eq!(short_decimal(text.as_bytes()), text.parse().ok());
            }
        }
        for text in ["", ".", "1.", "1..2", "1.2.5", "00.5", "-1.0", "1e3", "nan"] {
            assert_eq!(short_decimal(text.as_bytes()), None, "{text}");
        }
    }
}
