//! Which members of a trial hold the GPU.

use std::collections::{BTreeMap, BTreeSet};

use gputools_core::os::proc::ancestors;
use gputools_gpu::client::{Client, Holders, Kind};
use gputools_run::ProcessGroups;

/// Names a member's own folder, whose name is the member's index.
pub const FOLDER_VARIABLE: &str = "SM_TRY_DIR";

pub struct Census {
    members: usize,
    is_under_mps: bool,
    /// How many processes of all members held the GPU when each ran alone.
    expected_processes: Option<u32>,
    /// For each of our processes, its member, and whether it has been seen as a client of MPS.
    known: BTreeMap<u32, (Option<usize>, bool)>,
    /// The most processes of the members that have held the GPU at once.
    pub processes: u32,
    has_other_holders: bool,
}

fn member_of(client: &Client, groups: &ProcessGroups) -> Option<usize> {
    let process = client.process.as_ref()?;
    // A worker whose parent has ended is known by its environment.
    let by_descent = ancestors(client.pid).find_map(|pid| groups.place_of(pid));
    by_descent.or_else(|| {
        process
            .variable(FOLDER_VARIABLE)?
            .rsplit('/')
            .next()?
            .parse()
            .ok()
    })
}

impl Census {
    pub fn new(members: usize, is_under_mps: bool, expected_processes: Option<u32>) -> Self {
        Self {
            members,
            is_under_mps,
            expected_processes,
            known: BTreeMap::new(),
            processes: 0,
            has_other_holders: false,
        }
    }

    /// The members that are among these holders. `running` are those that have been started, and have not ended.
    pub fn find(
        &mut self,
        holders: &Holders,
        groups: &ProcessGroups,
        running: &[usize],
    ) -> BTreeSet<usize> {
        if !holders.has_our_pids {
            return running
                .iter()
                .copied()
                .take(self.count_unnamed(holders))
                .collect();
        }
        let (mut members, mut processes) = (BTreeSet::new(), 0);
        for client in holders.ours() {
            let (member, is_served) = self
                .known
                .entry(client.pid)
                .or_insert_with(|| (member_of(client, groups), false));
            *is_served |= client.kind == Kind::Mps;
            members.extend(member.or((self.members == 1).then_some(0)));
            processes += 1;
        }
        self.processes = self.processes.max(processes);
        let is_other = |client: &Client| !client.is_ours() && !self.known.contains_key(&client.pid);
        self.has_other_holders |= holders.clients.iter().any(is_other);
        members
    }

    /// In a container, an older driver gives pids that mean nothing there. The GPU was free, so its holders are counted as ours.
    fn count_unnamed(&mut self, holders: &Holders) -> usize {
        let is_member = |client: &&Client| !self.is_under_mps || client.kind == Kind::Mps;
        let processes = holders.clients.iter().filter(is_member).count();
        self.processes = self.processes.max(processes as u32);
        self.has_other_holders |= self
            .expected_processes
            .is_some_and(|all| processes as u32 > all);
        (processes * self.members).div_ceil(self.expected_processes.unwrap_or(1).max(1) as usize)
    }

    /// False only where it is sure that a member has never held the GPU.
    pub fn may_have_held(&self, member: usize) -> bool {
        let has_only_unnamed = self.known.is_empty() && self.processes > 0;
        let mut members = self.known.values().map(|&(own, _)| own);
        has_only_unnamed || members.any(|own| own.is_none_or(|own| own == member))
    }

    /// Why the GPU's readings are not those of the members in this way of sharing.
    pub fn flaw(&self) -> Option<&'static str> {
        let is_outside = |&(member, is_served): &(Option<_>, bool)| member.is_some() && !is_served;
        let has_left_mps = self.is_under_mps && self.known.values().any(is_outside);
        match self.has_other_holders {
            true => Some("another process held the GPU meanwhile; see gpu-ps"),
            false => has_left_mps
                .then_some("a job used the GPU outside MPS, as after a change of its environment"),
        }
    }
}
