//! Prometheus's text format.

use super::Value;
use crate::text::printable;

/// `{a="b",c="d"}`, less the labels that are empty.
pub fn labels<'a>(all: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let label = |(name, text): (&str, &str)| {
        // The format can escape a newline, but no other control character.
        let lines = text
            .split('\n')
            .map(|line| printable(line).replace('\\', r"\\").replace('"', "\\\""));
        (!text.is_empty()).then(|| format!("{name}=\"{}\"", lines.collect::<Vec<_>>().join(r"\n")))
    };
    let labels: Vec<String> = all.filter_map(label).collect();
    if labels.is_empty() {
        String::new()
    } else {
        format!("{{{}}}", labels.join(","))
    }
}

/// The lines of one metric. Its name tells its type.
pub fn family<'a>(
    name: &str,
    help: &str,
    series: impl Iterator<Item = (String, Value<'a>)>,
) -> Vec<String> {
    let kind = match name.rsplit('_').next() {
        Some("total") => "counter",
        // promtool keeps that suffix for histograms, unless the metric is untyped.
        Some("count") => "untyped",
        _ => "gauge",
    };
    let head = [
        format!("# HELP {name} {help}"),
        format!("# TYPE {name} {kind}"),
    ];
    head.into_iter()
        .chain(series.map(|(labels, value)| format!("{name}{labels} {value}")))
        .collect()
}
