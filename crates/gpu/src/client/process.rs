//! What /proc tells of a process. Any read may hang if that process is stuck in the kernel.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use gputools_core::os::proc::{Stat, ancestors, entry, read, stat};
use gputools_core::units::Time;
use procfs::process::{FDInfo, FDTarget};
use rustix::time::{ClockId, clock_gettime};

use super::cgroup::Cgroup;
use crate::driver::cpu_clock::cpu_time;

pub struct Process {
    pid: u32,
    stat: Stat,
    /// Its real user id.
    pub uid: u32,
    /// Its Slurm job or its pod. Empty if it has none, and `None` if that cannot be known.
    pub job: Option<String>,
    pub pod: Option<String>,
    pub container: Option<String>,
    /// Whether it descends from this process.
    pub is_ours: bool,
}

fn job_number(text: &str) -> Option<String> {
    let number: u64 = text.split(['.', '\0']).next()?.parse().ok()?;
    Some(number.to_string())
}

/// The Slurm job in the title `slurmstepd: [4711.0]` of an ancestor.
fn titled_job(parent: u32) -> Option<String> {
    ancestors(parent)
        .find_map(|pid| job_number(read(pid, "cmdline")?.strip_prefix("slurmstepd: [")?))
}

/// The value that a variable had when the process started.
fn variable(pid: u32, name: &str) -> Option<String> {
    read(pid, "environ")?
        .split('\0')
        .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
}

pub(super) fn in_host_namespace() -> bool {
    /// Linux gives its first PID namespace this fixed number.
    const FIRST: u64 = 0xEFFF_FFFC;
    fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() == FIRST)
}

impl Process {
    pub(super) fn of(pid: u32) -> Option<Self> {
        let (stat, status) = (stat(pid)?, read(pid, "status")?);
        let field = |name| entry(&status, name)?.parse::<u32>().ok();
        // /proc also answers to the number of a thread.
        field("Tgid").filter(|&group| group == pid)?;
        let parent = stat.ppid as u32;
        let cgroup = read(pid, "cgroup").map(|text| Cgroup::parse(&text));
        let job = |cgroup: &Cgroup| match cgroup.is_slurm {
            true => cgroup
                .slurm_job
                .clone()
                .or_else(|| titled_job(parent))
                .or_else(|| job_number(&variable(pid, "SLURM_JOB_ID")?)),
            // Under proctrack/linuxproc, a job has no cgroup of its own.
            false => {
                let job = cgroup.pod.clone().or_else(|| titled_job(parent));
                Some(job.unwrap_or_default())
            }
        };
        let job = cgroup.as_ref().and_then(job);
        let (pod, container) = cgroup.map(|cgroup| (cgroup.pod, cgroup.container)).unzip();
        let process = Self {
            uid: field("Uid")?,
            pod: pod.map(Option::unwrap_or_default),
            container: container.map(Option::unwrap_or_default),
            is_ours: ancestors(parent).any(|ancestor| ancestor == std::process::id()),
            pid,
            stat,
            job,
        };
        process.runs().then_some(process)
    }

    /// The process's present state, or `None` if it has ended, even if its pid is in use again.
    fn present_stat(&self) -> Option<Stat> {
        stat(self.pid).filter(|now| now.starttime == self.stat.starttime)
    }

    /// Whether the process still runs. Asked after a read, this shows that the read was not of a later
    /// process with the same pid.
    fn runs(&self) -> bool {
        self.present_stat().is_some()
    }

    /// Whether it has CUDA's device open. False also if its files cannot be seen.
    pub(super) fn uses_cuda(&self) -> bool {
        let files = procfs::process::Process::new(self.stat.pid).and_then(|process| process.fd());
        let is_device = |file: FDInfo| matches!(file.target, FDTarget::Path(path) if path.ends_with("nvidia-uvm") || path.ends_with("dxg"));
        self.pid != std::process::id() && files.into_iter().flatten().flatten().any(is_device)
    }

    pub(super) fn is_mps_server(&self) -> bool {
        // Linux keeps 15 letters of a name.
        self.stat.comm == "nvidia-cuda-mps"
    }

    /// The value that an environment variable had when the process started. A process that sets its title may lose it.
    pub fn variable(&self, name: &str) -> Option<String> {
        variable(self.pid, name).filter(|_| self.runs())
    }

    /// The command line, which may hold secrets and so belongs in no log.
    pub fn command(&self) -> Option<String> {
        let line = read(self.pid, "cmdline").filter(|_| self.runs())?;
        Some(match line.trim_end_matches('\0') {
            "" => format!("[{}]", self.stat.comm),
            words => words.replace('\0', " "),
        })
    }

    pub fn started(&self) -> Option<Time> {
        Time::now()?.before(self.age()?)
    }

    pub fn age(&self) -> Option<Duration> {
        let since_boot = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
        Some(since_boot.saturating_sub(from_ticks(self.stat.starttime)?))
    }

    /// The CPU time that its threads have used so far. `None` once it has ended.
    pub fn cpu_time(&self) -> Option<Duration> {
        cpu_time(self.pid).filter(|_| self.runs())
    }
}

fn from_ticks(ticks: u64) -> Option<Duration> {
    let millis = ticks
        .checked_mul(1000)?
        .checked_div(procfs::ticks_per_second())?;
    Some(Duration::from_millis(millis))
}
