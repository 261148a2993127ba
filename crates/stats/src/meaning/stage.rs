//! Readings go in, in the order of the input. Entries come out, in which each moment of a GPU counts once.

use gputools_core::Result;
use gputools_core::units::Time;
use gputools_log::{Finder, Reading, Rejection};
use la_arena::{Arena, Idx};

use super::batch::{Batch, FIRST_VALUE, Packed};
use super::cover::{Cover, SLACK, Span};
use super::doubts::Doubts;
use super::entry::{Entry, Stream, Take};
use super::gpus::{Gpus, PlacementId};
use super::sample::{Extent, Sample};
use super::selection::Selection;
use crate::series::widen;

/// So many readings with no window wait to be sorted, of all GPUs together. In the result
/// of a Prometheus query, a GPU has a series for each pod, and their times are mixed.
const MOST_WAITING: usize = 1 << 19;
/// A reading that is not chosen widens the span of the input by its window only if that is no longer than this.
const LONGEST_CREDIBLE_WINDOW: u64 = 86_400_000;

pub struct Stage {
    selection: Selection,
    batch: Batch,
    streams: Arena<Stream>,
    pub(crate) gpus: Gpus,
    /// From the start of the first reading to the end of the last, chosen or not.
    pub(crate) span: Option<Span>,
    /// How many readings with no window wait, and the placement of the latest.
    waiting: usize,
    latest_waiting: Option<PlacementId>,
    /// Whether any series of an exporter has had a label for a holder.
    pub(crate) has_holder_labels: bool,
    /// How many chosen readings lay beyond the selection's horizon, and the placement of the first.
    pub(crate) beyond_horizon: Option<(u64, PlacementId)>,
    doubts: Doubts,
}

impl Stage {
    pub fn new(selection: Selection) -> Self {
        Self {
            batch: Batch::of(&selection),
            streams: Arena::new(),
            gpus: Gpus::new(selection.sums_one_level),
            span: None,
            waiting: 0,
            latest_waiting: None,
            has_holder_labels: false,
            beyond_horizon: None,
            doubts: Doubts::default(),
            selection,
        }
    }

    /// `take` gets the reading's entries: at once if it has a window or no time, and else from a later call.
    #[inline]
    pub fn add(&mut self, reading: &Reading<'_>, take: &mut impl Take) -> Result<(), Rejection> {
        let packed = self.pack(reading)?;
        Ok(self.put(packed, take)?)
    }

    /// Must be called after the last reading, to hand over the entries that still wait.
    pub fn finish(&mut self, take: &mut impl Take) -> Result<()> {
        self.release(None, true, take)
    }

    /// Hands over the entries that wait, as far as their time can be told yet. It is for live input.
    pub(crate) fn flush(&mut self, take: &mut impl Take) -> Result<()> {
        self.release(None, false, take)
    }

    /// What a user should be told of the time that the readings cover.
    pub fn notes(&self) -> Vec<String> {
        self.doubts.notes_on_time()
    }

    /// The selection's keys that no reading has had.
    pub fn unseen(&self) -> impl Iterator<Item = &str> {
        self.batch
            .keys
            .iter()
            .filter(|key| !key.is_seen)
            .map(Finder::name)
    }

    pub(crate) fn doubts(&self) -> Doubts {
        Doubts {
            unknown_card: self.gpus.has_unknown_card(),
            ..self.doubts
        }
    }

    /// An empty batch, for another thread to fill.
    pub(crate) fn batch(&self) -> Batch {
        Batch::of(&self.selection)
    }

    /// Calls `put` with each reading that another thread has packed, as if this stage had packed it.
    pub(crate) fn adopt(
        &mut self,
        batch: Batch,
        mut put: impl FnMut(&mut Self, Packed) -> Result<()>,
    ) -> Result<()> {
        for (own, other) in self.batch.keys.iter_mut().zip(&batch.keys) {
            own.is_seen |= other.is_seen;
        }
        // Streams are met in the order of their numbers, and must become known no earlier than that.
        let (mut keys, mut numbers) = (batch.streams.iter(), Vec::new());
        for mut packed in batch.readings {
            if packed.stream as usize == numbers.len()
                && let Some(key) = keys.next()
            {
                numbers.push(
                    self.batch
                        .stream_number(&key.names().collect::<Vec<_>>(), key.sms)?,
                );
                self.add_new_stream()?;
            }
            if let Some(&number) = numbers.get(packed.stream as usize) {
                packed.stream = number;
                put(self, packed)?;
            }
        }
        Ok(())
    }

    /// The placement that names a reading's GPU best.
    #[inline]
    pub(crate) fn named(&self, packed: &Packed) -> PlacementId {
        self.gpus
            .named(self.stream(packed).placement, packed.time())
    }

