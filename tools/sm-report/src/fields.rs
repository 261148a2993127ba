//! The fields of a row.

use gputools_core::record::{Field, Getter, Unit, Value};
use gputools_core::units::Time;
use gputools_core::{Key, Keys};
use gputools_stats::fleet::Row;

pub type Get = Getter<Row>;

/// The figures that have to be read for a field, beside those of every report.
pub fn figures(field: &str) -> Keys {
    match field {
        "energy" => Keys::of(&[Key::Power, Key::CardPower]),
        "stalled_hours" => Keys::of(&[Key::Stalled]),
        _ => Key::named(field).into_iter().collect(),
    }
}

#[rustfmt::skip]
pub const FIELDS: &[Field<Get>] = &[
    Field::on_request("from", Unit::Time, "the start of the period, or of the report", |row| row.span.and_then(|(start, _)| Time::from_millis(start)).into()),
    Field::on_request("to", Unit::Time, "its end", |row| row.span.and_then(|(_, end)| Time::from_millis(end)).into()),
    Field::shown("gpus", Unit::Count, "how many GPUs the group has", |row| gpus(row.gpus)),
    Field::shown("gpu_hours", Unit::Hours, "the time that readings with a value cover", |row| row.account.time.gpu_hours().map(Value::hours).into()),
    Field::shown("coverage", Unit::Ratio, "the fraction of the span in which its GPUs have readings", |row| Unit::Ratio.value(row.coverage)),
    Field::shown("active", Unit::Ratio, "sm_hours over the SM-hours on offer", |row| Unit::Ratio.value(row.account.active())),
    Field::shown("mean", Unit::Sms, "the mean of one GPU's busy SMs", |row| row.account.effective.series.mean().map(Value::sms).into()),
    Field::shown("p95", Unit::Sms, "what was enough for 95% of the time", |row| row.account.effective.percentile(95).map(Value::sms).into()),
    Field::shown("idle_hours", Unit::Hours, "the time under --idle SMs", |row| row.account.time.idle_hours().map(Value::hours).into()),
    Field::shown("held_idle_hours", Unit::Hours, "the part of that in which the GPU was held", |row| row.account.time.held_idle_hours().map(Value::hours).into()),
    Field::shown("sm_hours", Unit::SmHours, "the busy SMs, summed over the time", |row| row.account.sm_hours().map(Value::hours).into()),
    Field::shown("memory_peak", Unit::Bytes, "the most memory in use on one GPU", |row| row.account.memory_peak().into()),
    Field::on_request("busy", Unit::Ratio, "the mean fraction of time in which any kernel ran", |row| Unit::Ratio.value(row.account.of(Key::Busy).mean())),
    Field::on_request("tensor", Unit::Ratio, "the mean fraction of time that the tensor cores worked", |row| Unit::Ratio.value(row.account.of(Key::Tensor).mean())),
    Field::on_request("dram", Unit::Ratio, "the mean fraction of the memory bandwidth in use", |row| Unit::Ratio.value(row.account.of(Key::Dram).mean())),
    Field::on_request("energy", Unit::Energy, "what the GPUs drew", |row| row.joules.map(|joules| Value::Decimal(joules, 0)).into()),
    Field::on_request("sm_coverage", Unit::Ratio, "the fraction of gpu_hours that has SM activity", |row| Unit::Ratio.value(row.account.sm_coverage())),
    Field::on_request("held_hours", Unit::Hours, "the time in which a process or a job had the GPU", |row| row.account.time.held_hours().map(Value::hours).into()),
    Field::on_request("unopened_hours", Unit::Hours, "the part of that in which it was allocated, and no process had it", |row| row.account.time.unopened_hours().map(Value::hours).into()),
    Field::on_request("unused_hours", Unit::Hours, "the held time, times the fraction of the SMs that had no work", |row| row.account.time.unused_hours().map(Value::hours).into()),
    Field::on_request("first", Unit::Time, "the start of the group's first reading", |row| row.account.span().and_then(|(start, _)| Time::from_millis(start)).into()),
    Field::on_request("last", Unit::Time, "the end of its last reading", |row| row.account.span().and_then(|(_, end)| Time::from_millis(end)).into()),
    Field::on_request("cost", Unit::Money, "held_hours at --price", |row| Unit::Money.value(row.account.time.cost())),
    Field::on_request("idle_cost", Unit::Money, "held_idle_hours at --price", |row| Unit::Money.value(row.account.time.idle_cost())),
    Field::on_request("unused_cost", Unit::Money, "unused_hours at --price", |row| Unit::Money.value(row.account.time.unused_cost())),
    Field::on_request("stalled_hours", Unit::Hours, "the time in which a kernel ran, and did nothing", |row| row.account.time.stalled_hours().map(Value::hours).into()),
];

fn gpus(count: f64) -> Value<'static> {
    match count.fract() {
        _ if count.is_nan() => Value::Missing,
        0.0 => Value::Count(count as u64),
        _ => Value::Decimal(count, 2),
    }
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
