//! Times in logs: dates with or without a zone, and counts since 1970.

use gputools_core::text::is_same;
use gputools_core::units::{self, Time};
use jiff::civil::Date;

use super::number::{self, is_digits, untypeset};

/// Why a text gives no time.
pub(crate) enum Untimed {
    Unread,
    /// The time is local, and the clocks jumped over it.
    Skipped,
    /// The time follows some in autumn's repeated hour, which may have been read as of the wrong pass.
    WhichHour,
    /// The time is local, and the local zone is not known.
    NoZone(gputools_core::Error),
}

/// Remembers the last minute that it read, which most lines share with the one before.
#[derive(Default)]
pub(crate) struct Clock {
    /// `2026-12-25T10:23`
    minute: [u8; 16],
    zone: String,
    /// When that minute began. In autumn's repeated hour it did so twice.
    starts: Option<(u64, Option<u64>)>,
}

/// What earlier local times tell of one in the hour that comes twice in autumn.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct RepeatedHour {
    /// The latest local time.
    latest: Option<u64>,
    /// While the times are in that hour: whether it is known which pass they are of.
    is_sure: Option<bool>,
}

impl RepeatedHour {
    pub fn is_in_doubt(self) -> bool {
        self.is_sure == Some(false)
    }

    /// Chooses between the moments that a local time can mean. It is the first until the times step back.
    /// That is sure if the times came from before the hour, once they have stepped back, or if it is now.
    #[inline]
    fn choose(&mut self, first: u64, second: Option<u64>) -> Result<u64, Untimed> {
        /// Lines of several hosts are not quite in order.
        const SLACK: u64 = 60_000;
        let is_now = |time| Time::from_millis(time).is_some_and(Time::is_recent);
        let (time, is_sure) = match (second, self.is_sure) {
            (None, Some(false)) => return Err(Untimed::WhichHour),
            (None, _) => (first, None),
            (Some(second), _) if is_now(second) => (second, Some(true)),
            (Some(second), Some(_)) if self.latest > Some(first + SLACK) => (second, Some(true)),
            (Some(_), None) => (
                first,
                Some(self.latest.is_some_and(|latest| latest < first) || is_now(first)),
            ),
            (Some(_), is_sure) => (first, is_sure),
        };
        (self.latest, self.is_sure) = (Some(time), is_sure);
        Ok(time)
    }
}

impl Clock {
    #[inline]
    pub fn read(&mut self, text: &str, repeated: &mut RepeatedHour) -> Result<Time, Untimed> {
        match self.date(text, repeated) {
            Err(Untimed::Unread) => epoch(text).map_or_else(|| self.respelt(text, repeated), Ok),
            time => time,
        }
    }

    #[cold]
    fn respelt(&mut self, text: &str, repeated: &mut RepeatedHour) -> Result<Time, Untimed> {
        let text = untypeset(text.trim());
        number::any(&text).and_then(from_count).map_or_else(
            || {
                self.date(
                    &year_first(&text).unwrap_or_else(|| text.to_string()),
                    repeated,
                )
            },
            Ok,
        )
    }

    #[inline]
    fn date(&mut self, text: &str, repeated: &mut RepeatedHour) -> Result<Time, Untimed> {
        let (minute, millis, zone) = split(text).ok_or(Untimed::Unread)?;
        let (first, second) = match self.starts {
            Some(starts) if *minute == self.minute && is_same(zone, &self.zone) => starts,
            _ => self.learn(minute, zone)?,
        };
        let time = match zone {
            "" => repeated.choose(first + millis, second.map(|second| second + millis))?,
            _ => first + millis,
        };
        Time::from_millis(time).ok_or(Untimed::Unread)
    }

    #[cold]
    fn learn(&mut self, minute: &[u8; 16], zone: &str) -> Result<(u64, Option<u64>), Untimed> {
        let mut iso = *b"0000-00-00T00:00:00";
        for (mark, &own) in iso.iter_mut().zip(minute) {
            match (*mark, own) {
                (b'0', _) => *mark = own,
                (b'-', b'-' | b'/') | (b'T', b'T' | b't' | b' ' | b'_') | (b':', b':') => {}
                _ => return Err(Untimed::Unread),
            }
        }
        let shown = str::from_utf8(&iso)
            .ok()
            .and_then(Time::from_utc)
            .ok_or(Untimed::Unread)?;
        let starts = match zone.trim() {
            "" => {
                units::local_zone().map_err(Untimed::NoZone)?;
                let mut moments = units::local_moments(shown).into_iter().map(Time::millis);
                (moments.next().ok_or(Untimed::Skipped)?, moments.next())
            }
            zone => {
                // Go writes +0100 CET.
                let east = zone.split(' ').next().and_then(east);
                let start = match east {
                    Some(east) => shown.millis().checked_add_signed(-east),
                    None => {
                        let mut moments = units::local_moments(shown).into_iter();
                        moments
                            .find(|&moment| units::is_local_abbreviation(zone, moment))
                            .map(Time::millis)
                    }
                };
                (start.ok_or(Untimed::Unread)?, None)
            }
        };
        (self.minute, self.zone, self.starts) = (*minute, zone.into(), Some(starts));
        Ok(starts)
    }
}

