//! The values that a record holds.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt::{self, Write};
use std::time::Duration;

use crate::card::{Label, Uuid};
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
    /// A number with its unit, for people.
    Measure(String),
}

impl<'a> Value<'a> {
    /// One of a GPU's names, which the input may lack.
    pub fn name(name: &'a str) -> Self {
        if name.is_empty() {
            Self::Absent
        } else {
            name.into()
        }
    }

    /// A figure in SMs.
    #[inline]
    pub fn sms(sms: f64) -> Self {
        Self::Decimal(sms, 2)
    }

    pub fn hours(hours: f64) -> Self {
        Self::Decimal(hours, 4)
    }

    pub fn text(text: impl fmt::Display) -> Self {
        Self::Text(text.to_string().into())
    }

    /// Appends the value as it reads, with no quoting.
    #[inline(always)]
    pub fn append_to(&self, out: &mut String) {
        match self {
            Self::Absent | Self::Missing => out.push_str("NA"),
            Self::Flag(flag) => out.push_str(if *flag { "yes" } else { "no" }),
            Self::Count(count @ ..4_000_000_000) => append_scaled(out, *count as u32, 0),
            Self::Count(count) => drop(write!(out, "{count}")),
            Self::Decimal(number, decimals) => append_decimal(out, *number, *decimals),
            Self::Time(time) => append_time(out, *time),
            Self::Text(text) => out.push_str(text),
            Self::Measure(text) => out.push_str(text),
            Self::Quoted(text) | Self::Literal(text) => out.push_str(text),
        }
    }

    pub(super) fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }
}

/// Several times as fast as `{:.2}`, which would take most of a filter's time.
/// Unlike that, it rounds a tie up.
#[inline]
fn append_decimal(out: &mut String, number: f64, decimals: u8) {
    const SCALES: [f64; 6] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5];
    match SCALES
        .get(usize::from(decimals))
        .map(|scale| number * scale)
    {
        Some(scaled @ 0.0..4e9) => append_scaled(out, (scaled + 0.5) as u32, decimals),
        _ => drop(write!(out, "{number:.*}", usize::from(decimals))),
    }
}

/// Appends `scaled` with a point before its last `decimals` digits.
#[inline(always)]
fn append_scaled(out: &mut String, scaled: u32, decimals: u8) {
    let (whole, fraction) = match decimals {
        0 => (scaled, 0),
        2 => (scaled / 100, scaled % 100),
        3 => (scaled / 1000, scaled % 1000),
        5 => (scaled / 100_000, scaled % 100_000),
        _ => (
            scaled / 10u32.pow(decimals.into()),
            scaled % 10u32.pow(decimals.into()),
        ),
    };
    match whole {
        ..10 => append_digits::<1>(out, whole),
        10..100 => append_digits::<2>(out, whole),
        100..1000 => append_digits::<3>(out, whole),
        _ => drop(write!(out, "{whole}")),
    }
    if decimals > 0 {
        out.push('.');
    }
    match decimals {
        0 => {}
        1 => append_digits::<1>(out, fraction),
        2 => append_digits::<2>(out, fraction),
        3 => append_digits::<3>(out, fraction),
        4 => append_digits::<4>(out, fraction),
        _ => append_digits::<5>(out, fraction),
    }
}

#[inline(always)]
fn append_digits<const COUNT: u32>(out: &mut String, number: u32) {
    for place in (0..COUNT).rev() {
        out.push(char::from(b'0' | (number / 10u32.pow(place) % 10) as u8));
    }
}

/// Most times share their minute with the one before.
#[inline]
fn append_time(out: &mut String, time: Time) {
    thread_local!(static LAST: RefCell<(u64, String)> = const { RefCell::new((u64::MAX, String::new())) });
    let (minute, millis) = (time.millis() / 60_000, (time.millis() % 60_000) as u32);
    LAST.with_borrow_mut(|last| {
        if last.0 != minute {
            *last = (minute, time.to_string());
        }
        out.push_str(last.1.get(.."2026-12-25T10:23:".len()).unwrap_or_default());
    });
    append_digits::<2>(out, millis / 1000);
    out.push('.');
    append_digits::<3>(out, millis % 1000);
    out.push('Z');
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
    fn numbers_read_as_the_standard_formatter_writes_them_but_ties_go_up() {
        for number in [
            0.0, 0.004, 0.25, 0.999_999, 9.996, 33.0, 131.987, 1e14, 1e300,
        ] {
            for decimals in [0, 2, 3, 5] {
                let expected = format!("{number:.*}", usize::from(decimals));
                assert_eq!(Value::Decimal(number, decimals).to_string(), expected);
            }
        }
        for (tie, decimals, up) in [
            (0.125, 2, "0.13"),
            (0.375, 2, "0.38"),
            (2.5, 0, "3"),
            (16.625, 2, "16.63"),
        ] {
            assert_eq!(Value::Decimal(tie, decimals).to_string(), up);
        }
        for count in [0, 9, 10, 132, u64::MAX] {
            assert_eq!(Value::Count(count).to_string(), count.to_string());
        }
    }
}
