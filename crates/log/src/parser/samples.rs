//! The samples and labels of a series, as the JSON of a query's result spells them.

use gputools_core::text::Scanner;

use crate::layout::json;
use crate::text::number;

/// A number, in quotes or not; NaN for null.
#[inline]
pub(super) fn figure(json: &str) -> Option<f64> {
    let text = json.trim_ascii().trim_matches('"');
    number::any(text)
        .or_else(|| text.parse().ok())
        .or((json == "null").then_some(f64::NAN))
}

/// Prometheus' `[time, "value"]`, or a value alone.
#[inline]
pub(super) fn sample(json: &str) -> Option<(Option<f64>, f64)> {
    match json.strip_prefix('[') {
        Some(pair) => {
            let (time, value) = pair.strip_suffix(']')?.split_once(',')?;
            Some((Some(figure(time)?), figure(value.trim_ascii())?))
        }
        None => Some((None, figure(json)?)),
    }
}

pub(super) fn labels(json: &str) -> Option<Vec<(String, String)>> {
    let mut labels = Vec::new();
    json::members(&mut Scanner::new(json), |name, value, _| {
        labels.push((name.into(), value.into()))
    })?;
    Some(labels)
}
