//! The fields of a reading, and of a summary.

use std::sync::Arc;

use gputools_core::Key;
use gputools_core::record::{Field, Getter, Unit, Value};
use gputools_core::units::Time;
use gputools_stats::{Account, Names, Span};
use serde::{Deserialize, Serialize};

/// These fields only fill `--list-fields`. A reading is printed with the keys that it came with.
#[rustfmt::skip]
pub const READING: &[Field<()>] = &[
    Field::of(Key::Time, ()), Field::of(Key::Host, ()), Field::of(Key::Gpu, ()), Field::of(Key::Uuid, ()),
    Field::of(Key::Window, ()), Field::of(Key::Sms, ()), Field::of(Key::Active, ()), Field::of(Key::Effective, ()),
];

/// The places of a GPU's own names among those of a summary.
pub const HOST: usize = 0;
pub const GPU: usize = 1;
pub const VGPU: usize = 2;
pub const UUID: usize = 3;

/// One GPU over one period, or over the whole input.
#[derive(Serialize, Deserialize)]
pub struct SummaryRecord {
    /// The period's start and end.
    pub period: Option<Span>,
    pub names: Arc<Names>,
    pub account: Account,
}

#[rustfmt::skip]
pub const SUMMARY: &[Field<Getter<SummaryRecord>>] = &[
    Field::shown("host", Unit::Text, "the machine's name", |line| line.name(HOST)),
    Field::shown("gpu", Unit::Text, "the GPU or MIG device", |line| line.name(GPU)),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |line| line.name(UUID)),
    Field::shown("from", Unit::Time, "summary: the first reading's time, or the period's start", |line| line.bounds().map_or(Value::Absent, |(from, _)| from.into())),
    Field::shown("to", Unit::Time, "summary: the last reading's time, or the period's end", |line| line.bounds().map_or(Value::Absent, |(_, to)| to.into())),
    Field::shown("samples", Unit::Count, "summary: readings that have a value", |line| line.account.samples.into()),
    Field::shown("missing", Unit::Count, "summary: readings that are NA", |line| line.account.missing.into()),
    Field::shown("sms", Unit::Sms, "how many SMs the GPU has", |line| line.names.sms.into()),
    Field::shown("mean", Unit::Sms, "summary: the mean of effective, weighted by time", |line| line.account.effective.series.mean().map(Value::sms).into()),
    Field::shown("p50", Unit::Sms, "summary: what was enough for 50% of the time", |line| line.percentile(50)),
    Field::shown("p95", Unit::Sms, "summary: what was enough for 95% of the time", |line| line.percentile(95)),
    Field::shown("p99", Unit::Sms, "summary: what was enough for 99% of the time", |line| line.percentile(99)),
    Field::shown("max", Unit::Sms, "summary: the greatest effective", |line| line.account.effective.series.max().map(Value::sms).into()),
    Field::shown("sm_hours", Unit::SmHours, "summary: the busy SMs, summed over the time", |line| line.account.sm_hours().map(Value::hours).into()),
    Field::on_request("seconds", Unit::Seconds, "summary: the time that readings with a value cover", |line| Unit::Seconds.value(Some(line.account.effective.series.seconds()).filter(|_| line.account.time.is_timed()))),
    Field::on_request("busy", Unit::Ratio, "summary: the mean fraction of time in which any kernel ran", |line| line.mean(Key::Busy)),
    Field::on_request("tensor", Unit::Ratio, "summary: the mean fraction of time that the tensor cores worked", |line| line.mean(Key::Tensor)),
    Field::on_request("dram", Unit::Ratio, "summary: the mean fraction of the memory bandwidth in use", |line| line.mean(Key::Dram)),
    Field::on_request("memory_peak", Unit::Bytes, "summary: the greatest memory_used", |line| line.account.memory_peak().into()),
    Field::on_request("vgpu", Unit::Text, "the vGPU's id", |line| line.name(VGPU)),
];

/// The figure that has to be read for a field of a summary.
pub fn figure(field: &str) -> Option<Key> {
    Key::named(field).or((field == "memory_peak").then_some(Key::MemoryUsed))
}

impl SummaryRecord {
    fn name(&self, place: usize) -> Value<'_> {
        Value::name(self.names.name(place))
    }

    pub fn bounds(&self) -> Option<(Option<Time>, Option<Time>)> {
        let (from, to) = self.period.or(self.account.times())?;
        Some((Time::from_millis(from), Time::from_millis(to)))
    }

    fn percentile(&self, percent: u8) -> Value<'static> {
        self.account
            .effective
            .percentile(percent)
            .map(Value::sms)
            .into()
    }

    fn mean(&self, key: Key) -> Value<'static> {
        key.unit().value(self.account.of(key).mean())
    }
}
