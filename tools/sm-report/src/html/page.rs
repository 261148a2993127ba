//! The page as a whole.

use std::collections::BTreeMap;

use gputools_core::text::printable;
use gputools_core::units::local_time;
use gputools_core::{Key, Result};
use gputools_stats::GpuTime;
use gputools_stats::fleet::{Fleet, Row};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::axis::Axis;
use super::tables::{self, Contenders, Waste};
use super::words::{STATES, name, number};
use super::{chart, map, tiles};
use crate::columns::{Columns, decimals, sorted_rows};
use crate::options::{Options, PAGE_GROUPINGS, PAGE_RANKINGS};

const MOST_ROWS: usize = 2000;
/// Unless the user asks for rows, a longer table is left out.
const FEW_ROWS: usize = 32;
const MOST_MODELS: usize = 6;

const UNUSED: Waste = Waste {
    title: "Unused while held",
    class: "spare",
    hours: GpuTime::unused_hours,
    cost: GpuTime::unused_cost,
};
const HELD_IDLE: Waste = Waste {
    title: "Held idle the longest",
    class: "held",
    hours: GpuTime::held_idle_hours,
    cost: GpuTime::idle_cost,
};
const STALLED: Waste = Waste {
    title: "Stalled the longest",
    class: "held",
    hours: GpuTime::stalled_hours,
    cost: |_| None,
};
const IDLE: Waste = Waste {
    title: "Idle the longest",
    class: "idle",
    hours: GpuTime::idle_hours,
    cost: |_| None,
};

fn legend(is_shown: impl Fn(&str) -> bool) -> Markup {
    html! {
        p.legend {
            @for (class, words) in STATES.iter().filter(|(class, _)| is_shown(class)) {
                span { svg viewBox="0 0 14 14" { rect class=(class) width="14" height="14" {} } (words) }
            }
            @if is_shown("utilization") {
                span { svg viewBox="0 0 14 14" { path.utilization d="M0 7h14" {} } "utilization; the chart's top is 100%" }
            }
        }
    }
}

