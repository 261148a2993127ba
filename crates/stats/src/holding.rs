//! The time in which GPUs were held, and what it cost.

use crate::meaning::Sample;

/// A share is counted in so many parts. Sums are whole numbers, so that their order does not matter.
const PARTS: u64 = 1_000_000;

/// Each sum is in the unit of the time that is added.
#[derive(Clone, Default)]
pub(crate) struct Holding {
    pub all: Sum,
    pub idle: Sum,
    pub unopened: Sum,
    pub unused: Sum,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Sum {
    /// Time, times the parts of it that count.
    time: u128,
    /// The same, times the price in millionths.
    cost: u128,
}

impl Sum {
    #[inline]
    fn add(&mut self, time: u128, parts: u64, price: Option<u64>) {
        let time = time * u128::from(parts);
        let cost = price.map_or(0, |price| time.saturating_mul(price.into()));
        self.merge(Self { time, cost });
    }

    #[inline]
    fn merge(&mut self, other: Self) {
        self.time = self.time.saturating_add(other.time);
        self.cost = self.cost.saturating_add(other.cost);
    }

    pub fn time(self) -> f64 {
        self.time as f64 / PARTS as f64
    }

    pub fn cost(self) -> f64 {
        self.cost as f64 / PARTS as f64 / 1e6
    }
}

impl Holding {
    /// The sample must be of a held GPU.
    #[inline]
    pub fn add(&mut self, sample: &Sample, time: u128) {
        self.all.add(time, PARTS, sample.price);
        if sample.is_idle == Some(true) {
            self.idle.add(time, PARTS, sample.price);
        }
        if sample.is_unopened == Some(true) {
            self.unopened.add(time, PARTS, sample.price);
        }
        // Utilization is never below SM activity, so with it the unused time is a least value.
        if let Some(used) = sample.active.or(sample.busy) {
            let parts = ((1.0 - used) * PARTS as f64 + 0.5) as u32;
            self.unused.add(time, parts.into(), sample.price);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.all.merge(other.all);
        self.idle.merge(other.idle);
        self.unopened.merge(other.unopened);
        self.unused.merge(other.unused);
    }
}