/// A time whose date has only one reading, such as `5.10.2026` or `5 Oct 2026`, with that date as `2026-10-05`.
fn year_first(text: &str) -> Option<String> {
    let (before, rest) = text.split_once(':')?;
    let (date, hour) = before.rsplit_once(' ')?;
    let formats = ["%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"];
    let date = formats
        .iter()
        .find_map(|format| Date::strptime(format, date.trim_end_matches(',')).ok())?;
    Some(format!("{date} {hour:0>2}:{rest}"))
}

/// A date's minute, the milliseconds into that, and its zone.
#[inline]
fn split(text: &str) -> Option<(&[u8; 16], u64, &str)> {
    let (minute, mut rest) = text.as_bytes().split_first_chunk::<16>()?;
    let mut millis = 0;
    if let [b':', tens @ b'0'..=b'6', ones @ b'0'..=b'9', after @ ..] = rest {
        let seconds = u64::from(tens - b'0') * 10 + u64::from(ones - b'0');
        // 60 is a leap second.
        millis = Some(seconds).filter(|&seconds| seconds <= 60)?.min(59) * 1000;
        rest = after;
        if let [b'.' | b',', after @ ..] = rest {
            let (fraction, after) = after.split_at(
                after
                    .iter()
                    .take_while(|byte| byte.is_ascii_digit())
                    .count(),
            );
            (millis, rest) = (millis + thousandths(fraction), after);
        }
    }
    Some((minute, millis, text.get(text.len() - rest.len()..)?))
}

#[inline]
fn thousandths(fraction: &[u8]) -> u64 {
    let digit = |at: usize| fraction.get(at).map_or(0, |digit| u64::from(digit - b'0'));
    digit(0) * 100 + digit(1) * 10 + digit(2)
}

/// How many milliseconds a zone such as `Z`, `+01:00`, `-0530` or `+01` is ahead of UTC.
fn east(zone: &str) -> Option<i64> {
    if ["Z", "UTC", "GMT"]
        .iter()
        .any(|utc| utc.eq_ignore_ascii_case(zone))
    {
        return Some(0);
    }
    let digits = zone.strip_prefix(['+', '-'])?.replacen(':', "", 1);
    let (hours, minutes) = digits.split_at_checked(2).filter(|_| is_digits(&digits))?;
    let hours: i64 = hours.parse().ok().filter(|&hours| hours < 24)?;
    let minutes: i64 = match minutes.len() {
        0 => 0,
        2 => minutes.parse().ok().filter(|&minutes| minutes < 60)?,
        _ => return None,
    };
    let sign = if zone.starts_with('-') { -1 } else { 1 };
    Some(sign * (hours * 60 + minutes) * 60_000)
}

/// A count in plain digits, which may be more than a float holds.
#[inline]
pub(crate) fn epoch(text: &str) -> Option<Time> {
    let (whole, fraction) = text
        .as_bytes()
        .split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let fraction = match fraction {
        [] => fraction,
        [b'.', fraction @ ..] if fraction.iter().all(u8::is_ascii_digit) => fraction,
        _ => return None,
    };
    let count = whole
        .iter()
        .take(13)
        .fold(0, |count, digit| count * 10 + u64::from(digit - b'0'));
    Time::from_millis(match whole.len() {
        _ if whole.first() == Some(&b'0') => return None,
        10 => count * 1000 + thousandths(fraction) + u64::from(fraction.get(3) >= Some(&b'5')),
        13 | 16 | 19 => count,
        _ => return None,
    })
}

/// Seconds, ms, µs or ns. Only the years 2001 to 2286 are read, so that the units cannot be confused.
pub(crate) fn from_count(count: f64) -> Option<Time> {
    let units = [1.0, 1e3, 1e6, 1e9].into_iter();
    let seconds = units
        .map(|unit| count / unit)
        .find(|seconds| (1e9..1e10).contains(seconds))?;
    Time::from_millis((seconds * 1e3).round() as u64)
}
