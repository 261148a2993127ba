//! Puts the rows in order, and makes a record of each: its period, its group's keys, and the chosen fields.

use gputools_core::Result;
use gputools_core::record::{Field, Pair, Unit, Value};
use gputools_stats::Span;
use gputools_stats::fleet::{Fleet, Row};

use crate::fields::{FIELDS, Get, figure};
use crate::options::Options;

pub struct Columns<'a> {
    options: &'a Options,
    /// The decimals that hours are rounded to, in a table or on the page.
    decimals: Option<u8>,
    /// The keys that no reading has had.
    unseen: Vec<String>,
}

/// Whether a row's key names something, and is neither empty nor unknown.
pub fn is_name(name: &&str) -> bool {
    !matches!(*name, "" | "NA")
}

/// The shorter a report is, the more decimals its hours get.
pub fn decimals(span: Option<Span>) -> u8 {
    match span.map_or(0, |(start, end)| (end - start) / 3_600_000) {
        0 => 4,
        1..72 => 2,
        _ => 1,
    }
}

/// Hands over the rows that the user asked for, in the order of `--sort`. Those with no figure come last.
pub fn sorted_rows(
    fleet: &mut Fleet<'_>,
    options: &Options,
    take: impl FnMut(Row) -> Result<()>,
) -> Result<()> {
    let Some(field) = options.sort else {
        return fleet.rows(take);
    };
    let mut rows = Vec::new();
    fleet.rows(|row| {
        rows.push((figure(field, &row).unwrap_or(-1.0), row));
        Ok(())
    })?;
    rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    rows.into_iter().map(|(_, row)| row).try_for_each(take)
}

impl<'a> Columns<'a> {
    pub fn new(options: &'a Options, fleet: &Fleet<'_>, for_eyes: bool) -> Self {
        let span = fleet.recorded_span();
        let period = options.plan.every.map(|every| every.around(0));
        Self {
            options,
            unseen: fleet.unseen().map(String::from).collect(),
            decimals: for_eyes.then(|| decimals(period.or(span)).max(decimals(span))),
        }
    }

    pub fn record<'r>(&'r self, row: &'r Row) -> Vec<Pair<'r>> {
        let Options {
            by,
            fields,
            plan,
            common,
            ..
        } = self.options;
        let group = |(key, name): (&'r String, &'r str)| {
            (
                &**key,
                match name {
                    _ if name == "NA" || self.unseen.contains(key) => Value::Missing,
                    // An empty cell would shift the columns for awk.
                    "" if self.decimals.is_some() => "-".into(),
                    name => name.into(),
                },
            )
        };
        let pair = |field: &Field<Get>| match ((field.get)(row), field.unit, self.decimals) {
            (Value::Decimal(hours, _), Unit::Hours | Unit::SmHours, Some(decimals)) => {
                (field.name, Value::Decimal(hours, decimals))
            }
            (Value::Decimal(amount, _), Unit::Money, Some(_)) => {
                (field.name, Value::Decimal(amount, 2))
            }
            (value, ..) => (field.name, value),
        };
        let bounds = FIELDS.iter().take(if plan.every.is_some() { 2 } else { 0 });
        let others = fields
            .iter()
            .copied()
            .filter(|field| bounds.clone().all(|bound| bound.name != field.name));
        let keys = by.iter().zip(row.key.names()).map(group);
        common.arrange(
            bounds
                .clone()
                .map(pair)
                .chain(keys)
                .chain(others.map(pair))
                .collect(),
        )
    }
}
