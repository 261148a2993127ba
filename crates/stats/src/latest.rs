//! How each GPU is now.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gputools_core::units::Time;
use gputools_core::{Key, Keys, Reading, Result};
use la_arena::ArenaMap;

use crate::groups::Names;
use crate::meaning::{Consumer, Entry, GpuId, Gpus, Labels, RecentGaps, Selection, Stage};
use crate::status::Status;

#[derive(Default)]
struct Tracked {
    status: Status,
    /// The labels of the latest reading and the GPU that names it best. The status has their text.
    labels: Option<(Arc<Labels>, GpuId)>,
    gaps: RecentGaps,
    /// The longest of the recent windows, and when it ended.
    longest: (u64, u64),
}

impl Tracked {
    /// The milliseconds until the reading after this one is due. A window that was cut short does not tell that.
    #[inline]
    fn usual_gap(&mut self, reading: &Reading) -> Option<u64> {
        let time = reading.time.map(Time::millis);
        let Some(window) = reading.window else {
            let gap = time?.checked_sub(self.status.reading.time?.millis());
            return self.gaps.interval_after(gap.filter(|&gap| gap > 0)?);
        };
        let (length, end) = self.longest;
        if window >= length
            || !time.is_some_and(|time| (end..end.saturating_add(length)).contains(&time))
        {
            self.longest = (window, time.unwrap_or(0));
        }
        let interval = reading
            .get(Key::Interval)
            .map_or(0, |seconds| (seconds * 1e3) as u64);
        Some(self.longest.0.max(interval))
    }
}

#[derive(Default)]
pub struct Statuses {
    /// Each GPU, under the one that it continues.
    gpus: ArenaMap<GpuId, Tracked>,
    now: Duration,
    /// The GPU whose status the latest reading has changed, if any.
    changed: Option<GpuId>,
}

impl Consumer for Statuses {
    #[inline]
    fn arrive(&mut self, reading: &Reading, labels: &Arc<Labels>, gpus: &mut Gpus) {
        let (named, time) = (gpus.named(labels.gpu, reading.time), reading.time);
        let origin = gpus[named].origin;
        let gpu = self.gpus.entry(origin).or_default();
        let before = &gpu.status.reading;
        if time.is_some() && time <= before.time {
            // A live reading is the latest even if the clock has been set back.
            let is_live = time < before.time && time.is_some_and(Time::is_recent);
            let starts_over = gpu.status.is_stale(self.now)
                || is_live && !before.time.is_some_and(Time::is_recent);
            let is_repeat = reading.window.is_some() && before.counts() && !starts_over;
            if !is_live && (time < before.time || is_repeat) {
                self.changed = None;
                return;
            }
            if starts_over {
                gpus.start_over(labels.gpu);
            }
        }
        if !gpu
            .labels
            .as_ref()
            .is_some_and(|(own, id)| Arc::ptr_eq(own, labels) && *id == named)
        {
            gpu.labels = Some((labels.clone(), named));
            gpu.status.texts = labels
                .values()
                .map(|value| if value == "NA" { "" } else { value }.into())
                .collect();
            (gpu.status.names, gpu.status.first_names) = (
                Some(gpus[named].names.clone()),
                Some(gpus[origin].names.clone()),
            );
        }
        gpu.status.interval = gpu
            .usual_gap(reading)
            .map(Duration::from_millis)
            .or(gpu.status.interval);
        (gpu.status.reading, gpu.status.arrived, self.changed) = (*reading, self.now, Some(origin));
    }

    #[inline]
    fn take(&mut self, entry: &Entry<'_>) -> Result<()> {
        if let Some(millis) = entry.extent.millis().filter(|_| entry.extent.has_length())
            && let Some(Tracked { status, .. }) = self.gpus.get_mut(entry.origin())
        {
            status.effective.add_any(entry.reading.effective(), millis);
            status.busy.add_any(entry.reading.get(Key::Busy), millis);
        }
        Ok(())
    }
}

/// Readings with no window wait to be sorted, so the totals are up to date only after a [`flush`](Stage::flush).
pub type Latest = Stage<Statuses>;

impl Default for Latest {
    fn default() -> Self {
        let keys = Status::TEXT_KEYS
            .iter()
            .map(|key| key.name().into())
            .collect();
        Self::new(
            Selection {
                keys,
                ..Selection::default()
            },
            Statuses::default(),
        )
    }
}

impl Latest {
    /// The figures that it needs for itself.
    pub const FIGURES: Keys = Keys::of(&[Key::Busy, Key::Processes, Key::Allocated, Key::Interval]);

    /// `now` is of any clock that runs while the input is silent.
    pub fn set_clock(&mut self, now: Duration) {
        self.consumer.now = now;
    }

    /// The status of the latest record's GPU, unless that is of a later reading.
    pub fn changed(&self) -> Option<Status> {
        let mut status = self
            .consumer
            .gpus
            .get(self.consumer.changed?)?
            .status
            .clone();
        if status.reading.is_exported && self.found.has_holder_labels {
            status.reading.names_holder.get_or_insert(false);
        }
        Some(status)
    }

    /// All GPUs, sorted by their names.
    pub fn all(&self) -> Vec<(&Names, &Status)> {
        let all = self.consumer.gpus.values();
        let mut all =
            Vec::from_iter(all.filter_map(|gpu| Some((gpu.status.names.as_deref()?, &gpu.status))));
        all.sort_unstable_by_key(|&(names, _)| names);
        all
    }

    /// The GPUs that have had a reading within three windows, by our clock and by their host's.
    pub fn fresh(&self) -> Vec<(&Names, &Status)> {
        let (mut gpus, mut newest) = (self.all(), HashMap::new());
        for (names, gpu) in &gpus {
            // By arrival first, as a host's clock may have been set back.
            let own = (gpu.arrived, gpu.reading.time);
            let newest = newest.entry(names.device().host).or_insert(own);
            *newest = own.max(*newest);
        }
        gpus.retain(|(names, gpu)| {
            let newest = newest.get(names.device().host).and_then(|&(_, time)| time);
            !gpu.is_stale(self.consumer.now) && !gpu.is_stale_at(newest)
        });
        gpus
    }
}
