//! One metric over time, in memory that does not grow with its readings.

use serde::{Deserialize, Serialize};

/// Sums are of whole billionths, so that their order does not matter.
const PARTS: f64 = 1e9;
/// Percentiles are within half a bin: 0.125 SM.
const BINS_PER_SM: f64 = 4.0;

/// A fraction, as its numerator and its denominator.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Part(pub u64, pub u64);

impl Part {
    pub const WHOLE: Self = Self(1, 1);

    pub fn of(self, sum: u128) -> u128 {
        let (numerator, denominator) = (u128::from(self.0), u128::from(self.1.max(1)));
        sum / denominator * numerator + sum % denominator * numerator / denominator
    }

    /// Rounded up, so that no time becomes none.
    pub fn of_millis(self, millis: u64) -> u64 {
        millis - Self(self.1 - self.0, self.1).of(millis.into()) as u64
    }
}

/// The sum and the range of values that each held for some milliseconds. No value may be negative.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Series {
    millis: u64,
    sum: u128,
    /// The least and the greatest value, once `millis` is above 0.
    min: f64,
    max: f64,
}

/// Makes `range` include `other`.
#[inline]
pub(crate) fn widen<T: PartialOrd + Copy>(range: &mut Option<(T, T)>, other: Option<(T, T)>) {
    if let Some((low, high)) = other {
        let range = range.get_or_insert((low, high));
        range.0 = if low < range.0 { low } else { range.0 };
        range.1 = if high > range.1 { high } else { range.1 };
    }
}

impl Series {
    #[inline]
    pub fn add(&mut self, value: f64, millis: u64) {
        // The narrow conversion is several times as fast.
        let parts = match value * PARTS + 0.5 {
            parts @ ..9e18 => u128::from((parts as i64).unsigned_abs()),
            parts => parts as u128,
        };
        self.merge(&Self {
            millis,
            sum: parts.saturating_mul(millis.into()),
            min: value,
            max: value,
        });
    }

    #[inline]
    pub fn add_any(&mut self, value: Option<f64>, millis: u64) {
        if let Some(value) = value {
            self.add(value, millis);
        }
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        if self.millis == 0 || other.millis > 0 && other.min < self.min {
            self.min = other.min;
        }
        if other.max > self.max {
            self.max = other.max;
        }
        self.millis = self.millis.saturating_add(other.millis);
        self.sum = self.sum.saturating_add(other.sum);
    }

    /// Keeps a part of the time, and so the same mean.
    pub(crate) fn divide(&mut self, part: Part) {
        let millis = part.of_millis(self.millis);
        (self.sum, self.millis) = (Part(millis, self.millis).of(self.sum), millis);
    }

    fn range(&self) -> Option<(f64, f64)> {
        (self.millis > 0).then_some((self.min, self.max))
    }

    pub(crate) fn millis(&self) -> u64 {
        self.millis
    }

    pub fn seconds(&self) -> f64 {
        self.millis as f64 / 1e3
    }

    pub fn mean(&self) -> Option<f64> {
        let mean = self.sum as f64 / self.millis as f64 / PARTS;
        self.range().map(|(min, max)| mean.max(min).min(max))
    }

    pub fn max(&self) -> Option<f64> {
        self.range().map(|(_, max)| max)
    }

    /// The sum of values times their hours.
    pub fn hours(&self) -> Option<f64> {
        self.range().map(|_| self.sum as f64 / PARTS / 3.6e6)
    }
}

/// A [`Series`] of SMs that has percentiles too.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Histogram {
    pub series: Series,
    /// The bins that are in use, in order.
    bins: Vec<Bin>,
}

/// It has no padding, as each of thousands of GPUs may have hundreds.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[repr(C, packed(4))]
struct Bin {
    number: u32,
    millis: u64,
}

impl Histogram {
    #[inline]
    pub fn add(&mut self, sms: f64, millis: u64) {
        self.series.add(sms, millis);
        self.count((sms * BINS_PER_SM + 0.5) as u32, millis);
    }

    #[inline]
    fn count(&mut self, number: u32, millis: u64) {
        // Once a run of bins is full, a bin's place follows from its number.
        let guess = number.wrapping_sub(self.bins.first().map_or(0, |first| first.number)) as usize;
        let place = match self.bins.get(guess) {
            Some(found) if found.number == number => guess,
            _ => self
                .bins
                .binary_search_by_key(&number, |bin| bin.number)
                .unwrap_or_else(|place| {
                    self.bins.insert(place, Bin { number, millis: 0 });
                    place
                }),
        };
        if let Some(bin) = self.bins.get_mut(place) {
            bin.millis = bin.millis.saturating_add(millis);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.series.merge(&other.series);
        if self.bins.is_empty() {
            return self.bins.clone_from(&other.bins);
        }
        other
            .bins
            .iter()
            .for_each(|bin| self.count(bin.number, bin.millis));
    }

    pub(crate) fn divide(&mut self, part: Part) {
        self.series.divide(part);
        // Rounding the running sum keeps the total that of the series.
        let mut below = 0;
        for bin in &mut self.bins {
            let before = part.of_millis(below);
            below = below.saturating_add(bin.millis);
            bin.millis = part.of_millis(below) - before;
        }
    }

    /// By nearest rank: the least value at or below which lies `percent` of the time.
    pub fn percentile(&self, percent: u8) -> Option<f64> {
        let (rank, mut below) = (u128::from(self.series.millis) * u128::from(percent), 0);
        let bin = self.bins.iter().find(|bin| {
            below += u128::from(bin.millis) * 100;
            below >= rank
        })?;
        let (min, max) = self.series.range()?;
        Some((f64::from(bin.number) / BINS_PER_SM).max(min).min(max))
    }

    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        self.bins.capacity() * size_of::<Bin>()
    }
}
