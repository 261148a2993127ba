//! What the stage hands over for each reading.

use std::sync::Arc;

use gputools_core::Result;
use gputools_core::card::Device;

use super::batch::FIRST_VALUE;
use super::gpus::{Gpus, PlacementId};
use super::sample::{Extent, Sample};
use crate::groups::Key;

/// The readings that agree in their GPU and in the values of the selection's keys.
pub(super) struct Stream {
    pub key: Arc<Key>,
    pub placement: PlacementId,
    pub share: Option<u32>,
    pub is_mig: bool,
    pub is_chosen: bool,
}

/// A chosen reading, or one part of it where earlier readings cover the rest.
pub struct Entry<'a> {
    pub sample: &'a Sample,
    pub extent: Extent,
    /// The milliseconds that the reading itself states, also if it does not count.
    pub window: Option<u64>,
    pub(super) stream: &'a Stream,
    pub(crate) stream_number: usize,
    pub(crate) placement: PlacementId,
    pub(super) time: Option<u64>,
    pub(super) gpus: &'a Gpus,
}

impl<'a> Entry<'a> {
    /// The values of the selection's keys, with `NA` for a missing one.
    pub fn values(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        self.stream.key.names().skip(FIRST_VALUE)
    }

    pub(crate) fn device(&self) -> Device<'a> {
        self.stream.key.device()
    }

    pub(crate) fn gpu(&self) -> PlacementId {
        self.gpus[self.gpus.named(self.placement, self.time)].gpu
    }

    /// The names under which its GPU first appeared. They stay when a card moves, or its log gains a UUID.
    pub fn first_names(&self) -> &'a Arc<Key> {
        &self.gpus[self.gpu()].key
    }

    /// The UUID of the card that the reading is of, or the empty string.
    pub fn uuid(&self) -> &'a str {
        self.gpus[self.gpus.named(self.placement, self.time)]
            .device()
            .uuid
    }
}

/// A function that is given entries.
pub trait Take: FnMut(&Entry<'_>) -> Result<()> {}

impl<F: FnMut(&Entry<'_>) -> Result<()>> Take for F {}
