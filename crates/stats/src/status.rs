//! How one GPU is now.

use std::sync::Arc;
use std::time::Duration;

use gputools_core::units::Time;

use crate::groups::Key;
use crate::meaning::{IDLE_SMS, Sample, is_held};

/// A GPU's latest reading.
#[derive(Clone, Default)]
pub struct Status {
    /// The GPU's host, number, vGPU, UUID and `slurmjobid`: now, and when it first appeared.
    pub names: Option<Arc<Key>>,
    pub first_names: Option<Arc<Key>>,
    pub time: Option<Time>,
    /// In seconds: the usual time between the GPU's readings. That is the reading's window, unless that was cut short.
    pub window: Option<f64>,
    pub sms: Option<u32>,
    pub active: Option<f64>,
    pub busy: Option<f64>,
    pub tensor: Option<f64>,
    pub dram: Option<f64>,
    pub memory_used: Option<f64>,
    pub memory_total: Option<f64>,
    pub power: Option<f64>,
    pub card_power: Option<f64>,
    pub processes: Option<f64>,
    /// How many jobs a scheduler has given the GPU to.
    pub allocated: Option<f64>,
    pub held: Option<bool>,
    /// These names are empty if there is none, or it is not known.
    pub user: String,
    pub job: String,
    pub account: String,
    pub partition: String,
    pub model: String,
    /// Whether the reading says that the GPU has no source of SM activity.
    pub has_no_source: bool,
    /// The SM-seconds and the seconds of all the GPU's readings that have SM activity and a known length.
    pub totals: Option<(f64, f64)>,
    /// The seconds in which kernels ran, and the seconds of all its readings that have utilization and a known length.
    pub busy_totals: Option<(f64, f64)>,
    /// [`Latest::now`](crate::Latest::now) when the reading came.
    pub arrived: Duration,
}

impl Status {
    #[inline]
    pub fn set(&mut self, sample: &Sample) {
        (self.sms, self.active, self.busy) = (sample.sms, sample.active, sample.busy);
        (self.tensor, self.dram, self.power) = (sample.tensor, sample.dram, sample.power);
        (self.memory_total, self.card_power) = (sample.memory_total, sample.card_power);
        (self.memory_used, self.held) = (sample.memory_used, sample.is_held);
    }

    fn sample(&self) -> Sample {
        let sample = Sample {
            sms: self.sms,
            active: self.active,
            busy: self.busy,
            ..Sample::default()
        };
        sample.idle_under(IDLE_SMS)
    }

    pub fn effective(&self) -> Option<f64> {
        self.sample().effective()
    }

    /// `None` for an outage.
    pub fn is_idle(&self) -> Option<bool> {
        self.sample().is_idle
    }

    pub fn is_held(&self) -> Option<bool> {
        let names = [&*self.user, &*self.job]
            .into_iter()
            .filter(|name| !name.is_empty());
        self.held
            .or_else(|| is_held(self.processes, self.allocated, names))
    }

    /// For how long the reading tells how the GPU is: three windows.
    fn life(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(3.0 * self.window?).ok()
    }

    /// Whether the reading was over three windows old at a time of the log.
    pub fn is_stale_at(&self, time: Option<Time>) -> bool {
        let end = self
            .time
            .zip(self.life())
            .and_then(|(time, life)| time.after(life));
        end.is_some_and(|end| Some(end) < time)
    }

    /// Whether the reading came over three windows ago, on the clock of [`Latest`](crate::Latest).
    pub fn is_stale(&self, now: Duration) -> bool {
        /// Lines that cross a network come in bursts.
        const LEAST_LIFE: Duration = Duration::from_millis(500);
        let silence = now.saturating_sub(self.arrived);
        silence > LEAST_LIFE && self.life().is_some_and(|life| silence > life)
    }
}
