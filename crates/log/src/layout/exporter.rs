//! Metrics in Prometheus's text format, as dcgm-exporter and its kin write them.

use gputools_core::Key;
use gputools_core::text::Scanner;

use super::verdict::{Context, Verdict};
use crate::cells::{Names, map_advice};
use crate::prefix::marked_length;
use crate::series::{EXPORTERS, Labels, Quantity, Series};
use crate::text::number::{self, untypeset};

pub const NO_ACTIVITY: &str = "no DCGM_FI_PROF_SM_ACTIVE among its metrics; add it to dcgm-exporter's counters, or give utilization to sm-report";
const NO_UTILIZATION: &str = "none of its metrics is known to be SM activity or utilization; sm-effective(1) tells how to name one";
const MALFORMED: &str = "not a metric in Prometheus's text format";

/// At a name that labels follow, or else behind a marked prefix.
#[inline]
pub fn start(line: &str) -> Option<usize> {
    let before = Scanner::new(line).until(b'{');
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut prefix = before.trim_end_matches(is_plain);
    // A recording rule's name has colons, but so has grep's prefix before an exporter's own name.
    let name = before.get(prefix.len()..).unwrap_or_default();
    if prefix.ends_with(':')
        && !name.is_empty()
        && !EXPORTERS.iter().any(|start| name.starts_with(start))
    {
        prefix = before.trim_end_matches(|c: char| is_plain(c) || c == ':');
    }
    // Prometheus 3 may put the name among the labels.
    let has_inner_name = line
        .get(before.len()..)
        .is_some_and(|rest| rest.starts_with("{\"") || rest.starts_with("{__name__="));
    if has_inner_name && name.is_empty() && !before.contains(['#', '"']) {
        return Some(before.len());
    }
    if before.len() < line.len() && prefix.len() < before.len() && !prefix.contains(['#', '"']) {
        return Some(prefix.len());
    }
    (line.contains('_') || line.contains("# ")).then(|| marked_length(line))
}

/// The metric's name, and the rest of the line.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let is_of_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == ':';
    if let Some(inner) = text
        .strip_prefix("{\"")
        .or_else(|| text.strip_prefix("{__name__=\""))
    {
        let (name, after) = inner.split_once('"')?;
        return after.starts_with([',', '}']).then_some((name, text));
    }
    let rest = text.trim_start_matches(is_of_name);
    let name = text.strip_suffix(rest)?;
    let is_metric = name.contains('_')
        && (rest.starts_with('{') || rest.starts_with(' ') && !name.ends_with(':'))
        || name.contains(':') && rest.starts_with('{');
    is_metric.then_some((name, rest))
}

/// What to tell the user if no metric of the input is of use. A name that may be a recording rule's is offered.
pub fn advice(metric: &str, names: &Names) -> Option<String> {
    let name = metric.to_ascii_lowercase();
    let is_own = !EXPORTERS.iter().any(|start| metric.starts_with(start))
        || name.contains(':')
        || name.starts_with("slurm_job_");
    let is_likely = name.contains("sm_act")
        || name.contains("smact")
        || name.contains("util") && (names.accepts_utilization || name.contains("sm_util"));
    (is_own && is_likely).then(|| {
        format!(
            "none of its metrics is known; {}",
            map_advice(Key::Active, metric, names)
        )
    })
}

