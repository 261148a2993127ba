//! JSON objects: one a line, or as a document has them.

use gputools_core::text::Scanner;

use super::prose;
use super::verdict::{Context, Verdict};
use super::wide::Wide;
use crate::cells::Form;
use crate::prefix::least_length;

#[inline]
pub fn start(line: &str) -> Option<usize> {
    if line.starts_with("{\"") {
        return Some(0);
    }
    let (before, object) = line.split_at_checked(memchr::memchr(b'{', line.as_bytes())?)?;
    let own = before.get(least_length(line)..)?;
    // A comma may only be that of a time's decimals.
    let is_cell =
        own.contains(['=', '"']) || own.trim_end().ends_with(',') || prose::ends_in_comment(own);
    (!is_cell && object.get(1..)?.trim_start().starts_with('"')).then_some(before.len())
}

pub fn read(text: &str, context: &mut Context) -> Option<Verdict> {
    let mut scanner = Scanner::new(text);
    let cells = &mut context.cells;
    Some(
        match members(
            &mut scanner,
            #[inline(always)]
            |name, value, form| cells.push(name, value, form),
        ) {
            Some(()) => match context.keyed() {
                Verdict::Bad(why) => Wide::read_record(context).unwrap_or(Verdict::Bad(why)),
                verdict => verdict,
            },
            None => Verdict::Bad(format!(
                "not one JSON object: see its column {}",
                text.len() - scanner.rest().len()
            )),
        },
    )
}

/// Gives each member of an object to `member`. `None` unless the text is one object.
#[inline(always)]
pub(crate) fn members(
    scanner: &mut Scanner<'_>,
    mut member: impl FnMut(&str, &str, Form),
) -> Option<()> {
    let mut sign = b'{';
    while scanner.eat(sign) {
        scanner.skip_spaces();
        if sign == b'{' && scanner.peek() == Some(b'}') {
            break;
        }
        let name = scanner.string()?;
        scanner.skip_spaces();
        scanner.eat(b':').then_some(())?;
        scanner.skip_spaces();
        if scanner.peek() == Some(b'"') {
            member(&name, &scanner.string()?, Form::Quoted);
        } else {
            match scanner.json()? {
                "null" => member(&name, "NA", Form::Plain),
                word @ ("NaN" | "Infinity" | "-Infinity") => member(&name, word, Form::Plain),
                json => member(&name, json, Form::Json),
            }
        }
        scanner.skip_spaces();
        sign = b',';
    }
    (scanner.eat(b'}') && scanner.next().is_none()).then_some(())
}

/// The line's prefix, if a JSON document that is more than one record begins behind it.
pub(crate) fn document_prefix(line: &str) -> Option<&str> {
    const MEMBERS: [&str; 4] = ["\"data\"", "\"result\"", "\"metric\"", "\"errorType\""];
    if matches!(
        line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'),
        "{" | "["
    ) {
        // An indented one is part of something else.
        return line
            .split(['{', '['])
            .next()
            .filter(|indent| indent.len() < 4);
    }
    let (before, object) = line.split_at_checked(start(line).or_else(|| line.find("[{"))?)?;
    match before.trim_end().strip_suffix('[') {
        Some(before) => Some(before),
        None => (object.starts_with('[') || MEMBERS.iter().any(|member| object.contains(member)))
            .then_some(before),
    }
}
