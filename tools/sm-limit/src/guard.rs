//! Watches, while the command runs, that its limit is still what the user believes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use gputools_core::Result;
use gputools_core::os::{self, Process, Wake, Watch};
use gputools_gpu::client::{Client, Lister, Watcher};
use gputools_gpu::{Gpu, task};
use gputools_run::{self as run, Control, GpuUse};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Asking the daemon takes two processes, so it is mostly done only when NVML shows a change.
const ASK_EVERY: Duration = Duration::from_secs(2);

/// Workers often end just after their parent.
const GRACE: Duration = Duration::from_secs(1);

const TAKES_TURNS: &str = "another process holds the GPU, and the command takes turns with it on the whole card, whatever the limit; \
                           to split a card between two jobs, see sm-try --beside";

/// Tells whether any process holds the GPU before the command starts, and if so warns of it.
pub fn warn_of_holders(gpu: &Gpu, timeout: Duration) -> bool {
    let mut lister = Lister::new(gpu);
    let holders = task::within(timeout, move || lister.holders());
    let is_held = holders.is_ok_and(|holders| holders.is_some_and(|holders| !holders.is_empty()));
    if is_held {
        os::warn(TAKES_TURNS);
    }
    is_held
}

pub struct Guard {
    control: Control,
    running: Sender<()>,
    has_held: Receiver<bool>,
    has_clients: Arc<AtomicBool>,
}

impl GpuUse for Guard {
    fn has_clients(&self) -> bool {
        self.has_clients.load(Ordering::Relaxed)
    }

    fn end_clients(&self) {
        self.control.end_clients(&mut Vec::new());
    }
}

impl Guard {
    /// `has_company` tells that the user knows of another holder already.
    pub fn start(gpu: &Gpu, control: Control, has_company: bool) -> Result<Self> {
        let (running, ended) = mpsc::channel();
        let has_clients = Arc::<AtomicBool>::default();
        let mut holders = HolderWatch {
            watcher: Watcher::start(gpu, LOOK_EVERY / 2),
            has_clients: has_clients.clone(),
            unknown_looks: 0,
            has_company,
        };
        let (own, daemon) = (control.clone(), control.process());
        let has_held = task::start(move || {
            let has_held = watch(&mut holders, &own, daemon.as_ref(), &ended);
            // Nobody looks any more, so clients may come unnoticed.
            holders.has_clients.store(true, Ordering::Relaxed);
            has_held
        })?;
        Ok(Self {
            control,
            running,
            has_held,
            has_clients,
        })
    }

    /// Whether the limit has held throughout.
    pub fn finish(self) -> bool {
        let has_no_clients = || self.control.clients().is_empty();
        if !os::holds_within(GRACE, LOOK_EVERY / 4, has_no_clients) {
            os::warn("the command has left processes behind, which now lose the GPU");
            self.end_clients();
        }
        drop(self.running);
        self.has_held.recv().unwrap_or(false)
    }
}

/// Whether the command has left no process running. Once the daemon has gone, such a process would get the whole GPU.
pub fn is_alone() -> bool {
    let is_alone = os::holds_within(GRACE, LOOK_EVERY / 20, || !run::reap_orphans());
    if !is_alone {
        os::warn("the limit is lost for the processes that the command has left running");
    }
    is_alone
}

/// Follows the GPU's holders, as the driver lists them.
struct HolderWatch {
    watcher: Watcher,
    has_clients: Arc<AtomicBool>,
    /// How often the driver has not told whose its processes are.
    unknown_looks: u64,
    has_company: bool,
}

impl HolderWatch {
    /// The pids of the command's processes that hold the GPU.
    fn ours(&mut self) -> BTreeSet<u32> {
        let holders = self
            .watcher
            .take()
            .filter(|holders| holders.has_our_pids || holders.clients.is_empty());
        self.unknown_looks += u64::from(holders.is_none());
        if holders.is_none() && self.unknown_looks == 10 {
            os::warn(
                "the driver does not tell whose its processes are, so one that leaves MPS would go unnoticed",
            );
        }
        let has_clients = holders
            .as_ref()
            .is_none_or(|holders| holders.ours().next().is_some());
        self.has_clients.store(has_clients, Ordering::Relaxed);
        let holders = holders.unwrap_or_default();
        let is_other = |client: &Client| client.process.is_some() && !client.is_ours();
        if holders.clients.iter().any(is_other) && !std::mem::replace(&mut self.has_company, true) {
            os::warn(TAKES_TURNS);
        }
        holders.ours().map(|client| client.pid).collect()
    }
}

fn watch(
    holders: &mut HolderWatch,
    control: &Control,
    daemon: Option<&Process>,
    ended: &Receiver<()>,
) -> bool {
    let (mut known, mut suspects, mut asked) = (BTreeSet::new(), BTreeSet::new(), Instant::now());
    let (mut served, mut has_warned) = (BTreeSet::new(), false);
    loop {
        let is_last = ended.recv_timeout(LOOK_EVERY) != Err(RecvTimeoutError::Timeout);
        let has_ended = |process: &Process| {
            os::wait(Some(Instant::now()), &[Watch::Ended(process)]) == Ok(Wake::Event)
        };
        if !control.has_socket() || daemon.is_some_and(has_ended) {
            os::warn(
                "the limit is lost: the MPS daemon or its folder has gone, so a new process gets the whole GPU",
            );
            return false;
        }
        if is_last {
            return true;
        }
        let ours = holders.ours();
        if ours == known && suspects.is_empty() && asked.elapsed() < ASK_EVERY {
            continue;
        }
        let clients = control.clients();
        if clients.len() > 1 && !std::mem::replace(&mut has_warned, true) {
            os::warn(format_args!(
                "{} processes use the GPU, and the limit is for each of them, not for their sum",
                clients.len()
            ));
        }
        served.retain(|pid| ours.contains(pid));
        served.extend(clients.iter().map(|&(_, client)| client));
        // A process must be outside MPS in two checks, because one that is ending leaves the daemon's
        // list before it leaves NVML's.
        let outside: BTreeSet<u32> = ours.difference(&served).copied().collect();
        if let Some(pid) = outside
            .intersection(&suspects)
            .find(|&&pid| Process::find(pid).is_some_and(|process| !has_ended(&process)))
        {
            os::warn(format_args!(
                "the limit is lost: process {pid} uses the GPU outside MPS, as after a change of its environment"
            ));
            return false;
        }
        (known, suspects, asked) = (ours, outside, Instant::now());
    }
}
