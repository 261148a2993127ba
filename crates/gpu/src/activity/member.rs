//! One GPU in a long run: its latest row, and which of its faults have been reported.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gputools_core::card::PciAddress;
use gputools_core::units::Time;
use gputools_core::{Error, Result, Status};

use super::tenancy::{self, Tenancy};
use super::{Extra, Outcome, Plan, Reading, Source};
use crate::client::{Allocation, Holders, joined};
use crate::gpu::Gpu;
use crate::task::Retry;

/// One GPU: its fixed facts, and its latest window.
#[non_exhaustive]
pub struct Row {
    pub gpu: Gpu,
    pub name: Option<String>,
    pub sms: Option<u32>,
    pub source: Option<Source>,
    pub time: Option<Time>,
    pub window: Duration,
    pub reading: Reading,
    /// The processes that held the GPU in the window. `None` if they cannot be known.
    pub holders: Option<Holders>,
    /// The jobs that a scheduler had given it to. `None` if they are not followed, or cannot be known.
    pub allocations: Option<Vec<Arc<Allocation>>>,
    /// Why the GPU has no source of SM activity, if it has had none since the start.
    pub lack: Option<Error>,
}

impl Row {
    /// The users of the GPU's holders and allocations, sorted and between commas. `None` if they are not known.
    pub fn users(&self) -> Option<String> {
        tenancy::users(self.holders.as_ref(), &self.allocations)
    }

    /// The jobs of the GPU's holders and allocations, in the same form as [`users`](Self::users).
    pub fn jobs(&self) -> Option<String> {
        tenancy::jobs(self.holders.as_ref(), &self.allocations)
    }

    /// The field that `name` picks from each allocation, sorted and between commas.
    pub fn of_allocations(&self, name: fn(&Allocation) -> &String) -> Option<String> {
        joined(
            self.allocations
                .as_ref()?
                .iter()
                .map(|job| Some(name(job).clone())),
        )
    }

    pub fn source_name(&self) -> &'static str {
        match self.source {
            Some(Source::Gpm) => "gpm",
            Some(Source::Dcgm) => "dcgm",
            Some(Source::Sensors) | None => "none",
        }
    }
}

pub(super) struct Member {
    pub row: Row,
    /// `None` until the GPU has had its first reading. It has no rows before that.
    pub health: Option<Health>,
    /// The error that has been reported for the GPU's present outage.
    reported: Option<Error>,
    /// Asks again for the GPU's fixed facts. `None` once they are all known.
    pub asking: Option<Retry<Facts>>,
    pci: Option<PciAddress>,
    pub tenancy: Tenancy,
    /// Where this GPU's window was last cut apart from the others.
    pub cut: Option<Instant>,
}

/// A fault is reported only when it makes a GPU's health worse, so an outage gets one message.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Health {
    Good,
    /// There is a reading, but something failed.
    Faulty,
    Down,
}

/// The facts of a GPU that do not change, as far as the plan asks for them.
pub(super) struct Facts {
    name: Result<Option<String>>,
    /// Counting may have to start CUDA.
    sms: Result<Option<u32>>,
    pci: Option<PciAddress>,
}

pub(super) fn facts(gpu: &Gpu, plan: &Plan) -> Facts {
    let name = if plan.wants(Extra::Name) {
        gpu.name()
    } else {
        Ok(None)
    };
    Facts {
        name,
        sms: plan.wants(Extra::Sms).then(|| gpu.sms()).transpose(),
        pci: plan
            .wants(Extra::Holders)
            .then(|| gpu.pci().ok()?)
            .flatten(),
    }
}

impl Member {
    pub fn new(gpu: Gpu, plan: &Plan, first_try: Duration) -> Self {
        let tenancy = plan.wants(Extra::Holders).then(|| Tenancy::watching(&gpu));
        let row = Row {
            gpu,
            name: None,
            sms: None,
            source: None,
            time: None,
            window: Duration::ZERO,
            reading: Reading::default(),
            holders: None,
            allocations: None,
            lack: None,
        };
        Self {
            row,
            tenancy: tenancy.unwrap_or_default(),
            pci: None,
            cut: None,
            health: None,
            reported: None,
            asking: Some(Retry::after(first_try)),
        }
    }

    pub fn number(&self) -> u32 {
        self.row.gpu.label().order().0
    }

    /// Whether the GPU's devices may change: MIG devices come and go, and a reset may switch MIG on or off.
    pub fn may_change(&self) -> bool {
        self.row.gpu.mig_mode() == Some(true) || self.health.is_none_or(|now| now == Health::Down)
    }

    pub fn is(&self, other: &Gpu) -> bool {
        let own = &self.row.gpu;
        (own.label(), own.uuid(), own.is_usable())
            == (other.label(), other.uuid(), other.is_usable())
    }

    pub fn learn(&mut self, Facts { name, sms, pci }: Facts) -> Result<()> {
        self.pci = pci;
        let name = name.map(|name| self.row.name = name);
        sms.map(|sms| self.row.sms = sms).and(name)?;
        self.asking = None;
        Ok(())
    }

    /// Where this GPU's current window began, given that the common window began at `mark`.
    pub fn window_start(&self, mark: Instant) -> Instant {
        self.cut.map_or(mark, |cut| cut.max(mark))
    }

    pub fn is_given_to(&self, job: &Allocation) -> bool {
        self.row.gpu.is_in(&job.gpus, self.pci)
    }

    /// Whether the GPU gives the readings that need no counters.
    pub fn has_sensors(&self) -> bool {
        self.row.gpu.nvml().is_some() && self.row.gpu.is_usable()
    }

    /// Stores a window's outcome, and gives the error to report, if any. With `needs_source`, a GPU
    /// that has no source gets no rows.
    pub fn take(&mut self, (reading, mut fault): Outcome, needs_source: bool) -> Option<Error> {
        self.row.reading = reading;
        let tenants = self.tenancy.close();
        // When a window is cut, the memory in use already belongs to the next job, so the peak within
        // the window is used.
        self.row.reading.memory_used = tenants.seen.memory.or(reading.memory_used);
        (self.row.holders, self.row.allocations) = (tenants.seen.holders, tenants.allocations);
        let is_plain = self.row.source.is_none() && !needs_source && self.has_sensors();
        self.row.lack.take_if(|_| !is_plain);
        fault.take_if(|fault| is_plain && fault.status() == Status::Unavailable);
        let health = match (reading.active, &fault) {
            (None, None) if is_plain => Health::Good,
            (None, _) if self.health.is_none() => return None,
            (None, _) => Health::Down,
            (_, Some(_)) => Health::Faulty,
            _ => Health::Good,
        };
        let before = self.health.replace(health);
        self.reported.take_if(|_| health == Health::Good);
        if before.is_none_or(|before| health <= before) {
            return None;
        }
        let error = fault
            .unwrap_or_else(|| Error::failed("the driver failed for part of a window; see dmesg"));
        let is_repeated = self.reported.as_ref() == Some(&error);
        self.reported = Some(error.clone());
        (!is_repeated).then_some(error)
    }
}
