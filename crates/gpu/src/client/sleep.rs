//! Which holders sleep. CUDA spins while it waits, so work costs CPU time, and the driver names a process that waits for
//! long kernels without spinning. A process sleeps if it shows neither sign.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Client, Kind};
use crate::driver::nvml::Device;

/// The share of a core that a sleeping process may use. PyTorch with an NCCL group takes half of this.
const MOST_CORES: f64 = 0.003;
/// The driver remembers for ten seconds whom it has named, and a question costs 1.4 ms.
const ASK_EVERY: Duration = Duration::from_secs(2);

/// A moment, and the CPU time that a process had used by then.
type CpuTime = (Instant, Duration);

/// The signs of work that a process has shown over some time.
#[derive(Clone, Copy)]
pub struct Signs {
    first: CpuTime,
    last: CpuTime,
    /// Whether it has opened the GPU in this time, which is work.
    is_new: bool,
    /// Whether the driver has named it as working, in this time or in the ten seconds before.
    pub was_named: bool,
}

impl Signs {
    pub(super) fn add(&mut self, other: &Self) {
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
        self.is_new |= other.is_new;
        self.was_named |= other.was_named;
    }

    /// `None` if it has been looked at only once.
    pub fn is_asleep(&self) -> Option<bool> {
        let (passed, used) = (
            self.last.0 - self.first.0,
            self.last.1.saturating_sub(self.first.1),
        );
        let is_awake = self.is_new || self.was_named;
        (is_awake || !passed.is_zero()).then(|| !is_awake && used < passed.mul_f64(MOST_CORES))
    }
}

/// What is kept from one listing of a GPU's holders to the next.
#[derive(Default)]
pub(super) struct SleepWatch {
    /// `None` before the first listing.
    cpu_times: Option<BTreeMap<u32, CpuTime>>,
    /// The driver's latest answer, and when it was asked.
    named: Option<(Option<Vec<u32>>, Instant)>,
}

impl SleepWatch {
    /// Gives each client its signs since the last call. Under MPS, the driver names only the server, so none gets any.
    pub fn look(&mut self, device: &Device, clients: &mut [Client]) {
        let (earlier, now) = (self.cpu_times.take(), Instant::now());
        let cpu_times = self.cpu_times.insert(BTreeMap::new());
        if clients.is_empty() || clients.iter().any(|client| client.kind == Kind::Mps) {
            return;
        }
        self.named.take_if(|(_, asked)| now - *asked >= ASK_EVERY);
        let (named, _) = self
            .named
            .get_or_insert_with(|| (device.working_processes().ok().flatten(), now));
        for client in clients {
            let cpu_time = client
                .process
                .as_ref()
                .and_then(|process| process.cpu_time());
            client.signs = named.as_ref().zip(cpu_time).map(|(named, cpu_time)| {
                let (last, first) = (
                    (now, cpu_time),
                    earlier.as_ref().map(|earlier| earlier.get(&client.pid)),
                );
                cpu_times.insert(client.pid, last);
                Signs {
                    first: first.flatten().copied().unwrap_or(last),
                    is_new: first == Some(None),
                    was_named: named.contains(&client.pid),
                    last,
                }
            });
        }
    }
}
