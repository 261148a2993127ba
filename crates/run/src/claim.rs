//! Claims on GPUs, which cover the time in which a command has not opened its GPU or taken its memory yet.
//!
//! A claim is a socket with an abstract name, which holds its terms. Any user can list such names, and
//! Linux takes them back when their process ends. There is no file to plant, or to leave behind.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::thread;
use std::time::Duration;

use gputools_core::os::proc;
use gputools_core::units::Bytes;
use gputools_core::{Error, Result};
use gputools_gpu::client::Client;
use rustix::time::{ClockId, clock_gettime};

/// The command of a claim that is newer than this many seconds may not show in the GPU's load yet.
const NEW_FOR: i64 = 30;

/// The commands that have a daemon start a container.
const ENGINES: [&str; 3] = ["docker", "podman", "nerdctl"];

pub type Claim = UnixDatagram;

/// What the name of a claim says.
pub(crate) struct Terms {
    /// The process that has made it, as [`owner`] names that.
    owner: String,
    /// Whether it keeps out even the commands that would share the GPU.
    pub is_sole: bool,
    memory: Bytes,
    /// When it was made, in seconds since the machine started.
    since: i64,
}

/// Names a process. Its start keeps it apart from one with the same pid in another container.
fn owner(pid: u32) -> String {
    format!("{pid}.{}", proc::stat(pid).map_or(0, |stat| stat.starttime))
}

fn uptime() -> i64 {
    clock_gettime(ClockId::Boottime).tv_sec
}

fn bind(name: &str) -> io::Result<Claim> {
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("gpu-pick/{name}"))?)
}

/// Claims a GPU, and some of its memory, for the descendants of this process.
pub(crate) fn make(uuid: &str, is_sole: bool, memory: Bytes) -> Result<Claim> {
    let (owner, is_sole) = (owner(std::process::id()), u8::from(is_sole));
    let name = format!("{uuid}/{owner}/{is_sole}/{}/{}", memory.0, uptime());
    bind(&name).map_err(|error| Error::io("cannot make a claim", &error))
}

/// The claims that other processes have on a GPU.
pub(crate) fn of_others(uuid: &str) -> Result<Vec<Terms>> {
    let sockets = fs::read("/proc/self/net/unix")
        .map_err(|error| Error::io("cannot look for claims in /proc", &error))?;
    let (start, own) = (format!(" @gpu-pick/{uuid}/"), owner(std::process::id()));
    let terms = |line: &str| {
        let mut parts = line.split_once(&start)?.1.split('/');
        Some(Terms {
            owner: parts.next().filter(|owner| *owner != own)?.into(),
            is_sole: parts.next()? == "1",
            memory: Bytes(parts.next()?.parse().ok()?),
            since: parts.next()?.parse().ok()?,
        })
    };
    let sockets = String::from_utf8_lossy(&sockets);
    Ok(sockets.lines().filter_map(terms).collect())
}

impl Terms {
    pub fn is_new(&self) -> bool {
        uptime().saturating_sub(self.since) <= NEW_FOR
    }

    /// Whether the claim is that of `pid` or of one of its ancestors.
    pub fn covers(&self, pid: u32) -> bool {
        proc::ancestors(pid).any(|pid| owner(pid) == self.owner)
    }

    /// Whether its command has had a daemon start a container, whose processes are then no descendants of it.
    fn runs_container(&self) -> bool {
        let pid = self
            .owner
            .split('.')
            .next()
            .and_then(|pid| pid.parse().ok());
        let pid = pid.filter(|&pid| owner(pid) == self.owner);
        let mut family = pid
            .into_iter()
            .flat_map(|pid| proc::descendants_of(pid, &[]));
        family.any(|pid| proc::stat(pid).is_some_and(|stat| ENGINES.contains(&&*stat.comm)))
    }
}

/// The memory of `claims` that their commands have not allocated yet, among these `clients` of their GPU.
///
/// A container that no claim covers is taken for that of the oldest claim which runs one, and was made before it began.
pub(crate) fn unallocated(claims: &[Terms], clients: &[Client]) -> Bytes {
    let mut left = Vec::from_iter(claims.iter().map(|claim| (claim, claim.memory)));
    // For each container, when its first process on the GPU began, and the memory of all.
    let mut containers = BTreeMap::<&str, (i64, Bytes)>::new();
    for client in clients {
        let Some((process, memory)) = client.process.as_ref().zip(client.memory) else {
            continue;
        };
        let mut is_covered = false;
        for (_, rest) in left
            .iter_mut()
            .filter(|(claim, _)| claim.covers(client.pid))
        {
            (*rest, is_covered) = (rest.saturating_sub(memory), true);
        }
        let id = process
            .container
            .as_deref()
            .filter(|id| !id.is_empty() && !is_covered);
        if let Some((id, age)) = id.zip(process.age()) {
            let (began, sum) = containers.entry(id).or_insert((i64::MAX, Bytes(0)));
            (*began, sum.0) = (
                (*began).min(uptime() - age.as_secs() as i64),
                sum.0.saturating_add(memory.0),
            );
        }
    }
    let mut containers = Vec::from_iter(containers.into_values());
    containers.sort_unstable();
    left.sort_by_key(|(claim, _)| claim.since);
    for (claim, rest) in &mut left {
        let next = containers
            .iter()
            .position(|&(began, _)| began >= claim.since);
        if let Some(next) = next.filter(|_| claim.runs_container()) {
            *rest = rest.saturating_sub(containers.remove(next).1);
        }
    }
    Bytes(
        left.iter()
            .fold(0, |sum, (_, rest)| rest.0.saturating_add(sum)),
    )
}

/// Lets pickers that start together choose one after another, so that they do not all claim one GPU and
/// give it up again. A picker that was stopped in its turn holds the others up for only a few seconds.
pub(crate) fn turn() -> Option<Claim> {
    for _ in 0..3000 {
        match bind("turn") {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                thread::sleep(Duration::from_millis(1))
            }
            turn => return turn.ok(),
        }
    }
    None
}
