//! Which copies hold the GPU.

use std::collections::{BTreeMap, BTreeSet};

use gputools_core::os::proc::ancestors;
use gputools_gpu::client::{Client, Holders, Kind};
use gputools_run::ProcessGroups;

pub const COPY_VARIABLE: &str = "SM_TRY_COPY";

pub struct Census {
    copies: u32,
    is_under_mps: bool,
    /// How many processes held the GPU when the command ran alone.
    processes_alone: Option<u32>,
    /// For each of our processes, its copy, and whether it has been seen as a client of MPS.
    known: BTreeMap<u32, (Option<usize>, bool)>,
    /// The most processes of the copies that have held the GPU at once.
    pub processes: u32,
    has_other_holders: bool,
}

fn copy_of(client: &Client, groups: &ProcessGroups) -> Option<usize> {
    let process = client.process.as_ref()?;
    // A worker whose parent has ended is known by its environment.
    let by_descent = ancestors(client.pid).find_map(|pid| groups.place_of(pid));
    by_descent.or_else(|| process.variable(COPY_VARIABLE)?.parse().ok())
}

impl Census {
    pub fn new(copies: u32, is_under_mps: bool, processes_alone: Option<u32>) -> Self {
        Self {
            copies,
            is_under_mps,
            processes_alone,
            known: BTreeMap::new(),
            processes: 0,
            has_other_holders: false,
        }
    }

    /// How many copies are among these holders.
    pub fn count(&mut self, holders: &Holders, groups: &ProcessGroups) -> u32 {
        if !holders.has_our_pids {
            return self.count_unnamed(holders);
        }
        let (mut copies, mut processes) = (BTreeSet::new(), 0);
        for client in holders.ours() {
            let (copy, is_served) = self
                .known
                .entry(client.pid)
                .or_insert_with(|| (copy_of(client, groups), false));
            *is_served |= client.kind == Kind::Mps;
            copies.extend(copy.or((self.copies == 1).then_some(0)));
            processes += 1;
        }
        self.processes = self.processes.max(processes);
        let is_other = |client: &Client| !client.is_ours() && !self.known.contains_key(&client.pid);
        self.has_other_holders |= holders.clients.iter().any(is_other);
        copies.len() as u32
    }

    /// In a container, an older driver gives pids that mean nothing there. The GPU was free, so its holders are counted as ours.
    fn count_unnamed(&mut self, holders: &Holders) -> u32 {
        let is_copy = |client: &&Client| !self.is_under_mps || client.kind == Kind::Mps;
        let processes = holders.clients.iter().filter(is_copy).count() as u32;
        self.processes = self.processes.max(processes);
        self.has_other_holders |= self
            .processes_alone
            .is_some_and(|each| processes > each * self.copies);
        processes
            .div_ceil(self.processes_alone.unwrap_or(1).max(1))
            .min(self.copies)
    }

    /// False only where it is sure that a copy has never held the GPU.
    pub fn may_have_held(&self, copy: usize) -> bool {
        let has_only_unnamed = self.known.is_empty() && self.processes > 0;
        let mut copies = self.known.values().map(|&(own, _)| own);
        has_only_unnamed || copies.any(|own| own.is_none_or(|own| own == copy))
    }

    /// Why the GPU's readings are not those of the copies in this way of sharing.
    pub fn flaw(&self) -> Option<&'static str> {
        let is_outside = |&(copy, is_served): &(Option<_>, bool)| copy.is_some() && !is_served;
        let has_left_mps = self.is_under_mps && self.known.values().any(is_outside);
        match self.has_other_holders {
            true => Some("another process held the GPU meanwhile; see gpu-ps"),
            false => has_left_mps
                .then_some("a copy used the GPU outside MPS, as after a change of its environment"),
        }
    }
}
