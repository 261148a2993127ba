//! The fields of a record.

use gputools_core::os::hostname;
use gputools_core::record::{Field, Getter, Unit, Value};
use gputools_core::units::Time;

use crate::request::Holding;

pub struct EventRecord {
    pub holding: Holding,
    pub until: Option<Time>,
    /// Why the memory was released; `None` while it is held.
    pub reason: Option<&'static str>,
}

pub type Get = Getter<EventRecord>;

#[rustfmt::skip]
pub const FIELDS: &[Field<Get>] = &[
    Field::shown("time", Unit::Time, "when it happened", |_| Time::now().into()),
    Field::shown("host", Unit::Text, "this machine's name", |_| hostname().into()),
    Field::shown("gpu", Unit::Text, "the GPU's number, as in nvidia-smi", |row| row.holding.gpu.label().into()),
    Field::shown("event", Unit::Text, "held or released", |row| row.reason.map_or("held", |_| "released").into()),
    Field::shown("bytes", Unit::Bytes, "the memory that was allocated", |row| row.holding.bytes.into()),
    Field::shown("overhead", Unit::Bytes, "what the CUDA context and rounding take besides", |row| row.held(row.holding.overhead)),
    Field::shown("free", Unit::Bytes, "the memory that is still free", |row| row.held(row.holding.free)),
    Field::shown("until", Unit::Time, "when it will be released; NA if that is open", |row| row.held(row.until)),
    Field::shown("pid", Unit::Count, "the process that holds it", |row| row.held(std::process::id())),
    Field::shown("reason", Unit::Text, "why it was released: time, signal or command", |row| row.reason.map_or(Value::Absent, Value::from)),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |row| row.holding.gpu.uuid().into()),
];

impl EventRecord {
    /// A field that only `held` records have.
    fn held<'a>(&self, value: impl Into<Value<'a>>) -> Value<'a> {
        self.reason.map_or(value.into(), |_| Value::Absent)
    }
}
