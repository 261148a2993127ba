//! The page's tables: who wasted the most, which hosts had outages, and the report's own rows.

use std::collections::BTreeMap;

use gputools_core::record::Pair;
use gputools_stats::fleet::{Account, Row};
use maud::{Markup, html};

use super::words::{name, number, percent};
use crate::columns::Columns;
use crate::fields::FIELDS;

const MOST_RANKED: usize = 8;
const MOST_OUTAGES: usize = 20;
/// Hosts start and end their windows at different times, so a shorter lack of readings is no outage.
const LEAST_OUTAGE_HOURS: f64 = 2.0 / 60.0;
/// In a short report, the lack of this share of the readings is an outage all the same.
const LEAST_OUTAGE_SHARE: f64 = 0.1;

/// The users, the accounts, the jobs or the GPUs, each with its sums.
pub struct Contenders {
    title: &'static str,
    accounts: BTreeMap<String, Account>,
}

impl Contenders {
    /// Merges the rows that agree in the keys at `positions`. Those that lack the first of them are nobody's.
    pub fn new(title: &'static str, rows: &[Row], positions: &[usize]) -> Self {
        let mut accounts = BTreeMap::<_, Account>::new();
        for row in rows {
            let names = positions.iter().map(|&position| row.key.name(position));
            let is_name = |name: &&str| !matches!(*name, "" | "NA");
            if title == "GPU" || names.clone().next().is_some_and(|first| is_name(&first)) {
                let label = names.filter(is_name).collect::<Vec<_>>().join(" \u{b7} ");
                accounts.entry(label).or_default().merge(&row.account);
            }
        }
        accounts.remove("");
        Self { title, accounts }
    }

    pub fn is_empty(&self) -> bool {
        self.accounts.is_empty()
    }
}

/// One kind of waste.
pub struct Waste {
    pub title: &'static str,
    pub class: &'static str,
    pub hours: fn(&Account) -> Option<f64>,
    pub cost: fn(&Account) -> Option<f64>,
}

/// A table of the contenders with the most of `waste`.
pub fn ranking(contenders: &Contenders, waste: &Waste, decimals: u8) -> Markup {
    let wasted = contenders.accounts.iter().filter_map(|(label, account)| {
        let hours = (waste.hours)(account).filter(|&hours| hours > 0.0)?;
        Some((label, account, hours))
    });
    let mut wasted: Vec<_> = wasted.collect();
    wasted.sort_by(|a, b| b.2.total_cmp(&a.2));
    wasted.truncate(MOST_RANKED);
    let costs = wasted
        .iter()
        .filter_map(|(_, account, _)| (waste.cost)(account));
    let greatest_cost = costs.reduce(f64::max);
    let cost_decimals = if greatest_cost >= Some(100.0) { 0 } else { 2 };
    let cost =
        |account| (waste.cost)(account).map_or("NA".into(), |cost| number(cost, cost_decimals));
    html! {
        @if let Some(&(.., most)) = wasted.first() {
            table class=(format!("ranking {}", waste.class)) {
                tr {
                    th { (contenders.title) } th.figure { "GPU-hours" } th.figure { "of its time" }
                    @if greatest_cost.is_some() { th.figure { "cost" } }
                }
                @for (label, account, hours) in wasted {
                    tr {
                        td { (name(label, 40)) i style=(format!("width:{:.0}%", 100.0 * hours / most)) {} }
                        td.figure { (number(hours, decimals)) }
                        td.figure { (percent(account.gpu_hours().map(|all| hours / all))) }
                        @if greatest_cost.is_some() { td.figure { (cost(account)) } }
                    }
                }
            }
        }
    }
}

/// The hosts that lack readings, the worst first.
pub fn outages(hosts: &[Row], decimals: u8) -> Markup {
    let lacking = hosts.iter().filter_map(|row| {
        let ((start, end), share) = (row.span?, 1.0 - row.coverage?);
        let hours = share * (end - start) as f64 / 3.6e6;
        let is_outage = hours > LEAST_OUTAGE_HOURS || share > LEAST_OUTAGE_SHARE;
        (is_outage && !matches!(row.key.name(0), "" | "NA")).then_some((
            row,
            hours * row.gpus,
            share,
        ))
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
                        @for (row, hours, share) in lacking.iter().take(MOST_OUTAGES) {
                            tr { td { (name(row.key.name(0), 40)) } td.figure { (number(*hours, decimals)) } td.figure { (percent(Some(*share))) } }
                        }
                    }
                }
                @if lacking.len() > MOST_OUTAGES {
                    p.note { (lacking.len() - MOST_OUTAGES) " more hosts had outages; sm-report --by host lists all." }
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
                    tr { @for (key, _) in record { th { (name(&key.replace('_', " "), 40)) } } }
                }
                @for record in &records {
                    tr { @for pair in record { td { (cell(pair)) } } }
                }
            }
        }
    }
}
