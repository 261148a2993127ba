//! How each GPU is now.

use std::collections::HashMap;
use std::time::Duration;

use gputools_core::Result;
use gputools_core::units::Time;
use gputools_log::{Reading, Rejection};
use la_arena::ArenaMap;

use crate::groups::Key;
use crate::meaning::{Batch, Entry, Extent, Packed, PlacementId, RecentGaps, Selection, Stage};
use crate::status::Status;

#[rustfmt::skip]
const KEYS: [&str; 9] = ["user", "job", "account", "partition", "name", "source", "processes", "allocated", "interval"];

#[derive(Default)]
struct Tracked {
    status: Status,
    /// The latest reading and the placement that names its GPU, until they have been copied into `status`.
    /// Most readings of a long log are replaced before anyone asks for the status.
    uncopied: Option<(Packed, PlacementId)>,
    gaps: RecentGaps,
    /// The stream whose keys the status has.
    stream: Option<u32>,
    /// The milliseconds of a whole window, where the stream tells them.
    interval: u64,
    /// The longest of the recent windows, and when it ended.
    longest: (u64, u64),
}

impl Tracked {
    fn set_keys<'a>(&mut self, values: impl Iterator<Item = &'a str>) {
        let mut values = values.map(|value| if value == "NA" { "" } else { value });
        let [
            user,
            job,
            account,
            partition,
            model,
            source,
            processes,
            allocated,
            interval,
        ] = KEYS.map(|_| values.next().unwrap_or_default());
        let status = &mut self.status;
        (status.user, status.job, status.model) = (user.into(), job.into(), model.into());
        (status.account, status.partition) = (account.into(), partition.into());
        (status.processes, status.allocated) = (processes.parse().ok(), allocated.parse().ok());
        status.has_no_source = source == "none";
        self.interval = interval
            .parse()
            .map_or(0, |seconds: f64| (seconds * 1e3) as u64);
    }

    fn update_status(&mut self, stage: &Stage) -> &Status {
        if let Some((packed, named)) = self.uncopied.take() {
            self.status.set(&stage.sample(&packed));
            self.status.names = Some(stage.gpus[named].key.clone());
            self.status.first_names = Some(stage.gpus[stage.gpus[named].gpu].key.clone());
        }
        &self.status
    }

    /// The milliseconds until the reading after this one is due. A window that was cut short does not tell that.
    #[inline]
    fn usual_gap(&mut self, packed: &Packed) -> Option<u64> {
        if packed.window == 0 {
            let gap = packed.time()?.checked_sub(self.status.time?.millis());
            return self.gaps.interval_after(gap.filter(|&gap| gap > 0)?);
        }
        let (length, end) = self.longest;
        let is_recent = |time| (end..end.saturating_add(length)).contains(&time);
        if packed.window >= length || !packed.time().is_some_and(is_recent) {
            self.longest = (packed.window, packed.time().unwrap_or(0));
        }
        Some(self.longest.0.max(self.interval))
    }
}

/// Each GPU, under its first placement.
type Gpus = ArenaMap<PlacementId, Tracked>;

pub struct Latest {
    stage: Stage,
    gpus: Gpus,
    /// Any clock that runs while the input is silent. The caller sets it.
    pub now: Duration,
}

impl Default for Latest {
    fn default() -> Self {
        let selection = Selection {
            keys: KEYS.map(String::from).into(),
            ..Selection::default()
        };
        Self {
            stage: Stage::new(selection),
            gpus: Gpus::new(),
            now: Duration::ZERO,
        }
    }
}

#[inline(always)]
fn add_to_totals(gpus: &mut Gpus, entry: &Entry<'_>) -> Result<()> {
    let has_length = matches!(entry.extent, Extent::Dated(_) | Extent::Undated(_));
    if let Some(millis) = entry.extent.millis().filter(|_| has_length)
        && let Some(Tracked { status, .. }) = gpus.get_mut(entry.gpu())
    {
        let seconds = millis as f64 / 1e3;
        for (totals, value) in [
            (&mut status.totals, entry.sample.effective()),
            (&mut status.busy_totals, entry.sample.busy),
        ] {
            if let Some(value) = value {
                let (sum, time) = totals.unwrap_or_default();
                *totals = Some((sum + value * seconds, time + seconds));
            }
        }
    }
    Ok(())
}

