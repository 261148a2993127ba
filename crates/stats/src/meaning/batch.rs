//! Finds the labels of each record. Any thread can do that, for any piece of the input.

use std::sync::Arc;

use gputools_core::text::is_same;
use gputools_core::{Error, Key, Result};
use gputools_log::{Finder, Record, Rejection, Sink};

use super::gpus::{GpuId, MODEL};
use super::readings::Readings;
use super::selection::Selection;
use crate::groups::{Groups, Names};

const FIRST_VALUE: usize = MODEL + 2;

/// What the readings of one GPU share for as long as the selection's keys keep their values.
pub struct Labels {
    pub names: Arc<Names>,
    pub(crate) gpu: GpuId,
    /// A MIG device's share of its card, in millionths.
    pub(crate) share: Option<u32>,
    pub(super) is_chosen: bool,
}

/// The values of the selection's keys among the names of labels.
pub(super) fn values(names: &Names) -> impl Iterator<Item = &str> + Clone {
    names.names().skip(FIRST_VALUE)
}

impl Labels {
    /// The values of the selection's keys, with `NA` for a missing one.
    pub fn values(&self) -> impl Iterator<Item = &str> + Clone {
        values(&self.names)
    }

    /// False for a MIG device whose share of its card is not known.
    pub(crate) fn has_known_share(&self) -> bool {
        self.share.is_some() || !self.names.device().is_mig()
    }

    pub(crate) fn values_at(&self, positions: &[usize]) -> Vec<&str> {
        positions
            .iter()
            .filter_map(|&position| self.values().nth(position))
            .collect()
    }
}

pub(super) struct Known {
    pub names: Arc<Names>,
    /// The stage makes these when it first meets them.
    pub labels: Option<Arc<Labels>>,
    /// The [`Record::kind`] that had these labels last, and the names that such records can differ in.
    kind: u64,
    gpu_names: [Box<str>; FIRST_VALUE],
    values: Vec<(usize, Box<str>)>,
    /// The number of the labels that came after these the last time.
    successor: u32,
}

/// The readings of one piece of the input. It remembers their labels from piece to piece.
pub struct Batch {
    needs_time: bool,
    /// For a MIG device's model and profile.
    model: [Finder; 2],
    numbering_job: Finder,
    /// One for each of the selection's keys.
    pub(super) keys: Vec<Finder>,
    numbers: Groups<Option<u32>>,
    pub(super) known: Vec<Known>,
    /// The number of the latest record's labels.
    latest: u32,
    pub(super) readings: Readings,
}

impl Batch {
    pub(super) fn new(selection: &Selection) -> Self {
        Self {
            needs_time: selection.needs_time(),
            model: [Key::Name, Key::Profile].map(|key| Finder::new(key.name())),
            numbering_job: Finder::new("slurmjobid"),
            keys: selection.keys.iter().map(|key| Finder::new(key)).collect(),
            numbers: Groups::up_to(usize::MAX),
            known: Vec::new(),
            latest: 0,
            readings: Readings::default(),
        }
    }

    /// Forgets the labels once there are many for so many GPUs, as jobs come and go for years. It must have no readings.
    #[inline]
    pub(super) fn forget_labels(&mut self, gpus: usize) {
        if self.known.len() > 1000 + 2 * gpus {
            (self.numbers, self.known) = (Groups::up_to(usize::MAX), Vec::new());
        }
    }

    /// The number of the record's labels.
    #[inline]
    pub(super) fn number_of(&mut self, record: &Record<'_>) -> Result<u32, Rejection> {
        let Record {
            device, reading, ..
        } = record;
        if self.needs_time && reading.time.is_none() {
            return Err(Rejection::Shared(Error::failed(
                "--every, --since and --until leave out readings that have no time",
            )));
        }
        let job = device
            .uuid
            .is_empty()
            .then(|| self.numbering_job.text(record));
        let job = job.flatten().unwrap_or_default();
        let [model, profile] = match device.gpu.len() > 2 && device.is_mig() {
            true => self
                .model
                .each_mut()
                .map(|key| key.text(record).unwrap_or_default()),
            false => [""; 2],
        };
        let [host, gpu, vgpu, uuid] = device.names();
        let first = [host, gpu, vgpu, uuid, job, model, profile];

        // GPUs mostly come in the same order, and a comparison costs less than a hash.
        let guess = self
            .known
            .get(self.latest as usize)
            .map_or(0, |latest| latest.successor);
        if let Some(known) = self.known.get(guess as usize)
            && (known.kind, known.names.sms) == (record.kind(), reading.sms)
            && (first.iter().zip(&known.gpu_names)).all(|(name, own)| is_same(own, name))
            && known.values.iter().all(|(index, own)| {
                (self.keys.get_mut(*index)).is_some_and(|key| is_same(own, key.value(record)))
            })
        {
            self.latest = guess;
            return Ok(guess);
        }
        self.look_up(record, first)
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        record: &Record<'_>,
        first: [&str; FIRST_VALUE],
    ) -> Result<u32, Rejection> {
        record.device.check_length().map_err(Rejection::Line)?;
        let names = Vec::from_iter(
            first
                .into_iter()
                .chain(self.keys.iter_mut().map(|key| key.value(record))),
        );
        let (names, number) = self.numbers.keyed_entry(&names, record.reading.sms)?;
        let number = *number.get_or_insert_with(|| {
            self.known.push(Known {
                names: names.clone(),
                labels: None,
                kind: 0,
                gpu_names: first.map(Box::from),
                values: Vec::new(),
                successor: 0,
            });
            self.known.len() as u32 - 1
        });
        if let Some(known) = self
            .known
            .get_mut(number as usize)
            .filter(|known| known.kind != record.kind())
        {
            let keys = self.keys.iter_mut().enumerate();
            let values = keys.filter_map(|(index, key)| {
                key.has_column(record)
                    .then(|| (index, key.value(record).into()))
            });
            (known.kind, known.values) = (record.kind(), values.collect());
        }
        if let Some(latest) = self.known.get_mut(self.latest as usize) {
            latest.successor = number;
        }
        self.latest = number;
        Ok(number)
    }
}

impl Sink for Batch {
    #[inline]
    fn put(&mut self, record: &Record<'_>) -> Result<(), Rejection> {
        let number = self.number_of(record)?;
        self.readings.push(record.reading, number);
        Ok(())
    }
}
