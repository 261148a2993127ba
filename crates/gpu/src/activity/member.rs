//! One GPU in a long run: its latest row, and which of its faults have been reported.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gputools_core::card::PciAddress;
use gputools_core::record::{Unit, Value};
use gputools_core::{Error, Key, Reading, Result, Status, os};

use super::plan::{Outcome, Plan, Source};
use super::tenancy::{self, Tenancy};
use crate::client::{Allocation, Holders};
use crate::gpu::Gpu;
use crate::task::Retry;

/// When work begins, utilization shows it before DCGM does. So for these milliseconds, nothing is told of the dropped counters.
const ONSET: u64 = 800;

/// One GPU: its fixed facts, and its latest window.
pub struct Row {
    pub gpu: Gpu,
    pub name: Option<String>,
    pub source: Option<Source>,
    pub reading: Reading,
    /// The processes that held the GPU in the window. `None` if they cannot be known.
    pub holders: Option<Holders>,
    /// The jobs that a scheduler had given it to. `None` if they are not followed, or cannot be known.
    pub allocations: Option<Vec<Arc<Allocation>>>,
    /// Why the GPU has no source of SM activity, if it has had none since the start.
    pub lack: Option<Error>,
}

impl Row {
    /// Any key that sm-active writes.
    pub fn value(&self, key: Key) -> Value<'_> {
        match key {
            Key::Host => os::hostname().into(),
            Key::Gpu => self.gpu.label().into(),
            Key::Uuid => self.gpu.uuid().into(),
            Key::Name => self.name.as_deref().into(),
            Key::Source => match self.source {
                Some(Source::Gpm) => "gpm".into(),
                Some(Source::Dcgm) => "dcgm".into(),
                Some(Source::Sensors) | None => "none".into(),
            },
            Key::AsleepUsers => tenancy::sleepers(Key::User, self.holders.as_ref()).into(),
            Key::AsleepJobs => tenancy::sleepers(Key::Job, self.holders.as_ref()).into(),
            _ if Allocation::KEYS.has(key) => {
                tenancy::names(key, self.holders.as_ref(), &self.allocations).into()
            }
            _ => self.reading.value(key),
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
    /// The milliseconds since the last window that had SM activity.
    since_work: Option<u64>,
    /// The milliseconds of the latest windows in which the counters have seemed stuck. A run's first window has no onset.
    stuck_for: u64,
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
    let name = plan.wants(Key::Name).then(|| gpu.name());
    Facts {
        name: name.unwrap_or(Ok(None)),
        sms: plan.wants(Key::Sms).then(|| gpu.sms()).transpose(),
        pci: plan.wants_holders().then(|| gpu.pci().ok()?).flatten(),
    }
}

impl Member {
    pub fn new(gpu: Gpu, plan: &Plan, first_try: Duration) -> Self {
        let finds_sleepers = plan.wants(Key::AsleepUsers) || plan.wants(Key::AsleepJobs);
        let tenancy = plan
            .wants_holders()
            .then(|| Tenancy::watching(&gpu, finds_sleepers));
        let row = Row {
            gpu,
            name: None,
            source: None,
            reading: Reading::default(),
            holders: None,
            allocations: None,
            lack: None,
        };
        Self {
            row,
            tenancy: tenancy.unwrap_or_default(),
            pci: None,
            since_work: None,
            stuck_for: ONSET,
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
        sms.map(|sms| self.row.reading.sms = sms).and(name)?;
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

    /// Drops counters that are stuck, and tells of them.
    fn check_counters(&mut self, reading: &mut Reading) -> Option<Error> {
        /// Utilization is a mean of up to a second, so a window that ends within these milliseconds of the last work may still have that.
        const LAG: u64 = 2200;
        self.since_work = match reading.get(Key::Active) > Some(0.0) {
            true => Some(0),
            false => self
                .since_work
                .map(|millis| millis.saturating_add(self.row.reading.window.unwrap_or(0))),
        };
        let may_stick = self.row.source == Some(Source::Dcgm)
            && self.since_work.is_none_or(|millis| millis > LAG);
        let utilization = may_stick.then(|| reading.drop_stuck_counters()).flatten();
        reading.merge_utilization();
        // The counters and the clock are read apart, so a full load can come out just above 1.
        for key in reading
            .known()
            .iter()
            .filter(|key| key.unit() == Unit::Ratio)
        {
            reading.set(key, reading.get(key).map(|ratio| ratio.min(1.0)));
        }
        let window = self.row.reading.window.unwrap_or(0);
        self.stuck_for = utilization.map_or(0, |_| self.stuck_for.saturating_add(window));
        let percent = utilization.filter(|_| self.stuck_for >= ONSET)? * 100.0;
        Some(Error::failed(format!(
            "DCGM's counters are stuck at 0 while the utilization is {percent:.0}%; restart nv-hostengine"
        )))
    }

    /// Stores a window's outcome, and gives the error to report, if any. With `needs_source`, a GPU
    /// that has no source gets no rows.
    pub fn take(&mut self, (mut reading, mut fault): Outcome, needs_source: bool) -> Option<Error> {
        let stuck = self.check_counters(&mut reading);
        let is_stuck = stuck.is_some();
        fault = fault.or(stuck);
        let tenants = self.tenancy.close();
        // When a window is cut, the memory in use already belongs to the next job, so the peak within
        // the window is used.
        let peak = tenants.seen.memory.map(|bytes| bytes.0 as f64);
        let own = &mut self.row.reading;
        own.clear_figures();
        own.set(Key::MemoryUsed, peak);
        let (holders, jobs) = (tenants.seen.holders.as_ref(), tenants.allocations.as_ref());
        own.set(Key::Processes, holders.map(|all| all.clients.len() as f64));
        own.set(Key::Allocated, jobs.map(|jobs| jobs.len() as f64));
        own.fill_from(&reading);
        (self.row.holders, self.row.allocations) = (tenants.seen.holders, tenants.allocations);
        let has_only_sensors = self.row.source.is_none() && !needs_source && self.has_sensors();
        self.row.lack.take_if(|_| !has_only_sensors);
        fault.take_if(|fault| has_only_sensors && fault.status() == Status::Unavailable);
        let health = match (reading.get(Key::Active), &fault) {
            (None, None) if has_only_sensors => Health::Good,
            (None, _) if is_stuck => Health::Faulty,
            (None, None) if self.stuck_for > 0 => Health::Good,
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
