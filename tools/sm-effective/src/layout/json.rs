//! One JSON object a line, with or without a prefix.

use std::fmt;

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Verdict, keyed, prefix};
use crate::record::{Form, Key, Record};

pub fn read(line: &str, wanted: Key, record: &mut Record) -> Option<Verdict> {
    let (before, object) = line.split_at_checked(line.find('{')?)?;
    if before
        .get(prefix::least_length(line)..)?
        .contains(['=', '"', ','])
        || !object.get(1..)?.trim_start().starts_with('"')
    {
        return None;
    }
    let mut parser = serde_json::Deserializer::from_str(object);
    if let Err(error) = parser
        .deserialize_map(Members(record))
        .and_then(|()| parser.end())
    {
        let column = before.len() + error.column();
        return Some(Verdict::Bad(format!(
            "not one JSON object: see column {column}"
        )));
    }
    prefix::add_host(before, record);
    Some(keyed(record, wanted))
}

/// Keeps the members' order, and numbers as they are spelt.
struct Members<'a>(&'a mut Record);

impl<'de> Visitor<'de> for Members<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut members: M) -> Result<(), M::Error> {
        while let Some((name, value)) = members.next_entry::<String, &RawValue>()? {
            match value.get() {
                "null" => self.0.push(&name, "NA", Form::Plain),
                json if json.starts_with('"') => {
                    let text: String = serde_json::from_str(json).map_err(M::Error::custom)?;
                    self.0.push(&name, &text, Form::Quoted);
                }
                json => self.0.push(&name, json, Form::Json),
            }
        }
        Ok(())
    }
}
