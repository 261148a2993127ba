//! One table per tool defines its fields; `-o`, `--list-fields` and every format read it.

use std::time::Duration;

use bytesize::ByteSize;

use super::Value;
use crate::units::show_duration;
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
        Self {
            name,
            unit,
            help,
            get,
            default: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Text,
    Flag,
    Count,
    Time,
    Seconds,
    Ratio,
    Sms,
    SmHours,
    Bytes,
    BytesPerSecond,
    Bits,
    Hertz,
    Flops,
    Watts,
    Celsius,
    Hours,
    Joules,
    Factor,
    /// A value in joules, which is shown to people in kWh.
    Energy,
    Money,
}

impl Unit {
    /// A figure of this unit, with the decimals that gputools-records(5) gives it.
    #[inline]
    pub fn value(self, figure: Option<f64>) -> Value<'static> {
        let decimals = match self {
            Self::Ratio => 5,
            Self::SmHours | Self::Hours | Self::Money => 4,
            Self::Seconds => 3,
            Self::Sms | Self::Factor => 2,
            Self::Watts => 1,
            _ => return figure.map(|figure| figure.round() as u64).into(),
        };
        figure.map(|figure| Value::Decimal(figure, decimals)).into()
    }

    /// The value with its unit, and rounded for people to read.
    pub fn for_people<'a>(self, value: &Value<'a>) -> Value<'a> {
        let number = match *value {
            Value::Count(count) => Some(count as f64),
            Value::Decimal(number, _) => Some(number),
            // A key that is only passed through.
            Value::Literal(text) => text.parse().ok(),
            _ => None,
        };
        let Some(number) = number.filter(|number: &f64| (0.0..1e19).contains(number)) else {
            return value.clone();
        };
        let bytes = || format!("{:.1}", ByteSize(number as u64).display().iec()).replace(' ', "");
        let metric = |unit| {
            let power = (number.max(1.0).log10() as usize / 3).min(5);
            let prefix = ["", "k", "M", "G", "T", "P"]
                .get(power)
                .copied()
                .unwrap_or_default();
            format!(
                "{:.*}{prefix}{unit}",
                power.min(2),
                number / 1000f64.powi(power as i32)
            )
        };
        Value::Measure(match self {
            Self::Bytes => bytes(),
            Self::BytesPerSecond => bytes() + "/s",
            Self::Ratio => format!("{}%", Value::Decimal(number * 100.0, 1)),
            Self::Seconds if number >= 60.0 => {
                show_duration(Duration::from_secs(number.round() as u64)).replace(' ', "")
            }
            Self::Seconds => format!("{}s", Value::Decimal(number, 1)),
            Self::Hertz => metric("Hz"),
            Self::Flops => metric("FLOP/s"),
            Self::Joules => metric("J"),
            Self::Energy => {
                let kwh = number / 3.6e6;
                format!(
                    "{}kWh",
                    Value::Decimal(kwh, (2.0 - kwh.log10().floor()).clamp(0.0, 5.0) as u8)
                )
            }
            Self::Watts => metric("W"),
            Self::Celsius => format!("{value}C"),
            Self::Factor => format!("{value}x"),
            _ => return value.clone(),
        })
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Flag => "yes/no",
            Self::Count => "count",
            Self::Time => "time",
            Self::Seconds => "seconds",
            Self::Ratio => "ratio",
            Self::Sms => "SMs",
            Self::SmHours => "SM-hours",
            Self::Bytes => "bytes",
            Self::BytesPerSecond => "bytes/s",
            Self::Bits => "bits",
            Self::Hertz => "hertz",
            Self::Flops => "FLOP/s",
            Self::Watts => "watts",
            Self::Celsius => "Celsius",
            Self::Hours => "hours",
            Self::Joules | Self::Energy => "joules",
            Self::Money => "money",
            Self::Factor => "factor",
        }
    }
}
