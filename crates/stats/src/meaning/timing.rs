//! Decides what time each reading covers, so that each moment of a GPU counts once.

use std::sync::Arc;

use gputools_core::{Key, Reading, Result};

use super::batch::Labels;
use super::conflicts::{Claim, Kind};
use super::cover::Span;
use super::extent::{Entry, Extent};
use super::gpus::GpuId;
use super::spacing::Moment;
use super::stage::{Consumer, Stage};
use crate::series::widen;

/// So many readings with no window wait to be sorted, of all GPUs together. In the result
/// of a Prometheus query, a GPU has a series for each pod, and their times are mixed.
const MOST_WAITING: usize = 1 << 19;
/// A reading that is not chosen widens the span of the input by its window only if that is no longer than this.
const LONGEST_CREDIBLE_WINDOW: u64 = 86_400_000;

impl<C: Consumer> Stage<C> {
    /// The consumer gets the reading's entries: at once if it has a window or no time, and else from a later call.
    #[inline]
    pub(super) fn enter(&mut self, reading: &Reading, labels: &Arc<Labels>) -> Result<()> {
        self.consumer.arrive(reading, labels, &mut self.gpus);
        self.found.has_holder_labels |= reading.is_exported && reading.is_held() == Some(true);
        let Some(time) = reading.time else {
            let conflicts = &mut self.gpus[labels.gpu].conflicts;
            conflicts.add_undated(reading.is_rival);
            conflicts.is_chosen |= labels.is_chosen;
            return match reading.is_rival {
                true => Ok(()),
                false => self.count(reading, labels, None, false),
            };
        };
        if self.selection.horizon.is_some_and(|horizon| time > horizon) {
            if labels.is_chosen {
                self.found.beyond_horizon.get_or_insert((0, labels.gpu)).0 += 1;
            }
            return Ok(());
        }
        let end = time.millis();
        match reading
            .window
            .map(|window| (end.saturating_sub(window), end))
        {
            Some(span) => self.count(reading, labels, Some(span), false),
            None => self.wait(reading, labels),
        }
    }

    fn wait(&mut self, reading: &Reading, labels: &Arc<Labels>) -> Result<()> {
        let (id, spacing) = (labels.gpu, self.spacings.entry(labels.gpu).or_default());
        self.waiting -= spacing.load();
        spacing.push(reading, labels);
        self.waiting += spacing.load();
        // If one GPU's readings come one after another, more of them are likely to follow, so they go on waiting.
        let has_more_to_come =
            self.latest_waiting.replace(id) == Some(id) && spacing.load() < MOST_WAITING / 2;
        match self.waiting > MOST_WAITING {
            true => self.release(has_more_to_come.then_some(id), false),
            false => Ok(()),
        }
    }

    /// Counts the readings that wait, except those of `kept`.
    pub(super) fn release(&mut self, kept: Option<GpuId>, is_last: bool) -> Result<()> {
        let mut ids = Vec::from_iter(
            self.spacings
                .iter()
                .filter(|(_, spacing)| spacing.load() > 0)
                .map(|(id, _)| id),
        );
        ids.retain(|&id| Some(id) != kept);
        let mut reading = Reading::default();
        // Where both have readings, a GPU counts and not its instances.
        ids.sort_by_key(|&id| self.gpus[id].wholes.len());
        for id in ids {
            let mut spacing = self.spacings.remove(id).unwrap_or_default();
            self.waiting -= spacing.load();
            spacing.release(is_last, |moment| self.count_moment(moment, &mut reading))?;
            self.waiting += spacing.load();
            self.spacings.insert(id, spacing);
        }
        Ok(())
    }

    /// Readings of one time that differ share that time evenly. If they are alike, the first counts.
    /// `reading` is only room to load them in.
    #[inline]
    fn count_moment(&mut self, moment: &Moment<'_>, reading: &mut Reading) -> Result<()> {
        let (start, end) = moment.span;
        let (sharing, differing) = if moment.slots.len() > 1 {
            compare(moment, reading)
        } else {
            (1, 0)
        };
        let is_wanted = self.selection.clip((end, end)).is_some();
        let mut counted = 0;
        let mut outage = moment.follows_outage;
        for (index, slot) in moment.slots.iter().enumerate() {
            let Some(labels) = moment.load(slot, reading) else {
                continue;
            };
            self.found.outages +=
                u64::from(labels.is_chosen && is_wanted && std::mem::take(&mut outage));
            // A UUID proves that they are of one card, which two loggers or a coarse clock have given several values.
            if index == 0 && is_wanted && differing > 0 && self.gpus[labels.gpu].card.is_none() {
                let origin = self.gpus[self.gpus.named(labels.gpu, reading.time)].origin;
                self.gpus[origin].conflicts.add_contradicting(differing);
            }
            let bound = |index: u64| start + (end - start) * index / sharing;
            let is_counted = reading.counts();
            let span = if is_counted && sharing > 1 {
                (bound(counted), bound(counted + 1))
            } else {
                moment.span
            };
            // A reading of no length cannot be found to repeat another by the time that it covers.
            let is_repeat = span.0 == span.1
                && (start < end
                    || sharing == 1 && if is_counted { counted > 0 } else { index > 0 });
            counted += u64::from(is_counted);
            if !is_repeat {
                self.count(reading, labels, Some(span), moment.is_late)?;
            }
        }
        Ok(())
    }

