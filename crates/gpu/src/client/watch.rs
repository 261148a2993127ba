//! Who has held a GPU since the last question. A thread lists the holders at intervals, so that a
//! question never waits for the driver.

use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::{Duration, Instant};

use gputools_core::units::Bytes;

use super::sleep::SleepWatch;
use super::{Client, Lister, user_name};
use crate::gpu::Gpu;
use crate::task;

/// A list that is older than this says nothing about the present.
const STALE: Duration = Duration::from_secs(3);
const MOST_HOLDERS: usize = 10_000;

/// The holders of one GPU over some time.
#[derive(Clone, Default)]
pub struct Holders {
    /// Each client, with the most memory that it had.
    pub clients: Vec<Client>,
    /// False where the driver's pids may be those of another PID namespace.
    pub has_our_pids: bool,
}

impl Holders {
    pub(crate) fn add(&mut self, later: &Self) {
        self.has_our_pids |= later.has_our_pids;
        for (index, client) in later.clients.iter().enumerate() {
            // Clients whose pid is hidden are told apart by their order in the list.
            let is_same = |other: &Client| other.pid == client.pid;
            let before = later.clients.iter().take(index);
            let earlier = before.filter(|other| is_same(other)).count();
            let is_full = self.clients.len() >= MOST_HOLDERS;
            match self
                .clients
                .iter_mut()
                .filter(|own| is_same(own))
                .nth(earlier)
            {
                Some(own) => {
                    (own.kind, own.memory) = (client.kind, own.memory.max(client.memory));
                    own.process = own.process.take().or_else(|| client.process.clone());
                    // A listing that could not tell leaves all of the time in doubt.
                    own.signs = own.signs.zip(client.signs).map(|(mut own, later)| {
                        own.add(&later);
                        own
                    });
                }
                None if is_full => {}
                None => self.clients.push(client.clone()),
            }
        }
    }

    /// The clients that descend from this process.
    pub fn ours(&self) -> impl Iterator<Item = &Client> {
        self.clients.iter().filter(|client| client.is_ours())
    }

    /// The memory of those clients together.
    pub fn own_memory(&self) -> Option<Bytes> {
        self.ours().next()?;
        self.ours().try_fold(Bytes(0), |sum, client| {
            Some(Bytes(sum.0.saturating_add(client.memory?.0)))
        })
    }
}

/// What one or more listings of a GPU have shown.
#[derive(Clone, Default)]
pub(crate) struct Listing {
    /// `None` if the driver does not tell, fails or hangs.
    pub holders: Option<Holders>,
    /// The most memory that was in use, if the watcher reads the memory.
    pub memory: Option<Bytes>,
    /// When the listing before these was made.
    pub since: Option<Instant>,
}

impl Listing {
    pub fn add(&mut self, later: &Self) {
        if let Some(holders) = &later.holders {
            self.holders.get_or_insert_default().add(holders);
        }
        self.memory = self.memory.max(later.memory);
    }
}

#[derive(Default)]
struct Looks {
    /// The latest listing, and when it was made.
    last: Option<(Listing, Instant)>,
    /// The listings that have not been taken yet, merged.
    untaken: Option<Listing>,
    reads_memory: bool,
    /// Whether the next listing is wanted at once.
    is_hurried: bool,
}

/// Lists a GPU's holders on a thread, which ends when the watcher is dropped.
pub struct Watcher(Arc<(Mutex<Looks>, Condvar)>);

impl Watcher {
    /// If no thread can be started, the holders are never known.
    pub fn start(gpu: &Gpu, every: Duration) -> Self {
        Self::with(gpu, every, false)
    }

    /// With `finds_sleepers`, the clients have their [`signs`](Client::signs).
    pub(crate) fn with(gpu: &Gpu, every: Duration, finds_sleepers: bool) -> Self {
        let sleep = finds_sleepers.then(SleepWatch::default);
        let watcher = Self(Arc::default());
        let (gpu, looks) = (gpu.clone(), Arc::downgrade(&watcher.0));
        drop(task::spawn(Box::new(move || {
            watch(&gpu, every, sleep, &looks)
        })));
        watcher
    }

