//! What the command has used of one GPU.

use std::collections::BTreeSet;
use std::time::Duration;

use gputools_core::Error;
use gputools_core::units::Bytes;
use gputools_gpu::Gpu;
use gputools_gpu::activity::Row;
use gputools_gpu::client::{Client, Holders, Kind};
use gputools_run::{Cap, MPS_SM_LIMIT};
use gputools_stats::{Account, Extent, Series, Terms};

use crate::bottleneck::{Verdict, Work};

/// A sum is given only if this much of its time is known.
const LEAST_COVER: f64 = 0.95;

/// Whether the command holds a GPU.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    #[default]
    No,
    /// The driver does not list the holders, or lists pids of another namespace.
    Perhaps,
    Yes,
}

impl Hold {
    pub fn of(holders: Option<&Holders>) -> Self {
        match holders {
            Some(holders) if holders.ours().next().is_some() => Self::Yes,
            Some(holders) if holders.has_our_pids || holders.clients.is_empty() => Self::No,
            _ => Self::Perhaps,
        }
    }
}

#[derive(Clone, Default)]
pub struct Usage {
    pub gpu: Option<Gpu>,
    /// The strongest evidence so far that the command has held the GPU.
    pub hold: Hold,
    held: Option<Duration>,
    /// The time in which it may have been held, and was not measured.
    pub missed: Duration,
    /// The time that was measured, while the driver did not tell who held it.
    pub unsure: Duration,
    pub sms: Option<u32>,
    pub account: Account,
    /// Why the GPU has no SM activity.
    pub lack: Option<Error>,
    pub memory_peak: Option<Bytes>,
    pub work: Work,
    /// The share of the SMs that MPS allows the command, if that is capped.
    mps_share: Option<f64>,
    others: Option<BTreeSet<u32>>,
}

/// The share of the SMs at which MPS caps a client.
fn mps_share(client: &Client) -> Option<f64> {
    let is_served = client.kind == Kind::Mps;
    let process = client.process.as_ref().filter(|_| is_served)?;
    let limit = process.variable(MPS_SM_LIMIT)?;
    let percent: f64 = limit.trim_end_matches('%').parse().ok()?;
    Some(percent / 100.0).filter(|share| (0.0..1.0).contains(share))
}

impl Usage {
    pub fn new(gpu: Gpu, hold: Hold) -> Self {
        Self {
            gpu: Some(gpu),
            hold,
            ..Self::default()
        }
    }

    /// Notes that the command has held the GPU for a further `span`, during which it had these `holders`.
    pub fn add_holders(&mut self, holders: &Holders, span: Duration) {
        *self.held.get_or_insert_default() += span;
        self.memory_peak = self.memory_peak.max(holders.own_memory());
        self.mps_share = self
            .mps_share
            .or_else(|| holders.ours().find_map(mps_share));
        let foreign = holders.clients.iter().filter(|client| !client.is_ours());
        self.others
            .get_or_insert_default()
            .extend(foreign.map(|client| client.pid));
    }

    pub fn add_window(&mut self, Row { reading, lack, .. }: &Row) {
        let millis = reading.window.unwrap_or(0);
        self.sms = reading.sms.or(self.sms);
        self.lack.clone_from(lack);
        self.account
            .add(reading, Extent::Undated(millis), &Terms::default());
        self.work.add(reading, millis);
    }

    /// The SMs that an MPS cap allowed.
    pub fn sm_limit(&self) -> Option<u32> {
        let (share, all) = self.mps_share.zip(self.sms)?;
        let least = self.gpu.as_ref()?.least_mps_sms().ok()?;
        Some(Cap::rounded((share * f64::from(all)) as u32, all).max(least))
    }

    /// The busy SMs while a kernel ran.
    pub fn width(&self) -> Option<f64> {
        Some(self.work.width()? * f64::from(self.sms?))
    }

    /// The bottleneck. `None` if other processes used the GPU, as their work would be taken for the command's.
    pub fn verdict(&self) -> Option<Verdict> {
        let allowed = self
            .sm_limit()
            .zip(self.sms)
            .map_or(1.0, |(limit, all)| f64::from(limit) / f64::from(all));
        self.work
            .verdict(allowed)
            .filter(|_| self.others() <= Some(0))
    }

    pub fn misses_much(&self) -> bool {
        self.held
            .is_some_and(|held| held < (held + self.missed).mul_f64(LEAST_COVER))
    }

    pub fn held(&self) -> Option<Duration> {
        self.held
            .filter(|&held| held >= (held + self.missed + self.unsure).mul_f64(LEAST_COVER))
    }

    pub fn others(&self) -> Option<u64> {
        self.others.as_ref().map(|pids| pids.len() as u64)
    }

    /// The sum of a series' values times their hours. `None` if too much of the time has no value.
    pub fn total(&self, series: &Series) -> Option<f64> {
        let seconds = self.account.seconds() + self.missed.as_secs_f64();
        series
            .hours()
            .filter(|_| series.seconds() >= LEAST_COVER * seconds)
    }
}