    /// The values of the selection's keys in a reading.
    pub(crate) fn values(&self, packed: &Packed) -> impl Iterator<Item = &str> {
        self.stream(packed).key.names().skip(FIRST_VALUE)
    }

    /// Forgets the streams once there are many, as jobs come and go for years. Their numbers are then given anew.
    pub(crate) fn forget_streams(&mut self) -> bool {
        let are_many = self.streams.len() > 1000 + 4 * self.gpus.all.len();
        let forgets = are_many
            && self
                .gpus
                .all
                .values()
                .all(|gpu| gpu.spacing.waiting.is_empty());
        if forgets {
            (self.batch, self.streams) = (self.batch(), Arena::new());
        }
        forgets
    }

    /// Forgets which moments of a reading's GPU have counted, as its clock has started over.
    pub(crate) fn start_over(&mut self, packed: &Packed) {
        let id = self.stream(packed).placement;
        (self.gpus[id].cover, self.gpus[id].latest) = (Cover::default(), None);
    }

    #[inline]
    pub(crate) fn pack(&mut self, reading: &Reading<'_>) -> Result<Packed, Rejection> {
        let packed = self.batch.pack(reading)?;
        self.add_new_stream()?;
        Ok(packed)
    }

    #[inline]
    fn add_new_stream(&mut self) -> Result<()> {
        if let Some(key) = self.batch.streams.get(self.streams.len()).cloned() {
            let (placement, share) = self.gpus.find(&key)?;
            let is_chosen = self.selection.chooses(key.names().skip(FIRST_VALUE));
            self.streams.alloc(Stream {
                is_mig: key.device().is_mig(),
                key,
                placement,
                share,
                is_chosen,
            });
        }
        Ok(())
    }

    #[inline]
    fn stream(&self, packed: &Packed) -> &Stream {
        &self.streams[Idx::from_raw(packed.stream.into())]
    }

    #[inline(always)]
    pub(crate) fn sample(&self, packed: &Packed) -> Sample {
        let (mut sample, stream) = (packed.unpack(), self.stream(packed));
        (sample.sms, sample.share) = (stream.key.sms, stream.share);
        if stream.is_mig {
            sample.card_power = sample.power.take();
        }
        if packed.is_exported && sample.is_held.is_none() {
            sample.is_held = self.has_holder_labels.then_some(false);
            sample.is_unlabelled = true;
        }
        sample.idle_under(self.selection.idle_sms)
    }

    #[inline]
    pub(crate) fn put(&mut self, mut packed: Packed, take: &mut impl Take) -> Result<()> {
        let &Stream {
            placement: id,
            is_chosen,
            ..
        } = self.stream(&packed);
        self.has_holder_labels |= packed.is_exported && packed.is_held();
        let Some(time) = packed.time() else {
            return self.count(&packed, None, take);
        };
        if self
            .selection
            .horizon
            .is_some_and(|horizon| time > horizon.millis())
        {
            if is_chosen {
                self.beyond_horizon.get_or_insert((0, id)).0 += 1;
            }
            return Ok(());
        }
        if let Some(latest) = self.gpus[id].latest.replace(packed)
            && latest.time() == Some(time)
            && latest.window.abs_diff(packed.window) <= SLACK + packed.window / 100
        {
            packed.continues = true;
            if is_chosen && packed.contradicts(&latest) && self.clip((time, time)).is_some() {
                self.doubts.windows_disagree |= packed.window > 0;
                self.doubts.instants_disagree |= packed.window == 0;
            }
        }
        match packed.window {
            0 => self.wait(id, packed, take),
            window => self.count(&packed, Some((time.saturating_sub(window), time)), take),
        }
    }

    fn wait(&mut self, id: PlacementId, packed: Packed, take: &mut impl Take) -> Result<()> {
        let waiting = &mut self.gpus[id].spacing.waiting;
        waiting.push(packed);
        // A GPU whose readings come on end is likely to have more, so they go on waiting.
        let is_on_end = self.latest_waiting == Some(id) && waiting.len() < MOST_WAITING / 2;
        (self.waiting, self.latest_waiting) = (self.waiting + 1, Some(id));
        match self.waiting > MOST_WAITING {
            true => self.release(is_on_end.then_some(id), false, take),
            false => Ok(()),
        }
    }

