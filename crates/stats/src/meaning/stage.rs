//! Records go in, in the order of the input. Entries come out, in which each moment of a GPU counts once.

use std::sync::Arc;

use gputools_core::text::shortened;
use gputools_core::{Error, Reading, Result};
use gputools_log::{Finder, Record, Rejection, Sink, Split};
use la_arena::ArenaMap;

use super::batch::{self, Batch, Known, Labels};
use super::conflicts::Amount;
use super::cover::{SLACK, Span};
use super::extent::Entry;
use super::gpus::{GpuId, Gpus};
use super::selection::Selection;
use super::spacing::Spacing;

const DISAGREEMENT: &str = "two machines may have one name, the times may have been rounded, or the log may not tell some GPUs apart";

/// What a [`Stage`] works for.
pub trait Consumer {
    /// Called for each reading as it comes, before its time is judged.
    #[inline]
    fn arrive(&mut self, _reading: &Reading, _labels: &Arc<Labels>, _gpus: &mut Gpus) {}

    /// Called for each chosen reading, once its time is known. A GPU's readings with no window come late, and sorted.
    fn take(&mut self, entry: &Entry<'_>) -> Result<()>;
}

/// What the stage has learnt of the input as a whole.
#[derive(Default)]
pub(crate) struct Findings {
    /// From the start of the first reading to the end of the last, chosen or not.
    pub span: Option<Span>,
    /// Whether any series of an exporter has had a label for a holder.
    pub has_holder_labels: bool,
    /// How many chosen readings lay beyond the selection's horizon, and the GPU of the first.
    pub beyond_horizon: Option<(u64, GpuId)>,
    /// Whether a GPU and its MIG devices have readings of the same time.
    pub has_two_levels: bool,
    /// Whether readings that tell of holders have been left out for earlier ones that do not.
    pub hides_holders: bool,
    /// Whether readings of SM activity have been left out for earlier ones of utilization.
    pub hides_activity: bool,
    /// The ends of the gaps between readings with no window that were taken for outages.
    pub outages: Vec<(GpuId, u64)>,
}

pub struct Stage<C> {
    pub consumer: C,
    pub(super) selection: Selection,
    /// Finds the labels of the records that come on this thread.
    batch: Batch,
    pub(crate) gpus: Gpus,
    pub(crate) found: Findings,
    /// For each GPU, the labels that were last made for it, and its readings with no window.
    labels: ArenaMap<GpuId, Arc<Labels>>,
    pub(super) spacings: ArenaMap<GpuId, Spacing>,
    /// How many readings with no window wait, and the GPU of the latest.
    pub(super) waiting: usize,
    pub(super) latest_waiting: Option<GpuId>,
}

impl<C: Consumer> Stage<C> {
    pub fn new(selection: Selection, consumer: C) -> Self {
        Self {
            batch: Batch::new(&selection),
            gpus: Gpus::new(selection.sums_one_level),
            found: Findings::default(),
            labels: ArenaMap::new(),
            spacings: ArenaMap::new(),
            waiting: 0,
            latest_waiting: None,
            selection,
            consumer,
        }
    }

