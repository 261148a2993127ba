//! The page's tables: the models, who wasted the most, which hosts had outages, and the report's own rows.

use gputools_core::Key;
use gputools_core::record::Pair;
use gputools_stats::fleet::Row;
use gputools_stats::{GpuTime, Names};
use maud::{Markup, html};

use super::words::{Style, amount, name, number, percent};
use crate::columns::{Columns, is_name};
use crate::fields::FIELDS;

const MOST_RANKED: usize = 8;
const MOST_LISTED: usize = 20;
/// Hosts start and end their windows at different times, so a shorter lack of readings is no outage.
const LEAST_OUTAGE_HOURS: f64 = 2.0 / 60.0;
/// In a short report, the lack of this share of the readings is an outage all the same.
const LEAST_OUTAGE_SHARE: f64 = 0.1;

/// The users, the accounts, the jobs or the GPUs, each with its time.
pub struct Contenders<'a> {
    title: &'static str,
    pub all: Vec<(&'a Names, &'a GpuTime)>,
}

impl<'a> Contenders<'a> {
    /// A holder's group that lacks its first name is nobody's.
    pub fn new(
        title: &'static str,
        groups: impl Iterator<Item = (&'a Names, &'a GpuTime)>,
    ) -> Self {
        let count = if title == "GPU" { usize::MAX } else { 1 };
        let all = groups.filter(|(names, _)| names.names().take(count).any(|name| is_name(&name)));
        Self {
            all: all.collect(),
            title,
        }
    }
}

/// One kind of waste.
pub struct Waste {
    pub title: &'static str,
    pub class: &'static str,
    pub hours: fn(&GpuTime) -> Option<f64>,
    /// The title of the column of its cost, and that cost.
    pub cost_title: &'static str,
    pub cost: fn(&GpuTime) -> Option<f64>,
}

/// A table of the contenders with the most of `waste`.
pub fn ranking(contenders: &Contenders<'_>, waste: &Waste, style: Style<'_>) -> Markup {
    let wasted = contenders.all.iter().filter_map(|&(names, time)| {
        Some((
            names,
            time,
            (waste.hours)(time).filter(|&hours| hours > 0.0)?,
        ))
    });
    let mut wasted: Vec<_> = wasted.collect();
    wasted.sort_unstable_by(|a, b| b.2.total_cmp(&a.2).then_with(|| a.0.cmp(b.0)));
    wasted.truncate(MOST_RANKED);
    let costs = wasted.iter().filter_map(|(_, time, _)| (waste.cost)(time));
    let greatest_cost = costs.reduce(f64::max);
    // The names need the room, so the currency is in the title.
    let plain = Style {
        currency: None,
        ..style
    };
    let cost = |time| plain.money((waste.cost)(time), greatest_cost);
    html! {
        @if let Some(&(.., most)) = wasted.first() {
            table class=(format!("ranking {}", waste.class)) {
                tr {
                    th { (contenders.title) } th.figure { "GPU-hours" } th.figure { "of its time" }
                    @if greatest_cost.is_some() { th.figure { (waste.cost_title) @if let Some(currency) = style.currency { ", " (name(currency, 12)) } } }
                }
                @for (names, time, hours) in wasted {
                    tr {
                        td { (name(&Vec::from_iter(names.names().filter(is_name)).join(" \u{b7} "), 40)) i style=(format!("width:{:.0}%", 100.0 * hours / most)) {} }
                        td.figure { (number(hours, style.decimals)) }
                        td.figure { (percent(time.gpu_hours().map(|all| hours / all))) }
                        @if greatest_cost.is_some() { td.figure { (cost(time)) } }
                    }
                }
            }
        }
    }
}

/// A row for each model of card, if the readings name several.
pub fn models(models: &[Row], style: Style<'_>) -> Markup {
    let mut rows = Vec::from_iter(models);
    rows.sort_by(|a, b| b.gpus.total_cmp(&a.gpus));
    let greatest_cost = rows
        .iter()
        .filter_map(|row| row.account.time.cost())
        .reduce(f64::max);
    let hours = |hours| amount(hours, style.decimals);
    html! {
        @if rows.len() > 1 {
            section {
                h2 { "By model" }
                div.scrolling {
                    table.figures.models {
                        tr {
                            th { "Model" } th { "GPUs" } th { "hours held" }
                            @if style.has_prices { th { "total cost" } }
                            th { "hours held idle" } th { "SM time used" } th { "utilization" }
                        }
                        @for Row { key, gpus, account, .. } in rows.iter().take(MOST_LISTED) {
                            tr {
                                td { (name(Some(key.name(0)).filter(is_name).unwrap_or("not named"), 40)) }
                                td { (count(*gpus)) } td { (hours(account.time.held_hours())) }
                                @if style.has_prices { td { (style.money(account.time.cost(), greatest_cost)) } }
                                td { (hours(account.time.held_idle_hours())) }
                                td { (percent(account.active())) } td { (percent(account.of(Key::Busy).mean())) }
                            }
                        }
                    }
                }
                @if rows.len() > MOST_LISTED {
                    p.note { (rows.len() - MOST_LISTED) " more models are not shown; sm-report --by name lists all." }
                }
            }
        }
    }
}

/// A number of GPUs, which has decimals if some are slices.
pub fn count(gpus: f64) -> String {
    match gpus.fract() {
        _ if gpus.is_nan() => "NA".into(),
        0.0 => number(gpus, 0),
        _ => number(gpus, 2),
    }
}

/// The hosts that lack readings, the worst first.
pub fn outages(hosts: &[Row], decimals: u8) -> Markup {
    let lacking = hosts.iter().filter_map(|row| {
        let ((start, end), share) = (row.span?, 1.0 - row.coverage?);
        let hours = share * (end - start) as f64 / 3.6e6;
        let is_outage = hours > LEAST_OUTAGE_HOURS || share > LEAST_OUTAGE_SHARE;
        (is_outage && is_name(&row.key.name(0))).then_some((row, hours * row.gpus, share))
    });
    let mut lacking: Vec<_> = lacking.collect();
    lacking.sort_by(|a, b| b.1.total_cmp(&a.1));
    html! {
        @if !lacking.is_empty() {
            section {
                h2 { "Hosts with outages" }
                div.scrolling {
                    table {
                        tr { th { "Host" } th.figure { "GPU-hours with no readings" } th.figure { "of its time" } }
                        @for (row, hours, share) in lacking.iter().take(MOST_LISTED) {
                            tr { td { (name(row.key.name(0), 40)) } td.figure { (number(*hours, decimals)) } td.figure { (percent(Some(*share))) } }
                        }
                    }
                }
                @if lacking.len() > MOST_LISTED {
                    p.note { (lacking.len() - MOST_LISTED) " more hosts had outages; sm-report --by host lists all." }
                }
            }
        }
    }
}

fn cell((key, value): &Pair<'_>) -> String {
    let field = FIELDS.iter().find(|field| field.name == *key);
    let shown = field.map_or(value.clone(), |field| field.unit.for_people(value));
    name(&shown.to_string(), 60)
}

pub fn figures(rows: &[Row], columns: &Columns<'_>) -> Markup {
    let records: Vec<_> = rows.iter().map(|row| columns.record(row)).collect();
    html! {
        div.scrolling {
            table.figures {
                @for record in records.iter().take(1) {
                    tr { @for (key, _) in record { th { @if *key == "cost" { "total " } (name(&key.replace('_', " "), 40)) } } }
                }
                @for record in &records {
                    tr { @for pair in record { td { (cell(pair)) } } }
                }
            }
        }
    }
}
