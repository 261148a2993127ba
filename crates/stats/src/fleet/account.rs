//! Where the time of some GPUs went.

use super::sample::Sample;
use crate::{Histogram, Series};

const HOUR: f64 = 3.6e6;

/// A MIG device's time counts as its share of the card's.
#[derive(Clone, Default)]
pub struct Account {
    effective: Histogram,
    /// In milliseconds: of SMs, and of GPUs.
    offered: f64,
    covered: f64,
    idle: f64,
    /// `None` unless some reading tells of holders.
    held_idle: Option<f64>,
    /// As [`Sample::means`], or empty.
    means: Vec<Series>,
    memory_peak: Option<f64>,
    /// Some reading has neither a time nor a window.
    is_untimed: bool,
    /// Beside readings of a known length, a GPU's only one may pass for a second.
    has_timed: bool,
}

/// A sample, or the part of it that lies in one period.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub sample: &'a Sample,
    pub sms: f64,
    pub share: f64,
    pub is_idle: bool,
}

impl Account {
    #[inline]
    pub(super) fn add(
        &mut self,
        Entry {
            sample,
            sms,
            share,
            is_idle,
        }: Entry<'_>,
        millis: Option<u64>,
    ) {
        self.is_untimed |= millis.is_none() && sample.time.is_none();
        self.has_timed |= millis.is_some();
        let millis = millis.unwrap_or(1000);
        let time = millis as f64 * share;
        self.effective.add(sample.active * sms, millis);
        self.offered += millis as f64 * sms;
        self.covered += time;
        self.idle += if is_idle { time } else { 0.0 };
        if let Some(is_held) = sample.is_held {
            *self.held_idle.get_or_insert(0.0) += if is_idle && is_held { time } else { 0.0 };
        }
        if sample.memory > self.memory_peak.unwrap_or(-1.0) {
            self.memory_peak = Some(sample.memory);
        }
        if sample.means.iter().any(|mean| !mean.is_nan()) {
            self.means.resize(sample.means.len(), Series::default());
            for (series, mean) in self
                .means
                .iter_mut()
                .zip(sample.means)
                .filter(|(_, mean)| !mean.is_nan())
            {
                series.add(mean.into(), millis);
            }
        }
    }

    fn is_timed(&self) -> bool {
        !self.is_untimed && (self.has_timed || self.covered == 0.0)
    }

    fn hours(&self, millis: f64) -> Option<f64> {
        (self.is_timed()).then_some(millis / HOUR)
    }

    pub fn gpu_hours(&self) -> Option<f64> {
        self.hours(self.covered)
    }

    /// With no reading, nothing is known of it; nor of the next two.
    pub fn idle_hours(&self) -> Option<f64> {
        self.hours(self.idle).filter(|_| self.covered > 0.0)
    }

    pub fn held_idle_hours(&self) -> Option<f64> {
        self.hours(self.held_idle?)
    }

    pub fn sm_hours(&self) -> Option<f64> {
        self.effective.series.hours().filter(|_| self.is_timed())
    }

    /// The share of the SM-hours on offer.
    pub fn active(&self) -> Option<f64> {
        Some(self.effective.series.hours()? * HOUR / self.offered)
    }

    pub fn effective(&self) -> &Histogram {
        &self.effective
    }

    pub fn memory_peak(&self) -> Option<u64> {
        self.memory_peak.map(|bytes| bytes as u64)
    }

    /// The means of `busy`, `tensor` and `dram`.
    pub fn means(&self) -> [Option<f64>; 3] {
        [0, 1, 2].map(|place| self.means.get(place)?.mean())
    }

    pub fn joules(&self) -> Option<f64> {
        self.means
            .get(3)?
            .hours()
            .filter(|_| self.is_timed())
            .map(|hours| hours * 3600.0)
    }
}
