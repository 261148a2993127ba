//! The processes that hold this machine's GPUs.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use gputools_core::activity::Row;
use gputools_core::client::{Client, Process, user_name};
use gputools_core::units::Bytes;

/// How long the first picture of a process waits for its command line.
const PATIENCE: Duration = Duration::from_millis(2);
/// Linux counts CPU time in steps of 10 ms, so a shorter span gives a rough figure.
const LEAST_CPU_SPAN: Duration = Duration::from_millis(500);

/// One process on one GPU. `None` is not known, as for a process in another container.
#[derive(Clone)]
pub struct Holder {
    pub gpu: String,
    pub pid: Option<u32>,
    pub user: Option<String>,
    pub job: Option<String>,
    pub memory: Option<Bytes>,
    /// The cores that it has kept busy since the look before.
    pub cores: Option<f64>,
    pub age: Option<Duration>,
    pub command: Option<String>,
}

/// What is kept of a process from one look to the next.
struct Followed {
    /// Its CPU time at an earlier moment.
    cpu: (Instant, Duration),
    cores: Option<f64>,
    command: Option<String>,
    /// Reading the command line hangs while the process is stuck in the driver.
    reader: Option<JoinHandle<Option<String>>>,
}

impl Followed {
    /// `None` if the process has ended.
    fn look(earlier: Option<Self>, process: &Arc<Process>) -> Option<Self> {
        let (now, cpu_time) = (Instant::now(), process.cpu_time()?);
        let mut followed = earlier.unwrap_or(Self {
            cpu: (now, cpu_time),
            cores: None,
            command: None,
            reader: None,
        });
        let (then, earlier_time) = followed.cpu;
        if now - then >= LEAST_CPU_SPAN {
            let used = cpu_time.checked_sub(earlier_time);
            followed.cores = used.map(|used| used.div_duration_f64(now - then));
            followed.cpu = (now, cpu_time);
        }
        if followed.reader.is_none() {
            let process = process.clone();
            followed.reader = thread::Builder::new().spawn(move || process.command()).ok();
        }
        Some(followed)
    }

    fn collect_command(&mut self) {
        if let Some(reader) = self.reader.take_if(|reader| reader.is_finished()) {
            self.command = reader.join().ok().flatten();
        }
    }
}

#[derive(Default)]
pub struct Processes(HashMap<u32, Followed>);

impl Processes {
    /// The holders in the windows of `rows`, less those that have ended since.
    pub fn look(&mut self, rows: &[&Row]) -> Vec<Holder> {
        let clients = || {
            rows.iter().flat_map(|row| {
                let clients = row.holders.iter().flat_map(|holders| &holders.clients);
                clients.map(|client| (row.gpu.label(), client))
            })
        };
        let (mut earlier, mut has_new) = (std::mem::take(&mut self.0), false);
        for (_, Client { pid, process, .. }) in clients() {
            if let Some(process) = process.as_ref().filter(|_| !self.0.contains_key(pid)) {
                has_new |= !earlier.contains_key(pid);
                let followed = Followed::look(earlier.remove(pid), process);
                self.0.extend(followed.map(|followed| (*pid, followed)));
            }
        }
        if has_new {
            thread::sleep(PATIENCE);
        }
        self.0.values_mut().for_each(Followed::collect_command);
        let holders = clients().filter_map(|(gpu, client)| self.describe(gpu.to_string(), client));
        holders.collect()
    }

    fn describe(&self, gpu: String, client: &Client) -> Option<Holder> {
        let (process, followed) = (client.process.as_ref(), self.0.get(&client.pid));
        let has_ended = process.is_some() && followed.is_none();
        (!has_ended).then(|| Holder {
            gpu,
            pid: Some(client.pid).filter(|&pid| pid > 0),
            user: process.map(|process| user_name(process.uid, Duration::ZERO)),
            job: process.and_then(|process| process.job.clone()),
            memory: client.memory,
            cores: followed.and_then(|followed| followed.cores),
            age: process.and_then(|process| process.age()),
            command: followed.and_then(|followed| followed.command.clone()),
        })
    }
}
