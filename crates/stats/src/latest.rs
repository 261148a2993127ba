//! How each GPU is now.

use std::collections::HashMap;
use std::time::Duration;

use gputools_core::units::Time;
use gputools_log::{Lookup, Metric, Reading, Rejection};

use crate::{Groups, Key};

/// A GPU's latest reading.
#[derive(Clone, Default)]
pub struct Status {
    pub time: Option<Time>,
    /// In seconds: its window, or else the time since the reading before.
    pub window: Option<f64>,
    pub sms: Option<u32>,
    pub active: Option<f64>,
    pub busy: Option<f64>,
    pub tensor: Option<f64>,
    pub dram: Option<f64>,
    pub memory_used: Option<f64>,
    pub memory_total: Option<f64>,
    pub power: Option<f64>,
    pub processes: Option<f64>,
    /// Empty if there is none, or it is not known.
    pub user: String,
    pub job: String,
    /// SM-seconds and seconds, of all its readings that have a value and a window.
    pub totals: Option<(f64, f64)>,
    /// The clock of [`Latest`] when it came.
    pub arrived: Duration,
}

impl Status {
    pub fn effective(&self) -> Option<f64> {
        Some(self.active? * f64::from(self.sms?))
    }

    pub fn is_held(&self) -> Option<bool> {
        let is_named = !self.user.is_empty() || !self.job.is_empty();
        self.processes
            .map(|count| count > 0.0)
            .or(is_named.then_some(true))
    }

    /// For how long it tells how the GPU is: three windows.
    fn life(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(3.0 * self.window?).ok()
    }

    /// Whether that had run out by a time of the log.
    pub fn is_stale_at(&self, time: Option<Time>) -> bool {
        let end = self
            .time
            .zip(self.life())
            .and_then(|(time, life)| time.after(life));
        end.is_some_and(|end| Some(end) < time)
    }

    /// Whether that has run out, on the clock of [`Latest`].
    pub fn is_stale(&self, now: Duration) -> bool {
        /// Lines that cross a network come in bursts.
        const LEAST_LIFE: Duration = Duration::from_millis(500);
        self.life()
            .is_some_and(|life| now.saturating_sub(self.arrived) > life.max(LEAST_LIFE))
    }
}

pub struct Latest {
    gpus: Groups<Status>,
    lookup: Lookup,
    /// Any clock that runs while the input is silent. Its user sets it.
    pub now: Duration,
}

impl Default for Latest {
    fn default() -> Self {
        let lookup = Lookup::new(["memory_total", "power", "processes", "user", "job"]);
        Self {
            gpus: Groups::default(),
            now: Duration::ZERO,
            lookup,
        }
    }
}

impl Latest {
    /// Gives the GPU's status, unless the reading is older than that.
    #[inline]
    pub fn put(&mut self, reading: &Reading<'_>) -> Result<Option<&Status>, Rejection> {
        reading.device.check_length().map_err(Rejection::Line)?;
        let gpu = self.gpus.entry(&reading.device.names(), None)?;
        if let Some((sms, seconds)) = reading.effective().zip(reading.window) {
            let (sm_seconds, total) = gpu.totals.unwrap_or_default();
            gpu.totals = Some((sm_seconds + sms * seconds, total + seconds));
        }
        // A live reading is the latest even if the clock has been set back.
        if reading.time < gpu.time && !reading.time.is_none_or(Time::is_recent) {
            return Ok(None);
        }
        let step = || {
            Some(reading.time?.millis().checked_sub(gpu.time?.millis())? as f64 / 1e3)
                .filter(|&step| step > 0.0)
        };
        gpu.window = reading.window.or_else(step).or(gpu.window);
        (gpu.time, gpu.sms, gpu.active, gpu.arrived) =
            (reading.time, reading.sms, reading.active, self.now);
        (gpu.busy, gpu.tensor) = (reading.get(Metric::Busy), reading.get(Metric::Tensor));
        (gpu.dram, gpu.memory_used) = (reading.get(Metric::Dram), reading.get(Metric::MemoryUsed));
        self.lookup.turn_to(reading);
        let lookup = &self.lookup;
        (gpu.memory_total, gpu.power, gpu.processes) = (
            lookup.number(0, reading),
            lookup.number(1, reading),
            lookup.number(2, reading),
        );
        for (place, text) in [(3, &mut gpu.user), (4, &mut gpu.job)] {
            text.clear();
            text.extend(lookup.text(place, reading));
        }
        Ok(Some(gpu))
    }

    /// In order.
    pub fn all(&mut self) -> Vec<(&Key, &Status)> {
        self.gpus
            .sorted()
            .into_iter()
            .map(|(key, gpu)| (&**key, &*gpu))
            .collect()
    }

    /// Less those that have had no reading for three windows, by our clock or by their host's.
    pub fn fresh(&mut self) -> Vec<(&Key, &Status)> {
        let (now, mut gpus, mut newest) = (self.now, self.all(), HashMap::new());
        for (key, gpu) in &gpus {
            // By arrival first, as a host's clock may have been set back.
            let newest = newest.entry(key.name(0)).or_insert((gpu.arrived, gpu.time));
            *newest = (gpu.arrived, gpu.time).max(*newest);
        }
        gpus.retain(|(key, gpu)| {
            let newest = newest.get(key.name(0)).and_then(|&(_, time)| time);
            !gpu.is_stale(now) && !gpu.is_stale_at(newest)
        });
        gpus
    }
}
