//! Decides what time each reading covers, so that each moment of a GPU counts once.

use std::sync::Arc;

use gputools_core::{Key, Reading, Result};

use super::batch::Labels;
use super::conflicts::{Claim, Conflicts};
use super::cover::Span;
use super::extent::{Entry, Extent};
use super::gpus::GpuId;
use super::spacing::{Moment, Spacing};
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
        self.found.has_holder_labels |= reading.is_exported && reading.lists_holder() == Some(true);
        let Some(time) = reading.time else {
            self.conflicts(reading, labels)
                .add_undated(reading.is_rival);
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
            None => self.wait(reading, labels, end),
        }
    }

    #[inline]
    fn conflicts(&mut self, reading: &Reading, labels: &Labels) -> &mut Conflicts {
        let origin = self.gpus[self.gpus.named(labels.gpu, reading.time)].origin;
        let conflicts = &mut self.gpus[origin].conflicts;
        conflicts.is_chosen |= labels.is_chosen;
        conflicts
    }

    #[inline]
    fn claim(&self, reading: &Reading, labels: &Labels, span: Span) -> (Claim, usize) {
        let has_uuid = self.gpus[labels.gpu].card.is_some();
        (Claim::of(reading, span, has_uuid), self.gpus.all.len())
    }

    fn wait(&mut self, reading: &Reading, labels: &Arc<Labels>, time: u64) -> Result<()> {
        if let Some(span) = self
            .selection
            .clip((time, time))
            .filter(|_| reading.counts())
        {
            let (claim, gpus) = self.claim(reading, labels, span);
            self.conflicts(reading, labels)
                .add_moment(claim, reading.is_rival, gpus);
        }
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
        let is_due = |&(id, spacing): &(GpuId, &Spacing)| Some(id) != kept && spacing.load() > 0;
        let mut ids = Vec::from_iter(self.spacings.iter().filter(is_due).map(|(id, _)| id));
        let mut reading = Reading::default();
        // Where both have readings, a GPU counts and not its MIG devices, unless only those tell who held it.
        ids.sort_by_key(|&id| {
            let has_holders = self.spacings.get(id).is_some_and(|own| own.has_holders);
            (!has_holders, self.gpus[id].wholes.len())
        });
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
        let sharing = match moment.slots.len() {
            1 => 1,
            _ => count_sharing(moment, reading),
        };
        let mut counted = 0;
        for (index, slot) in moment.slots.iter().enumerate() {
            let Some(labels) = moment.load(slot, reading) else {
                continue;
            };
            if moment.follows_outage
                && index == 0
                && labels.is_chosen
                && self.selection.clip((end, end)).is_some()
            {
                self.found.outages.push((labels.gpu, start));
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
        match span {
            Some(span) if reading.window.is_some() => {
                let (claim, gpus) = self.claim(reading, labels, span);
                self.conflicts(reading, labels)
                    .add_window(claim, overlaps, gpus);
            }
            Some((_, end)) if is_late && is_repeat => {
                self.conflicts(reading, labels).add_dropped(end)
            }
            _ => {}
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
        let same_gpu = || self.gpus.twins(id).chain([&self.gpus[id]]);
        self.found.hides_holders |=
            reading.is_held() == Some(true) && same_gpu().any(|one| one.lacks_holders);
        self.found.hides_activity |= reading.effective().is_some()
            && same_gpu().any(|one| {
                extent
                    .span()
                    .is_some_and(|span| one.without_activity.millis_within(span) > 0)
            });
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
            if let (None, Extent::Dated(span)) = (reading.effective(), extent) {
                gpu.without_activity.take(span);
            }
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

/// Among how many readings a moment is shared. Copies of one reading count as one.
fn count_sharing(moment: &Moment<'_>, reading: &mut Reading) -> u64 {
    let (mut first, mut counting, mut are_alike) = (None, 0, true);
    for slot in moment.slots {
        if moment.load(slot, reading).is_some() && reading.counts() {
            let own = [Key::Active, Key::Busy].map(|key| reading.get(key));
            let [active, busy] = *first.get_or_insert(own);
            let pair = active.zip(own[0]).or(busy.zip(own[1]));
            are_alike &= pair.is_none_or(|(one, other)| one == other);
            counting += 1;
        }
    }
    if are_alike { 1 } else { counting }
}
