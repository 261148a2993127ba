//! A ratio alone on its line.

use super::Verdict;
use crate::complaints::excerpt;
use crate::number;
use crate::record::{Key, Record};

pub fn read(line: &str, wanted: Key, record: &mut Record) -> Option<Verdict> {
    let text = line.split(" #").next()?.trim().trim_matches('"');
    if wanted != Key::Active {
        return None;
    }
    match number::share(text) {
        Some(share) if share > 1.0 && !text.ends_with('%') => Some(Verdict::Bad(format!(
            "{} is ambiguous: write a ratio such as 0.25, or a percentage such as 25%",
            excerpt(text)
        ))),
        // nan and inf are taken too, so that they are refused by name.
        None if !number::is_missing(text) && text.parse::<f64>().is_err() => None,
        _ => {
            record.set(Key::Active, text);
            Some(Verdict::Record)
        }
    }
}
