//! Watches, while the command runs, that its limit is still what the user believes.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use gputools_core::Result;
use gputools_core::os::{self, Process, Wake, Watch};
use gputools_gpu::client::Watcher;
use gputools_gpu::{Gpu, task};
use gputools_run::{self as run, Control};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Asking the daemon takes two processes, so it is mostly done only when NVML shows a change.
const ASK_EVERY: Duration = Duration::from_secs(2);

/// Workers often end just after their parent.
const GRACE: Duration = Duration::from_secs(1);

pub struct Guard {
    control: Control,
    running: Sender<()>,
    has_held: Receiver<bool>,
}

impl Guard {
    pub fn start(gpu: &Gpu, control: Control) -> Result<Self> {
        let (running, ended) = mpsc::channel();
        let watcher = Watcher::start(gpu, LOOK_EVERY);
        let own = control.clone();
        let daemon = control.process();
        let has_held = task::start(move || watch(&watcher, &own, daemon.as_ref(), &ended))?;
        Ok(Self {
            control,
            running,
            has_held,
        })
    }

    pub fn end_clients(&self) {
        self.control.end_clients(&mut Vec::new());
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

fn watch(
    watcher: &Watcher,
    control: &Control,
    daemon: Option<&Process>,
    ended: &Receiver<()>,
) -> bool {
    let (mut known, mut suspects, mut asked) = (BTreeSet::new(), BTreeSet::new(), Instant::now());
    let (mut served, mut has_warned, mut looks_without_holders) = (BTreeSet::new(), false, 0);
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
        let holders = watcher
            .take()
            .filter(|holders| holders.has_our_pids || holders.clients.is_empty());
        looks_without_holders += u64::from(holders.is_none());
        if holders.is_none() && looks_without_holders == 10 {
            os::warn(
                "the driver does not tell whose its processes are, so one that leaves MPS would go unnoticed",
            );
        }
        let holders = holders.unwrap_or_default();
        let ours: BTreeSet<u32> = holders.ours().map(|client| client.pid).collect();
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
