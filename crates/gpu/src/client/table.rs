//! The table of the processes on this machine's GPUs, as gpu-ps and sm-top show it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::{Client, Process, user_name};
use crate::gpu::Gpu;
use crate::task;

/// Over a shorter span, the figure would jump with each burst.
const LEAST_CPU_SPAN: Duration = Duration::from_millis(500);

/// One process on one GPU. `None` is not known, as for a process in another container.
#[derive(Clone)]
pub struct ProcessRow {
    pub gpu: Gpu,
    pub client: Client,
    pub user: Option<String>,
    /// The cores that it has kept busy since an earlier look.
    pub cores: Option<f64>,
    pub command: Option<String>,
}

impl ProcessRow {
    pub fn pid(&self) -> Option<u32> {
        Some(self.client.pid).filter(|&pid| pid > 0)
    }

    pub fn process(&self) -> Option<&Process> {
        self.client.process.as_deref()
    }
}

/// What is kept of a process from one look to the next.
#[derive(Default)]
struct Followed {
    /// Its CPU time at an earlier moment.
    cpu: Option<(Instant, Duration)>,
    cores: Option<f64>,
    command: Option<String>,
    /// Reading the command line hangs while the process is stuck in the driver, so a thread does it.
    reader: Option<Receiver<Option<String>>>,
    /// How often it has been looked at.
    looks: u64,
}

impl Followed {
    /// `None` if the process has ended.
    fn look(mut self, process: &Arc<Process>, with_command: bool) -> Option<Self> {
        let (now, cpu_time) = (Instant::now(), process.cpu_time()?);
        let (then, earlier) = *self.cpu.get_or_insert((now, cpu_time));
        if now - then >= LEAST_CPU_SPAN {
            self.cores = cpu_time
                .checked_sub(earlier)
                .map(|used| used.div_duration_f64(now - then));
            self.cpu = Some((now, cpu_time));
        }
        self.looks += 1;
        // A process that sets its title mostly does so early.
        if with_command && self.reader.is_none() && self.looks.is_power_of_two() {
            let process = process.clone();
            self.reader = task::start(move || process.command()).ok();
        }
        Some(self)
    }
}

pub struct ProcessTable {
    with_commands: bool,
    followed: HashMap<u32, Followed>,
}

impl ProcessTable {
    pub fn new(with_commands: bool) -> Self {
        Self {
            with_commands,
            followed: HashMap::new(),
        }
    }

    /// The rows of these clients, less those that have ended since they were listed. It waits up to
    /// `patience` for a name service, and for processes that are stuck in the kernel.
    pub fn look<'a>(
        &mut self,
        clients: impl Iterator<Item = (&'a Gpu, &'a Client)> + Clone,
        patience: Duration,
    ) -> Vec<ProcessRow> {
        let mut earlier = std::mem::take(&mut self.followed);
        let until = Instant::now() + patience;
        let left = || until.duration_since(Instant::now());
        for (_, Client { pid, process, .. }) in clients.clone() {
            if let Some(process) = process
                && !self.followed.contains_key(pid)
                && let followed = earlier.remove(pid).unwrap_or_default()
                && let Some(followed) = followed.look(process, self.with_commands)
            {
                self.followed.insert(*pid, followed);
            }
        }
        for followed in self.followed.values_mut() {
            if let Some(reader) = &followed.reader
                && let Ok(command) = reader.recv_timeout(left())
            {
                (followed.command, followed.reader) = (command, None);
            }
        }
        let row = |(gpu, client): (&Gpu, &Client)| {
            let (process, followed) = (client.process.as_ref(), self.followed.get(&client.pid));
            (process.is_none() || followed.is_some()).then(|| ProcessRow {
                gpu: gpu.clone(),
                client: client.clone(),
                user: process.map(|process| user_name(process.uid, left())),
                cores: followed.and_then(|followed| followed.cores),
                command: followed.and_then(|followed| followed.command.clone()),
            })
        };
        clients.filter_map(row).collect()
    }
}