/// Takes a reading in. Gives its GPU, unless the status of that is of a later reading.
#[inline]
fn enter(
    stage: &mut Stage,
    gpus: &mut Gpus,
    now: Duration,
    packed: Packed,
) -> Result<Option<PlacementId>> {
    let named = stage.named(&packed);
    let (id, time) = (
        stage.gpus[named].gpu,
        packed.time().and_then(Time::from_millis),
    );
    let gpu = gpus.entry(id).or_default();
    let mut is_latest = time.is_none() || time > gpu.status.time;
    if !is_latest {
        let status = gpu.update_status(stage);
        // A live reading is the latest even if the clock has been set back.
        let is_live = time < status.time && time.is_some_and(Time::is_recent);
        let starts_over =
            status.is_stale(now) || is_live && !status.time.is_some_and(Time::is_recent);
        let is_repeat = packed.window > 0 && status.is_idle().is_some() && !starts_over;
        is_latest = is_live || time == status.time && !is_repeat;
        if is_latest && starts_over {
            stage.start_over(&packed);
        }
    }
    if is_latest {
        if gpu.stream.replace(packed.stream) != Some(packed.stream) {
            gpu.set_keys(stage.values(&packed));
        }
        let (millis, status) = (gpu.usual_gap(&packed), &mut gpu.status);
        status.window = millis.map(|millis| millis as f64 / 1e3).or(status.window);
        (status.time, status.arrived) = (time, now);
        gpu.uncopied = Some((packed, named));
    }
    stage.put(packed, &mut |entry| add_to_totals(gpus, entry))?;
    Ok(is_latest.then_some(id))
}

impl Latest {
    #[inline]
    pub fn add(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        let packed = self.stage.pack(reading)?;
        Ok(enter(&mut self.stage, &mut self.gpus, self.now, packed).map(drop)?)
    }

    /// As [`add`](Self::add), and gives the GPU's status, unless that is of a later reading than this.
    pub fn put(&mut self, reading: &Reading<'_>) -> Result<Option<&Status>, Rejection> {
        let packed = self.stage.pack(reading)?;
        let id = enter(&mut self.stage, &mut self.gpus, self.now, packed)?;
        Ok(id
            .and_then(|id| self.gpus.get_mut(id))
            .map(|gpu| gpu.update_status(&self.stage)))
    }

    /// An empty batch, for another thread to fill.
    pub fn batch(&self) -> Batch {
        self.stage.batch()
    }

    /// Batches must come in the order of the input.
    pub fn join(&mut self, batch: Batch) -> Result<()> {
        self.stage.adopt(batch, |stage, packed| {
            enter(stage, &mut self.gpus, self.now, packed).map(drop)
        })
    }

    /// Brings the totals up to date. Readings with no window wait for this, to be sorted.
    pub fn flush(&mut self) {
        for gpu in self.gpus.values_mut() {
            gpu.update_status(&self.stage);
        }
        // The only error would be that of `add_to_totals`, which has none.
        drop(
            self.stage
                .flush(&mut |entry| add_to_totals(&mut self.gpus, entry)),
        );
        if self.stage.forget_streams() {
            self.gpus.values_mut().for_each(|gpu| gpu.stream = None);
        }
    }

    /// What a user should be told of the readings so far.
    pub fn notes(&mut self) -> Vec<String> {
        self.flush();
        self.stage.notes()
    }

    /// All GPUs, sorted by their names.
    pub fn all(&mut self) -> Vec<(&Key, &Status)> {
        self.flush();
        let all = self
            .gpus
            .values()
            .filter_map(|gpu| Some((gpu.status.names.as_deref()?, &gpu.status)));
        let mut all: Vec<_> = all.collect();
        all.sort_unstable_by_key(|&(names, _)| names);
        all
    }

    /// The GPUs that have had a reading within three windows, by our clock and by their host's.
    pub fn fresh(&mut self) -> Vec<(&Key, &Status)> {
        let (now, mut gpus, mut newest) = (self.now, self.all(), HashMap::new());
        for (names, gpu) in &gpus {
            // By arrival first, as a host's clock may have been set back.
            let newest = newest
                .entry(names.device().host)
                .or_insert((gpu.arrived, gpu.time));
            *newest = (gpu.arrived, gpu.time).max(*newest);
        }
        gpus.retain(|(names, gpu)| {
            let newest = newest.get(names.device().host).and_then(|&(_, time)| time);
            !gpu.is_stale(now) && !gpu.is_stale_at(newest)
        });
        gpus
    }
}
