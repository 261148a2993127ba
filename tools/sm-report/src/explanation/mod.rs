//! `--explain`: a row in a few sentences, for the owner of a job. What they can act on comes first.

mod teller;

use gputools_core::text::{printable, shortened};
use gputools_core::units::{local_time, percent};
use gputools_core::{Key, Keys};
use gputools_stats::Span;
use gputools_stats::fleet::{Fleet, Row};

use crate::columns::is_name;
use teller::{Finding, MOST_MISSING, Teller, duration};

const MOST_HOSTS: usize = 4;

fn period((start, end): Span) -> Option<String> {
    let day = |millis| local_time(millis, "%F").map(|(text, _)| text);
    let (from, _) = local_time(start, "%F %T")?;
    let (to, _) = local_time(
        end,
        if day(start) == day(end) {
            "%T %Z"
        } else {
            "%F %T %Z"
        },
    )?;
    Some(format!(
        ", for {} from {from} to {to}",
        duration(end - start)
    ))
}

/// The subject of a row's sentences.
fn subject(by: &[String]) -> &'static str {
    let has = |keys| by.iter().any(|key| Keys::of(keys).fit(key));
    match (has(&[Key::Job, Key::Task]), has(&[Key::Pod])) {
        (true, _) => "this job",
        (_, true) => "this pod",
        _ => "this holder",
    }
}

fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// The lines for one row, whose keys are `by`. `None` for the time in which nobody held the GPUs.
pub fn lines(fleet: &Fleet<'_>, row: &Row, by: &[String]) -> Option<Vec<String>> {
    let story = fleet
        .story(&row.key)
        .filter(|_| row.key.names().any(|name| is_name(&name)))?;
    let (teller, hosts, subject) = (Teller::new(fleet, story), fleet.hosts(story), subject(by));
    let text = |name: &str| shortened(&printable(name), 60);
    let names = Vec::from_iter(
        by.iter()
            .zip(row.key.names())
            .map(|(key, name)| format!("{key} {}", text(name))),
    );
    let place = match hosts.len() {
        0 => String::new(),
        1..=MOST_HOSTS => format!(
            " on {}",
            Vec::from_iter(hosts.iter().map(|host| text(host))).join(", ")
        ),
        count => format!(" on {count} hosts"),
    };
    let known = teller.knowledge.as_ref();
    let period = known
        .and_then(|known| period(known.span))
        .unwrap_or_default();
    let mut lines = vec![capitalized(&format!(
        "{}{place}{period}:",
        names.join(", ")
    ))];
    if teller.stays.is_empty() {
        lines.push("No reading tells what its GPUs did.".into());
        return Some(lines);
    }
    let missing = teller.missing();
    if missing > 0.0 {
        let most = if known.is_some_and(|known| known.may_miss_less) {
            "up to "
        } else {
            ""
        };
        lines.push(format!(
            "Readings are missing for {most}{} of its time, so this summary is only of the rest.",
            percent(missing)
        ));
    }
    if story.is_cut {
        lines.push("It also ran before or after that time, which this summary leaves out.".into());
    }
    let scope = match known {
        _ if missing > 0.0 => "in the recorded time, ".into(),
        _ if story.is_cut => "in that time, ".into(),
        _ if story.nodes > hosts.len().max(1) => {
            format!("on {} of its {} nodes, ", hosts.len().max(1), story.nodes)
        }
        Some(known) if !known.is_open => String::new(),
        _ => "as far as these readings go, ".into(),
    };
    let findings = teller.findings();
    if findings.is_empty() {
        lines.push(capitalized(&format!(
            "{scope}{subject} {}.",
            teller.verdict()
        )));
    }
    for (index, Finding(what, step)) in findings.into_iter().enumerate() {
        lines.push(match index {
            0 => capitalized(&format!("{scope}{subject} {what}.")),
            _ => format!("It also {what}."),
        });
        lines.extend((missing <= MOST_MISSING && !story.is_cut).then(|| step.into()));
    }
    lines.extend(teller.figures(row));
    Some(lines)
}
