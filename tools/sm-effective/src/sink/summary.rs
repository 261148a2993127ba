//! The records of `--summary` and `--every`.

use gputools_core::Result;
use gputools_core::cli::Common;
use gputools_core::record::{Field, Getter, Output, Unit, Value, Writer, record};
use gputools_core::units::Time;

use super::chart::Chart;
use super::series::Id;
use super::stats::Stats;
use crate::options::Options;

/// One GPU over one period, or over the whole input.
pub struct Row {
    pub id: Id,
    /// Its start and its end, in milliseconds since 1970.
    pub period: Option<(u64, u64)>,
    pub stats: Stats,
}

#[rustfmt::skip]
pub const FIELDS: &[Field<Getter<Row>>] = &[
    Field::shown("host", Unit::Text, "the machine's name", |row| name(&row.id.host)),
    Field::shown("gpu", Unit::Text, "the GPU or MIG device", |row| name(&row.id.gpu)),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |row| name(&row.id.uuid)),
    Field::shown("from", Unit::Time, "summary: the first reading's time, or the period's start", |row| row.bound(|(from, _)| from)),
    Field::shown("to", Unit::Time, "summary: the last reading's time, or the period's end", |row| row.bound(|(_, to)| to)),
    Field::shown("samples", Unit::Count, "summary: readings that have a value", |row| row.stats.samples.into()),
    Field::shown("missing", Unit::Count, "summary: readings that are NA", |row| row.stats.missing.into()),
    Field::shown("sms", Unit::Sms, "how many SMs the GPU has", |row| row.id.sms.into()),
    Field::shown("mean", Unit::Sms, "summary: the mean of effective, weighted by window", |row| sms(row.stats.mean())),
    Field::shown("p50", Unit::Sms, "summary: what was enough for 50% of the time", |row| sms(row.stats.percentile(50))),
    Field::shown("p95", Unit::Sms, "summary: what was enough for 95% of the time", |row| sms(row.stats.percentile(95))),
    Field::shown("p99", Unit::Sms, "summary: what was enough for 99% of the time", |row| sms(row.stats.percentile(99))),
    Field::shown("max", Unit::Sms, "summary: the greatest effective", |row| sms(row.stats.max())),
    Field::shown("sm_hours", Unit::SmHours, "summary: the sum of effective x window", |row| row.stats.sm_hours().map(|hours| Value::Decimal(hours, 4)).into()),
];

fn name(text: &str) -> Value<'_> {
    if text.is_empty() {
        Value::Absent
    } else {
        text.into()
    }
}

fn sms(value: Option<f64>) -> Value<'static> {
    value.map(Value::sms).into()
}

impl Row {
    fn bound(&self, pick: fn((u64, u64)) -> u64) -> Value<'static> {
        let seen = self
            .stats
            .span
            .map(|(from, to)| (from.millis(), to.millis()));
        let bound = self.period.or(seen).map(pick);
        bound.map_or(Value::Absent, |millis| Time::from_millis(millis).into())
    }

    fn is_beside(&self, other: &Self) -> bool {
        (self.period, &self.id.host, &self.id.gpu) == (other.period, &other.id.host, &other.id.gpu)
    }

    /// Whether `other` may be the same GPU, with its UUID or size left unsaid.
    fn covers(&self, other: &Self) -> bool {
        (other.id.uuid.is_empty() || other.id.uuid == self.id.uuid)
            && other.id.sms.is_none_or(|sms| self.id.sms == Some(sms))
    }
}

/// Sorts the rows. One that lacks a UUID or a size joins the only row that it can belong to.
fn tidy(mut rows: Vec<Row>) -> Vec<Row> {
    /// Under one number; more than this is no GPU that was swapped now and then.
    const MOST_CANDIDATES: usize = 16;
    rows.sort_unstable_by(|a, b| a.period.cmp(&b.period).then_with(|| a.id.order(&b.id)));
    let mut kept: Vec<Row> = Vec::new();
    // From the last on, so that those which say more come first.
    for row in rows.into_iter().rev() {
        let beside = kept
            .iter_mut()
            .rev()
            .take_while(|other| other.is_beside(&row));
        let mut covering = beside
            .take(MOST_CANDIDATES)
            .filter(|other| other.covers(&row));
        match (covering.next(), covering.next()) {
            (Some(only), None) => only.stats.merge(row.stats),
            _ => kept.push(row),
        }
    }
    kept.reverse();
    kept
}

pub enum Printer<'a> {
    Records(&'a Common, Writer),
    Chart(Chart),
}

impl<'a> Printer<'a> {
    pub fn new(options: &'a Options, output: Output) -> Result<Self> {
        options.common.fields(FIELDS, &[])?;
        Ok(match options.chart {
            true => Self::Chart(Chart::new(output)),
            false => Self::Records(&options.common, options.common.writer(output)),
        })
    }

    pub fn print(&mut self, rows: Vec<Row>) -> Result<()> {
        let rows = tidy(rows);
        match self {
            Self::Records(common, writer) => {
                let twins = rows
                    .windows(2)
                    .any(|pair| matches!(pair, [a, b] if a.is_beside(b) && a.id.uuid != b.id.uuid));
                let unnamed = rows
                    .iter()
                    .any(|row| row.id.gpu.is_empty() && !row.id.uuid.is_empty());
                let fields =
                    common.fields(FIELDS, if twins || unnamed { &["uuid"] } else { &[] })?;
                rows.iter()
                    .try_for_each(|row| writer.write(&record(&fields, row)))?;
                writer.flush()
            }
            Self::Chart(chart) => {
                for row in &rows {
                    let start = row.period.and_then(|(start, _)| Time::from_millis(start));
                    chart.draw(
                        start,
                        [&row.id.host, &row.id.gpu],
                        row.stats.mean(),
                        row.id.sms,
                    )?;
                }
                chart.flush()
            }
        }
    }
}
