//! Keeps text from users, logs and drivers from being read as anything but text.

use std::borrow::Cow;
use std::fmt::Write;

/// Characters that would end a line, or steer a terminal.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// A dash that a word processor puts for `-`. Writers quote text that has one,
/// so that readers may take an unquoted one for `-`.
pub fn is_typeset_dash(c: char) -> bool {
    matches!(c, '\u{2010}'..='\u{2015}' | '\u{2212}')
}

fn needs_quotes(c: char) -> bool {
    c == '"' || c == '=' || is_unsafe(c) || is_typeset_dash(c)
}

fn append_escaped(out: &mut String, text: &str, also: &[char]) {
    for c in text.chars() {
        match c {
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if is_unsafe(c) => drop(write!(out, "\\u{:04x}", u32::from(c))),
            _ if also.contains(&c) => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
}

/// `text` with control characters spelt out, for messages and formats meant for eyes.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut out = String::new();
    append_escaped(&mut out, text, &[]);
    out.into()
}

pub(super) fn append_bare(out: &mut String, text: &str) {
    append_escaped(out, text, &['\\']);
}

/// A JSON string, which is also logfmt's quoted form.
pub(super) fn append_quoted(out: &mut String, text: &str) {
    out.push('"');
    append_escaped(out, text, &['"', '\\']);
    out.push('"');
}

pub(super) fn append_logfmt(out: &mut String, text: &str) {
    let special = |c: char| c.is_whitespace() || needs_quotes(c);
    if text.is_empty() || text == "NA" || text.contains(special) {
        append_quoted(out, text);
    } else {
        out.push_str(text);
    }
}

/// A CSV cell. A spreadsheet would run a formula, so one gets a `'` in front.
pub(super) fn append_csv(out: &mut String, text: &str, always_quote: bool) {
    let quote = always_quote
        || text.is_empty()
        || text == "NA"
        || text.starts_with('#')
        || text.trim() != text
        || text.contains(|c| c == ',' || c == ';' || needs_quotes(c));
    out.extend(quote.then_some('"'));
    out.extend(is_formula(text).then_some('\''));
    for c in text.chars() {
        out.extend((c == '"').then_some('"'));
        out.push(c);
    }
    out.extend(quote.then_some('"'));
}

/// Whether CSV output puts a `'` before `text`. Looking past the quotes that it
/// already has lets a reader take off exactly the one that was added.
pub fn is_formula(text: &str) -> bool {
    text.trim_start_matches('\'')
        .starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Whether JSON reads `text` as a number or a truth value.
pub fn is_literal(text: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    let exponent = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    // A longer exponent is a hexadecimal id such as 12e45678, not a number.
    let number = digits(whole) && digits(fraction) && digits(exponent) && exponent.len() < 3;
    number && (whole == "0" || !whole.starts_with('0')) || text == "true" || text == "false"
}
