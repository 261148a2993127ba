//! dcgm-exporter's metrics, in Prometheus's text format.

use super::{Rows, Verdict};
use crate::number::untypeset;
use crate::record::{Form, Key, Record};

const METRICS: [&str; 2] = ["DCGM_FI_PROF_SM_ACTIVE", "DCGM_FI_PROF_SM_UTIL_RATIO"];
const OTHER: Verdict = Verdict::Unwanted(
    "no DCGM_FI_PROF_SM_ACTIVE among its metrics; add it to dcgm-exporter's counters",
);

pub fn read(line: &str, _: Key, record: &mut Record) -> Option<Verdict> {
    let line = line.trim();
    let typed = line
        .strip_prefix("# TYPE ")
        .and_then(|rest| rest.split(' ').next());
    if typed.is_some_and(|name| METRICS.contains(&name)) {
        return Some(Verdict::Header(Box::new(Scrape::default())));
    }
    if line.starts_with("# HELP ") || line.starts_with("# TYPE ") {
        return Some(OTHER);
    }
    let rest = line.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let name = line.strip_suffix(rest)?;
    if METRICS
        .iter()
        .any(|metric| metric.eq_ignore_ascii_case(name))
    {
        let bad = || Verdict::Bad("not a metric in Prometheus's text format".into());
        return Some(sample(&untypeset(rest), record).map_or_else(bad, |()| Verdict::Record));
    }
    let is_metric = name.contains('_') && rest.starts_with(['{', ' ']) && parts(rest).is_some();
    is_metric.then_some(OTHER)
}

/// The lines of one scrape. A GPU that pods share has a line for each, all with one reading.
#[derive(Default)]
struct Scrape {
    /// The last GPU, and the first pod that it came with.
    last: Option<([String; 5], String)>,
}

impl Rows for Scrape {
    fn read(&mut self, line: &str, record: &mut Record) -> Option<Verdict> {
        read(line, Key::Active, record).filter(|verdict| matches!(verdict, Verdict::Record))?;
        let text = |key| record.get(key).map_or("", |cell| cell.text).to_owned();
        let gpu = [Key::Host, Key::Gpu, Key::Uuid, Key::Active, Key::Time].map(text);
        let others = record.pairs().filter(|(_, key, _)| key.is_none());
        let pod: String = others.map(|(.., cell)| cell.text).collect();
        if self
            .last
            .as_ref()
            .is_some_and(|last| last.0 == gpu && last.1 != pod)
        {
            return Some(Verdict::Skip);
        }
        self.last = Some((gpu, pod));
        Some(Verdict::Record)
    }
}

type Labels<'a> = Vec<(&'a str, String)>;

/// The labels, the value and the time stamp that follow a metric's name.
fn parts(text: &str) -> Option<(Labels<'_>, &str, Option<&str>)> {
    let mut labels = Vec::new();
    let mut rest = text.trim_start();
    if let Some(inside) = rest.strip_prefix('{') {
        rest = inside.trim_start();
        while !rest.starts_with('}') {
            let (name, quoted) = rest.split_once('=')?;
            let (value, after) = unquote(quoted.trim_start().strip_prefix('"')?)?;
            labels.push((name.trim(), value));
            rest = after.trim_start_matches([' ', ',']);
        }
        rest = rest.get(1..)?;
    }
    let is_number = |word: &str| word.replace(',', ".").parse::<f64>().is_ok();
    match rest.split_whitespace().collect::<Vec<_>>()[..] {
        [value] if is_number(value) => Some((labels, value, None)),
        [value, time] if is_number(value) && is_number(time) => Some((labels, value, Some(time))),
        _ => None,
    }
}

fn unquote(text: &str) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        value.push(match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => chars.next().map(|c| if c == 'n' { '\n' } else { c })?,
            c => c,
        });
    }
}

fn sample(text: &str, record: &mut Record) -> Option<()> {
    let (mut labels, value, time) = parts(text)?;
    labels.retain(|(_, value)| !value.is_empty());
    let mut take = |name: &str| {
        let at = labels
            .iter()
            .position(|(own, _)| own.eq_ignore_ascii_case(name))?;
        Some(labels.remove(at).1)
    };
    let gpu = match (take("gpu"), take("GPU_I_ID"), take("GPU_C_ID")) {
        (gpu, Some(instance), compute) => {
            let compute = compute.map(|id| format!(":ci{id}")).unwrap_or_default();
            Some(format!("{}:gi{instance}{compute}", gpu.unwrap_or_default()))
        }
        (gpu, ..) => gpu,
    };
    let host = take("Hostname")
        .or_else(|| take("host"))
        .or_else(|| take("instance"));
    let own = [
        (Key::Time, time.map(String::from)),
        (Key::Host, host),
        (Key::Gpu, gpu),
        (Key::Active, Some(value.into())),
        (Key::Uuid, take("UUID")),
    ];
    for (key, value) in own {
        value.inspect(|value| record.set(key, value));
    }
    // A label of the cluster's must not pass for one of our keys.
    for (name, value) in labels.iter().filter(|(name, _)| Key::named(name).is_none()) {
        record.push(name, value, Form::Quoted);
    }
    Some(())
}