    /// The labels of `known`. Names that a GPU had last time keep their labels, whichever batch they come from.
    #[inline]
    fn labels<'a>(&mut self, known: &'a mut Known) -> Result<&'a Arc<Labels>> {
        if let Some(labels) = known.labels.take() {
            return Ok(known.labels.insert(labels));
        }
        let ((gpu, share), names) = (self.gpus.find(&known.names)?, known.names.clone());
        let is_chosen = self.selection.chooses(batch::values(&names));
        // The values of readings that are not chosen do not matter.
        let is_same = |last: &Arc<Labels>| {
            last.names == names || !last.is_chosen && !is_chosen && last.names.sms == names.sms
        };
        let last = self.labels.remove(gpu).filter(is_same);
        let labels = last.unwrap_or_else(|| {
            Arc::new(Labels {
                names,
                gpu,
                share,
                is_chosen,
            })
        });
        self.labels.insert(gpu, labels.clone());
        Ok(known.labels.insert(labels))
    }

    /// Hands over the entries that wait, as far as their time can be told yet. It is for live input.
    pub fn flush(&mut self) -> Result<()> {
        self.release(None, false)
    }

    /// Must be called after the last record. It refuses input whose figures would be false, and else
    /// gives what a user should be told of the time that the readings cover.
    pub fn finish(&mut self) -> Result<Vec<String>> {
        self.release(None, true)?;
        let (mut has_strays, mut has_coarse_clock) = (false, false);
        for gpu in self.gpus.all.values().filter(|gpu| gpu.conflicts.is_chosen) {
            let (disagreeing, dropped) = gpu.conflicts.judge();
            has_coarse_clock |= gpu.conflicts.has_coarse_clock;
            has_strays |= disagreeing > Amount::None || dropped > Amount::None;
            let why = match (disagreeing, dropped) {
                (Amount::OverOnePercent, _) => format!("disagree about the same time; {DISAGREEMENT}. Read each machine's log apart, or log host, uuid and exact times"),
                (_, Amount::OverOnePercent) => "have no window, and are too far out of order to be sorted in memory; sort the input by time".into(),
                _ => continue,
            };
            let device = gpu.device();
            let name = Some(device.gpu)
                .filter(|gpu| !gpu.is_empty())
                .unwrap_or(device.uuid);
            let names = [("of GPU", name), ("of host", device.host)];
            let names = names.iter().filter(|(_, name)| !name.is_empty());
            let subject: String = names
                .map(|(words, name)| format!("{words} {} ", shortened(name, 60)))
                .collect();
            return Err(Error::failed(format!(
                "over 1% of the readings {subject}{why}"
            )));
        }
        let strays = has_strays.then(|| format!("a few readings of one GPU and time disagree, and that time counts once; {DISAGREEMENT}"));
        // Another part of a rotated log may have filled a gap.
        let is_open = |&&(id, end): &&(GpuId, u64)| {
            self.gpus[id]
                .cover
                .millis_within((end.saturating_sub(SLACK), end))
                == 0
        };
        let outages = match self.found.outages.iter().filter(is_open).count() {
            0 => None,
            1 => Some("some readings have no window, and 1 long gap is taken for an outage".into()),
            count => Some(format!(
                "some readings have no window, and {count} long gaps are taken for outages"
            )),
        };
        let hidden = |holds: bool, what| {
            holds.then(|| {
                format!("logs overlap, and one that {what} came first and counts; put it last")
            })
        };
        let holders = hidden(self.found.hides_holders, "names no holders");
        let activity = hidden(self.found.hides_activity, "has only utilization");
        let shared = has_coarse_clock.then(|| {
            "readings in a row have the same second and no window, and share that time evenly"
                .into()
        });
        Ok([holders, strays, shared, outages, activity]
            .into_iter()
            .flatten()
            .collect())
    }

    /// The selection's keys that no reading has had.
    pub fn unseen(&self) -> impl Iterator<Item = &str> {
        self.batch
            .keys
            .iter()
            .filter(|key| !key.is_seen)
            .map(Finder::name)
    }
}

impl<C: Consumer> Sink for Stage<C> {
    #[inline]
    fn put(&mut self, record: &Record<'_>) -> Result<(), Rejection> {
        self.batch.forget_labels(self.gpus.all.len());
        let number = self.batch.number_of(record)?;
        // The labels are lent and not cloned, as an atomic count would cost 2% of the time.
        let mut all = std::mem::take(&mut self.batch.known);
        let result = all.get_mut(number as usize).map_or(Ok(()), |known| {
            let labels = self.labels(known)?;
            self.enter(record.reading, labels)
        });
        self.batch.known = all;
        Ok(result?)
    }
}

impl<C: Consumer> Split for Stage<C> {
    type Part = Batch;

    fn part(&self) -> Option<Batch> {
        Some(Batch::new(&self.selection))
    }

    fn join(&mut self, batch: &mut Batch) -> Result<bool> {
        for (own, other) in self.batch.keys.iter_mut().zip(&batch.keys) {
            own.is_seen |= other.is_seen;
        }
        let mut reading = Reading::default();
        for slot in &batch.readings.slots {
            if let Some(known) = batch.known.get_mut(slot.labels as usize) {
                batch.readings.load(slot, known.names.sms, &mut reading);
                let labels = self.labels(known)?;
                self.enter(&reading, labels)?;
            }
        }
        batch.readings.clear();
        batch.forget_labels(self.gpus.all.len());
        Ok(true)
    }
}