/// The cards by name, the commonest first: `24 × NVIDIA H100, 8 × Tesla T4`.
fn models(gpus: &[Row]) -> String {
    let mut counts = BTreeMap::<_, f64>::new();
    for row in gpus
        .iter()
        .filter(|row| !matches!(row.key.name(2), "" | "NA"))
    {
        *counts.entry(row.key.name(2)).or_default() += row.gpus.ceil();
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by(|a, b| b.1.total_cmp(&a.1));
    let words = |&(model, count): &(&str, f64)| match count > 1.0 {
        true => format!("{} \u{d7} {}", number(count, 0), name(model, 60)),
        false => name(model, 60),
    };
    let others = (counts.len() > MOST_MODELS).then(|| "and others".into());
    let named = counts.iter().take(MOST_MODELS).map(words);
    named.chain(others).collect::<Vec<_>>().join(", ")
}

/// Ranks the holders; or the GPUs, where the log names no holder or only one job.
fn rankings(fleet: &Fleet<'_>, total: &GpuTime, is_of_jobs: bool, decimals: u8) -> Markup {
    let mut indices = 0..;
    let [users, accounts, jobs, gpus] = PAGE_RANKINGS
        .map(|(title, _)| Contenders::new(title, fleet.ranking(indices.next().unwrap_or(0))));
    let is_one_job = is_of_jobs && jobs.all.len() <= 1;
    let (has_one_gpu, by_gpu, by_holder) = (gpus.all.len() <= 1, [gpus], [users, accounts, jobs]);
    let contenders: &[_] =
        match is_one_job || by_holder.iter().all(|holders| holders.all.is_empty()) {
            true if is_one_job && has_one_gpu => &[],
            true => &by_gpu,
            false => &by_holder,
        };
    let section = |waste: &Waste, contenders: &[Contenders<'_>], remark: &str| {
        let tables = html! { @for contenders in contenders { (tables::ranking(contenders, waste, decimals)) } };
        html! {
            @if !tables.0.is_empty() {
                section { h2 { (waste.title) } @if !remark.is_empty() { p.remark { (remark) } } div.rankings { (tables) } }
            }
        }
    };
    html! {
        (section(&UNUSED, contenders, "No real job keeps all SMs busy, so compare these with each other and not with zero."))
        @if total.held_idle_hours() > Some(0.0) {
            (section(&HELD_IDLE, contenders, ""))
        } @else if !is_of_jobs {
            (section(&IDLE, &by_gpu, ""))
        }
        (section(&STALLED, contenders, "A kernel ran, but computed and moved nothing, as when a job waits for a rank that is late or dead."))
    }
}

/// `None` if no reading is chosen.
pub fn page(fleet: &mut Fleet<'_>, options: &Options, notes: &[String]) -> Result<Option<String>> {
    let (span, histories) = (fleet.span(), fleet.histories());
    let (mut own, mut count) = (Vec::new(), 0);
    sorted_rows(fleet, options, |row| {
        own.extend((count < MOST_ROWS).then_some(row));
        count += 1;
        Ok(())
    })?;
    let [total, gpus, hosts] = PAGE_GROUPINGS.map(|_| {
        let mut rows = Vec::new();
        let result = fleet.rows(|row| {
            rows.push(row);
            Ok(())
        });
        result.map(|()| rows)
    });
    let (Some(total), gpus, hosts) = (total?.pop(), gpus?, hosts?) else {
        return Ok(None);
    };
    let (decimals, plan) = (decimals(span), &options.plan);
    let format = match span {
        Some((start, end)) if end - start < 600_000 => "%-d %b %Y, %H:%M:%S %Z",
        _ => "%-d %b %Y, %H:%M %Z",
    };
    let moment = |millis| local_time(millis, format).map(|(text, _)| text);
    let period = span
        .and_then(|(start, end)| Some(format!(", from {} to {}", moment(start)?, moment(end)?)));
    let histories = span
        .zip(histories)
        .filter(|((start, end), (_, histories))| start < end && !histories.is_empty());
    let histories = histories.map(|(span, (width, histories))| (Axis { span, width }, histories));
    let has_holders = total.account.time.held_idle_hours().is_some();
    let sm_coverage = total.account.sm_coverage().unwrap_or(1.0);
    let is_shown = |class: &str| match class {
        "work" | "spare" => sm_coverage > 0.0,
        "busy" => sm_coverage < 1.0,
        "utilization" => total.account.of(Key::Busy).mean().is_some(),
        "held" => has_holders,
        "other" => !plan.conditions.is_empty(),
        _ => true,
    };
    let is_on_map =
        |class: &str| !["work", "spare", "busy", "utilization"].contains(&class) && is_shown(class);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { "GPU report" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (PreEscaped(include_str!("patterns.svg")))
                h1 { "Where the GPU time went" }
                p.lead {
                    @if total.gpus.is_nan() { "The GPUs of jobs" } @else {
                        (number(total.gpus, if total.gpus.fract() == 0.0 { 0 } else { 2 }))
                        (if total.gpus == 1.0 { " GPU" } else { " GPUs" })
                    }
                    (period.unwrap_or_default())
                    @for (key, value) in &plan.conditions { "; " (name(key, 40)) "=" (name(value, 60)) }
                    br; (models(&gpus))
                }
                (tiles::draw(&total, decimals))
                @for note in notes { p.note { "Note: " (printable(note)) "." } }
                (rankings(fleet, &total.account.time, plan.is_of_jobs(), decimals))
                @if let Some((axis, histories)) = &histories {
                    section { h2 { "Over time" } (legend(is_shown)) (chart::draw(axis, histories, total.account.sms())) }
                    @if histories.len() > 1 { (map::section(axis, histories, sm_coverage, legend(is_on_map))?) }
                }
                (tables::outages(&hosts, decimals))
                h2 { "The figures" }
                @if options.asks_for_rows || count <= FEW_ROWS {
                    (tables::figures(&own, &Columns::new(options, fleet, true)))
                    @if count > own.len() { p.note { (count - own.len()) " more rows are not shown." } }
                } @else {
                    p.note { "The table of " (number(count as f64, 0)) " GPUs is left out. With --by host,gpu or another --by, the page has its table." }
                }
                footer {
                    "A GPU computes on its streaming multiprocessors (SMs), and one that works may use few of them. "
                    "It is idle under " (plan.idle) " busy SMs, and held idle if a process or a job has it meanwhile. "
                    "Unused hours are held hours times the fraction of the SMs that had no work; no real job keeps all of them busy. "
                    @if sm_coverage < 1.0 { "A card that does not count its busy SMs is shown by its utilization, the share of time in which any kernel ran, and is idle under 1%; its unused hours are a least value. " }
                    "Time with no readings is an outage of the GPU or of its sampler, and is not counted as idle. Made by sm-report."
                }
            }
        }
    };
    Ok(Some(page.into_string()))
}