    /// Counts the readings that wait, except those of `kept`.
    fn release(
        &mut self,
        kept: Option<PlacementId>,
        is_last: bool,
        take: &mut impl Take,
    ) -> Result<()> {
        let all = self.gpus.all.iter();
        let all = all
            .filter(|&(id, placement)| Some(id) != kept && !placement.spacing.waiting.is_empty());
        let mut ids: Vec<_> = all.map(|(id, _)| id).collect();
        // Where both have readings, a GPU counts and not its instances.
        ids.sort_by_key(|&id| self.gpus[id].wholes.len());
        for id in ids {
            let spaced = self.gpus[id].spacing.take(is_last);
            for (packed, span) in &spaced.readings {
                self.count(packed, Some(*span), take)?;
            }
            let is_wanted = |&end: &u64| self.clip((end, end)).is_some();
            if spaced
                .readings
                .iter()
                .any(|(packed, _)| self.stream(packed).is_chosen)
            {
                self.doubts.outages +=
                    spaced.outage_ends.into_iter().filter(is_wanted).count() as u64;
            }
        }
        self.waiting = kept.map_or(0, |id| self.gpus[id].spacing.waiting.len());
        Ok(())
    }

    /// The part of `span` between `--since` and `--until`.
    #[inline]
    fn clip(&self, (start, end): Span) -> Option<Span> {
        let from = start.max(self.selection.since.map_or(0, Time::millis));
        let to = end.min(self.selection.until.map_or(u64::MAX, Time::millis));
        (from < to || from == to && start == end).then_some((from, to))
    }

    /// Hands over what is new of a reading that covers `span`.
    #[inline]
    fn count(&mut self, packed: &Packed, span: Option<Span>, take: &mut impl Take) -> Result<()> {
        let (
            &Stream {
                placement: id,
                is_chosen,
                ..
            },
            sample,
        ) = (self.stream(packed), self.sample(packed));
        widen(&mut self.gpus[id].life, span);
        let is_credible = is_chosen || packed.window <= LONGEST_CREDIBLE_WINDOW;
        widen(
            &mut self.span,
            span.map(|(start, end)| (if is_credible { start } else { end }, end)),
        );
        let extent = match span.map(|span| self.clip(span)) {
            Some(None) => Extent::Outside,
            _ if sample.is_idle.is_none() => Extent::Outage,
            Some(Some((start, end))) if start < end => Extent::Dated((start, end)),
            Some(Some((time, _))) => Extent::Instant(time),
            None if packed.window > 0 => Extent::Undated(packed.window),
            None => Extent::Unknown,
        };
        let is_all_new = match extent {
            Extent::Dated(span) => self.gpus.extend(id, span),
            _ => matches!(extent, Extent::Outside | Extent::Outage),
        };
        match is_all_new {
            true => self.hand_over(packed, &sample, extent, take),
            false => self.hand_over_new_parts(packed, extent, take),
        }
    }

    #[inline(never)]
    fn hand_over_new_parts(
        &mut self,
        packed: &Packed,
        extent: Extent,
        take: &mut impl Take,
    ) -> Result<()> {
        let (id, sample) = (self.stream(packed).placement, self.sample(packed));
        let mut parts = self.new_parts(id, &sample, extent).into_iter();
        parts.try_for_each(|part| self.hand_over(packed, &sample, part, take))
    }

    /// The parts of `extent` that no earlier reading covers, or else `Repeat`.
    fn new_parts(&mut self, id: PlacementId, sample: &Sample, extent: Extent) -> Vec<Extent> {
        let (parts, has_two_levels) = match extent {
            Extent::Dated(span) => {
                let (parts, has_two_levels) = self.gpus.claim(id, span);
                (
                    parts.into_iter().map(Extent::Dated).collect(),
                    has_two_levels,
                )
            }
            _ if self.gpus[id]
                .wholes
                .iter()
                .any(|&whole| self.gpus[whole].has_counted) =>
            {
                (Vec::new(), true)
            }
            _ => (vec![extent], false),
        };
        self.doubts.two_levels |= has_two_levels;
        if !parts.is_empty() {
            return parts;
        }
        let mut same_gpu = self.gpus.twins(id).chain([&self.gpus[id]]);
        self.doubts.holders_hidden |=
            sample.is_held == Some(true) && same_gpu.any(|one| one.lacks_holders);
        vec![Extent::Repeat]
    }

    #[inline(always)]
    fn hand_over(
        &mut self,
        packed: &Packed,
        sample: &Sample,
        extent: Extent,
        take: &mut impl Take,
    ) -> Result<()> {
        let id = self.stream(packed).placement;
        if extent.millis().is_some() {
            self.gpus[id].has_counted = true;
            self.gpus[id].lacks_holders |= sample.is_held.is_none();
        }
        let stream = self.stream(packed);
        if !stream.is_chosen {
            return Ok(());
        }
        take(&Entry {
            stream_number: packed.stream as usize,
            placement: id,
            time: packed.time(),
            window: Some(packed.window).filter(|&window| window > 0),
            gpus: &self.gpus,
            sample,
            extent,
            stream,
        })
    }
}
