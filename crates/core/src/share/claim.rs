//! Claims on GPUs, which cover the time in which a command has not opened its GPU yet.
//!
//! A claim is a socket with an abstract name. Linux gives such a name to one process of
//! any user, and takes it back when that ends. There is no file to plant, or to leave behind.

use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::thread;
use std::time::Duration;

use crate::os::tree;
use crate::{Error, Result};

/// The most commands that can share a GPU.
const SLOTS: usize = 32;

pub type Claim = UnixDatagram;

fn address(name: &str, slot: impl Display) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("gpu-pick/{name}/{slot}"))
}

/// `None` if another process has the slot.
pub(super) fn take(name: &str, slot: impl Display) -> Result<Option<Claim>> {
    match address(name, slot).and_then(|address| UnixDatagram::bind_addr(&address)) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => Ok(None),
        claim => claim
            .map(Some)
            .map_err(|error| Error::io("cannot make a claim", &error)),
    }
}

/// How many claims a GPU has.
pub fn count(uuid: &str) -> Result<usize> {
    let probe =
        UnixDatagram::unbound().map_err(|error| Error::io("cannot look for claims", &error))?;
    Ok((0..SLOTS)
        .filter(|&slot| {
            address(uuid, slot)
                .and_then(|address| probe.connect_addr(&address))
                .is_ok()
        })
        .count())
}

/// How many of a GPU's claims are so new that their commands may not show in the GPU's load yet.
pub fn count_new(uuid: &str) -> Result<usize> {
    count(&format!("{uuid}/new"))
}

/// Marks a claim as new for a while.
pub fn announce(uuid: &str) -> Result<()> {
    let mark = claim(&format!("{uuid}/new"), true)?;
    drop(thread::Builder::new().spawn(move || {
        thread::sleep(Duration::from_secs(30));
        drop(mark);
    }));
    Ok(())
}

/// Takes a free slot. Pickers that do not share all try the first slot, and so keep each other out.
pub fn claim(uuid: &str, shared: bool) -> Result<Option<Claim>> {
    (0..if shared { SLOTS } else { 1 })
        .find_map(|slot| take(uuid, slot).transpose())
        .transpose()
}

/// The inode and the slot of each socket that has been taken under `name`.
pub(super) fn listed(name: &str) -> Vec<(String, String)> {
    let sockets = fs::read("/proc/net/unix").unwrap_or_default();
    let start = format!("@gpu-pick/{name}/");
    let socket = |line: &str| {
        let mut words = line.split_whitespace().skip(6);
        let (inode, path) = (words.next()?, words.next()?);
        Some((inode.into(), path.strip_prefix(&start)?.into()))
    };
    String::from_utf8_lossy(&sockets)
        .lines()
        .filter_map(socket)
        .collect()
}

/// The slots of a GPU that ancestors of this process have.
pub fn inherited(uuid: &str) -> Vec<usize> {
    let claim = |(inode, slot): (String, String)| {
        let slot = slot.parse().ok()?;
        let has_it = |pid| {
            let files = fs::read_dir(format!("/proc/{pid}/fd"))
                .into_iter()
                .flatten()
                .flatten();
            let mut targets = files.filter_map(|file| fs::read_link(file.path()).ok());
            targets.any(|target| *target.as_os_str() == *format!("socket:[{inode}]"))
        };
        tree::ancestors(std::process::id())
            .any(has_it)
            .then_some(slot)
    };
    listed(uuid).into_iter().filter_map(claim).collect()
}

/// Takes all slots but the `inherited`, so that pickers that share are kept out too. `None` if another process has one.
pub fn claim_all(uuid: &str, inherited: &[usize]) -> Result<Option<Vec<Claim>>> {
    let slots = (0..SLOTS).filter(|slot| !inherited.contains(slot));
    slots.map(|slot| take(uuid, slot)).collect()
}

/// Lets pickers that start together choose one after another, so that two that each want several GPUs do not
/// both get too few. A picker that was stopped in its turn holds the others up for only a second.
pub fn turn() -> Result<Option<Claim>> {
    let try_once = |_| {
        take("turn", 0).transpose().or_else(|| {
            thread::sleep(Duration::from_millis(1));
            None
        })
    };
    (0..1000).find_map(try_once).transpose()
}
