//! Takes from each reading what the stage needs. Any thread can do that, for any part of the input.

use std::sync::Arc;

use gputools_core::text::is_same;
use gputools_core::units::Time;
use gputools_core::{Error, Result};
use gputools_log::{Finder, Metric, Reading, Rejection};

use super::sample::{Sample, is_held, is_unopened, window_millis};
use super::selection::{Means, Selection};
use crate::groups::{Groups, Key};

/// A stream is the readings that agree in their GPU and in the selection's keys. Its key begins with
/// the GPU's host, number, vGPU, UUID and `slurmjobid`. A MIG device's model follows, and then the values.
pub(super) const GPU_NAMES: usize = 5;
pub(super) const MODEL: usize = GPU_NAMES;
pub(super) const FIRST_VALUE: usize = MODEL + 1;

/// A number that may be missing, in four bytes: so many parts, of which `PARTS` make one.
#[derive(Clone, Copy, PartialEq)]
struct Fixed<const PARTS: u32>(u32);

impl<const PARTS: u32> Fixed<PARTS> {
    const NONE: Self = Self(u32::MAX);

    #[inline]
    fn new(value: Option<f64>) -> Self {
        Self(value.map_or(u32::MAX, |value| (value * f64::from(PARTS) + 0.5) as u32))
    }

    #[inline]
    fn get(self) -> Option<f64> {
        (self.0 != u32::MAX).then(|| f64::from(self.0) / f64::from(PARTS))
    }
}

type Billionths = Fixed<1_000_000_000>;

/// A reading in few bytes, as a million of them may wait in memory.
#[derive(Clone, Copy)]
pub(crate) struct Packed {
    /// `u64::MAX` if it has none.
    time: u64,
    /// In milliseconds; 0 if it has none.
    pub window: u64,
    /// Each is NaN if it has none.
    memory_used: f64,
    memory_total: f64,
    active: Billionths,
    busy: Billionths,
    tensor: Billionths,
    dram: Billionths,
    /// Of a MIG device, this is its card's.
    power: Fixed<1000>,
    pub stream: u32,
    is_held: Option<bool>,
    is_unopened: Option<bool>,
    pub is_exported: bool,
    /// Whether the GPU's reading before it in the input had the same time.
    pub continues: bool,
}

impl Packed {
    #[inline]
    pub fn time(&self) -> Option<u64> {
        Some(self.time).filter(|&time| time != u64::MAX)
    }

    #[inline]
    pub fn is_held(&self) -> bool {
        self.is_held == Some(true)
    }

    #[inline]
    pub fn has_value(&self) -> bool {
        self.active.get().or(self.busy.get()).is_some()
    }

    /// Whether both have a value, and these differ.
    pub fn contradicts(&self, other: &Self) -> bool {
        let both = |own: Billionths, other: Billionths| own.get().zip(other.get());
        let values = both(self.active, other.active).or(both(self.busy, other.busy));
        values.is_some_and(|(own, other)| own != other)
    }

    #[inline(always)]
    pub fn unpack(&self) -> Sample {
        Sample {
            active: self.active.get(),
            busy: self.busy.get(),
            tensor: self.tensor.get(),
            dram: self.dram.get(),
            memory_used: Some(self.memory_used).filter(|bytes| !bytes.is_nan()),
            memory_total: Some(self.memory_total).filter(|bytes| !bytes.is_nan()),
            power: self.power.get(),
            is_held: self.is_held,
            is_unopened: self.is_unopened,
            ..Sample::default()
        }
    }
}

/// Which of the wanted keys the readings of one kind have. Most logs have few, and the others then cost no time.
#[derive(Default)]
struct Present {
    /// The kind of reading, and whether it is an exporter's.
    kind: Option<(u64, bool)>,
    /// The positions of those among the selection's keys.
    keys: Vec<usize>,
    has_holders: bool,
    has_card_power: bool,
    /// Whether they have a model or a `slurmjobid`, which may be part of a GPU's name.
    has_more_names: bool,
}

/// What is known of a stream, to find it again with no hash.
#[derive(Clone, Copy, Default)]
struct Trail {
    /// The stream that came after it the last time.
    successor: u32,
    /// The kind of its latest reading.
    kind: Option<(u64, bool)>,
}

/// The readings of one part of the input.
pub struct Batch {
    needs_time: bool,
    wants_means: bool,
    wants_all_means: bool,
    model: Finder,
    numbering_job: Finder,
    card_power: Finder,
    processes: Finder,
    allocated: Finder,
    holder_names: [Finder; 3],
    /// One for each of the selection's keys.
    pub(super) keys: Vec<Finder>,
    present: Present,
    stream_numbers: Groups<Option<u32>>,
    pub(super) streams: Vec<Arc<Key>>,
    /// One for each stream.
    trails: Vec<Trail>,
    /// The stream of the latest reading.
    latest: u32,
    pub(super) readings: Vec<Packed>,
}

