//! One JSON object a line.

use super::{Context, Memory, Verdict, prose};
use crate::record::Form;
use crate::scanner::Scanner;
use crate::{Record, prefix};

#[inline]
pub fn start(line: &str) -> Option<usize> {
    if line.starts_with("{\"") {
        return Some(0);
    }
    let (before, object) = line.split_at_checked(memchr::memchr(b'{', line.as_bytes())?)?;
    let own = before.get(prefix::least_length(line)..)?;
    // A comma may only be that of a time's decimals.
    let is_cell =
        own.contains(['=', '"']) || own.trim_end().ends_with(',') || prose::ends_in_comment(own);
    (!is_cell && object.get(1..)?.trim_start().starts_with('"')).then_some(before.len())
}

pub fn read(text: &str, _: &mut Memory, context: &mut Context) -> Option<Verdict> {
    let mut scanner = Scanner::new(text);
    Some(match object(&mut scanner, &mut context.record) {
        Some(()) => context.keyed(),
        None => Verdict::Bad(format!(
            "not one JSON object: see its column {}",
            text.len() - scanner.rest().len()
        )),
    })
}

#[inline(always)]
fn object(scanner: &mut Scanner<'_>, record: &mut Record) -> Option<()> {
    let mut sign = b'{';
    while scanner.eat(sign) {
        scanner.skip_spaces();
        let name = scanner.string()?;
        scanner.skip_spaces();
        scanner.eat(b':').then_some(())?;
        scanner.skip_spaces();
        if scanner.peek() == Some(b'"') {
            record.push(&name, &scanner.string()?, Form::Quoted);
        } else {
            match scanner.json()? {
                "null" => record.push(&name, "NA", Form::Plain),
                word @ ("NaN" | "Infinity" | "-Infinity") => record.push(&name, word, Form::Plain),
                json => record.push(&name, json, Form::Json),
            }
        }
        scanner.skip_spaces();
        sign = b',';
    }
    (scanner.eat(b'}') && scanner.next().is_none()).then_some(())
}
