//! The fields of a record.

use gputools_core::os::hostname;
use gputools_core::record::{Field, Getter, Unit, Value};
use gputools_core::units::{Ratio, Time};
use gputools_gpu::Gpu;

pub struct EventRecord {
    pub gpu: Gpu,
    pub sms: u32,
    pub duty: Ratio,
    pub until: Option<Time>,
    /// Why the load stopped; `None` while it runs.
    pub reason: Option<&'static str>,
}

#[rustfmt::skip]
pub const FIELDS: &[Field<Getter<EventRecord>>] = &[
    Field::shown("time", Unit::Time, "when it happened", |_| Time::now().into()),
    Field::shown("host", Unit::Text, "this machine's name", |_| hostname().into()),
    Field::shown("gpu", Unit::Text, "the GPU's number, as in nvidia-smi", |row| row.gpu.label().into()),
    Field::shown("event", Unit::Text, "started or stopped", |row| row.reason.map_or("started", |_| "stopped").into()),
    Field::shown("loaded", Unit::Sms, "how many SMs are kept busy", |row| row.sms.into()),
    Field::shown("duty", Unit::Ratio, "the fraction of the time that they work", |row| row.duty.into()),
    Field::shown("until", Unit::Time, "when the load will stop; NA if that is open", |row| row.started(row.until)),
    Field::shown("pid", Unit::Count, "the process that makes the load", |row| row.started(std::process::id())),
    Field::shown("reason", Unit::Text, "why it stopped: time or signal", |row| row.reason.map_or(Value::Absent, Value::from)),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |row| row.gpu.uuid().into()),
];

impl EventRecord {
    /// A field that only the `started` record has.
    fn started<'a>(&self, value: impl Into<Value<'a>>) -> Value<'a> {
        self.reason.map_or(value.into(), |_| Value::Absent)
    }
}
