//! The readings that plain NVML has, whichever source gives `active`.

use super::{Extra, Outcome, Probe, Reading, Window, outcome};
use crate::Result;
use crate::driver::nvml;
use crate::gpu::Uuid;

pub(super) struct Status {
    device: nvml::Device,
    uuid: Option<Uuid>,
    busy: bool,
    memory: bool,
}

impl Status {
    /// `None` if none of its readings is wanted.
    pub(super) fn open(
        device: &nvml::Device,
        uuid: Option<&Uuid>,
        extras: &[Extra],
    ) -> Option<Self> {
        let status = Self {
            device: device.clone(),
            uuid: uuid.cloned(),
            busy: extras.contains(&Extra::Busy),
            memory: extras.contains(&Extra::MemoryUsed),
        };
        (status.busy || status.memory).then_some(status)
    }

    fn now(&self) -> Result<Reading> {
        Ok(Reading {
            busy: if self.busy { self.device.busy()? } else { None },
            memory_used: if self.memory {
                self.device.memory()?.used
            } else {
                None
            },
            ..Reading::default()
        })
    }
}

impl Probe for Status {
    fn read(&mut self, _: Window) -> Vec<Outcome> {
        let reading = self.now();
        if reading.is_err()
            && let Some(device) = self.device.reopen(self.uuid.as_ref())
        {
            self.device = device;
        }
        vec![outcome(reading)]
    }
}
