//! What is kept of a reading. Any thread can make these, and only adding them up has an order.

use std::sync::Arc;

use gputools_core::gpu::Device;
use gputools_core::units::Time;
use gputools_core::{Error, Result};
use gputools_log::{Lookup, Metric, Reading, Rejection};

use super::Plan;
use crate::{Groups, Key};

/// The places of keys in the lookup. Those of the plan follow.
const NAME: usize = 0;
const PROCESSES: usize = 1;
const USER: usize = 2;
const POWER: usize = 3;
const OWN: usize = 4;

/// NaN stands for no value, which halves its size.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub time: Option<u64>,
    /// Its window; 0 if it has none.
    pub millis: u64,
    pub active: f64,
    pub memory: f64,
    /// `busy`, `tensor`, `dram` and `power`.
    pub means: [f32; 4],
    pub stream: u32,
    pub is_held: Option<bool>,
}

/// The readings that agree in their GPU and in all keys of the plan.
pub(super) struct Stream<'a>(pub &'a Key);

impl<'a> Stream<'a> {
    pub fn device(&self) -> Device<'a> {
        let [host, gpu, vgpu, uuid] = [0, 1, 2, 3].map(|place| self.0.name(place));
        Device {
            host,
            gpu,
            vgpu,
            uuid,
        }
    }

    pub fn card(&self) -> &'a str {
        self.0.name(4)
    }

    /// That of the plan's key at this place.
    pub fn value(&self, place: usize) -> &'a str {
        self.0.name(5 + place)
    }
}

/// The samples of part of the input.
pub struct Batch {
    lookup: Lookup,
    keys: usize,
    needs_time: bool,
    wants_means: bool,
    numbers: Groups<Option<u32>>,
    pub(super) streams: Vec<Arc<Key>>,
    pub(super) samples: Vec<Sample>,
}

impl Batch {
    pub fn new(plan: &Plan) -> Self {
        let own = ["name", "processes", "user", "power"];
        Self {
            lookup: Lookup::new(own.into_iter().chain(plan.keys())),
            keys: plan.keys().count(),
            needs_time: plan.since.or(plan.until).is_some() || plan.every.is_some(),
            wants_means: plan.wants_means,
            numbers: Groups::up_to(2_000_000),
            streams: Vec::new(),
            samples: Vec::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        const FEW: usize = 16;
        if self.needs_time && reading.time.is_none() {
            return Err(Rejection::Shared(Error::failed(
                "--every, --since and --until leave out readings that have no time",
            )));
        }
        reading.device.check_length().map_err(Rejection::Line)?;
        self.lookup.turn_to(reading);
        let (mut few, mut many, count) = ([""; FEW], Vec::new(), 5 + self.keys);
        let names = few.get_mut(..count).unwrap_or_else(|| {
            many.resize(count, "");
            &mut many
        });
        let lookup = &self.lookup;
        let values =
            (OWN..OWN + self.keys).map(|place| lookup.text(place, reading).unwrap_or("NA"));
        let card = lookup
            .text(NAME, reading)
            .filter(|_| reading.device.is_mig())
            .unwrap_or_default();
        for (name, text) in names.iter_mut().zip(
            reading
                .device
                .names()
                .into_iter()
                .chain([card])
                .chain(values),
        ) {
            *name = text;
        }
        let is_held = match lookup.number(PROCESSES, reading) {
            Some(count) => Some(count > 0.0),
            None => lookup.text(USER, reading).map(|user| !user.is_empty()),
        };
        let means = match self.wants_means {
            true => [
                reading.get(Metric::Busy),
                reading.get(Metric::Tensor),
                reading.get(Metric::Dram),
                lookup.number(POWER, reading),
            ],
            false => [None; 4],
        };
        let stream = self.number(names, reading.sms)?;
        self.samples.push(Sample {
            time: reading.time.map(Time::millis),
            millis: reading
                .window
                .map_or(0, |seconds| (seconds * 1e3 + 0.5) as u64),
            active: reading.active.unwrap_or(f64::NAN),
            memory: reading.get(Metric::MemoryUsed).unwrap_or(f64::NAN),
            means: means.map(|mean| mean.map_or(f32::NAN, |mean| mean as f32)),
            stream,
            is_held,
        });
        Ok(())
    }

    #[inline]
    fn number(&mut self, names: &[&str], sms: Option<u32>) -> Result<u32> {
        let (key, number) = self.numbers.keyed_entry(names, sms)?;
        Ok(*number.get_or_insert_with(|| {
            self.streams.push(key.clone());
            self.streams.len() as u32 - 1
        }))
    }

    pub(super) fn append(&mut self, other: Self) -> Result<()> {
        self.lookup.merge(&other.lookup);
        let number = |key: &Arc<Key>| self.number(&key.names().collect::<Vec<_>>(), key.sms);
        let numbers = other
            .streams
            .iter()
            .map(number)
            .collect::<Result<Vec<_>>>()?;
        let renumbered = |sample: Sample| {
            Some(Sample {
                stream: *numbers.get(sample.stream as usize)?,
                ..sample
            })
        };
        self.samples
            .extend(other.samples.into_iter().filter_map(renumbered));
        Ok(())
    }

    /// The plan's keys that no reading has had.
    pub(super) fn unseen(&self) -> impl Iterator<Item = &str> {
        self.lookup.unseen_from(OWN)
    }
}
