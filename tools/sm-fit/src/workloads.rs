//! From readings to what each workload needs, less its long rests.

use std::sync::Arc;

use gputools_core::gpu::Device;
use gputools_core::os::Complaints;
use gputools_core::record::Value;
use gputools_core::units::{Bytes, Time};
use gputools_core::{Error, Result};
use gputools_log::{Lookup, Metric, Problem, Reading, Rejection, Sink};
use gputools_stats::fleet::Cover;
use gputools_stats::{Groups, IDLE_SMS, Key, Series};

use crate::estimate::Needs;

/// So many idle milliseconds on end are no part of a workload.
const LEAST_REST: u64 = 60_000;

/// No context is so small: another program has written MiB.
const LEAST_MEMORY: f64 = 1e6;

/// The places of keys in the lookup. Those of `--by` follow.
const NAME: usize = 0;
const MEMORY_TOTAL: usize = 1;
const USER: usize = 2;
const JOB: usize = 3;
const OTHERS: usize = 4;
const BY: usize = 5;

#[derive(Clone)]
pub struct Workload {
    /// The values of `--by`, and then the device's four names.
    key: Arc<Key>,
    pub needs: Needs,
    /// The share of its time that was idle before its first work.
    pub lead: f64,
    /// Its GPU has had more memory in use during a rest.
    pub rests_heavier: bool,
    pub is_mixed: bool,
    pub card: Option<String>,
    pub memory_total: Option<Bytes>,
}

impl Workload {
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        let count = self.key.names().count().saturating_sub(4);
        self.key
            .names()
            .take(count)
            .map(|name| Some(name).filter(|&name| name != "NA").into())
    }

    pub fn device(&self) -> Device<'_> {
        let first = self.values().count();
        let [host, gpu, vgpu, uuid] = [0, 1, 2, 3].map(|place| self.key.name(first + place));
        Device {
            host,
            gpu,
            vgpu,
            uuid,
        }
    }
}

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

    /// A mean of much less than the time is not the workload's.
    fn mean(&self, series: &Series) -> Option<f64> {
        series
            .mean()
            .filter(|_| series.seconds() >= 0.9 * self.active.seconds())
    }
}

#[derive(Default)]
struct History {
    work: Stretch,
    /// The seconds of that before the first reading that was not idle.
    lead: Option<f64>,
    cover: Cover,
    /// Of all readings, also those of rests.
    memory_peak: Option<f64>,
    /// The first user and job, and whether there have been others.
    holders: ([String; 2], bool),
    /// The idle readings since the last other, and when they began.
    rest: (Stretch, Option<u64>),
    /// The last reading's time, and how long it was taken to be.
    last: Option<(u64, u64)>,
    card: Option<String>,
    memory_total: Option<Bytes>,
}

impl History {
    fn add(&mut self, reading: &Reading<'_>, active: f64) {
        let time = reading.time.map(Time::millis);
        // With no window, it covers the time since the one before, unless that was an outage.
        let since = time
            .zip(self.last)
            .map(|(time, (last, length))| match time.abs_diff(last) {
                gap if gap == 0 || length > 0 && gap > 3 * length => length,
                gap => gap,
            });
        let millis = reading
            .window
            .map(|seconds| (seconds * 1e3).round() as u64)
            .or(since)
            .unwrap_or(0);
        if reading.effective() >= Some(IDLE_SMS) {
            self.end_rest();
            self.lead.get_or_insert(self.work.active.seconds());
            self.work
                .add(reading, active, if millis > 0 { millis } else { 1000 });
        } else {
            self.rest
                .0
                .add(reading, active, if millis > 0 { millis } else { 1000 });
            self.rest.1 = self.rest.1.or(time.map(|time| time.saturating_sub(millis)));
        }
        self.last = time.map(|time| (time, millis));
    }

    fn end_rest(&mut self) {
        let (rest, start) = std::mem::take(&mut self.rest);
        // Short windows may lie far apart.
        let passed = start
            .zip(self.last)
            .map_or(0, |(start, (last, _))| last.abs_diff(start));
        if passed.max((rest.active.seconds() * 1e3) as u64) < LEAST_REST {
            self.work.active.merge(&rest.active);
            self.work.busy.merge(&rest.busy);
            self.work.dram.merge(&rest.dram);
            self.work.memory.merge(&rest.memory);
        }
    }
}

