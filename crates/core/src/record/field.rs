//! One table per tool defines its fields; `-o`, `--list-fields` and every format read it.

use super::{Unit, Value};
use crate::{Error, Key, Result, Written};

/// A key and its value. A record is a list of these.
pub type Pair<'a> = (&'a str, Value<'a>);

/// Gets a value from what a tool has at hand.
pub type Getter<S> = for<'a> fn(&'a S) -> Value<'a>;

/// Gets a value by asking the driver.
pub type Query<S> = fn(&S) -> Result<Value<'static>>;

pub fn record<'a, S>(fields: &[&Field<Getter<S>>], subject: &'a S) -> Vec<Pair<'a>> {
    let pair = |field: &&Field<Getter<S>>| (field.name, (field.get)(subject));
    fields.iter().map(pair).collect()
}

/// A record in which a query that fails is `NA`, and the first such failure.
pub fn gather<S>(fields: &[&Field<Query<S>>], subject: &S) -> (Vec<Pair<'static>>, Option<Error>) {
    let mut fault = None;
    let pair = |field: &&Field<Query<S>>| {
        let value = (field.get)(subject).unwrap_or_else(|error| {
            fault.get_or_insert(error);
            Value::Missing
        });
        (field.name, value)
    };
    (fields.iter().map(pair).collect(), fault)
}

/// One row of a tool's table. `G` is the tool's own way to get the value.
pub struct Field<G> {
    pub name: &'static str,
    pub unit: Unit,
    pub help: &'static str,
    pub get: G,
    pub(crate) default: bool,
}

impl<G> Field<G> {
    /// The field of one of a reading's keys.
    pub const fn of(key: Key, get: G) -> Self {
        let row = key.row();
        Self {
            name: row.name,
            unit: row.unit,
            help: row.help,
            default: matches!(row.written, Written::ByDefault),
            get,
        }
    }

    /// A field that is printed by default.
    pub const fn shown(name: &'static str, unit: Unit, help: &'static str, get: G) -> Self {
        Self {
            name,
            unit,
            help,
            get,
            default: true,
        }
    }

    /// A field that is printed when `-o` names it.
    pub const fn on_request(name: &'static str, unit: Unit, help: &'static str, get: G) -> Self {
        let mut field = Self::shown(name, unit, help, get);
        field.default = false;
        field
    }
}
