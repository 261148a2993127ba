//! Which processes descend from which, as /proc tells it.

use std::collections::BTreeMap;
use std::fs;

/// No real chain of parents is longer. A reused pid could make a loop of one.
const MOST_ANCESTORS: usize = 1000;

pub struct Stat {
    pub name: String,
    pub is_zombie: bool,
    pub parent: u32,
    /// When it started, in clock ticks since boot. Together with the pid, this identifies a process
    /// even if the pid is reused.
    pub start: u64,
    /// The clock ticks that its threads have run for.
    pub cpu: u64,
}

pub fn read(pid: u32, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

pub fn stat(pid: u32) -> Option<Stat> {
    let text = read(pid, "stat")?;
    // The name may contain any character, including parentheses.
    let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
    // proc(5) numbers the fields from 1, and the third comes after the name.
    let field = |number: usize| rest.split(' ').nth(number - 3)?.parse::<u64>().ok();
    Some(Stat {
        name: name.into(),
        is_zombie: rest.starts_with('Z'),
        parent: field(4)?.try_into().ok()?,
        start: field(22)?,
        cpu: field(14)?.saturating_add(field(15)?),
    })
}

/// Whether the process catches, ignores or blocks `signal`.
pub fn handles(pid: u32, signal: i32) -> bool {
    let status = read(pid, "status").unwrap_or_default();
    let keys = ["SigCgt:", "SigIgn:", "SigBlk:"];
    let masks = status
        .lines()
        .filter_map(|line| keys.iter().find_map(|key| line.strip_prefix(key)));
    masks
        .filter_map(|mask| u128::from_str_radix(mask.trim(), 16).ok())
        .any(|mask| mask >> (signal - 1) & 1 == 1)
}

/// `first`, its parent, and so on.
pub fn ancestors(first: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(first), |&pid| Some(stat(pid)?.parent)).take(MOST_ANCESTORS)
}

/// The descendants of this process, less those in `spared` and all of theirs.
pub fn descendants(spared: &[u32]) -> Vec<u32> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for pid in pids.filter(|pid| !spared.contains(pid)) {
        if let Some(stat) = stat(pid) {
            children.entry(stat.parent).or_default().push(pid);
        }
    }
    let (mut found, mut parents) = (Vec::new(), vec![std::process::id()]);
    while let Some(parent) = parents.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        parents.extend(&own);
        found.extend(own);
    }
    found
}
