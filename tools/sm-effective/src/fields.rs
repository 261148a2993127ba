//! The fields of a reading, and of a summary.

use std::time::Duration;

use gputools_core::record::{Field, Getter, Unit, Value};
use gputools_core::units::{Ratio, Time};
use gputools_log::Metric;
use gputools_stats::{Figures, Key};

/// These fields only fill `--list-fields`. A reading is printed with the keys that it came with.
#[rustfmt::skip]
pub const READING: &[Field<()>] = &[
    Field::shown("time", Unit::Time, "when the window ended", ()),
    Field::shown("host", Unit::Text, "the machine's name", ()),
    Field::shown("gpu", Unit::Text, "the GPU or MIG device", ()),
    Field::shown("uuid", Unit::Text, "the GPU's UUID", ()),
    Field::shown("window", Unit::Seconds, "the time that the reading covers", ()),
    Field::shown("sms", Unit::Sms, "how many SMs the GPU has", ()),
    Field::shown("active", Unit::Ratio, "the fraction of the SMs' time that had work", ()),
    Field::shown("effective", Unit::Sms, "active x sms", ()),
];

/// The units of sm-active's other keys. A summary's fields give those of the rest.
#[rustfmt::skip]
pub const PASSED_THROUGH: &[(&str, Unit)] = &[
    ("occupancy", Unit::Ratio), ("memory_used", Unit::Bytes), ("memory_total", Unit::Bytes), ("power", Unit::Watts), ("card_power", Unit::Watts),
    ("temperature", Unit::Celsius), ("clock", Unit::Hertz), ("pcie_tx", Unit::BytesPerSecond), ("pcie_rx", Unit::BytesPerSecond),
];

/// The places of a GPU's names in its key.
pub const HOST: usize = 0;
pub const GPU: usize = 1;
pub const VGPU: usize = 2;
pub const UUID: usize = 3;

/// One GPU over one period, or over the whole input.
pub struct SummaryRecord {
    pub key: std::sync::Arc<Key>,
    /// The period's start and end.
    pub period: Option<(Option<Time>, Option<Time>)>,
    pub figures: Figures,
}

#[rustfmt::skip]
pub const SUMMARY: &[Field<Getter<SummaryRecord>>] = &[
    Field::shown("host", Unit::Text, "the machine's name", |line| line.name(HOST)),
    Field::shown("gpu", Unit::Text, "the GPU or MIG device", |line| line.name(GPU)),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |line| line.name(UUID)),
    Field::shown("from", Unit::Time, "summary: the first reading's time, or the period's start", |line| line.bounds().map_or(Value::Absent, |(from, _)| from.into())),
    Field::shown("to", Unit::Time, "summary: the last reading's time, or the period's end", |line| line.bounds().map_or(Value::Absent, |(_, to)| to.into())),
    Field::shown("samples", Unit::Count, "summary: readings that have a value", |line| line.figures.samples.into()),
    Field::shown("missing", Unit::Count, "summary: readings that are NA", |line| line.figures.missing.into()),
    Field::shown("sms", Unit::Sms, "how many SMs the GPU has", |line| line.key.sms.into()),
    Field::shown("mean", Unit::Sms, "summary: the mean of effective, weighted by window", |line| line.figures.effective.series.mean().map(Value::sms).into()),
    Field::shown("p50", Unit::Sms, "summary: what was enough for 50% of the time", |line| line.percentile(50)),
    Field::shown("p95", Unit::Sms, "summary: what was enough for 95% of the time", |line| line.percentile(95)),
    Field::shown("p99", Unit::Sms, "summary: what was enough for 99% of the time", |line| line.percentile(99)),
    Field::shown("max", Unit::Sms, "summary: the greatest effective", |line| line.figures.effective.series.max().map(Value::sms).into()),
    Field::shown("sm_hours", Unit::SmHours, "summary: the sum of effective x window", |line| line.figures.timed().and_then(|sms| sms.hours()).map(Value::hours).into()),
    Field::on_request("seconds", Unit::Seconds, "summary: the time that readings with a value cover", |line| line.figures.timed().map(|sms| Duration::from_secs_f64(sms.seconds())).into()),
    Field::on_request("busy", Unit::Ratio, "summary: the mean fraction of time in which any kernel ran", |line| line.mean(Metric::Busy)),
    Field::on_request("tensor", Unit::Ratio, "summary: the mean fraction of time that the tensor cores worked", |line| line.mean(Metric::Tensor)),
    Field::on_request("dram", Unit::Ratio, "summary: the mean fraction of the memory bandwidth in use", |line| line.mean(Metric::Dram)),
    Field::on_request("memory_peak", Unit::Bytes, "summary: the greatest memory_used", |line| line.figures.of(Metric::MemoryUsed).max().map(|bytes| bytes as u64).into()),
    Field::on_request("vgpu", Unit::Text, "the vGPU's id", |line| line.name(VGPU)),
];

/// What has to be read for a field of a summary.
pub fn metric(field: &str) -> Option<Metric> {
    match field {
        "busy" => Some(Metric::Busy),
        "tensor" => Some(Metric::Tensor),
        "dram" => Some(Metric::Dram),
        "memory_peak" => Some(Metric::MemoryUsed),
        _ => None,
    }
}

impl SummaryRecord {
    fn name(&self, place: usize) -> Value<'_> {
        Value::name(self.key.name(place))
    }

    fn bounds(&self) -> Option<(Option<Time>, Option<Time>)> {
        let seen = self.figures.span().map(|(from, to)| (Some(from), Some(to)));
        self.period.or(seen)
    }

    fn percentile(&self, percent: u8) -> Value<'static> {
        self.figures
            .effective
            .percentile(percent)
            .map(Value::sms)
            .into()
    }

    fn mean(&self, metric: Metric) -> Value<'static> {
        self.figures.of(metric).mean().and_then(Ratio::new).into()
    }
}
