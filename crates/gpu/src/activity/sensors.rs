//! The readings that plain NVML has, whichever source gives `active`.

use std::time::{Duration, Instant};

use gputools_core::card::{Memory, Throttle, Uuid};
use gputools_core::{Error, Key, Reading, Result};

use super::grid::{Grid, Window, micros};
use super::plan::{LONGEST_SPAN, Outcome, Plan, SPAN};
use super::track::Track;
use crate::driver::nvml::Device;

/// A reading that is polled, and averaged over each window.
struct Sensor {
    key: Key,
    every: Duration,
    /// Reads the value for the given time, which has passed since the last poll.
    poll: fn(&Device, Duration) -> Result<Option<f64>>,
}

#[rustfmt::skip]
const SENSORS: &[Sensor] = &[
    Sensor { key: Key::Utilization, every: SPAN, poll: |gpu, _| gpu.utilization() },
    Sensor { key: Key::Clock, every: SPAN, poll: |gpu, _| gpu.hertz() },
    Sensor { key: Key::Power, every: Duration::from_secs(1), poll: Device::watts },
    Sensor { key: Key::CardPower, every: Duration::from_secs(1), poll: Device::card_watts },
    Sensor { key: Key::Video, every: Duration::from_secs(5), poll: Device::video },
];

pub(super) struct Sensors {
    device: Device,
    uuid: Option<Uuid>,
    plan: Plan,
    grid: Grid,
    /// Each sensor with its values and the time of its last poll.
    tracks: Vec<(&'static Sensor, Track, Instant)>,
    /// The throttle reasons seen in the current window, and when they were last polled.
    throttle: (Option<u64>, Instant),
    /// The first failure within the current window.
    fault: Option<Error>,
}

impl Sensors {
    pub(super) fn begin(device: &Device, uuid: Option<&Uuid>, plan: &Plan, grid: Grid) -> Self {
        let wanted = SENSORS
            .iter()
            .filter(|sensor| plan.wants(sensor.key) || sensor.key == Key::Utilization);
        let start = grid.opening();
        Self {
            device: device.clone(),
            uuid: uuid.cloned(),
            plan: plan.clone(),
            grid,
            tracks: wanted
                .map(|sensor| (sensor, Track::default(), start))
                .collect(),
            throttle: (None, start),
            fault: None,
        }
    }

    /// Stops polling for `key`, which is not needed.
    pub(super) fn leave(&mut self, key: Key) {
        self.tracks.retain(|(sensor, ..)| sensor.key != key);
    }

    /// Polls what is due, and tells when the next poll is.
    pub(super) fn tend(&mut self) -> Option<Instant> {
        let (now, grid) = (Instant::now(), self.grid);
        let due = |last, every| grid.floor(last) + every;
        self.poll(|last, every| due(last, every) <= now);
        let wants_throttle = self.plan.wants(Key::Throttle);
        let throttle = wants_throttle.then(|| due(self.throttle.1, SPAN));
        let tracks = self.tracks.iter();
        let sensors = tracks.map(|(sensor, _, last)| due(*last, sensor.every));
        sensors.chain(throttle).min()
    }

    fn poll(&mut self, is_due: impl Fn(Instant, Duration) -> bool) {
        let (now, grid) = (Instant::now(), self.grid);
        for (sensor, track, last) in &mut self.tracks {
            if is_due(*last, sensor.every) {
                let span =
                    (now - std::mem::replace(last, now)).min(LONGEST_SPAN.max(2 * sensor.every));
                let value = noting(&mut self.fault, (sensor.poll)(&self.device, span));
                track.add(grid.micros(now - span), grid.micros(now), value);
            }
        }
        if is_due(self.throttle.1, SPAN) {
            self.poll_throttle();
        }
    }

    fn poll_throttle(&mut self) {
        let seen = self.throttle.0;
        let now = self.ask(&[Key::Throttle], Device::throttle_reasons);
        let all = now.map(|bits| bits | seen.unwrap_or(0)).or(seen);
        self.throttle = (all, Instant::now());
    }

    fn ask<T>(&mut self, keys: &[Key], read: fn(&Device) -> Result<Option<T>>) -> Option<T> {
        let wanted = keys.iter().any(|&key| self.plan.wants(key));
        wanted.then(|| noting(&mut self.fault, read(&self.device)))?
    }

    pub(super) fn read(&mut self, window: Window) -> Outcome {
        self.poll(|last, _| last < window.end);
        if self.throttle.0.is_none() {
            self.poll_throttle();
        }
        let memory = self.ask(&[Key::MemoryUsed, Key::MemoryTotal], |gpu| {
            gpu.memory().map(Some)
        });
        let Memory { used, total, .. } = memory.unwrap_or_default();
        let mut reading = Reading::default();
        reading.set(Key::MemoryUsed, used.map(|bytes| bytes.0 as f64));
        reading.set(Key::MemoryTotal, total.map(|bytes| bytes.0 as f64));
        let celsius = self.ask(&[Key::Temperature], Device::celsius);
        reading.set(Key::Temperature, celsius.map(f64::from));
        let throttle = self.throttle.0.take().map(Throttle::new);
        reading.set(Key::Throttle, throttle.map(Throttle::figure));
        let end = self.grid.micros(window.end);
        let length = micros(window.end - window.start);
        for (sensor, track, _) in &mut self.tracks {
            reading.set(sensor.key, track.close(end, length));
        }
        // The driver gives the clock in whole MHz.
        let clock = reading.get(Key::Clock);
        reading.set(Key::Clock, clock.map(|hertz| (hertz / 1e6).round() * 1e6));
        if self.fault.is_some()
            && let Some(device) = self.device.reopen(self.uuid.as_ref())
        {
            self.device = device;
        }
        (reading, self.fault.take())
    }
}

/// Keeps the first failure in `fault`, so that one failing sensor does not stop the others.
fn noting<T>(fault: &mut Option<Error>, result: Result<Option<T>>) -> Option<T> {
    result.map_err(|error| fault.get_or_insert(error)).ok()?
}
