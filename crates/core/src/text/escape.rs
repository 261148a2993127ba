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

/// Whether every format takes `text` as it is, as it does most names and numbers.
#[inline]
fn is_plain(text: &str) -> bool {
    let plain = |byte: u8| {
        (byte | 0x20).is_ascii_lowercase() | (b'-'..=b':').contains(&byte) | (byte == b'_')
    };
    !matches!(text.as_bytes(), [] | b"NA" | [b'-', ..]) && text.bytes().all(plain)
}

/// Whether `text` is printable ASCII with no quote or backslash. The loop has no early exit, so that it
/// compiles to vector instructions.
#[inline]
fn is_tame(text: &str) -> bool {
    let tame = |byte| matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\');
    text.bytes().fold(true, |all, byte| all & tame(byte))
}

/// The same as `==`, but faster for a few bytes, where `==` spends most of its time on calling memcmp.
#[inline(always)]
pub fn is_same(a: &str, b: &str) -> bool {
    match (a.as_bytes(), b.as_bytes()) {
        (a, b) if a.len() != b.len() => false,
        ([], _) => true,
        (a, b) if a.len() < 4 => [0, a.len() / 2, a.len() - 1]
            .iter()
            .all(|&at| a.get(at) == b.get(at)),
        (a, b) if a.len() <= 8 => {
            a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk()
        }
        (a, b) => a == b,
    }
}

fn append_escaped(out: &mut String, text: &str, also: &[char]) {
    if is_tame(text) {
        return out.push_str(text);
    }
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

/// `text` with its control characters escaped, for messages and for formats that people read.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut out = String::new();
    append_escaped(&mut out, text, &[]);
    out.into()
}

/// `word` as it is typed into a shell. A byte that a terminal would not show needs the `$'...'` of bash, ksh and zsh.
pub fn shell_word(word: &[u8]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "=_.,+%@:/-".contains(c);
    match str::from_utf8(word) {
        Ok(text) if !text.is_empty() && text.chars().all(is_plain) => text.into(),
        Ok(text) if !text.contains(is_unsafe) => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", word.escape_ascii()),
    }
}

/// The first `most` characters, with dots for the rest.
pub fn shortened(text: &str, most: usize) -> String {
    let more = text.chars().nth(most).map_or("", |_| "...");
    text.chars().take(most).chain(more.chars()).collect()
}

pub(crate) fn append_printable(out: &mut String, text: &str) {
    append_escaped(out, text, &[]);
}

pub(crate) fn append_bare(out: &mut String, text: &str) {
    append_escaped(out, text, &['\\']);
}

/// A JSON string, which is also logfmt's quoted form.
pub(crate) fn append_quoted(out: &mut String, text: &str) {
    out.push('"');
    append_escaped(out, text, &['"', '\\']);
    out.push('"');
}

#[inline]
pub(crate) fn append_logfmt(out: &mut String, text: &str) {
    let special = |c: char| c.is_whitespace() || needs_quotes(c);
    if !is_plain(text) && (text.is_empty() || text == "NA" || text.contains(special)) {
        append_quoted(out, text);
    } else {
        out.push_str(text);
    }
}

/// A CSV cell. A spreadsheet would run a formula, so one gets a `'` in front.
/// CSV has no escapes, but what would steer a terminal is spelt as in JSON all the same.
pub(crate) fn append_csv(out: &mut String, text: &str, always_quote: bool) {
    if is_plain(text) && !always_quote {
        return out.push_str(text);
    }
    let quote = always_quote
        || text.is_empty()
        || text == "NA"
        || text.starts_with('#')
        || text.trim() != text
        || text.contains(|c| c == ',' || c == ';' || needs_quotes(c))
        || !text.is_ascii() && text.contains(|c: char| c.is_whitespace() && c != ' ');
    out.extend(quote.then_some('"'));
    out.extend(is_formula(text).then_some('\''));
    for (at, c) in text.char_indices() {
        if is_spelt_in_csv(c) || text.get(at..).and_then(csv_escape).is_some() {
            let _ = write!(out, "\\u{:04x}", u32::from(c));
        } else {
            out.extend((c == '"').then_some('"'));
            out.push(c);
        }
    }
    out.extend(quote.then_some('"'));
}

fn is_spelt_in_csv(c: char) -> bool {
    is_unsafe(c) && !matches!(c, '\n' | '\r' | '\t')
}

/// The character whose escape `text` begins with.
fn csv_escape(text: &str) -> Option<char> {
    let digits = text
        .strip_prefix("\\u")?
        .get(..4)
        .filter(|digits| !digits.starts_with('+'))?;
    let c = char::from_u32(u32::from_str_radix(digits, 16).ok()?)?;
    (is_spelt_in_csv(c) || c == '\\').then_some(c)
}

/// The text that CSV output has written as this cell, less its quotes.
pub fn csv_text(cell: &str) -> Cow<'_, str> {
    let mut rest = cell
        .strip_prefix('\'')
        .filter(|rest| is_formula(rest))
        .unwrap_or(cell);
    let mut text = String::new();
    while let Some((before, after)) = rest.find('\\').and_then(|at| rest.split_at_checked(at)) {
        let (c, length) = csv_escape(after).map_or(('\\', 1), |c| (c, 6));
        text.extend(before.chars().chain([c]));
        rest = after.get(length..).unwrap_or_default();
    }
    if text.is_empty() {
        rest.into()
    } else {
        (text + rest).into()
    }
}

/// Whether CSV output puts a `'` before `text`. Any `'` that the text already starts with is skipped
/// for this test, so that a reader can remove exactly the one that was added.
fn is_formula(text: &str) -> bool {
    text.trim_start_matches('\'')
        .starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Whether JSON reads `text` as a number or a truth value.
#[inline]
pub fn is_literal(text: &str) -> bool {
    fn after_digits(bytes: &[u8], most: usize) -> Option<&[u8]> {
        let count = bytes
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        bytes.get(count..).filter(|_| (1..=most).contains(&count))
    }
    let rest = match text.strip_prefix('-').unwrap_or(text).as_bytes() {
        [b'0', rest @ ..] => Some(rest),
        whole @ [b'1'..=b'9', ..] => after_digits(whole, usize::MAX),
        _ => return text == "true" || text == "false",
    };
    let rest = match rest {
        Some([b'.', fraction @ ..]) => after_digits(fraction, usize::MAX),
        rest => rest,
    };
    let rest = match rest {
        // A longer exponent is a hexadecimal id such as 12e45678, not a number.
        Some([b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..]) => {
            after_digits(exponent, 2)
        }
        rest => rest,
    };
    rest.is_some_and(<[u8]>::is_empty)
}
