//! Periods and moments as users name them, in the local zone where they name none.

use std::str::FromStr;
use std::time::Duration;

use jiff::civil::{Date, DateTime};
use jiff::{Timestamp, ToSpan, ZonedDateTime};

use super::duration::parse_duration_or_zero;
use super::{FOREVER, Time, local_zone, parse_duration};

#[derive(Clone, Copy)]
pub enum Period {
    /// A length in milliseconds. Such periods are counted from the start of 1970 in UTC.
    Fixed(u64),
    Day,
    /// A week begins on Monday.
    Week,
    Month,
}

/// A duration that periods can have.
fn parse_length(text: &str) -> Result<u64, String> {
    let is_whole =
        |length: &Duration| *length != FOREVER && length.subsec_nanos().is_multiple_of(1_000_000);
    let length = Some(parse_duration(text)?)
        .filter(is_whole)
        .and_then(|length| length.as_millis().try_into().ok());
    length.ok_or_else(|| "not a whole number of milliseconds".into())
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let period = match &*text.to_ascii_lowercase() {
            "day" => Self::Day,
            "week" => Self::Week,
            "month" => Self::Month,
            _ => {
                return parse_length(text)
                    .map(Self::Fixed)
                    .map_err(|why| format!("{why}; or write day, week or month"));
            }
        };
        local_zone()
            .map(|_| period)
            .map_err(|error| error.to_string())
    }
}

fn local(millis: u64) -> Option<ZonedDateTime> {
    let moment = Timestamp::from_millisecond(millis.try_into().ok()?).ok()?;
    Some(moment.to_zoned_datetime(local_zone().ok()?.clone()))
}

fn since_1970(moment: Timestamp) -> u64 {
    moment.as_millisecond().try_into().unwrap_or(0)
}

impl Period {
    /// The start and the end of the period that holds this moment, all in milliseconds since 1970.
    pub fn around(self, millis: u64) -> (u64, u64) {
        let by_calendar = || {
            let moment = local(millis)?;
            let date = moment.date();
            let since_monday = date.weekday().to_monday_zero_offset().days();
            let (first, length) = match self {
                Self::Week => (date.checked_sub(since_monday).ok()?, 7.days()),
                Self::Month => (date.first_of_month(), 1.month()),
                _ => (date, 1.day()),
            };
            let midnight = |date: Date| {
                let zoned = date.to_zoned_datetime(moment.time_zone().clone());
                Some(since_1970(zoned.ok()?.timestamp()))
            };
            midnight(first).zip(midnight(first.checked_add(length).ok()?))
        };
        match self {
            Self::Fixed(length) => {
                let start = millis - millis % length.max(1);
                (start, start.saturating_add(length.max(1)))
            }
            // The calendar can fail: a zone may have set its clocks back over midnight, and the year 9999 is the last.
            _ => by_calendar().map_or((millis, u64::MAX), |(start, end)| {
                (start.min(millis), end.max(millis + 1))
            }),
        }
    }
}

/// How long ago a moment such as `7d` or `3600` was. A bare number that could be a year or a date is not read so.
pub fn time_ago(text: &str) -> Option<Duration> {
    let is_year = text
        .trim()
        .parse()
        .is_ok_and(|year: u32| (1970..2100).contains(&year));
    let span = parse_duration_or_zero(text.to_ascii_lowercase().trim_end_matches("ago"));
    span.ok()
        .filter(|_| !is_year && text.parse::<DateTime>().is_err())
}

/// A date, a date with its time, or how long ago.
pub fn parse_moment(text: &str) -> Result<Time, String> {
    let moment = match (text.parse::<Timestamp>(), text.parse::<DateTime>()) {
        (Ok(moment), _) => Time::from_millis(since_1970(moment)),
        (_, Ok(shown)) => {
            let zone = local_zone().map_err(|error| error.to_string())?;
            let zoned = shown.to_zoned_datetime(zone.clone()).ok();
            zoned.and_then(|zoned| Time::from_millis(since_1970(zoned.timestamp())))
        }
        // Seconds since 1970 are too many to be a time ago.
        _ if text.len() == 10 && text.bytes().all(|byte| byte.is_ascii_digit()) => text
            .parse()
            .ok()
            .and_then(|seconds: u64| Time::from_millis(seconds * 1000)),
        _ => time_ago(text).and_then(|span| Time::now()?.before(span)),
    };
    moment.ok_or_else(|| {
        "not a time; write 2026-12-25, 2026-12-25T10:23:17Z, or 7d for so long ago".into()
    })
}

/// The local time in a format of strftime(3), and the milliseconds by which local clocks are then ahead of UTC.
pub fn local_time(millis: u64, format: &str) -> Option<(String, i64)> {
    let moment = local(millis)?;
    let text = jiff::fmt::strtime::format(format, &moment).ok()?;
    Some((text, i64::from(moment.offset().seconds()) * 1000))
}
