//! One JSON object a line.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Context, Memory, Verdict, prose};
use crate::record::Form;
use crate::scanner::Scanner;
use crate::{Record, prefix};

#[inline]
pub fn start(line: &str) -> Option<usize> {
    let (before, object) = line.split_at_checked(memchr::memchr(b'{', line.as_bytes())?)?;
    let own = before.get(prefix::least_length(line)..)?;
    // A comma may only be that of a time's decimals.
    let is_cell =
        own.contains(['=', '"']) || own.trim_end().ends_with(',') || prose::ends_in_comment(own);
    (!is_cell && object.get(1..)?.trim_start().starts_with('"')).then_some(before.len())
}

pub fn read(text: &str, _: &mut Memory, context: &mut Context) -> Option<Verdict> {
    let mut parser = serde_json::Deserializer::from_str(text);
    Some(
        match parser
            .deserialize_map(Members(&mut context.record))
            .and_then(|()| parser.end())
        {
            Ok(()) => context.keyed(),
            Err(error) => Verdict::Bad(format!(
                "not one JSON object: see its column {}",
                error.column()
            )),
        },
    )
}

/// Keeps the members' order, and numbers as they are spelt.
struct Members<'a>(&'a mut Record);

impl<'de> Visitor<'de> for Members<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    #[inline]
    fn visit_map<M: MapAccess<'de>>(self, mut members: M) -> Result<(), M::Error> {
        while let Some((name, value)) = members.next_entry::<&RawValue, &RawValue>()? {
            let name = string::<M::Error>(name)?;
            match value.get() {
                "null" => self.0.push(&name, "NA", Form::Plain),
                json if json.starts_with('"') => {
                    self.0
                        .push(&name, &string::<M::Error>(value)?, Form::Quoted)
                }
                json => self.0.push(&name, json, Form::Json),
            }
        }
        Ok(())
    }
}

#[inline]
fn string<E: Error>(json: &RawValue) -> Result<Cow<'_, str>, E> {
    Scanner::new(json.get())
        .string()
        .ok_or_else(|| E::custom("not a string"))
}