    /// From now on, each listing also reads the GPU's memory.
    pub(crate) fn read_memory(&self) {
        drop(self.0.0.lock().map(|mut looks| looks.reads_memory = true));
    }

    /// Waits for the first listing.
    pub fn settle(&self, patience: Duration) {
        self.wait_while(patience, |looks| looks.last.is_none());
    }

    /// Waits for a listing that begins after this call, and tells whether one came.
    pub(crate) fn look_again(&self, patience: Duration) -> bool {
        let asked = Instant::now();
        drop(self.0.0.lock().map(|mut looks| looks.is_hurried = true));
        self.0.1.notify_all();
        let is_old = |looks: &mut Looks| looks.last.as_ref().is_none_or(|(_, when)| *when < asked);
        self.wait_while(patience, is_old);
        self.0.0.lock().is_ok_and(|mut looks| !is_old(&mut looks))
    }

    fn wait_while(&self, patience: Duration, holds: impl FnMut(&mut Looks) -> bool) {
        let (looks, news) = &*self.0;
        if let Ok(looks) = looks.lock() {
            drop(news.wait_timeout_while(looks, patience, holds));
        }
    }

    /// `None` if the driver does not tell, fails or hangs.
    pub fn take(&self) -> Option<Holders> {
        self.take_listing()?.holders
    }

    /// The listings since the last call, merged. If there was none, the latest is given again.
    pub(crate) fn take_listing(&self) -> Option<Listing> {
        let mut looks = self.0.0.lock().ok()?;
        let untaken = looks.untaken.take();
        let (last, when) = looks.last.as_ref()?;
        (when.elapsed() < STALE).then(|| untaken.unwrap_or_else(|| last.clone()))
    }
}

fn watch(
    gpu: &Gpu,
    every: Duration,
    mut sleep: Option<SleepWatch>,
    looks: &Weak<(Mutex<Looks>, Condvar)>,
) {
    let (mut lister, mut before) = (Lister::new(gpu), Vec::new());
    while let Some(shared) = looks.upgrade() {
        let (when, listed) = (Instant::now(), lister.holders());
        if listed.is_err()
            && let Some(device) = gpu.nvml().and_then(|device| device.reopen(gpu.uuid()))
        {
            lister.device = Some(device);
        }
        let holders = listed.ok().flatten().map(|mut clients| {
            // A new process that cannot be seen in /proc has usually just ended, so it is left out. If
            // it still runs, the next listing has it.
            let pids = clients.iter().map(|client| client.pid).collect();
            let is_first = shared.0.lock().is_ok_and(|looks| looks.last.is_none());
            clients.retain(|client| {
                client.process.is_some() || is_first || before.contains(&client.pid)
            });
            before = pids;
            if let Some((sleep, device)) = sleep.as_mut().zip(lister.device.as_ref()) {
                sleep.look(device, &mut clients);
            }
            Holders {
                clients,
                has_our_pids: lister.has_our_pids,
            }
        });
        // The lookups start now, so that the users' names are known by the time that they are printed.
        let clients = holders.iter().flat_map(|holders| &holders.clients);
        for process in clients.flat_map(|client| &client.process) {
            user_name(process.uid, Duration::from_millis(20));
        }
        let reads_memory = shared.0.lock().is_ok_and(|looks| looks.reads_memory);
        let device = lister.device.as_ref().filter(|_| reads_memory);
        let memory = device.and_then(|device| device.memory().ok()?.used);
        let Ok(mut looks) = shared.0.lock() else {
            return;
        };
        let since = looks.last.as_ref().map(|(_, when)| *when);
        let listing = Listing {
            holders,
            memory,
            since,
        };
        looks
            .untaken
            .get_or_insert_with(|| listing.clone())
            .add(&listing);
        looks.last = Some((listing, when));
        shared.1.notify_all();
        let is_calm = |looks: &mut Looks| !std::mem::take(&mut looks.is_hurried);
        drop(shared.1.wait_timeout_while(looks, every, is_calm));
    }
}
