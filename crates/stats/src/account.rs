//! The sums of many readings, weighted by time. Every tool's figures come from here.

use gputools_core::{Key, Keys, Reading, Role};
use serde::{Deserialize, Serialize};

use crate::gpu_time::{GpuTime, Terms};
use crate::meaning::{Extent, Span};
use crate::series::{Histogram, Part, Series, widen};

/// A sum over time is given only if this much of that time has its metric.
const LEAST_COVER: f64 = 0.95;
/// The figures that have a series of their own. `active` is summed as busy SMs, `stalled` and `video` go into the GPU time,
/// and each MIG device repeats its card's power.
const SUMMED: Keys = Keys::in_roles(&[Role::Counter, Role::Sensor]).without(Keys::of(&[
    Key::Active,
    Key::Stalled,
    Key::Video,
    Key::Throttle,
    Key::CardPower,
]));

/// Each mean is of the time that has its metric.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Account {
    pub time: GpuTime,
    /// The busy SMs.
    pub effective: Histogram,
    /// The SM-milliseconds on offer, and the GPU time, in the time that has SM activity.
    offered: u128,
    with_sms: u128,
    /// A series for each of `keys`, in their order.
    keys: Keys,
    series: Vec<Series>,
    /// The milliseconds of all readings that count, and of those that have a card's power.
    millis: u64,
    with_card_power: u64,
    /// Whether any reading has had a size of memory that could not be read.
    hides_memory_peak: bool,
    span: Option<Span>,
    /// The times of its first and its last reading.
    times: Option<Span>,
    /// How many readings have had SM activity, and how many have not.
    pub samples: u64,
    pub missing: u64,
}

impl Account {
    /// A repeat can only raise the peak of memory. A reading outside the chosen time does nothing.
    #[inline]
    pub fn add(&mut self, reading: &Reading, extent: Extent, terms: &Terms) {
        match (extent, reading.get(Key::MemoryUsed)) {
            (Extent::Repeat, Some(bytes)) => return self.add_figure(Key::MemoryUsed, bytes, 0),
            (Extent::Repeat | Extent::Outside, _) => return,
            _ => {}
        }
        self.hides_memory_peak |= reading.hides_memory_peak;
        widen(
            &mut self.times,
            reading.time.map(|time| (time.millis(), time.millis())),
        );
        let Some(millis) = extent.millis() else {
            self.missing += 1;
            return;
        };
        self.time.add(reading, extent, millis, terms);
        widen(&mut self.span, extent.span());
        self.millis = self.millis.saturating_add(millis);
        match reading.effective().zip(reading.sms) {
            Some((effective, sms)) => {
                self.samples += 1;
                self.effective.add(effective, millis);
                self.offered += u128::from(millis) * u128::from(sms);
                self.with_sms += u128::from(millis) * u128::from(terms.share);
            }
            None => self.missing += 1,
        }
        if reading.known().has(Key::CardPower) {
            self.with_card_power = self.with_card_power.saturating_add(millis);
        }
        if !(reading.known() & SUMMED).is_empty() {
            self.make_series(reading.known() & SUMMED);
            for (key, series) in self.keys.iter().zip(&mut self.series) {
                series.add_any(reading.get(key).filter(|_| key != Key::CardPower), millis);
            }
        }
    }

    pub(crate) fn add_figure(&mut self, key: Key, value: f64, millis: u64) {
        let mut series = Series::default();
        series.add(value, millis);
        self.merge_series(key, &series);
    }

    /// Whether it has had no reading, or only repeats.
    pub fn is_empty(&self) -> bool {
        self.samples + self.missing == 0
    }

    #[inline]
    fn make_series(&mut self, keys: Keys) {
        for key in keys.without(self.keys).iter() {
            self.keys = self.keys.with(key);
            self.series.reserve_exact(1);
            self.series.insert(
                self.keys.iter().take_while(|&other| other != key).count(),
                Series::default(),
            );
        }
    }

