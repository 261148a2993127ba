//! The figures of many readings, in memory that does not grow with their number.

use gputools_core::units::Time;

use crate::reading::Reading;

/// Percentiles are read from a histogram, and so are within half a bin: 0.125 SM.
const BINS_PER_SM: f64 = 4.0;

#[derive(Default)]
pub struct Stats {
    /// The first and the last time.
    pub span: Option<(Time, Time)>,
    pub samples: u64,
    pub missing: u64,
    /// The least and the greatest value.
    range: Option<(f64, f64)>,
    /// Of values times their weights, which are windows in milliseconds.
    sum: f64,
    any_without_window: bool,
    /// The bins that are in use, in order, and the weight in each.
    bins: Vec<u32>,
    weights: Vec<u64>,
}

fn widen<T: PartialOrd + Copy>(range: &mut Option<(T, T)>, (low, high): (T, T)) {
    let range = range.get_or_insert((low, high));
    range.0 = if low < range.0 { low } else { range.0 };
    range.1 = if high > range.1 { high } else { range.1 };
}

impl Stats {
    #[inline]
    pub fn add(&mut self, reading: &Reading<'_>) {
        if let Some(time) = reading.time {
            widen(&mut self.span, (time, time));
        }
        let Some(value) = reading.effective() else {
            self.missing += 1;
            return;
        };
        let weight = (reading.window.unwrap_or(1.0) * 1000.0 + 0.5) as u64;
        self.samples += 1;
        self.sum += value * weight as f64;
        self.any_without_window |= reading.window.is_none();
        widen(&mut self.range, (value, value));
        self.count((value * BINS_PER_SM + 0.5) as u32, weight);
    }

    #[inline]
    fn count(&mut self, bin: u32, weight: u64) {
        // Once a run of bins is full, a bin's place follows from its number.
        let guess = bin.wrapping_sub(self.bins.first().copied().unwrap_or(0)) as usize;
        let place = match self.bins.get(guess) {
            Some(&found) if found == bin => guess,
            _ => self.bins.binary_search(&bin).unwrap_or_else(|place| {
                self.bins.insert(place, bin);
                self.weights.insert(place, 0);
                place
            }),
        };
        if let Some(total) = self.weights.get_mut(place) {
            *total = total.saturating_add(weight);
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.span.inspect(|&span| widen(&mut self.span, span));
        other.range.inspect(|&range| widen(&mut self.range, range));
        self.samples += other.samples;
        self.missing += other.missing;
        self.sum += other.sum;
        self.any_without_window |= other.any_without_window;
        for (bin, weight) in other.bins.into_iter().zip(other.weights) {
            self.count(bin, weight);
        }
    }

    /// The memory that it takes, roughly.
    #[inline]
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.bins.capacity() * 4 + self.weights.capacity() * 8
    }

    fn weight(&self) -> u128 {
        self.weights.iter().copied().map(u128::from).sum()
    }

    pub fn mean(&self) -> Option<f64> {
        self.range.map(|_| self.sum / self.weight() as f64)
    }

    pub fn max(&self) -> Option<f64> {
        self.range.map(|(_, max)| max)
    }

    /// By nearest rank: the least value at or below which lies `percent` of the weight.
    pub fn percentile(&self, percent: u8) -> Option<f64> {
        let (rank, mut below) = (self.weight() * u128::from(percent), 0);
        let place = self.weights.iter().position(|&weight| {
            below += u128::from(weight) * 100;
            below >= rank
        })?;
        let (min, max) = self.range?;
        Some(
            (f64::from(*self.bins.get(place)?) / BINS_PER_SM)
                .max(min)
                .min(max),
        )
    }

    /// `None` unless every reading says how long it covers.
    pub fn sm_hours(&self) -> Option<f64> {
        self.range
            .filter(|_| !self.any_without_window)
            .map(|_| self.sum / 3_600_000.0)
    }
}
