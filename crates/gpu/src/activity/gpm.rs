//! Activity from NVML's GPM counters: no root, no daemon.

use std::thread;
use std::time::{Duration, Instant};

use gputools_core::card::{Label, Uuid};
use gputools_core::{Error, Key, Reading, Result};

use super::counter::{self, Counter};
use super::grid::{Grid, Window, micros};
use super::plan::{LEAST_INTERVAL, LONGEST_SPAN, Outcome, Plan, SPAN};
use super::stall;
use super::track::Track;
use crate::driver::nvml::gpm::{self, Counters, Sample};
use crate::gpu::Gpu;

/// A sample that comes this soon after a point of the grid counts as on it.
const PROMPT: Duration = Duration::from_millis(20);
/// Within this time the driver is sure to have refreshed its counters.
const SURELY_REFRESHED: Duration = Duration::from_millis(170);
const FROZEN: Duration = Duration::from_millis(500);
/// Within a long window, `busy` is computed at least this often. Once a second would be a fifth of a logger's CPU time.
const LONGEST_STRETCH: Duration = Duration::from_secs(4);
/// By what share of itself `active` may move across a stall, for the load to count as steady.
const STEADY: f64 = 0.01;

pub(super) struct Gpm {
    counters: Counters,
    uuid: Option<Uuid>,
    tracks: Vec<(&'static Counter, Track)>,
    /// The tracks of `busy` and of `stalled`, if either is wanted. They get a value for each stretch, and not for each span.
    stretch_tracks: Option<[Track; 2]>,
    wants_stalls: bool,
    /// Whether the kernels of the current stretch only wait. `None` if that is not asked, or cannot be told.
    is_waiting: Option<bool>,
    grid: Grid,
    /// The sample at which the current span began; `None` after a failure.
    last: Option<Point>,
    /// The sample since which `busy` has not been computed.
    stretch: Option<Point>,
    /// The activity of the previous span, in percent.
    active: Option<f64>,
    /// Whether the DRAM counter has ever had a value. On some devices it is always NaN.
    has_dram: bool,
    /// Whether the counters have been seen to give `busy`.
    pub(super) counts_busy: bool,
    due: Instant,
    /// The latest point of the grid at which a sample was attempted.
    tried: Instant,
    was_late: bool,
    /// The first failure within the current window, or a failure that has not ended.
    fault: Option<Error>,
}

struct Point {
    sample: Sample,
    /// The moment that the sample stands for, which may differ from when it was `taken`.
    at: Instant,
    taken: Instant,
}

impl Gpm {
    pub(super) fn new(counters: Counters, gpu: &Gpu, plan: &Plan) -> Self {
        let now = Instant::now();
        Self {
            counters,
            uuid: gpu.uuid().cloned(),
            tracks: counter::wanted(plan)
                .filter(|counter| counter.key != Key::Busy)
                .map(|one| (one, Track::default()))
                .collect(),
            stretch_tracks: (plan.wants(Key::Busy) || plan.wants(Key::Stalled))
                .then(Default::default),
            wants_stalls: plan.wants(Key::Stalled),
            is_waiting: None,
            grid: Grid(now),
            last: None,
            stretch: None,
            active: None,
            has_dram: !matches!(gpu.label(), Label::Mig(..)),
            counts_busy: false,
            due: now,
            tried: now,
            was_late: false,
            fault: None,
        }
    }

    pub(super) fn begin(&mut self, grid: Grid) {
        (self.grid, self.tried) = (grid, grid.opening());
        self.due = self.tried + SPAN;
        let first = self.counters.sample().map(|sample| {
            let (at, taken) = (self.tried, Instant::now());
            self.last = Some(Point { sample, at, taken });
        });
        self.check(first);
    }

    /// Takes a sample if one is due, and tells when the next is.
    pub(super) fn tend(&mut self) -> Instant {
        if Instant::now() >= self.due {
            let result = self.step();
            self.check(result);
        }
        self.due
    }

    pub(super) fn read(&mut self, window: Window) -> Outcome {
        let next = self.grid.ceil(window.end).max(self.tried + LEAST_INTERVAL);
        while self.last.as_ref().is_some_and(|last| last.at < window.end) {
            self.due = self.due.min(next).max(self.tried + LEAST_INTERVAL);
            thread::sleep(self.due.duration_since(Instant::now()));
            self.tend();
        }
        let result = self.end_stretch();
        self.check(result);
        let end = self.grid.micros(window.end);
        let length = micros(window.end - window.start);
        let mut reading = Reading::default();
        for (counter, track) in &mut self.tracks {
            let mean = track.close(end, length);
            reading.set(counter.key, mean.map(|mean| mean * counter.gpm_scale));
        }
        for (key, track) in [Key::Busy, Key::Stalled]
            .into_iter()
            .zip(self.stretch_tracks.iter_mut().flatten())
        {
            reading.set(key, track.close(end, length).map(|percent| percent / 100.0));
        }
        match self.last {
            Some(_) => (reading, self.fault.take()),
            None => (reading, self.fault.clone()),
        }
    }

