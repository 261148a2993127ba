//! A figure's unit stands in the name of its column or in its cell. Where neither has it, nothing is guessed.

use gputools_core::card::Throttle;
use gputools_core::record::Unit;
use gputools_core::units::Bytes;
use gputools_core::{Key, Keys};

use crate::cells::{Meaning, NO_UNIT, map_option};
use crate::text::{excerpt, number};

/// From here up, a number is one of DCGM's ways to say "no value".
const BLANK: f64 = (1u64 << 47) as f64;
/// DCGM has been seen to report 1.294 on MIG. Far above that, a ratio is a percentage.
const MOST_RATIO: f64 = 2.0;
/// With no unit, so many can only be bytes, and so few only watts.
const SURELY_BYTES: f64 = 1e9;
const SURELY_WATTS: f64 = 2000.0;

/// Why a number cannot be taken as a figure.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Doubt {
    /// It is of SM activity or utilization, and may be a percentage.
    Percentage,
    NoUnit,
    /// It is followed by something that is no unit.
    Unread,
    /// Its comma may mark thousands or decimals.
    Comma,
}

impl Doubt {
    /// Whether a number of this column, which has no unit of its own, leaves its scale in doubt.
    #[inline]
    pub fn of_ratio(number: f64, meaning: Meaning) -> Option<Self> {
        let is_high = meaning.scale == 1.0 && number > MOST_RATIO && number <= 100.0;
        let is_telling = meaning.key == Key::Active || Keys::BUSY.has(meaning.key);
        (is_telling && (is_high || meaning.scale == NO_UNIT)).then_some(Self::Percentage)
    }

    /// Names the cause, and the option that removes it.
    pub fn explain(self, key: Key, column: &str) -> String {
        let key = if key == Key::Utilization {
            Key::Busy
        } else {
            key
        };
        let (name, option) = (excerpt(column), |unit| {
            map_option(key, &format!("{column}{unit}"))
        });
        match self {
            Self::Percentage => format!(
                "{name} does not say that it is in percent; if it is, give {}",
                option("%")
            ),
            Self::NoUnit => {
                let unit = if key.unit() == Unit::Bytes {
                    "@MiB"
                } else {
                    "@mW"
                };
                format!(
                    "{name} has no unit, so it is read as NA; give its unit, as in {}",
                    option(unit)
                )
            }
            Self::Unread => format!(
                "{name} has cells that are not one number and its unit, and those are read as NA"
            ),
            Self::Comma => format!(
                "the mark in a number such as 12,345 under {name} may be one of thousands or of decimals, so its figures are not known; save it with no mark of thousands"
            ),
        }
    }
}

/// A cell's value in our units. A unit in the cell, as in `9000 MiB`, overrides the column's. A value that makes no sense is a missing one.
pub(crate) fn figure(text: &str, meaning: Meaning) -> Result<Option<f64>, Doubt> {
    if meaning.key == Key::Throttle {
        return Ok(Some(Throttle::from_names(text).figure()));
    }
    match number::any(text) {
        None => with_unit(text.trim(), meaning.key.unit()),
        Some(_) if meaning.key.unit() != Unit::Ratio && number::may_be_grouped(text) => {
            Err(Doubt::Comma)
        }
        Some(number) => scaled(number, meaning),
    }
}

/// A number of a column or a metric in our units.
#[inline]
pub(crate) fn scaled(number: f64, meaning: Meaning) -> Result<Option<f64>, Doubt> {
    let value = match meaning.key.unit() {
        Unit::Ratio => {
            Doubt::of_ratio(number, meaning).map_or(Ok(()), Err)?;
            let share = if meaning.scale < 1.0 {
                number / 100.0
            } else {
                number
            };
            return Ok(activity(Some(share), true).unwrap_or(None));
        }
        _ if meaning.scale != NO_UNIT => number * meaning.scale,
        Unit::Bytes if number >= SURELY_BYTES => number,
        // It needs no unit, but would pass for the peak of a column whose other cells do.
        Unit::Bytes if number == 0.0 => return Ok(None),
        Unit::Watts if number <= SURELY_WATTS => number,
        _ => return Err(Doubt::NoUnit),
    };
    Ok(Some(value).filter(|&value| is_amount(value)))
}

fn with_unit(text: &str, unit: Unit) -> Result<Option<f64>, Doubt> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let value = match (unit, text.get(digits.len()..).unwrap_or_default()) {
        (Unit::Ratio, _) => activity(number::share(text), true).unwrap_or(None),
        _ if number::may_be_grouped(digits.trim_end()) => return Err(Doubt::Comma),
        (Unit::Watts, "W") => number::any(digits),
        (Unit::Watts, "kW") => number::any(digits).map(|count| count * 1e3),
        (Unit::Watts, "mW") => number::any(digits).map(|count| count / 1e3),
        (Unit::Bytes, sign)
            if sign.ends_with(['B', 'K', 'M', 'G']) && number::any(digits) == Some(0.0) =>
        {
            Some(0.0)
        }
        (Unit::Bytes, sign) if sign.ends_with(['B', 'K', 'M', 'G']) => text
            .replace(',', ".")
            .parse()
            .ok()
            .map(|Bytes(count)| count as f64),
        _ => None,
    };
    if value.is_none()
        && matches!(unit, Unit::Bytes | Unit::Watts)
        && text.starts_with(|c: char| c.is_ascii_digit())
    {
        return Err(Doubt::Unread);
    }
    Ok(value.filter(|&value| is_amount(value)))
}

/// Whether a number can be a size or a power.
pub(crate) fn is_amount(value: f64) -> bool {
    (0.0..BLANK).contains(&value)
}

#[inline]
pub(crate) fn activity(share: Option<f64>, has_sign: bool) -> Result<Option<f64>, &'static str> {
    match share {
        Some(ratio @ 0.0..=MOST_RATIO) => Ok(Some(ratio.abs())),
        // Also in percent, and with the few digits that a spreadsheet keeps.
        Some(ratio) if ratio > BLANK / 101.0 => Ok(None),
        Some(MOST_RATIO..) if !has_sign => {
            Err("not a ratio from 0 to 1; a percentage needs its % sign")
        }
        _ => Err("not a ratio from 0 to 1"),
    }
}
