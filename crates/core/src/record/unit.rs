//! The units of fields, and how a figure of each is written.

use std::time::Duration;

use bytesize::ByteSize;

use super::Value;
use crate::units::show_duration;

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
            let prefix = ["", "k", "M", "G", "T", "P"].get(power).unwrap_or(&"");
            let scaled = number / 1000f64.powi(power as i32);
            format!("{scaled:.*}{prefix}{unit}", power.min(2))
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
                let decimals = (2.0 - kwh.log10().floor()).clamp(0.0, 5.0) as u8;
                format!("{}kWh", Value::Decimal(kwh, decimals))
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
