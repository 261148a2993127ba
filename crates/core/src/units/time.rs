//! Moments on the wall clock.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A moment from 1970 to 9999, shown as RFC 3339 in UTC with milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(u64);

impl Time {
    /// `None` if the clock is set outside the range.
    pub fn now() -> Option<Self> {
        Self(0).after(SystemTime::now().duration_since(UNIX_EPOCH).ok()?)
    }

    /// From milliseconds since 1970.
    #[inline]
    pub fn from_millis(millis: u64) -> Option<Self> {
        const YEAR_10000: u64 = 253_402_300_800_000;
        (millis < YEAR_10000).then_some(Self(millis))
    }

    /// `2026-12-25T10:23:17`, with a space for the `T`, decimals or a `Z`.
    pub fn from_utc(text: &str) -> Option<Self> {
        // humantime slices the text by bytes, and would panic on a character that is not ASCII.
        let time =
            humantime::parse_rfc3339_weak(Some(text).filter(|text| text.is_ascii())?).ok()?;
        Self(0).after(time.duration_since(UNIX_EPOCH).ok()?)
    }

    #[inline]
    pub fn millis(self) -> u64 {
        self.0
    }

    /// Whether a reading with this time comes from a live source, not from a log.
    pub fn is_recent(self) -> bool {
        Self::now().is_some_and(|now| now.0.abs_diff(self.0) < 5000)
    }

    pub fn before(self, span: Duration) -> Option<Self> {
        self.0
            .checked_sub(span.as_millis().try_into().ok()?)
            .map(Self)
    }

    pub fn after(self, span: Duration) -> Option<Self> {
        Self::from_millis(self.0.checked_add(span.as_millis().try_into().ok()?)?)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(self.0)).fmt(f)
    }
}
