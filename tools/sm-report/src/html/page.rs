//! The page as a whole.

use std::collections::BTreeSet;
use std::ops::Range;

use gputools_core::text::printable;
use gputools_core::units::local_time;
use gputools_core::{Key, Result};
use gputools_stats::GpuTime;
use gputools_stats::fleet::{Fleet, Measure};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::axis::Axis;
use super::tables::{self, Contenders, Waste};
use super::words::{STATES, Style, name, number};
use super::{chart, map, tiles};
use crate::columns::{Columns, decimals, is_name, sorted_rows};
use crate::options::{Options, PAGE_GROUPINGS, PAGE_RANKINGS};

const MOST_ROWS: usize = 2000;
/// Unless the user asks for rows, a longer table is left out.
const FEW_ROWS: usize = 32;

const UNUSED: Waste = Waste {
    title: "Unused while held",
    class: "spare",
    hours: GpuTime::unused_hours,
    cost_title: "unused cost",
    cost: GpuTime::unused_cost,
};
const HELD_IDLE: Waste = Waste {
    title: "Held idle the longest",
    class: "held",
    hours: GpuTime::held_idle_hours,
    cost_title: "idle cost",
    cost: GpuTime::idle_cost,
};
const STALLED: Waste = Waste {
    title: "Stalled the longest",
    class: "held",
    hours: GpuTime::stalled_hours,
    cost_title: "",
    cost: |_| None,
};
const IDLE: Waste = Waste {
    title: "Idle the longest",
    class: "idle",
    hours: GpuTime::idle_hours,
    cost_title: "",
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

/// Ranks the holders; or the GPUs, where the log names no holder or only one job.
fn rankings(fleet: &Fleet<'_>, total: &GpuTime, is_of_jobs: bool, style: Style<'_>) -> Markup {
    let ranked = [Measure::Sms, Measure::Utilization].map(|measure| {
        let mut indices = 0..;
        PAGE_RANKINGS.map(|(title, _)| {
            Contenders::new(title, fleet.ranking(indices.next().unwrap_or(0), measure))
        })
    });
    let distinct = |index: usize| {
        let all = ranked
            .iter()
            .filter_map(|own| own.get(index))
            .flat_map(|contenders| &contenders.all);
        all.map(|&(names, _)| names).collect::<BTreeSet<_>>().len()
    };
    let [users, accounts, jobs, gpus] = [0, 1, 2, 3].map(distinct);
    let (by_holder, by_gpu) = (0..3, 3..4);
    let chosen = match is_of_jobs && jobs <= 1 {
        true if gpus <= 1 => 0..0,
        false if users + accounts + jobs > 0 => by_holder,
        _ => by_gpu.clone(),
    };
    let section = |waste: &Waste, chosen: &Range<usize>, remark: &str| {
        let tables = ranked.each_ref().map(|own| html! {
            @for contenders in own.get(chosen.clone()).unwrap_or_default() { (tables::ranking(contenders, waste, style)) }
        });
        let measures = [
            "On cards that count their busy SMs",
            "On cards that tell only their utilization",
        ];
        html! {
            @if tables.iter().any(|tables| !tables.0.is_empty()) {
                section {
                    h2 { (waste.title) }
                    @if !remark.is_empty() { p.remark { (remark) } }
                    @for (tables, measure) in tables.iter().zip(measures).filter(|(tables, _)| !tables.0.is_empty()) {
                        @if fleet.has_both_measures() { h3 { (measure) } }
                        div.rankings { (tables) }
                    }
                }
            }
        }
    };
    let remark = match fleet.has_both_measures() {
        true => {
            "No real job keeps all SMs busy, and utilization makes the same job look better. So compare only within one list."
        }
        false => {
            "No real job keeps all SMs busy, so compare these with each other and not with zero."
        }
    };
    html! {
        (section(&UNUSED, &chosen, remark))
        @if total.held_idle_hours() > Some(0.0) {
            (section(&HELD_IDLE, &chosen, ""))
        } @else if !is_of_jobs {
            (section(&IDLE, &by_gpu, ""))
        }
        (section(&STALLED, &chosen, "A kernel ran, but computed and moved nothing, as when a job waits for a rank that is late or dead."))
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
    let [total, models, hosts] = PAGE_GROUPINGS.map(|_| {
        let mut rows = Vec::new();
        let result = fleet.rows(|row| {
            rows.push(row);
            Ok(())
        });
        result.map(|()| rows)
    });
    let (Some(total), models, hosts) = (total?.pop(), models?, hosts?) else {
        return Ok(None);
    };
    let (decimals, plan) = (decimals(fleet.recorded_span()), &options.plan);
    let style = Style {
        has_prices: !plan.prices.is_empty(),
        currency: options.currency.as_deref(),
        decimals,
    };
    let title = options.title.as_deref().map(|title| name(title, 200));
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
                title { (title.as_deref().unwrap_or("GPU report")) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (PreEscaped(include_str!("patterns.svg")))
                h1 { (title.as_deref().unwrap_or("Where the GPU time went")) }
                p.lead {
                    @if total.gpus.is_nan() { "The GPUs of jobs" } @else {
                        (tables::count(total.gpus))
                        (if total.gpus == 1.0 { " GPU" } else { " GPUs" })
                    }
                    (period.unwrap_or_default())
                    @for (key, value) in &plan.conditions { "; " (name(key, 40)) "=" (name(value, 60)) }
                    @if let [model] = &models[..] { @if is_name(&model.key.name(0)) { br; (name(model.key.name(0), 60)) } }
                }
                (tiles::draw(&total, style))
                @for note in notes { p.note { "Note: " (printable(note)) "." } }
                (tables::models(&models, style))
                (rankings(fleet, &total.account.time, plan.is_of_jobs(), style))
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
                    @if style.has_prices { "The total cost is that of the held hours. The idle cost and the unused cost are parts of it, which overlap. " }
                    @if sm_coverage < 1.0 { "A card that does not count its busy SMs is shown by its utilization, the fraction of time in which any kernel ran, and is idle under 1%; its unused hours are a least value. " }
                    "Time with no readings is an outage of the GPU or of its sampler, and is not counted as idle. Made by sm-report."
                }
            }
        }
    };
    Ok(Some(page.into_string()))
}
