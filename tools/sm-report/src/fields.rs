//! The fields of a row.

use gputools_core::record::{Field, Getter, Unit, Value};
use gputools_core::units::{Ratio, Time};
use gputools_stats::fleet::Row;

pub type Get = Getter<Row>;

/// The fields for which more of each reading has to be parsed.
pub const MEANS: [&str; 4] = ["busy", "tensor", "dram", "energy"];

#[rustfmt::skip]
pub const FIELDS: &[Field<Get>] = &[
    Field::on_request("from", Unit::Time, "the start of the period, or of the report", |row| row.span.and_then(|(start, _)| Time::from_millis(start)).into()),
    Field::on_request("to", Unit::Time, "its end", |row| row.span.and_then(|(_, end)| Time::from_millis(end)).into()),
    Field::shown("gpus", Unit::Count, "how many GPUs the group has", |row| gpus(row.gpus)),
    Field::shown("gpu_hours", Unit::Hours, "the time that readings with a value cover", |row| row.account.gpu_hours().map(Value::hours).into()),
    Field::shown("coverage", Unit::Ratio, "the fraction of the span in which its GPUs have readings", |row| ratio(row.coverage)),
    Field::shown("active", Unit::Ratio, "sm_hours over the SM-hours on offer", |row| ratio(row.account.active())),
    Field::shown("mean", Unit::Sms, "the mean of one GPU's busy SMs", |row| row.account.effective().series.mean().map(Value::sms).into()),
    Field::shown("p95", Unit::Sms, "what was enough for 95% of the time", |row| row.account.effective().percentile(95).map(Value::sms).into()),
    Field::shown("idle_hours", Unit::Hours, "the time under --idle SMs", |row| row.account.idle_hours().map(Value::hours).into()),
    Field::shown("held_idle_hours", Unit::Hours, "the part of that in which the GPU was held", |row| row.account.held_idle_hours().map(Value::hours).into()),
    Field::shown("sm_hours", Unit::SmHours, "the busy SMs, summed over the time", |row| row.account.sm_hours().map(Value::hours).into()),
    Field::shown("memory_peak", Unit::Bytes, "the most memory in use on one GPU", |row| row.account.memory_peak().into()),
    Field::on_request("busy", Unit::Ratio, "the mean fraction of time in which any kernel ran", |row| ratio(row.account.busy().mean())),
    Field::on_request("tensor", Unit::Ratio, "the mean fraction of time that the tensor cores worked", |row| ratio(row.account.tensor().mean())),
    Field::on_request("dram", Unit::Ratio, "the mean fraction of the memory bandwidth in use", |row| ratio(row.account.dram().mean())),
    Field::on_request("energy", Unit::Energy, "what the GPUs drew", |row| row.account.joules().map(|joules| Value::Decimal(joules, 0)).into()),
    Field::on_request("sm_coverage", Unit::Ratio, "the fraction of gpu_hours that has SM activity", |row| ratio(row.account.sm_coverage())),
    Field::on_request("held_hours", Unit::Hours, "the time in which a process or a job had the GPU", |row| row.account.held_hours().map(Value::hours).into()),
    Field::on_request("unopened_hours", Unit::Hours, "the part of that in which it was allocated, and no process had it", |row| row.account.unopened_hours().map(Value::hours).into()),
    Field::on_request("unused_hours", Unit::Hours, "the held time, times the fraction of the SMs that had no work", |row| row.account.unused_hours().map(Value::hours).into()),
    Field::on_request("first", Unit::Time, "the start of the group's first reading", |row| row.account.span().and_then(|(start, _)| Time::from_millis(start)).into()),
    Field::on_request("last", Unit::Time, "the end of its last reading", |row| row.account.span().and_then(|(_, end)| Time::from_millis(end)).into()),
    Field::on_request("cost", Unit::Money, "held_hours at --price", |row| money(row.account.cost())),
    Field::on_request("idle_cost", Unit::Money, "held_idle_hours at --price", |row| money(row.account.idle_cost())),
    Field::on_request("unused_cost", Unit::Money, "unused_hours at --price", |row| money(row.account.unused_cost())),
];

fn gpus(count: f64) -> Value<'static> {
    match count.fract() {
        _ if count.is_nan() => Value::Missing,
        0.0 => Value::Count(count as u64),
        _ => Value::Decimal(count, 2),
    }
}

fn money(amount: Option<f64>) -> Value<'static> {
    amount.map(|amount| Value::Decimal(amount, 4)).into()
}

/// The field's value as a number, if it has one.
pub fn figure(field: &Field<Get>, row: &Row) -> Option<f64> {
    match (field.get)(row) {
        Value::Decimal(number, _) => Some(number),
        Value::Count(count) => Some(count as f64),
        Value::Time(time) => Some(time.millis() as f64),
        _ => None,
    }
}

fn ratio(value: Option<f64>) -> Value<'static> {
    value.and_then(Ratio::new).into()
}
