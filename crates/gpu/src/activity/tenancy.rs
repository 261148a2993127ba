//! Who has one GPU in its current window, by process or by allocation, and when that has changed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gputools_core::{Key, Role};

use super::plan::LEAST_INTERVAL;
use crate::client::{Allocation, Client, Holders, Listing, Watcher};
use crate::gpu::Gpu;

/// How often the holders are listed. Making a context takes longer than this, so hardly any holder is missed.
const LOOK_FOR_HOLDERS: Duration = Duration::from_millis(300);
/// How long the driver gets to list the holders, when an allocation has changed.
const PATIENCE: Duration = Duration::from_millis(15);

/// `None` where the allocations are not known.
pub(super) type Allocations = Option<Vec<Arc<Allocation>>>;

/// The names that holders and allocations give for a key, sorted and between commas. `None` if they are
/// not known. On an allocated GPU, a process that cannot be seen is taken to belong to the allocation.
pub(super) fn names(
    key: Key,
    holders: Option<&Holders>,
    allocations: &Allocations,
) -> Option<String> {
    let of_clients = holders.map(|holders| holders.clients.iter().map(|client| client.name(key)));
    let given = allocations
        .iter()
        .flatten()
        .map(|job| Some(job.name(key).into()));
    match allocations.as_deref() {
        _ if key.role() == Role::Allocation => allocations.as_ref().and(joined(given)),
        None | Some([]) => joined(of_clients?),
        Some(_) => {
            let seen = of_clients.into_iter().flatten().filter(Option::is_some);
            joined(seen.chain(given)).filter(|names| !names.is_empty())
        }
    }
}

/// The users or the jobs whose processes have all slept. `None` unless that is known of every holder.
pub(super) fn sleepers(key: Key, holders: Option<&Holders>) -> Option<String> {
    let state = |client: &Client| client.name(key).zip(client.signs?.is_asleep());
    let states: Vec<_> = holders?.clients.iter().map(state).collect::<Option<_>>()?;
    let awake = BTreeSet::from_iter(
        states
            .iter()
            .filter(|(_, is_asleep)| !is_asleep)
            .map(|(name, _)| name),
    );
    joined(
        states
            .iter()
            .filter(|(name, _)| !awake.contains(name))
            .map(|(name, _)| Some(name.clone())),
    )
}

/// The different names, sorted and between commas. `None` unless all are known.
fn joined(names: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    let names: BTreeSet<String> = names.into_iter().collect::<Option<_>>()?;
    Some(Vec::from_iter(names.into_iter().filter(|name| !name.is_empty())).join(","))
}

/// Who has had the GPU over some time.
#[derive(Default)]
pub(super) struct Tenants {
    pub seen: Listing,
    pub allocations: Allocations,
}

impl Tenants {
    fn add(&mut self, later: Self) {
        self.seen.add(&later.seen);
        if let Some(later) = later.allocations {
            let own = self.allocations.get_or_insert_default();
            let names = Vec::from_iter(later.iter().map(|job| job.name(Key::Job)));
            own.retain(|job| !names.contains(&job.name(Key::Job)));
            own.extend(later);
        }
    }

    /// Whether the jobs or the users differ. A list of holders that could not be read counts as no change.
    fn differ(&self, other: &Self) -> bool {
        let both = self.seen.holders.as_ref().zip(other.seen.holders.as_ref());
        let names = |holders, allocations| {
            [Key::User, Key::Job].map(|key| names(key, holders, allocations))
        };
        names(both.map(|(own, _)| own), &self.allocations)
            != names(both.map(|(_, other)| other), &other.allocations)
    }

    fn has_process_beyond(&self, earlier: &Self) -> bool {
        let known = Vec::from_iter(earlier.pids());
        self.pids().any(|pid| !known.contains(&pid))
    }

    fn pids(&self) -> impl Iterator<Item = u32> {
        let holders = self.seen.holders.iter();
        holders.flat_map(|holders| holders.clients.iter().map(|client| client.pid))
    }
}

#[derive(Default)]
pub(super) struct Tenancy {
    watcher: Option<Watcher>,
    /// Whether a window ends when its jobs or users change.
    cuts: bool,
    allocations: Allocations,
    /// The tenants of the current window. `None` until they have first been listed.
    open: Option<Tenants>,
    /// The different tenants that have come since, and when they came. They get the next window.
    next: Option<(Tenants, Instant)>,
}

impl Tenancy {
    pub fn watching(gpu: &Gpu, finds_sleepers: bool) -> Self {
        Self {
            watcher: Some(Watcher::with(gpu, LOOK_FOR_HOLDERS, finds_sleepers)),
            ..Self::default()
        }
    }

    pub fn cut_at_changes(&mut self) {
        self.cuts = true;
        self.watcher.iter().for_each(Watcher::read_memory);
    }

    /// Takes note of who has the GPU `now`.
    pub fn look(&mut self, allocations: Allocations, now: Instant) {
        let is_reallocated = self.cuts && allocations != self.allocations;
        if is_reallocated {
            // The lists so far belong to the old jobs. Even the latest may still show their processes,
            // so a fresh one is waited for.
            match self.open {
                Some(_) => self.take_in(now, false),
                None => drop(self.watcher.as_ref().map(Watcher::take)),
            }
            if let Some(watcher) = &self.watcher {
                watcher.look_again(PATIENCE);
            }
        }
        self.allocations = allocations;
        self.take_in(now, is_reallocated);
    }

    fn take_in(&mut self, now: Instant, is_reallocated: bool) {
        let seen = self.watcher.as_ref().and_then(Watcher::take_listing);
        let tenants = Tenants {
            seen: seen.unwrap_or_default(),
            allocations: self.allocations.clone(),
        };
        let earlier = self.next.take().map(|(_, came)| came);
        match &mut self.open {
            Some(open) if self.cuts && open.differ(&tenants) => {
                // A new process may have worked ever since the previous list was made.
                let is_arrival = !is_reallocated && tenants.has_process_beyond(open);
                // The counters lag, so the old job's last work shows after its allocation has
                // ended. The new job needs longer than that to make a context.
                let latest = if is_reallocated {
                    now + LEAST_INTERVAL
                } else {
                    now
                };
                let came = tenants.seen.since.filter(|_| is_arrival).unwrap_or(latest);
                self.next = Some((tenants, earlier.unwrap_or(came)));
            }
            Some(open) => open.add(tenants),
            None => self.open = Some(tenants),
        }
    }

    /// When the jobs or the users changed, if they now differ from those of the current window.
    pub fn changed(&self) -> Option<Instant> {
        self.next.as_ref().map(|&(_, came)| came)
    }

    /// Ends the current window, and gives its tenants.
    pub fn close(&mut self) -> Tenants {
        let next = self.next.take().map(|(tenants, _)| tenants);
        std::mem::replace(&mut self.open, next).unwrap_or_default()
    }
}