    fn merge_series(&mut self, key: Key, other: &Series) {
        self.make_series(Keys::default().with(key));
        if let Some((_, series)) = self
            .keys
            .iter()
            .zip(&mut self.series)
            .find(|(own, _)| *own == key)
        {
            series.merge(other);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.time.merge(&other.time);
        self.effective.merge(&other.effective);
        self.offered += other.offered;
        self.with_sms += other.with_sms;
        for (key, series) in other.keys.iter().zip(&other.series) {
            self.merge_series(key, series);
        }
        self.millis = self.millis.saturating_add(other.millis);
        self.with_card_power = self.with_card_power.saturating_add(other.with_card_power);
        self.hides_memory_peak |= other.hides_memory_peak;
        widen(&mut self.span, other.span);
        widen(&mut self.times, other.times);
        self.samples += other.samples;
        self.missing += other.missing;
    }

    /// Keeps a part of the time and of each sum over it, but not of the costs. Means and peaks stay.
    pub(crate) fn divide_time(&mut self, part: Part) {
        self.time.divide_time(part);
        let whole = self.effective.series.millis();
        self.effective.divide(part);
        self.offered = Part(self.effective.series.millis(), whole).of(self.offered);
        self.with_sms = part.of(self.with_sms);
        self.series
            .iter_mut()
            .for_each(|series| series.divide(part));
        self.millis = part.of_millis(self.millis);
        self.with_card_power = part.of_millis(self.with_card_power);
    }

    /// The series of a figure other than `active`.
    pub fn of(&self, key: Key) -> Series {
        let found =
            self.keys.iter().zip(&self.series).find(|(own, _)| {
                *own == key && !(key == Key::MemoryUsed && self.hides_memory_peak)
            });
        found.map_or_else(Series::default, |(_, series)| *series)
    }

    /// The time of all readings that count, in which one of unknown length counts as a second.
    pub fn seconds(&self) -> f64 {
        self.millis as f64 / 1e3
    }

    /// From the start of its first reading that counts to the end of its last.
    pub fn span(&self) -> Option<Span> {
        self.span
    }

    /// The times of its first and its last reading, also of those that are outages.
    pub fn times(&self) -> Option<Span> {
        self.times
    }

    /// How many SMs a GPU had, on average.
    pub fn sms(&self) -> Option<f64> {
        (self.offered > 0).then(|| self.offered as f64 / 1e3 / self.effective.series.seconds())
    }

    pub fn sm_hours(&self) -> Option<f64> {
        self.effective
            .series
            .hours()
            .filter(|_| self.time.is_timed())
    }

    /// The fraction of its time that has SM activity.
    pub fn sm_coverage(&self) -> Option<f64> {
        self.time.fraction(self.with_sms)
    }

    /// The fraction of the SM-hours on offer that had work.
    pub fn active(&self) -> Option<f64> {
        Some(self.effective.series.hours()? * 3.6e6 / self.offered as f64)
    }

    pub fn memory_peak(&self) -> Option<u64> {
        self.of(Key::MemoryUsed).max().map(|bytes| bytes as u64)
    }

    /// Whether some of its time has power, but too little for a sum.
    pub(crate) fn has_too_little_power(&self, with_cards: bool) -> bool {
        let known = self.of(Key::Power).seconds()
            + if with_cards {
                self.with_card_power as f64 / 1e3
            } else {
                0.0
            };
        known > 0.0 && known < LEAST_COVER * self.seconds()
    }

    /// `with_cards` says that the account has all devices of its cards in MIG mode, so that their power counts.
    pub(crate) fn joules(&self, with_cards: bool) -> Option<f64> {
        let cards = self.of(Key::CardPower).hours().filter(|_| with_cards);
        let watt_hours = self
            .of(Key::Power)
            .hours()
            .into_iter()
            .chain(cards)
            .reduce(|a, b| a + b)?;
        (self.time.is_timed() && !self.has_too_little_power(with_cards))
            .then_some(watt_hours * 3600.0)
    }

    /// The memory that it takes, roughly.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.effective.heap_bytes()
            + self.series.capacity() * size_of::<Series>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(random: &mut fastrand::Rng) -> (Reading, Terms) {
        let mut reading = Reading::default();
        for key in [
            Key::Active,
            Key::Dram,
            Key::MemoryUsed,
            Key::Processes,
            Key::Allocated,
        ] {
            reading.set(
                key,
                (random.u8(..5) > 0).then(|| random.f64().powi(4) * f64::from(random.bool())),
            );
        }
        reading.set(Key::Busy, Some(random.f64()));
        reading.set(Key::Power, Some(700.0 * random.f64()));
        reading.sms = Some(random.u32(1..200));
        let (share, price) = (random.u32(1..1_000_000), Some(random.u64(..9_000_000)));
        (
            reading,
            Terms {
                share,
                price,
                ..Terms::default()
            },
        )
    }

    fn figures(account: &Account) -> [Option<f64>; 16] {
        [
            account.time.gpu_hours(),
            account.time.idle_hours(),
            account.time.held_idle_hours(),
            account.time.held_hours(),
            account.time.unused_hours(),
            account.time.unopened_hours(),
            account.time.cost(),
            account.time.unused_cost(),
            account.sm_hours(),
            account.sm_coverage(),
            account.active(),
            account.effective.percentile(95),
            account.of(Key::Busy).mean(),
            account.of(Key::Dram).mean(),
            account.joules(false),
            account.of(Key::MemoryUsed).max(),
        ]
    }

    #[test]
    fn neither_order_nor_splitting_nor_merging_changes_a_figure() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut whole, mut pieces) = (Account::default(), Vec::new());
            for _ in 0..random.usize(1..50) {
                let ((reading, terms), millis) = (reading(&mut random), random.u64(2..100_000));
                whole.add(&reading, Extent::Undated(millis), &terms);
                let first = random.u64(1..millis);
                pieces.extend([(reading, terms, first), (reading, terms, millis - first)]);
            }
            random.shuffle(&mut pieces);
            let mut parts = [Account::default(), Account::default()];
            for (reading, terms, millis) in pieces {
                parts[random.usize(..2)].add(&reading, Extent::Undated(millis), &terms);
            }
            let [mut merged, other] = parts;
            merged.merge(&other);
            assert_eq!(figures(&whole), figures(&merged));
        }
    }
}
