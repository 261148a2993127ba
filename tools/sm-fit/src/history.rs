//! One workload's readings, less its long rests.

use gputools_core::units::Time;
use gputools_log::{Metric, Reading};
use gputools_stats::{IDLE_SMS, Series};

/// So many idle milliseconds on end are no part of a workload.
const LEAST_REST: u64 = 60_000;

/// Below this `busy`, even sixteen copies can take turns without waiting.
const LEAST_BUSY: f64 = 0.05;

#[derive(Default)]
struct Stretch {
    active: Series,
    busy: Series,
    dram: Series,
    memory: Series,
}

impl Stretch {
    fn add(&mut self, reading: &Reading<'_>, active: f64, millis: u64) {
        self.active.add(active, millis);
        for (series, metric) in [
            (&mut self.busy, Metric::Busy),
            (&mut self.dram, Metric::Dram),
            (&mut self.memory, Metric::MemoryUsed),
        ] {
            reading
                .get(metric)
                .into_iter()
                .for_each(|value| series.add(value, millis));
        }
    }

    fn merge(&mut self, other: &Self) {
        self.active.merge(&other.active);
        self.busy.merge(&other.busy);
        self.dram.merge(&other.dram);
        self.memory.merge(&other.memory);
    }

    /// A mean of much less than the time is not the workload's.
    fn mean(&self, series: &Series) -> Option<f64> {
        series
            .mean()
            .filter(|_| series.seconds() >= 0.9 * self.active.seconds())
    }

    fn millis(&self) -> u64 {
        (self.active.seconds() * 1e3).round() as u64
    }
}

/// The idle readings since the last other.
#[derive(Default)]
struct Rest {
    all: Stretch,
    /// Those in which kernels ran all the same.
    thin: Stretch,
    start: Option<u64>,
}

#[derive(Default)]
pub struct History {
    work: Stretch,
    /// The seconds of that before the first reading that was not idle.
    lead: Option<f64>,
    rest: Rest,
    /// That of the long rests.
    thin: Stretch,
    /// The last reading's time, and how long it was taken to be.
    last: Option<(u64, u64)>,
    /// How many readings were earlier than the one before, and how many later.
    steps: [u64; 2],
}

pub struct Work {
    pub active: f64,
    pub busy: Option<f64>,
    pub dram: Option<f64>,
    pub memory: Option<f64>,
    /// The share of its time that was idle before it began.
    pub lead: f64,
    pub is_shuffled: bool,
}

impl History {
    pub fn add(&mut self, reading: &Reading<'_>, active: f64) {
        let time = reading.time.map(Time::millis);
        let step = time.zip(self.last);
        // With no window, it covers the time since the one before, unless that was an outage.
        let since = step.map(|(time, (last, length))| match time.abs_diff(last) {
            gap if gap == 0 || length > 0 && gap > 3 * length => length,
            gap => gap,
        });
        if let Some((time, (last, _))) = step {
            let [back, on] = &mut self.steps;
            *(if time < last { back } else { on }) += 1;
        }
        let millis = reading
            .window
            .map(|seconds| (seconds * 1e3).round() as u64)
            .or(since)
            .unwrap_or(0);
        let weight = if millis > 0 { millis } else { 1000 };
        if reading.effective() >= Some(IDLE_SMS) {
            self.end_rest();
            self.lead.get_or_insert(self.work.active.seconds());
            self.work.add(reading, active, weight);
        } else {
            self.rest.all.add(reading, active, weight);
            if reading.get(Metric::Busy) >= Some(LEAST_BUSY) {
                self.rest.thin.add(reading, active, weight);
            }
            self.rest.start = self
                .rest
                .start
                .or(time.map(|time| time.saturating_sub(millis)));
        }
        self.last = time.map(|time| (time, millis));
    }

    fn end_rest(&mut self) {
        let Rest { all, thin, start } = std::mem::take(&mut self.rest);
        // Short windows may lie far apart.
        let passed = start
            .zip(self.last)
            .map_or(0, |(start, (last, _))| last.abs_diff(start));
        match passed.max(all.millis()) {
            ..LEAST_REST => self.work.merge(&all),
            _ => self.thin.merge(&thin),
        }
    }

    /// `None` if there was none.
    pub fn finish(&mut self) -> Option<Work> {
        self.end_rest();
        // Small kernels fill few SMs, but take their turns all the same.
        let thin = Some(&self.thin).filter(|thin| thin.millis() >= LEAST_REST);
        let work = thin.filter(|_| self.lead.is_none()).unwrap_or(&self.work);
        let thin_busy = thin.and_then(|thin| thin.busy.mean()).unwrap_or(0.0);
        let [back, on] = self.steps;
        Some(Work {
            active: work.active.mean().filter(|&mean| mean > 0.0)?.min(1.0),
            busy: work.mean(&work.busy).map(|busy| busy.max(thin_busy)),
            dram: work.mean(&work.dram),
            memory: work.memory.max(),
            lead: self.lead.unwrap_or(0.0) / work.active.seconds(),
            // Rotated parts step back once each.
            is_shuffled: back.min(on) > (back + on) / 10 + 1,
        })
    }
}
