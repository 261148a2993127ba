//! Numbers, as programs and spreadsheets write them.

use std::borrow::Cow;

use gputools_core::record::is_typeset_dash;

/// The value of digits of which exactly `DECIMALS` follow a point. It is exact,
/// and several times as fast as the general parser.
#[inline(always)]
pub fn fixed<const DECIMALS: usize>(text: &[u8]) -> Option<f64> {
    let (whole, fraction) = text.split_last_chunk::<DECIMALS>()?;
    let whole = if DECIMALS > 0 {
        whole.strip_suffix(b".")?
    } else {
        whole
    };
    if whole.len() > 9 || matches!(whole, [] | [b'0', _, ..]) {
        return None;
    }
    let append = |sum: i64, byte: &u8| {
        byte.is_ascii_digit()
            .then(|| sum * 10 + i64::from(byte - b'0'))
    };
    let digits = fraction
        .iter()
        .try_fold(whole.iter().try_fold(0, append)?, append)?;
    Some(digits as f64 / 10i64.pow(DECIMALS as u32) as f64)
}

/// A finite number, with a decimal point or comma.
pub fn any(text: &str) -> Option<f64> {
    let text = untypeset(text.trim()).replacen(',', ".", 1);
    // 00.5 is two lines that have run together, and 0. is one that was cut short.
    let damaged = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..] | [.., b'.']);
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && !damaged)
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
            assert_eq!(fixed::<5>(text.as_bytes()), text.parse().ok());
        }
        for text in ["", ".", "1.", "1..2", "1.25", "00.5", "-1.0", "1e3", "nan"] {
            assert_eq!(fixed::<1>(text.as_bytes()), None, "{text}");
        }
    }
}