pub struct Workloads {
    by: usize,
    lookup: Lookup,
    histories: Groups<History>,
    complaints: Complaints,
}

impl Workloads {
    pub fn new(by: &[String]) -> Self {
        Self {
            by: by.len(),
            lookup: Lookup::new(
                ["name", "memory_total", "user", "job", "others"]
                    .into_iter()
                    .chain(by.iter().map(String::as_str)),
            ),
            histories: Groups::default(),
            complaints: Complaints::default(),
        }
    }

    /// Those that did any work, in order.
    pub fn finish(mut self) -> Result<Vec<Workload>> {
        self.complaints.finish();
        let histories = self.histories.sorted();
        if let Some(key) = self
            .lookup
            .unseen_from(BY)
            .next()
            .filter(|_| !histories.is_empty())
        {
            return Err(Error::usage(format!(
                "--by '{key}': no such key in the input"
            )));
        }
        let workload = |(key, history): (&Arc<Key>, &mut History)| {
            history.end_rest();
            let work = &history.work;
            let needs = Needs {
                sms: key.sms?,
                active: work.active.mean().filter(|&mean| mean > 0.0)?.min(1.0),
                busy: work.mean(&work.busy),
                dram: work.mean(&work.dram),
                memory: work
                    .memory
                    .max()
                    .filter(|&bytes| bytes >= LEAST_MEMORY)
                    .map(|bytes| Bytes(bytes as u64)),
            };
            Some(Workload {
                key: key.clone(),
                rests_heavier: needs
                    .memory
                    .is_some_and(|own| history.memory_peak > Some(own.0 as f64)),
                is_mixed: history.holders.1,
                lead: history.lead.unwrap_or(0.0) / work.active.seconds(),
                needs,
                card: history.card.take(),
                memory_total: history.memory_total,
            })
        };
        Ok(histories.into_iter().filter_map(workload).collect())
    }
}

impl Sink for Workloads {
    fn reading(&mut self, reading: &mut Reading<'_>) -> Result<(), Rejection> {
        reading.device.check_length().map_err(Rejection::Line)?;
        self.lookup.turn_to(reading);
        let values =
            (BY..BY + self.by).map(|place| self.lookup.text(place, reading).unwrap_or("NA"));
        let mut names: Vec<&str> = values.collect();
        // Such as the time in which no job held the GPU.
        if names.contains(&"") {
            return Ok(());
        }
        names.extend(reading.device.names());
        let history = self.histories.entry(&names, reading.sms)?;
        if let Some(bytes) = reading.get(Metric::MemoryUsed) {
            history.memory_peak = Some(history.memory_peak.map_or(bytes, |peak| peak.max(bytes)));
        }
        let Some(active) = reading.active else {
            return Ok(());
        };
        // A file may come twice.
        let length = reading.window.map_or(10, |seconds| (seconds * 1e3) as u64);
        if reading.time.is_none_or(|time| {
            history
                .cover
                .take((time.millis().saturating_sub(length), time.millis()))
        }) {
            history.add(reading, active);
        }
        let (firsts, is_mixed) = &mut history.holders;
        *is_mixed |= self.lookup.number(OTHERS, reading) > Some(0.0);
        for (first, place) in firsts.iter_mut().zip([USER, JOB]) {
            if let Some(name) = self
                .lookup
                .text(place, reading)
                .filter(|name| !name.is_empty() && name != first)
            {
                *is_mixed |=
                    !std::mem::replace(first, name.into()).is_empty() || name.contains(',');
            }
        }
        if history.card.is_none() {
            history.card = self.lookup.text(NAME, reading).map(String::from);
        }
        let total = self
            .lookup
            .number(MEMORY_TOTAL, reading)
            .map(|bytes| Bytes(bytes as u64));
        history.memory_total = total
            .filter(|total| total.0 as f64 >= LEAST_MEMORY)
            .or(history.memory_total);
        Ok(())
    }

    fn problem(&mut self, problem: Problem) {
        problem.tell(&mut self.complaints);
    }
}