    /// Hands over what is new of a reading that covers `span`.
    #[inline]
    fn count(
        &mut self,
        reading: &Reading,
        labels: &Arc<Labels>,
        span: Option<Span>,
        is_late: bool,
    ) -> Result<()> {
        let id = labels.gpu;
        widen(&mut self.gpus[id].life, span);
        let is_credible = labels.is_chosen || reading.window <= Some(LONGEST_CREDIBLE_WINDOW);
        widen(
            &mut self.found.span,
            span.map(|(start, end)| (if is_credible { start } else { end }, end)),
        );
        let clipped = match span.map(|span| self.selection.clip(span)) {
            Some(None) => return self.hand_over_all(reading, labels, &[Extent::Outside]),
            clipped => clipped.flatten(),
        };
        if !reading.counts() {
            let is_new =
                clipped.is_none_or(|span| span.0 == span.1 || self.gpus[id].outages.take(span) > 0);
            let extent = if is_new {
                Extent::Outage(clipped)
            } else {
                Extent::Repeat
            };
            return self.hand_over_all(reading, labels, &[extent]);
        }
        let extent = match clipped {
            Some((start, end)) if start < end => Extent::Dated((start, end)),
            Some((time, _)) => Extent::Instant(time),
            None => reading.window.map_or(Extent::Unknown, Extent::Undated),
        };
        let (mut overlaps, mut is_repeat) = (false, false);
        if let Extent::Dated(span) = extent
            && self.gpus.extend(id, span)
        {
            self.hand_over(reading, labels, Extent::Dated(span))?;
        } else {
            let parts = self.new_parts(id, reading, extent);
            (overlaps, is_repeat) = (parts != [extent], parts == [Extent::Repeat]);
            self.hand_over_all(reading, labels, &parts)?;
        }
        if let Some(span) = span {
            let kind = match reading.window {
                Some(_) if self.gpus[id].card.is_some() => Kind::WindowOfCard,
                Some(_) => Kind::Window,
                None if is_late && is_repeat => Kind::Dropped,
                None => Kind::Sorted,
            };
            let origin = self.gpus[self.gpus.named(id, reading.time)].origin;
            let gpus = self.gpus.all.len();
            let conflicts = &mut self.gpus[origin].conflicts;
            conflicts.is_chosen |= labels.is_chosen;
            conflicts.add(Claim::of(reading, span, kind), overlaps, gpus);
        }
        Ok(())
    }

    /// The parts of `extent` that no earlier reading covers, or else `Repeat`.
    #[inline(never)]
    fn new_parts(&mut self, id: GpuId, reading: &Reading, extent: Extent) -> Vec<Extent> {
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
        self.found.has_two_levels |= has_two_levels;
        if !parts.is_empty() {
            return parts;
        }
        let mut same_gpu = self.gpus.twins(id).chain([&self.gpus[id]]);
        self.found.hides_holders |=
            reading.is_held() == Some(true) && same_gpu.any(|one| one.lacks_holders);
        vec![Extent::Repeat]
    }

    #[inline(never)]
    fn hand_over_all(
        &mut self,
        reading: &Reading,
        labels: &Arc<Labels>,
        parts: &[Extent],
    ) -> Result<()> {
        parts
            .iter()
            .try_for_each(|&part| self.hand_over(reading, labels, part))
    }

    #[inline(always)]
    fn hand_over(&mut self, reading: &Reading, labels: &Arc<Labels>, extent: Extent) -> Result<()> {
        if extent.millis().is_some() {
            let gpu = &mut self.gpus[labels.gpu];
            gpu.has_counted = true;
            gpu.lacks_holders |= reading.is_held().is_none()
                && !(reading.is_exported && self.found.has_holder_labels);
        }
        match labels.is_chosen {
            true => self.consumer.take(&Entry {
                gpus: &self.gpus,
                reading,
                labels,
                extent,
            }),
            false => Ok(()),
        }
    }
}

/// Among how many readings a moment is shared, and how many of them differ from the first by more than two loggers would.
fn compare(moment: &Moment<'_>, reading: &mut Reading) -> (u64, u64) {
    let (mut first, mut counting, mut differing, mut are_alike) = (None, 0, 0, true);
    for slot in moment.slots {
        if moment.load(slot, reading).is_some() && reading.counts() {
            let own = (
                Claim::of(reading, moment.span, Kind::Sorted),
                [Key::Active, Key::Busy].map(|key| reading.get(key)),
            );
            let (claim, [active, busy]) = *first.get_or_insert(own);
            are_alike &= active
                .zip(own.1[0])
                .or(busy.zip(own.1[1]))
                .is_none_or(|(one, other)| one == other);
            counting += 1;
            differing += u64::from(claim.differs_from(&own.0));
        }
    }
    (if are_alike { 1 } else { counting }, differing)
}
