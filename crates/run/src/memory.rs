//! The host's memory: what is free, and what a command takes.

use std::fs;
use std::path::Path;

use gputools_core::os::proc;
use gputools_core::units::Bytes;

/// The value of a line such as `MemAvailable:  123 kB`.
fn bytes_of(name: &str, text: &str) -> Option<u64> {
    let kibibytes: u64 = proc::entry(text, name)?.parse().ok()?;
    kibibytes.checked_mul(1024)
}

/// What new processes can have without swapping, within the limits of this process's cgroups.
pub fn free_memory() -> Option<Bytes> {
    let available = bytes_of("MemAvailable", &fs::read_to_string("/proc/meminfo").ok()?)?;
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let read =
            |group: &Path| fs::read_to_string(format!("{root}{}/{file}", group.display())).ok();
        let limits = Path::new(path).ancestors().filter_map(read);
        limits.filter_map(|text| text.trim().parse().ok()).min()
    };
    let limits = cgroups.lines().filter_map(limit);
    Some(Bytes(limits.fold(available, u64::min)))
}

/// The memory of this process's descendants, without the pages of files, which a second copy would share.
pub fn descendants_memory() -> Bytes {
    let own = |pid| {
        let text = proc::read(pid, "smaps_rollup")?;
        let of_files = bytes_of("Pss_File", &text).unwrap_or(0);
        Some(bytes_of("Pss", &text)?.saturating_sub(of_files))
    };
    Bytes(proc::descendants(&[]).into_iter().filter_map(own).sum())
}
