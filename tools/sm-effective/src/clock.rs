//! Times in logs.

use gputools_core::units::Time;
use jiff::Timestamp;
use jiff::civil::DateTime;

use crate::number;

/// Remembers the last minute that it read, which most lines share with the one before.
#[derive(Default)]
pub struct Clock {
    minute: Option<([u8; 17], u64)>,
}

impl Clock {
    /// A time in exactly our own form: `2026-12-25T10:23:17.004Z`.
    #[inline]
    pub fn own(&mut self, text: &str) -> Option<Time> {
        let (minute, rest) = text.as_bytes().split_first_chunk::<17>()?;
        let &[s0 @ b'0'..=b'5', s1, b'.', m0, m1, m2, b'Z'] = rest else {
            return None;
        };
        let mut millis = 0;
        for digit in [s0, s1, m0, m1, m2] {
            millis = millis * 10 + u64::from(digit.checked_sub(b'0').filter(|&digit| digit < 10)?);
        }
        let start = match self.minute {
            Some((known, start)) if known == *minute => start,
            _ => self.learn(text, minute, millis)?,
        };
        Time::from_millis(start + millis)
    }

    fn learn(&mut self, text: &str, minute: &[u8; 17], millis: u64) -> Option<u64> {
        let [
            _,
            _,
            _,
            _,
            b'-',
            _,
            _,
            b'-',
            _,
            _,
            b'T',
            _,
            _,
            b':',
            _,
            _,
            b':',
        ] = minute
        else {
            return None;
        };
        let start = from_timestamp(text.parse().ok()?)?
            .millis()
            .checked_sub(millis)?;
        self.minute = Some((*minute, start));
        Some(start)
    }
}

pub fn from_timestamp(timestamp: Timestamp) -> Option<Time> {
    Time::from_millis(timestamp.as_millisecond().try_into().ok()?)
}

/// RFC 3339 with any offset, or seconds or milliseconds since 1970.
pub fn parse(text: &str) -> Result<Time, &'static str> {
    const UNREAD: &str = "not a time; write it as 2026-12-25T10:23:17Z";
    let text = number::untypeset(text.trim()).to_ascii_uppercase();
    let text = text
        .replace(" UTC", "Z")
        .replace(" +", "+")
        .replace(" -", "-");
    let time = match (text.parse(), number::any(&text)) {
        (Ok(timestamp), _) => from_timestamp(timestamp),
        // From 2001 to 2286, so that the two units cannot be confused.
        (_, Some(seconds @ 1e9..1e10)) => Time::from_millis((seconds * 1e3).round() as u64),
        (_, Some(millis @ 1e12..1e13)) => Time::from_millis(millis as u64),
        _ if text.parse::<DateTime>().is_ok() => {
            return Err("its time zone is not stated; add Z, or an offset such as +01:00");
        }
        _ => None,
    };
    time.ok_or(UNREAD)
}
