//! The fields of a record.

use gputools_core::os::hostname;
use gputools_core::record::{Field, Getter, Unit, Value};
use gputools_core::units::Time;

use crate::request::Holding;

#[derive(Clone, Copy)]
pub enum Event {
    Held { until: Option<Time> },
    Released { reason: &'static str },
}

pub struct EventRecord {
    pub holding: Holding,
    pub event: Event,
}

pub type Get = Getter<EventRecord>;

#[rustfmt::skip]
pub const FIELDS: &[Field<Get>] = &[
    Field::shown("time", Unit::Time, "when it happened", |_| Time::now().into()),
    Field::shown("host", Unit::Text, "this machine's name", |_| hostname().into()),
    Field::shown("gpu", Unit::Text, "the GPU's number, as in nvidia-smi", |row| row.holding.gpu.label().into()),
    Field::shown("event", Unit::Text, "held or released", event),
    Field::shown("bytes", Unit::Bytes, "the memory that was allocated", |row| row.holding.bytes.into()),
    Field::shown("overhead", Unit::Bytes, "what the CUDA context and rounding take besides", |row| row.held(|_| row.holding.overhead)),
    Field::shown("free", Unit::Bytes, "the memory that is still free", |row| row.held(|_| row.holding.free)),
    Field::shown("until", Unit::Time, "when it will be released; NA if that is open", |row| row.held(|until| until)),
    Field::shown("pid", Unit::Count, "the process that holds it", |row| row.held(|_| std::process::id())),
    Field::shown("reason", Unit::Text, "why it was released: time, signal or command", reason),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |row| row.holding.gpu.uuid().into()),
];

impl EventRecord {
    /// A field that only `held` records have.
    fn held<'a, T: Into<Value<'a>>>(&self, value: impl Fn(Option<Time>) -> T) -> Value<'a> {
        match self.event {
            Event::Held { until } => value(until).into(),
            Event::Released { .. } => Value::Absent,
        }
    }
}

fn event(row: &EventRecord) -> Value<'_> {
    match row.event {
        Event::Held { .. } => "held".into(),
        Event::Released { .. } => "released".into(),
    }
}

fn reason(row: &EventRecord) -> Value<'_> {
    match row.event {
        Event::Held { .. } => Value::Absent,
        Event::Released { reason } => reason.into(),
    }
}
