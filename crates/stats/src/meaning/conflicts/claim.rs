//! What is kept of a reading, to compare it with others of its GPU.

use gputools_core::{Key, Reading};

use crate::meaning::cover::{SLACK, Span};

/// Ratios are kept in so many parts.
const PARTS: f64 = 10_000.0;

#[derive(Clone, Copy)]
pub struct Claim {
    pub end: u64,
    /// The window, or else the time since the reading before it in the input. It is 0 if that is not known.
    pub length: u32,
    pub value: u16,
    pub kind: Kind,
}

/// What all readings of one logger have in common. It has two bytes, as many thousands are kept.
#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    /// The SM count, up to 255; or 0 if that is not known.
    sms: u8,
    flags: u8,
}

impl Kind {
    #[inline]
    fn of(reading: &Reading, has_uuid: bool) -> Self {
        let flags = [
            reading.get(Key::Active).is_none(),
            reading.window.is_some(),
            has_uuid,
        ];
        Self {
            sms: reading
                .sms
                .map_or(0, |sms| sms.try_into().unwrap_or(u8::MAX)),
            flags: flags
                .into_iter()
                .rfold(0, |bits, flag| bits << 1 | u8::from(flag)),
        }
    }

    /// Whether the value is utilization, and not SM activity.
    pub fn is_utilization(self) -> bool {
        self.flags & 1 != 0
    }

    pub fn has_window(self) -> bool {
        self.flags & 2 != 0
    }

    /// Whether a UUID proves which card it is of.
    pub fn has_uuid(self) -> bool {
        self.flags & 4 != 0
    }

    pub fn is_of_another_size(self, other: Self) -> bool {
        self.sms.min(other.sms) > 0 && self.sms != other.sms
    }
}

/// Whether two loggers of one card could give these amounts of work in `time`. They round, and may read other sources.
pub fn are_close(one: f64, other: f64, time: f64) -> bool {
    (one - other).abs() <= 0.005 * time + 0.04 * one.max(other)
}

impl Claim {
    #[inline]
    pub fn of(reading: &Reading, (start, end): Span, has_uuid: bool) -> Self {
        let active = reading.get(Key::Active);
        Self {
            length: (end - start).try_into().unwrap_or(u32::MAX),
            value: (active.or(reading.get(Key::Busy)).unwrap_or(0.0) * PARTS + 0.5) as u16,
            kind: Kind::of(reading, has_uuid),
            end,
        }
    }

    pub fn start(&self) -> u64 {
        self.end.saturating_sub(self.length.into())
    }

    pub fn ratio(&self) -> f64 {
        f64::from(self.value) / PARTS
    }

    /// Whether both are of the same end, length and metric.
    #[inline]
    pub fn is_beside(&self, other: &Self) -> bool {
        let is_alike = |kind: Kind| (kind.has_window(), kind.is_utilization());
        self.end == other.end
            && is_alike(self.kind) == is_alike(other.kind)
            && (self.length.min(other.length) == 0
                || self.length.abs_diff(other.length) <= SLACK as u32 + self.length / 100)
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        self.kind.is_of_another_size(other.kind) || !are_close(self.ratio(), other.ratio(), 1.0)
    }
}
