//! From readings to workloads, and what each needs.

use std::sync::Arc;

use gputools_core::gpu::Device;
use gputools_core::os::Complaints;
use gputools_core::record::Value;
use gputools_core::units::{Bytes, Time};
use gputools_core::{Error, Result};
use gputools_log::{Lookup, Metric, Problem, Reading, Rejection, Sink};
use gputools_stats::fleet::Cover;
use gputools_stats::{Groups, Key};

use crate::estimate::Needs;
use crate::history::History;

/// No context is so small: another program has written MiB.
const LEAST_MEMORY: f64 = 1e6;

/// A shorter idle start may be one of the workload's own pauses.
const LONG_LEAD: f64 = 0.2;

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
    pub is_shuffled: bool,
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
struct Seen {
    history: History,
    cover: Cover,
    /// The time of the last reading, if that counted.
    latest: Option<u64>,
    /// Of all readings, also those of rests; and of those that are known to be a holder's own.
    memory_peak: Option<f64>,
    own_memory_peak: Option<f64>,
    /// The first user and job, and whether there have been others.
    holders: ([String; 2], bool),
    card: Option<String>,
    memory_total: Option<Bytes>,
}

fn greater(peak: Option<f64>, other: Option<f64>) -> Option<f64> {
    if other > peak { other } else { peak }
}

pub struct Workloads {
    by: usize,
    lookup: Lookup,
    seen: Groups<Seen>,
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
            seen: Groups::default(),
            complaints: Complaints::default(),
        }
    }

    /// Those that did any work, in order.
    pub fn finish(mut self) -> Result<Vec<Workload>> {
        self.complaints.finish();
        let all = self.seen.sorted();
        if let Some(key) = self
            .lookup
            .unseen_from(BY)
            .next()
            .filter(|_| !all.is_empty())
        {
            return Err(Error::usage(format!(
                "--by '{key}': no such key in the input"
            )));
        }
        let workload = |(key, seen): (&Arc<Key>, &mut Seen)| {
            let (work, is_mixed) = (seen.history.finish()?, seen.holders.1);
            let bytes = |peak: Option<f64>| {
                peak.filter(|&bytes| bytes >= LEAST_MEMORY)
                    .map(|bytes| Bytes(bytes as u64))
            };
            let memory = bytes(greater(
                work.memory,
                seen.own_memory_peak.filter(|_| !is_mixed),
            ));
            let needs = Needs {
                sms: key.sms?,
                active: work.active,
                busy: work.busy,
                dram: work.dram,
                memory,
                doubtful_memory: bytes(seen.memory_peak)
                    .filter(|&peak| memory.is_some_and(|own| peak > own)),
                lead: Some(work.lead).filter(|&lead| lead > LONG_LEAD),
            };
            Some(Workload {
                key: key.clone(),
                is_shuffled: work.is_shuffled,
                card: seen.card.take(),
                memory_total: seen.memory_total,
                needs,
                is_mixed,
            })
        };
        Ok(all.into_iter().filter_map(workload).collect())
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
        let seen = self.seen.entry(&names, reading.sms)?;
        // sm-time writes `others` beside the command's own memory.
        let others = self.lookup.number(OTHERS, reading);
        let ((firsts, is_mixed), mut is_own) = (&mut seen.holders, others.is_some());
        *is_mixed |= others > Some(0.0);
        for (first, place) in firsts.iter_mut().zip([USER, JOB]) {
            let name = self.lookup.text(place, reading).unwrap_or_default();
            is_own |= !name.is_empty();
            if !name.is_empty() && name != first {
                *is_mixed |=
                    !std::mem::replace(first, name.into()).is_empty() || name.contains(',');
            }
        }
        let memory = reading.get(Metric::MemoryUsed);
        seen.memory_peak = greater(seen.memory_peak, memory);
        seen.own_memory_peak = greater(seen.own_memory_peak, memory.filter(|_| is_own));
        let Some(active) = reading.active else {
            return Ok(());
        };
        // A file may come twice.
        let length = reading.window.map_or(10, |seconds| (seconds * 1e3) as u64);
        let is_new = reading.time.map(Time::millis).is_none_or(|time| {
            // Under a coarse clock, several readings on end have one time.
            let goes_on = reading.window.is_none() && seen.latest == Some(time);
            let is_new = goes_on || seen.cover.take((time.saturating_sub(length), time));
            seen.latest = is_new.then_some(time);
            is_new
        });
        if is_new {
            seen.history.add(reading, active);
        }
        if seen.card.is_none() {
            seen.card = self.lookup.text(NAME, reading).map(String::from);
        }
        let total = self
            .lookup
            .number(MEMORY_TOTAL, reading)
            .map(|bytes| Bytes(bytes as u64));
        seen.memory_total = total
            .filter(|total| total.0 as f64 >= LEAST_MEMORY)
            .or(seen.memory_total);
        Ok(())
    }

    fn problem(&mut self, problem: Problem) {
        problem.tell(&mut self.complaints);
    }
}
