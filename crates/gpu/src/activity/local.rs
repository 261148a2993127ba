//! One GPU as NVML reads it. It chooses the GPU's source, and hands it to DCGM if GPM refuses.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use gputools_core::{Error, Key, Reading, Result};

use super::gpm::Gpm;
use super::grid::{Grid, Window};
use super::plan::{Outcome, Plan, Source};
use super::sensors::Sensors;
use super::thread::{Probe, Report};
use super::watch::{self, Inbox, Target};
use crate::driver::nvml::gpm::Counters;
use crate::gpu::Gpu;
use crate::task::RETRY_EVERY;

pub(super) struct Local {
    position: usize,
    gpu: Gpu,
    plan: Plan,
    dcgm: Inbox,
    /// Present if the GPU has been handed to DCGM, which watches it until this is dropped. The flag
    /// tells whether DCGM is reading it.
    handed_over: Option<Arc<AtomicBool>>,
    gpm: Option<Gpm>,
    sensors: Option<Sensors>,
    grid: Option<Grid>,
    /// When to choose the source again.
    retry: Option<Instant>,
    /// Where this GPU's latest window ended.
    cut: Option<Instant>,
}

impl Local {
    pub(super) fn new(position: usize, gpu: Gpu, plan: Plan, dcgm: Inbox) -> Self {
        Self {
            position,
            gpu,
            plan,
            dcgm,
            handed_over: None,
            gpm: None,
            sensors: None,
            grid: None,
            retry: None,
            cut: None,
        }
    }

    fn choose(&mut self) -> Result<()> {
        let again = self.retry.replace(Instant::now() + RETRY_EVERY).is_some();
        // Changing the source would lose the current window's readings.
        let is_served = |served: &Arc<AtomicBool>| served.load(Ordering::Relaxed);
        if self.handed_over.as_ref().is_some_and(is_served) {
            return Ok(());
        }
        self.gpu.check_usable()?;
        let device = self.gpu.nvml().ok_or_else(|| {
            Error::unavailable(
                "no source of SM activity: both GPM and DCGM need NVML, which does not list it",
            )
        })?;
        if self.plan.source == Some(Source::Sensors) {
            self.retry = None;
            return Ok(());
        }
        let fresh = again.then(|| device.reopen(self.gpu.uuid())).flatten();
        let device = fresh.as_ref().unwrap_or(device);
        let counters = match self.plan.source {
            Some(Source::Dcgm) => None,
            _ => Some(Counters::open(device)?),
        };
        let no_gpm = match counters {
            Some(Ok(counters)) => {
                let gpm = self.gpm.insert(Gpm::new(counters, &self.gpu, &self.plan));
                self.grid.into_iter().for_each(|grid| gpm.begin(grid));
                (self.retry, self.handed_over) = (None, None);
                return Ok(());
            }
            Some(Err(why)) if self.plan.source.is_some() => {
                return Err(match watch::dcgm_may_serve(device)? {
                    true => why.advising("use --source dcgm"),
                    false => why,
                });
            }
            Some(Err(why)) => Some(why),
            None => None,
        };
        if self.handed_over.is_none() {
            let (target, keep) = Target::new(self.position, device, &self.plan, no_gpm)?;
            self.dcgm.add(target);
            self.handed_over = Some(keep);
        }
        Ok(())
    }

    fn report(&self, outcome: Outcome) -> Vec<Report> {
        vec![Report {
            position: self.position,
            source: self.gpm.as_ref().map(|_| Source::Gpm),
            outcome,
        }]
    }
}

impl Probe for Local {
    fn open(&mut self) -> Vec<Report> {
        let fault = self.choose().err();
        self.report((Reading::default(), fault))
    }

    fn begin(&mut self, grid: Grid) {
        self.grid = Some(grid);
        self.gpm.iter_mut().for_each(|gpm| gpm.begin(grid));
        let sensors = |device| Sensors::begin(device, self.gpu.uuid(), &self.plan, grid);
        self.sensors = self.gpu.nvml().map(sensors);
    }

    fn tend(&mut self) -> Option<Instant> {
        if self.retry.is_some_and(|due| Instant::now() >= due) {
            // The first failure has been reported already, so later ones are dropped.
            drop(self.choose());
        }
        let gpm = self.gpm.as_mut().map(Gpm::tend);
        let sensors = self.sensors.as_mut().and_then(|sensors| {
            // Utilization stands in for a counter of busy, and shows when DCGM's counters stick.
            let has_busy =
                !self.plan.wants(Key::Busy) || self.gpm.as_ref().is_some_and(|gpm| gpm.counts_busy);
            if has_busy && (self.gpm.is_some() || self.plan.source == Some(Source::Sensors)) {
                sensors.leave(Key::Utilization);
            }
            sensors.tend()
        });
        [gpm, sensors, self.retry].into_iter().flatten().min()
    }

    fn read(&mut self, window: Window, _: Option<&[usize]>) -> Vec<Report> {
        let window = window.since(&mut self.cut);
        let counted = self.gpm.as_mut().map(|gpm| gpm.read(window));
        let (mut reading, fault) = counted.unwrap_or_default();
        let sensors = self.sensors.as_mut().map(|sensors| sensors.read(window));
        let (polled, other_fault) = sensors.unwrap_or_default();
        reading.fill_from(&polled);
        self.report((reading, fault.or(other_fault)))
    }
}
