//! What the stage hands over for each reading.

use std::sync::Arc;

use gputools_core::Reading;

use super::batch::Labels;
use super::cover::Span;
use super::gpus::{Gpu, GpuId, Gpus};
use crate::groups::Names;

/// The weight of a reading whose length is not known.
const DEFAULT_MILLIS: u64 = 1000;

/// The time for which a reading counts, or why it counts for none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    /// This time, which no earlier reading of the GPU covers.
    Dated(Span),
    /// A window of so many milliseconds, at an unknown time.
    Undated(u64),
    /// The reading has this time and no window, and no other reading tells its length.
    Instant(u64),
    /// The reading has neither a time nor a window.
    Unknown,
    /// The reading has neither `active` nor `busy`. It would have covered this time.
    Outage(Option<Span>),
    /// Earlier readings cover all of its time.
    Repeat,
    /// It lies before `--since` or after `--until`.
    Outside,
}

impl Extent {
    /// The reading's weight in a mean; `None` if it does not count.
    #[inline]
    pub fn millis(self) -> Option<u64> {
        match self {
            Self::Dated((start, end)) => Some(end - start),
            Self::Undated(millis) => Some(millis),
            Self::Instant(_) | Self::Unknown => Some(DEFAULT_MILLIS),
            Self::Outage(_) | Self::Repeat | Self::Outside => None,
        }
    }

    /// Whether it counts, and for a length that is known.
    #[inline]
    pub fn has_length(self) -> bool {
        matches!(self, Self::Dated(_) | Self::Undated(_))
    }

    #[inline]
    pub fn span(self) -> Option<Span> {
        match self {
            Self::Dated(span) => Some(span),
            Self::Instant(time) => Some((time, time)),
            _ => None,
        }
    }
}

/// A chosen reading, or one part of it where earlier readings cover the rest.
pub struct Entry<'a> {
    pub reading: &'a Reading,
    pub labels: &'a Arc<Labels>,
    pub extent: Extent,
    pub(super) gpus: &'a Gpus,
}

impl<'a> Entry<'a> {
    #[inline]
    fn named(&self) -> &'a Gpu {
        &self.gpus[self.gpus.named(self.labels.gpu, self.reading.time)]
    }

    #[inline]
    pub(crate) fn origin(&self) -> GpuId {
        self.named().origin
    }

    /// The names under which its GPU first appeared. They stay when a card moves, or its log gains a UUID.
    pub fn first_names(&self) -> &'a Arc<Names> {
        &self.gpus[self.origin()].names
    }

    /// The UUID of the card that the reading is of, or the empty string.
    pub fn uuid(&self) -> &'a str {
        self.named().device().uuid
    }
}
