//! The processes on a GPU and whose they are, and the jobs that a scheduler has given it to.

mod allocation;
mod cgroup;
mod process;
mod sleep;
mod table;
mod unlisted;
mod users;
mod watch;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gputools_core::units::Bytes;
use gputools_core::{Key, Result};

use crate::driver::nvml::{self, List};
use crate::gpu::Gpu;
use users::user_name;

pub use allocation::{Allocation, JobFolder};
pub use process::Process;
pub use sleep::Signs;
pub use table::{ProcessRow, ProcessTable};
pub use unlisted::hidden_holders_memory;
pub(crate) use watch::Listing;
pub use watch::{Holders, Watcher};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Compute,
    Graphics,
    /// A client of an MPS server.
    Mps,
    MpsServer,
}

/// A process with a context on a GPU.
#[derive(Clone)]
pub struct Client {
    /// The pid as the driver gives it. In a container, it may be the host's.
    pub pid: u32,
    pub kind: Kind,
    pub memory: Option<Bytes>,
    /// `None` if it cannot be seen from here, or has ended.
    pub process: Option<Arc<Process>>,
    /// `None` unless a [`Watcher`] looks for sleepers, and can tell.
    pub signs: Option<Signs>,
}

impl Client {
    /// Whether it descends from this process.
    pub fn is_ours(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.is_ours)
    }

    /// The process's user or job. A user goes by number until the name has been found.
    pub(crate) fn name(&self, key: Key) -> Option<String> {
        let process = self.process.as_ref()?;
        match key {
            Key::User => Some(user_name(process.uid, Duration::ZERO)),
            Key::Job => process.job.clone(),
            _ => None,
        }
    }

    /// Whether the process holds the GPU for computing. Under MPS, the driver also lists a process that
    /// has started CUDA but made no context, such as a launcher. Such a process has no memory, and is
    /// no holder.
    pub fn is_holder(&self) -> bool {
        match self.kind {
            Kind::Compute => true,
            Kind::Mps => self.memory != Some(Bytes(0)),
            Kind::Graphics | Kind::MpsServer => false,
        }
    }
}

/// Lists one GPU's clients, and looks each process up only once. Any call may hang.
pub struct Lister {
    device: Option<nvml::Device>,
    last: Vec<Client>,
    /// Whether the driver's pids are known to be those of this PID namespace.
    has_our_pids: bool,
}

impl Lister {
    pub fn new(gpu: &Gpu) -> Self {
        Self {
            device: gpu.nvml().cloned(),
            last: Vec::new(),
            has_our_pids: process::in_host_namespace(),
        }
    }

    /// The clients, sorted by pid. `None` if the driver does not list them.
    pub fn all(&mut self) -> Result<Option<Vec<Client>>> {
        self.list(true)
    }

    /// As [`all`](Self::all), but only the clients that hold the GPU.
    pub fn holders(&mut self) -> Result<Option<Vec<Client>>> {
        Ok(self
            .list(false)?
            .map(|clients| clients.into_iter().filter(Client::is_holder).collect()))
    }

    fn list(&mut self, with_graphics: bool) -> Result<Option<Vec<Client>>> {
        let Some(device) = &self.device else {
            return Ok(None);
        };
        let Some(compute) = device.processes(List::Compute)? else {
            return Ok(None);
        };
        let other = |list, is_wanted| match is_wanted {
            true => device.processes(list).map(Option::unwrap_or_default),
            false => Ok(Vec::new()),
        };
        // An MPS server is itself a compute process. If each of those is known to be no server, there are no MPS clients to ask for.
        let is_no_server = |&(pid, _): &(u32, _)| {
            let known = self.last.iter().find(|client| client.pid == pid);
            known.is_some_and(|client| client.kind == Kind::Compute && client.process.is_some())
        };
        let mps = other(List::Mps, !compute.iter().all(is_no_server))?;
        let graphics = other(List::Graphics, with_graphics)?;
        let (mut clients, mut seen) = (Vec::new(), BTreeSet::new());
        for (kind, listed) in [
            (Kind::Mps, mps),
            (Kind::Compute, compute),
            (Kind::Graphics, graphics),
        ] {
            // 0 stands for any process of another namespace.
            let is_new =
                |&(pid, _): &(u32, _)| seen.insert(pid) || pid == 0 && kind == Kind::Compute;
            for (pid, memory) in listed.into_iter().filter(is_new) {
                let known = self.last.iter().find(|client| client.pid == pid);
                let process = known
                    .and_then(|client| client.process.clone())
                    .or_else(|| Process::of(pid).map(Arc::new));
                clients.push(Client {
                    pid,
                    kind,
                    memory,
                    process,
                    signs: None,
                });
            }
        }
        // In a container, older drivers give the host's pids, under which other processes run here.
        let mut processes = clients.iter().flat_map(|client| client.process.as_deref());
        self.has_our_pids = self.has_our_pids || processes.any(Process::uses_cuda);
        for client in &mut clients {
            client.process.take_if(|_| !self.has_our_pids);
            if let Some(process) = &client.process
                && process.is_mps_server()
            {
                client.kind = Kind::MpsServer;
            }
        }
        clients.sort_by_key(|client| client.pid);
        self.last.clone_from(&clients);
        Ok(Some(clients))
    }
}