/// Reads a line of any known metric, to be joined with the others of its GPU.
pub fn read(text: &str, context: &mut Context) -> Option<Verdict> {
    const MOST_KEPT: usize = 100_000;
    let text = &*untypeset(text.trim());
    let hint = match context.cells.names.accepts_utilization {
        true => NO_UTILIZATION,
        false => NO_ACTIVITY,
    };
    let unwanted = Verdict::Unwanted(hint, None);
    if text.starts_with("# TYPE ") || text.starts_with("# HELP ") {
        context.scrapes.headers += 1;
        return Some(unwanted);
    }
    let (name, rest) = split_name(text)?;
    let (start, end) = text.split_at_checked(text.rfind('}').map_or(name.len(), |at| at + 1))?;
    if context.series.len() > MOST_KEPT {
        context.series.clear();
    }
    let series = match context.series.get(start) {
        Some(Some(series)) => Some(series.clone()),
        _ if context.series.get(name).is_some_and(Option::is_none) => {
            return value_and_time(Scanner::new(end)).map(|_| unwanted);
        }
        _ => {
            let names = &context.cells.names;
            let Some(quantity) =
                Quantity::of(name, names).filter(|quantity| quantity.is_wanted(names))
            else {
                context.series.insert(name.into(), None);
                return parts(rest).map(|_| Verdict::Unwanted(hint, advice(name, names)));
            };
            let series = parts(rest).map(|(labels, ..)| Series::new(name, quantity, labels, names));
            context
                .series
                .extend(series.clone().map(|series| (start.into(), Some(series))));
            series
        }
    };
    let Some((series, (value, time))) = series.zip(value_and_time(Scanner::new(end))) else {
        return Some(Verdict::Bad(MALFORMED.into()));
    };
    match series
        .quantity
        .convert(number::any(value).or(value.parse().ok())?, name)
    {
        Ok(value) => {
            context.points.clear();
            context.points.push((series, value));
        }
        Err(misfit) => return Some(Verdict::Misfit(misfit)),
    }
    context.cells.is_exported = true;
    time.inspect(|time| context.cells.set(Key::Time, time));
    Some(Verdict::Points)
}

/// The labels, the value and the time stamp that follow a metric's name.
fn parts(text: &str) -> Option<(Labels<'_>, &str, Option<&str>)> {
    let (mut labels, mut scanner) = (Vec::with_capacity(12), Scanner::new(text));
    scanner.skip_spaces();
    if scanner.eat(b'{') {
        scanner.skip_spaces();
        while !scanner.eat(b'}') {
            let name = match scanner.peek()? {
                b'"' => scanner
                    .eat(b'"')
                    .then(|| scanner.until(b'"'))
                    .filter(|_| scanner.eat(b'"'))?,
                _ => scanner.word_until(b'='),
            };
            scanner.skip_spaces();
            if scanner.eat(b'=') {
                scanner.skip_spaces();
                labels.push((name, scanner.string()?));
            } else {
                // The metric's own name.
                (labels.is_empty() && matches!(scanner.peek()?, b',' | b'}') && !name.is_empty())
                    .then_some(())?;
            }
            while scanner.eat(b',') || scanner.skip_spaces() {}
        }
    }
    let (value, time) = value_and_time(scanner)?;
    Some((labels, value, time))
}

fn value_and_time(mut scanner: Scanner<'_>) -> Option<(&str, Option<&str>)> {
    let is_number = |word: &str| number::any(word).is_some() || word.parse::<f64>().is_ok();
    let value = scanner.next().filter(|value| is_number(value))?;
    let time = scanner.next();
    (time.is_none_or(is_number) && scanner.next().is_none()).then_some((value, time))
}

/// A series as Grafana names a column: a metric and its labels, with no value.
pub fn split_series(text: &str) -> Option<(String, Vec<(String, String)>)> {
    let text = format!("{} 0", text.trim());
    let (name, rest) = split_name(&text)
        .filter(|(_, rest)| rest.starts_with('{'))
        .unwrap_or(("", &text));
    let (labels, ..) = parts(rest).filter(|_| rest.starts_with('{'))?;
    let own = labels
        .iter()
        .find(|(label, _)| *label == "__name__")
        .map(|(_, name)| &**name);
    let others = labels.iter().filter(|(label, _)| *label != "__name__");
    Some((
        own.unwrap_or(name).into(),
        others
            .map(|(label, value)| ((*label).into(), value.to_string()))
            .collect(),
    ))
}