impl Batch {
    pub(crate) fn of(selection: &Selection) -> Self {
        Self {
            needs_time: selection.needs_time,
            wants_means: selection.means != Means::None,
            wants_all_means: selection.means == Means::All,
            model: Finder::new("name"),
            numbering_job: Finder::new("slurmjobid"),
            card_power: Finder::new("card_power"),
            processes: Finder::new("processes"),
            allocated: Finder::new("allocated"),
            holder_names: ["user", "job", "pod"].map(Finder::new),
            keys: selection.keys.iter().map(|key| Finder::new(key)).collect(),
            present: Present::default(),
            stream_numbers: Groups::up_to(2_000_000),
            streams: Vec::new(),
            trails: Vec::new(),
            latest: 0,
            readings: Vec::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        let packed = self.pack(reading)?;
        self.readings.push(packed);
        Ok(())
    }

    #[inline]
    pub(super) fn pack(&mut self, reading: &Reading<'_>) -> Result<Packed, Rejection> {
        if self.needs_time && reading.time.is_none() {
            return Err(Rejection::Shared(Error::failed(
                "--every, --since and --until leave out readings that have no time",
            )));
        }
        reading.device.check_length().map_err(Rejection::Line)?;
        if self.present.kind != Some((reading.kind(), reading.is_exported())) {
            self.find_keys(reading);
        }
        let mut packed = Packed {
            stream: self.stream_of(reading)?,
            time: reading.time.map_or(u64::MAX, Time::millis),
            window: window_millis(reading).unwrap_or(0),
            active: Fixed::new(reading.active),
            memory_used: f64::NAN,
            memory_total: f64::NAN,
            busy: Fixed::NONE,
            tensor: Fixed::NONE,
            dram: Fixed::NONE,
            power: Fixed::NONE,
            is_held: None,
            is_unopened: None,
            is_exported: reading.is_exported(),
            continues: false,
        };
        if reading.may_have_metrics() {
            self.pack_metrics(reading, &mut packed);
        }
        if self.wants_means && self.present.has_card_power && packed.power == Fixed::NONE {
            packed.power = Fixed::new(self.card_power.number(reading));
        }
        if self.present.has_holders {
            let processes = self.processes.number(reading);
            let allocated = self.allocated.number(reading);
            let names = self.holder_names.iter_mut();
            packed.is_held = is_held(
                processes,
                allocated,
                names.filter_map(|name| name.text(reading)),
            );
            packed.is_unopened = is_unopened(processes, allocated);
        }
        Ok(packed)
    }

    #[inline]
    fn pack_metrics(&self, reading: &Reading<'_>, packed: &mut Packed) {
        packed.memory_used = reading.get(Metric::MemoryUsed).unwrap_or(f64::NAN);
        if self.wants_means || reading.active.is_none() {
            packed.busy = Fixed::new(reading.get(Metric::Busy));
        }
        if self.wants_means {
            packed.power = Fixed::new(reading.get(Metric::Power));
        }
        if self.wants_all_means {
            packed.memory_total = reading.get(Metric::MemoryTotal).unwrap_or(f64::NAN);
            packed.tensor = Fixed::new(reading.get(Metric::Tensor));
            packed.dram = Fixed::new(reading.get(Metric::Dram));
        }
    }

    #[cold]
    fn find_keys(&mut self, reading: &Reading<'_>) {
        let keys = self.keys.iter_mut().enumerate();
        let counts = [&mut self.processes, &mut self.allocated];
        self.present = Present {
            kind: Some((reading.kind(), reading.is_exported())),
            keys: keys
                .filter_map(|(position, key)| key.is_in(reading).then_some(position))
                .collect(),
            has_card_power: self.card_power.is_in(reading),
            has_more_names: self.model.is_in(reading) || self.numbering_job.is_in(reading),
            has_holders: (self.holder_names.iter_mut().chain(counts)).any(|key| key.is_in(reading)),
        };
    }

    #[inline]
    fn stream_of(&mut self, reading: &Reading<'_>) -> Result<u32> {
        let device = &reading.device;
        let has_more = self.present.has_more_names;
        let job = (has_more && device.uuid.is_empty()).then(|| self.numbering_job.text(reading));
        let model = (has_more && device.is_mig()).then(|| self.model.text(reading));
        let [job, model] = [job, model].map(|name| name.flatten().unwrap_or_default());
        let first = [
            device.host,
            device.gpu,
            device.vgpu,
            device.uuid,
            job,
            model,
        ];
        let value = |key: &mut Finder| key.text(reading).unwrap_or_else(|| key.stand_in(reading));

        // GPUs mostly come in the same order, and a comparison costs less than a hash.
        let trail = |stream: u32| {
            self.trails
                .get(stream as usize)
                .copied()
                .unwrap_or_default()
        };
        let guess = trail(self.latest).successor;
        if let Some(key) = self.streams.get(guess as usize)
            && trail(guess).kind == self.present.kind
            && key.sms == reading.sms
            && key.names().zip(first).all(|(own, name)| is_same(own, name))
            && self.present.keys.iter().all(|&position| {
                let found = self.keys.get_mut(position).map(value);
                found.is_some_and(|found| is_same(key.name(FIRST_VALUE + position), found))
            })
        {
            self.latest = guess;
            return Ok(guess);
        }
        let names: Vec<_> = first
            .into_iter()
            .chain(self.keys.iter_mut().map(value))
            .collect();
        let number = self.stream_number(&names, reading.sms)?;
        if let Some(trail) = self.trails.get_mut(self.latest as usize) {
            trail.successor = number;
        }
        if let Some(trail) = self.trails.get_mut(number as usize) {
            trail.kind = self.present.kind;
        }
        self.latest = number;
        Ok(number)
    }

    pub(super) fn stream_number(&mut self, names: &[&str], sms: Option<u32>) -> Result<u32> {
        let (key, number) = self.stream_numbers.keyed_entry(names, sms)?;
        Ok(*number.get_or_insert_with(|| {
            self.streams.push(key.clone());
            self.trails.push(Trail::default());
            self.streams.len() as u32 - 1
        }))
    }
}