    fn check(&mut self, result: Result<()>) {
        if let Err(error) = result {
            (self.last, self.stretch, self.active) = (None, None, None);
            self.fault.get_or_insert(error);
        }
    }

    fn step(&mut self) -> Result<()> {
        if self.last.is_none() {
            self.counters.reopen(self.uuid.as_ref());
        }
        let asked = Instant::now();
        let sample = self.counters.sample();
        let taken = Instant::now();
        self.tried = self.grid.floor(taken);
        self.due = self.tried + SPAN;
        // The driver delays calls while a context is made or freed, which is just when the load
        // changes. A delayed sample is off the grid, so the next sample is used instead.
        let prompt = asked >= self.tried && taken - self.tried <= PROMPT;
        self.was_late = !prompt && !self.was_late;
        let (sample, at) = (sample?, if prompt { self.tried } else { taken });
        if self.was_late || !self.end_span(Point { sample, at, taken }, asked)? {
            self.due = self.tried + LEAST_INTERVAL;
        }
        Ok(())
    }

    /// Adds the span that ends at `to` to the tracks. False if the counters may not have been refreshed
    /// since the span began.
    fn end_span(&mut self, to: Point, asked: Instant) -> Result<bool> {
        let Some(from) = &self.last else {
            self.last = Some(to);
            return Ok(true);
        };
        let passed = asked.duration_since(from.taken);
        let (start, end) = (self.grid.micros(from.at), self.grid.micros(to.at));
        let mut ids = vec![gpm::SM_ACTIVE, gpm::DRAM];
        ids.extend(self.tracks.iter().map(|(counter, _)| counter.gpm));
        ids.extend(stall::METRICS.iter().filter(|_| self.wants_stalls));
        ids.sort_unstable();
        ids.dedup();
        let values = gpm::metrics(&from.sample, &to.sample, &ids)?;
        let value = |id| *values.get(ids.iter().position(|&other| other == id)?)?;
        let active = value(gpm::SM_ACTIVE).filter(|active| active.is_finite());
        let active = active.ok_or_else(no_value)?;
        if !self.is_refreshed(active, value(gpm::DRAM), passed)? {
            return Ok(false);
        }
        let before = self.active.replace(active);
        // A share of cycles equals a share of time only if the clock did not change, or nothing ran.
        let is_true = to.taken.duration_since(asked) + passed <= LONGEST_SPAN
            || active == 0.0
            || before.is_some_and(|before| (active - before).abs() <= STEADY * before);
        let is_long = |first: &Point| to.at - first.at > LONGEST_STRETCH;
        let long = self.stretch.as_ref().is_some_and(is_long);
        let is_waiting = stall::is_waiting(value).filter(|_| self.wants_stalls);
        if !is_true
            || long
            || (active == 0.0) != (before == Some(0.0))
            || is_waiting != self.is_waiting
        {
            self.end_stretch()?;
        }
        self.is_waiting = is_waiting;
        let from = self.last.replace(to);
        if is_true {
            self.stretch = self.stretch.take().or(from);
            for (counter, track) in &mut self.tracks {
                track.add(start, end, value(counter.gpm));
            }
        } else {
            self.fault.get_or_insert(Error::failed(
                "sampling was held up while the load changed, so that time has no reading",
            ));
        }
        Ok(true)
    }

    /// Two samples that no refresh lies between give "success" and 0% even on a busy GPU. The DRAM
    /// counter tells the cases apart: it is then NaN, while an idle GPU still moves a few bytes.
    fn is_refreshed(&mut self, active: f64, dram: Option<f64>, passed: Duration) -> Result<bool> {
        let (moved, undefined) = (dram > Some(0.0), dram.is_some_and(f64::is_nan));
        if moved || active > 0.0 {
            self.has_dram = dram.is_some_and(f64::is_finite);
            return Ok(true);
        }
        match undefined && self.has_dram {
            true if passed >= FROZEN => Err(no_value()),
            true => Ok(false),
            false => Ok(passed >= SURELY_REFRESHED),
        }
    }

    /// Computing `busy` costs the driver 2 ms, eight times as much as a sample. So it is computed for
    /// several spans at once, as long as all of them had work or none had. The clock changes only
    /// between those two states. The spans of a stretch are also all stalled, or none is.
    fn end_stretch(&mut self) -> Result<()> {
        if let Some(from) = self.stretch.take()
            && let Some(to) = &self.last
            && let Some([of_busy, of_stalls]) = &mut self.stretch_tracks
        {
            let busy = gpm::metrics(&from.sample, &to.sample, &[gpm::BUSY])?
                .pop()
                .flatten();
            self.counts_busy = busy.is_some_and(f64::is_finite);
            let (start, end) = (self.grid.micros(from.at), self.grid.micros(to.at));
            let stalled = |(busy, is_waiting)| {
                if is_waiting && busy >= stall::LEAST_BUSY {
                    busy
                } else {
                    0.0
                }
            };
            of_busy.add(start, end, busy);
            of_stalls.add(start, end, busy.zip(self.is_waiting).map(stalled));
        }
        Ok(())
    }
}

fn no_value() -> Error {
    Error::failed("the GPM counters gave no value; a profiler may be holding them")
}
