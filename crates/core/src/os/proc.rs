//! What /proc tells of processes.

use std::collections::BTreeMap;
use std::fs;

use procfs::FromRead;
pub use procfs::process::Stat;

/// No real chain of parents is longer. A reused pid could make a loop of one.
const MOST_ANCESTORS: usize = 1000;

/// One of a process's files. Its name and its arguments need not be UTF-8.
pub fn read(pid: u32, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

/// The first word of a line such as `Uid: 1000 1000`, in a file such as status or meminfo. The
/// parsers of procfs refuse those files whole if a line is missing, as some are under gVisor.
pub fn entry<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let rest = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    rest.split_whitespace().next()
}

pub fn stat(pid: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

/// `first`, its parent, and so on.
pub fn ancestors(first: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(first), |&pid| Some(stat(pid)?.ppid as u32)).take(MOST_ANCESTORS)
}

/// The descendants of this process, less those in `spared` and all of theirs.
pub fn descendants(spared: &[u32]) -> Vec<u32> {
    descendants_of(std::process::id(), spared)
}

/// As [`descendants`], of any process.
pub fn descendants_of(ancestor: u32, spared: &[u32]) -> Vec<u32> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    let all = procfs::process::all_processes().into_iter().flatten();
    for stat in all.filter_map(|process| process.ok()?.stat().ok()) {
        let pid = Some(stat.pid as u32).filter(|pid| !spared.contains(pid));
        children.entry(stat.ppid as u32).or_default().extend(pid);
    }
    let (mut found, mut parents) = (Vec::new(), vec![ancestor]);
    while let Some(parent) = parents.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        parents.extend(&own);
        found.extend(own);
    }
    found
}
