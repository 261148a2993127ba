//! The values that a record holds.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::time::Duration;

use crate::gpu::{Label, Uuid};
use crate::units::{Bytes, Ratio, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// The field does not apply to this record. Formats with keys leave it out.
    Absent,
    /// Not known: `NA`.
    Missing,
    Flag(bool),
    Count(u64),
    /// A number and how many decimals it shows.
    Decimal(f64, u8),
    Time(Time),
    Text(Cow<'a, str>),
    /// Text under a foreign key that must stay quoted, or it would read back as a number.
    Quoted(&'a str),
    /// JSON that is passed through as it came, such as the number under a foreign key.
    Literal(&'a str),
}

impl Value<'_> {
    /// A figure in SMs.
    pub fn sms(sms: f64) -> Self {
        Self::Decimal(sms, 2)
    }

    pub fn text(text: impl fmt::Display) -> Self {
        Self::Text(text.to_string().into())
    }

    /// Appends the value as it reads, with no quoting.
    pub fn append_to(&self, out: &mut String) {
        match self {
            Self::Absent | Self::Missing => out.push_str("NA"),
            Self::Flag(flag) => out.push_str(if *flag { "yes" } else { "no" }),
            Self::Count(count) => append_scaled(out, *count, 0),
            Self::Decimal(number, decimals) => append_decimal(out, *number, *decimals),
            Self::Time(time) => drop(write!(out, "{time}")),
            Self::Text(text) => out.push_str(text),
            Self::Quoted(text) | Self::Literal(text) => out.push_str(text),
        }
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Quoted(text) => Some(text),
            _ => None,
        }
    }
}

/// Several times as fast as `{:.2}`, which would take most of a filter's time.
fn append_decimal(out: &mut String, number: f64, decimals: u8) {
    let scaled = number * 10u64.saturating_pow(decimals.into()) as f64;
    if decimals < 10 && (0.0..1e15).contains(&scaled) {
        append_scaled(out, (scaled + 0.5) as u64, decimals.into());
    } else {
        let _ = write!(out, "{number:.*}", usize::from(decimals));
    }
}

/// Appends `scaled` with a point before its last `decimals` digits.
fn append_scaled(out: &mut String, mut scaled: u64, decimals: usize) {
    let mut digits = [0u8; 21];
    let mut used = 0;
    for digit in &mut digits {
        if used == decimals && decimals > 0 {
            *digit = b'.';
        } else {
            *digit = b'0' + (scaled % 10) as u8;
            scaled /= 10;
        }
        used += 1;
        if scaled == 0 && used > decimals && *digit != b'.' {
            break;
        }
    }
    for digit in digits.iter().take(used).rev() {
        out.push(char::from(digit & 0x7f));
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.append_to(&mut text);
        f.pad(&text)
    }
}

macro_rules! from {
    ($($type:ty => $convert:expr,)*) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from(value: $type) -> Self {
                $convert(value)
            }
        }
    )*};
}

from! {
    bool => Value::Flag,
    u32 => |count: u32| Value::Count(count.into()),
    u64 => Value::Count,
    Bytes => |bytes: Bytes| Value::Count(bytes.0),
    Ratio => |ratio: Ratio| Value::Decimal(ratio.get(), 5),
    Duration => |span: Duration| Value::Decimal(span.as_secs_f64(), 3),
    Time => Value::Time,
    Label => Value::text,
    &Uuid => Value::text,
    String => |text: String| Value::Text(text.into()),
    &'a str => |text: &'a str| Value::Text(text.into()),
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_the_standard_formatter_writes_them() {
        for number in [
            0.0, 0.004, 0.25, 0.999_999, 9.996, 33.0, 131.987, 1e14, 1e300,
        ] {
            for decimals in [0, 2, 3, 5] {
                let expected = format!("{number:.*}", usize::from(decimals));
                assert_eq!(Value::Decimal(number, decimals).to_string(), expected);
            }
        }
        for count in [0, 9, 10, 132, u64::MAX] {
            assert_eq!(Value::Count(count).to_string(), count.to_string());
        }
    }
}
