//! Activity from NVML's GPM counters: no root, no daemon.

use std::thread;
use std::time::{Duration, Instant};

use super::{Outcome, Probe, Reading, Window, outcome};
use crate::driver::nvml::{self, gpm};
use crate::gpu::Uuid;
use crate::units::Ratio;
use crate::{Error, Result};

/// Within this time the driver is sure to have refreshed its counters.
const SURELY_REFRESHED: Duration = Duration::from_millis(220);
const RETRY: Duration = Duration::from_millis(4);

pub(super) struct Gpm {
    device: nvml::Device,
    uuid: Option<Uuid>,
    /// Where the open window began; `None` after a failure.
    last: Option<(gpm::Sample, Instant)>,
}

impl Gpm {
    /// `None` if the GPU or the driver has no GPM.
    pub(super) fn open(device: &nvml::Device, uuid: Option<&Uuid>) -> Result<Option<Self>> {
        Ok(gpm::first_sample(device)?.map(|sample| Self {
            last: Some((sample, Instant::now())),
            device: device.clone(),
            uuid: uuid.cloned(),
        }))
    }

    fn restart(&mut self) -> Result<Reading> {
        self.last = Some((gpm::sample(&self.device)?, Instant::now()));
        Ok(Reading::default())
    }

    fn measure(&mut self, from: &gpm::Sample, began: Instant) -> Result<Reading> {
        loop {
            // Taken before the sample, so that a stall cannot make the window look longer.
            let settled = began.elapsed() >= SURELY_REFRESHED;
            let to = gpm::sample(&self.device)?;
            let ids = [gpm::SM_ACTIVE, gpm::OCCUPANCY, gpm::TENSOR, gpm::DRAM];
            let [active, occupancy, tensor, dram] = gpm::metrics(from, &to, ids)?;
            // Two samples between the same two refreshes give "success" and 0%
            // on a busy GPU. DRAM's 0/0 tells that from an idle one.
            let stale = active == Some(0.0) && dram.map_or(!settled, f64::is_nan);
            if stale && !settled {
                thread::sleep(RETRY);
                continue;
            }
            self.last = Some((to, Instant::now()));
            let ratio = |percent: Option<f64>| percent.and_then(Ratio::from_percent);
            let active = ratio(active).filter(|_| !stale).ok_or_else(|| {
                Error::failed("the GPM counters gave no value; a profiler may be holding them")
            })?;
            return Ok(Reading {
                active: Some(active),
                occupancy: ratio(occupancy),
                tensor: ratio(tensor),
                dram: ratio(dram),
                ..Reading::default()
            });
        }
    }
}

impl Probe for Gpm {
    fn read(&mut self, window: Window) -> Vec<Outcome> {
        vec![outcome(match self.last.take() {
            Some((from, began)) if window.end > window.start => self.measure(&from, began),
            Some(_) => self.restart(),
            None => {
                if let Some(device) = self.device.reopen(self.uuid.as_ref()) {
                    self.device = device;
                }
                self.restart()
            }
        })]
    }
}
