//! Quantities as users type them. A parser's error says why, and leaves naming
//! the argument to its caller.

mod calendar;
mod duration;
mod ratio;
mod size;
mod time;
mod zone;

pub use calendar::{Period, local_time, parse_moment, time_ago};
pub use duration::{FOREVER, parse_duration, parse_duration_or_zero, show_duration};
pub use ratio::{Ratio, percent};
pub use size::Bytes;
pub use time::Time;
pub use zone::{is_local_abbreviation, local_moments, local_zone};

/// A whole number from 1 up.
pub fn parse_count(text: &str) -> Result<u32, String> {
    match text.parse() {
        Ok(count) if count > 0 => Ok(count),
        _ => Err(format!("not a whole number from 1 to {}", u32::MAX)),
    }
}

/// Splits `1.5G` into `1.5` and `G`. `None` without a plain, unsigned number in front.
fn split_number(text: &str) -> Option<(&str, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = text.strip_suffix(rest)?;
    number.parse::<f64>().ok().map(|_| (number, rest))
}

/// Names between commas, each once.
pub fn parse_keys(text: &str) -> Result<Vec<String>, String> {
    let mut keys = Vec::new();
    for key in text.split(',').map(|key| key.trim().to_lowercase()) {
        if key.is_empty() {
            return Err("a key's name is empty".into());
        } else if keys.contains(&key) {
            return Err(format!("{key} is named twice"));
        }
        keys.push(key);
    }
    Ok(keys)
}
