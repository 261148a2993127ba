//! Times in logs.

use gputools_core::units::Time;

use crate::number::{self, is_digits};

/// Remembers the last minute that it read, which most lines share with the one before.
#[derive(Default)]
pub struct Clock {
    minute: Option<([u8; 17], u64)>,
}

impl Clock {
    /// A time in exactly our own form: `2026-12-25T10:23:17.004Z`.
    #[inline]
    pub fn own(&mut self, text: &[u8]) -> Option<Time> {
        let (minute, rest) = text.split_first_chunk::<17>()?;
        let &[s0 @ b'0'..=b'5', s1, b'.', m0, m1, m2, b'Z'] = rest else {
            return None;
        };
        let mut millis = 0;
        for digit in [s0, s1, m0, m1, m2] {
            millis = millis * 10 + u64::from(digit.checked_sub(b'0').filter(|&digit| digit < 10)?);
        }
        let start = match &self.minute {
            Some((known, start)) if known == minute => *start,
            _ => {
                let time = Time::from_utc(str::from_utf8(text).ok()?)
                    .filter(|_| minute.get(10) == Some(&b'T'))?;
                let start = time.millis().checked_sub(millis)?;
                self.minute = Some((*minute, start));
                start
            }
        };
        Time::from_millis(start + millis)
    }
}

/// RFC 3339 with any offset, or seconds or milliseconds since 1970.
pub fn parse(text: &str) -> Result<Time, &'static str> {
    const UNREAD: &str = "not a time; write it as 2026-12-25T10:23:17Z";
    let text = number::untypeset(text.trim())
        .to_ascii_uppercase()
        .replace(',', ".");
    match number::any(&text) {
        // From 2001 to 2286, so that the two units cannot be confused.
        Some(seconds @ 1e9..1e10) => {
            return Time::from_millis((seconds * 1e3).round() as u64).ok_or(UNREAD);
        }
        Some(millis @ 1e12..1e13) => return Time::from_millis(millis as u64).ok_or(UNREAD),
        _ => {}
    }
    let after_date = text.get("2026-12-25T".len()..).ok_or(UNREAD)?;
    let zone = after_date.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':' || c == '.');
    let shown = text
        .strip_suffix(zone)
        .and_then(Time::from_utc)
        .ok_or(UNREAD)?;
    let east = match zone.trim_start() {
        "" => return Err("its time zone is not stated; add Z, or an offset such as +01:00"),
        "Z" | "UTC" | "GMT" => 0,
        offset => offset_millis(offset).ok_or(UNREAD)?,
    };
    shown
        .millis()
        .checked_add_signed(-east)
        .and_then(Time::from_millis)
        .ok_or(UNREAD)
}

/// `+01:00`, `-0530` or `+01`.
fn offset_millis(text: &str) -> Option<i64> {
    let digits = text.strip_prefix(['+', '-'])?.replacen(':', "", 1);
    let (hours, minutes) = digits.split_at_checked(2).filter(|_| is_digits(&digits))?;
    let hours: i64 = hours.parse().ok().filter(|&hours| hours < 24)?;
    let minutes: i64 = match minutes.len() {
        0 => 0,
        2 => minutes.parse().ok().filter(|&minutes| minutes < 60)?,
        _ => return None,
    };
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Some(sign * (hours * 60 + minutes) * 60_000)
}
