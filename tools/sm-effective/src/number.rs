//! Numbers, as programs and spreadsheets write them.

use std::borrow::Cow;

use gputools_core::record::is_typeset_dash;

/// The value of `digits[.digits]`, and its count of decimals. It is exact, and
/// several times as fast as the general parser.
#[inline]
pub fn plain(text: &str) -> Option<(f64, usize)> {
    const POWERS: [f64; 10] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
    let bytes = text.as_bytes();
    if bytes.len() > 15
        || matches!(
            bytes,
            [] | [b'0', b'0'..=b'9', ..] | [b'.', ..] | [.., b'.']
        )
    {
        return None;
    }
    let (mut digits, mut decimals) = (0i64, 0);
    for (index, &byte) in bytes.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if decimals == 0 => decimals = bytes.len() - index - 1,
            _ => return None,
        }
    }
    Some((digits as f64 / POWERS.get(decimals)?, decimals))
}

/// A finite number, with a decimal point or comma.
pub fn any(text: &str) -> Option<f64> {
    let text = untypeset(text.trim()).replacen(',', ".", 1);
    // 00.5 is two lines that have run together.
    let padded = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && !padded)
}

/// `0.25` or `25%`.
pub fn share(text: &str) -> Option<f64> {
    match text.trim_end().strip_suffix('%') {
        Some(percent) => any(percent).map(|percent| percent / 100.0),
        None => any(text),
    }
}

/// Whether `text` is one of the ways to say that there is no value.
pub fn is_missing(text: &str) -> bool {
    let text = untypeset(text.trim());
    let words = ["", "NA", "N/A", "N/W", "#N/A", "-", "null"];
    words.iter().any(|word| word.eq_ignore_ascii_case(&text))
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `text` with a word processor's dashes and spaces put back to ASCII.
pub fn untypeset(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let ascii = |c: char| match c {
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
            let text = format!("{}.{:05}", digits / 100_000, digits % 100_000);
            assert_eq!(plain(&text), Some((text.parse().unwrap(), 5)));
        }
        for text in ["", ".", "1.", "1..2", "1.2.3", "00.5", "-1", "1e3", "nan"] {
            assert_eq!(plain(text), None, "{text}");
        }
    }
}
