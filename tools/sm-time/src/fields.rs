//! The fields of the result, and of the log.

use std::time::Duration;

use gputools_core::os::hostname;
use gputools_core::record::{Field, Getter, Pair, Unit, Value};
use gputools_core::units::{Bytes, Time};
use gputools_core::{Key, Keys};
use gputools_gpu::Gpu;
use gputools_gpu::activity::Row;
use gputools_stats::Series;

use crate::usage::Usage;

pub struct UsageRecord {
    pub usage: Usage,
    pub elapsed: Duration,
    /// The cores that the command used.
    pub cpu: f64,
}

#[rustfmt::skip]
pub const FIELDS: &[Field<Getter<UsageRecord>>] = &[
    Field::shown("gpu", Unit::Text, "the GPU's number, as in nvidia-smi", |line| line.usage.gpu.as_ref().map(Gpu::label).into()),
    Field::shown("elapsed", Unit::Seconds, "how long the command ran", |line| line.elapsed.into()),
    Field::shown("held", Unit::Seconds, "for how long it held the GPU", |line| line.usage.held().map(|held| held.min(line.elapsed)).into()),
    Field::shown("sms", Unit::Sms, "how many SMs the GPU has", |line| line.usage.sms.into()),
    Field::shown("mean", Unit::Sms, "the mean of the busy SMs", |line| line.usage.account.effective.series.mean().map(Value::sms).into()),
    Field::shown("p95", Unit::Sms, "what was enough for 95% of the time", |line| line.usage.account.effective.percentile(95).map(Value::sms).into()),
    Field::shown("max", Unit::Sms, "the greatest reading", |line| line.usage.account.effective.series.max().map(Value::sms).into()),
    Field::shown("busy", Unit::Ratio, "the fraction of time in which any kernel ran", |line| mean(&line.usage.account.of(Key::Busy))),
    Field::shown("tensor", Unit::Ratio, "the fraction of time that the tensor cores worked", |line| mean(&line.usage.account.of(Key::Tensor))),
    Field::shown("dram", Unit::Ratio, "the fraction of the memory bandwidth in use", |line| mean(&line.usage.account.of(Key::Dram))),
    Field::shown("memory_peak", Unit::Bytes, "the most GPU memory that the command had", |line| line.usage.memory_peak.into()),
    Field::shown("sm_hours", Unit::SmHours, "the busy SMs, summed over the time", |line| line.usage.total(&line.usage.account.effective.series).map(Value::hours).into()),
    Field::shown("energy", Unit::Joules, "what the GPU drew meanwhile", |line| line.usage.total(&line.usage.account.of(Key::Power)).map(|hours| Value::Decimal(hours * 3600.0, 0)).into()),
    Field::shown("others", Unit::Count, "how many other processes held the GPU meanwhile", |line| line.usage.others().into()),
    Field::on_request("host", Unit::Text, "this machine's name", |_| hostname().into()),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |line| line.usage.gpu.as_ref().and_then(Gpu::uuid).into()),
    Field::on_request("occupancy", Unit::Ratio, "the fraction of the warp slots that were filled", |line| mean(&line.usage.account.of(Key::Occupancy))),
    Field::on_request("width", Unit::Sms, "the busy SMs while a kernel ran", |line| line.usage.width().map(Value::sms).into()),
    Field::on_request("cpu", Unit::Factor, "the CPU cores that the command used", |line| Value::Decimal(line.cpu, 2)),
    Field::on_request("bottleneck", Unit::Text, "the likely limit: host, narrow, memory, compute or mixed", |line| line.usage.verdict().map(|verdict| verdict.cause.name()).into()),
];

fn mean(series: &Series) -> Value<'static> {
    Unit::Ratio.value(series.mean())
}

/// The keys of a record for the log, in order.
#[rustfmt::skip]
pub const LOGGED: &[Key] = &[
    Key::Time, Key::Host, Key::Gpu, Key::Window, Key::Sms, Key::Active, Key::Uuid, Key::Name, Key::Occupancy, Key::Tensor,
    Key::Dram, Key::Busy, Key::MemoryUsed, Key::Others, Key::MemoryTotal, Key::Power, Key::Source,
];

/// The further figures that `bottleneck` and `--explain` need.
pub const CAUSES: Keys = Keys::of(&[Key::Fp16, Key::Fp32, Key::Fp64, Key::Throttle]);

/// A record for the log, as sm-active writes it, but with the command's own `memory` if that is known.
pub fn logged<'a>(
    row: &'a Row,
    memory: Option<Bytes>,
    usage: &Usage,
    run: Option<Time>,
) -> Vec<Pair<'a>> {
    let value = |key| match key {
        Key::MemoryUsed if memory.is_some() => memory.into(),
        Key::Others => usage.others().into(),
        _ => row.value(key),
    };
    let own = [("run", run.into()), ("sm_limit", usage.sm_limit().into())];
    LOGGED
        .iter()
        .map(|&key| (key.name(), value(key)))
        .chain(own)
        .collect()
}
