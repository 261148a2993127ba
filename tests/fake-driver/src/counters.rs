//! What a GPU's counters add up. Like the real ones they count clock cycles,
//! and the clock is six times slower on a GPU that has had no work for a while.

use std::fs;
use std::io::Write;
use std::ops::Sub;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::profile::{Subject, folder};

const WORKING_MHZ: f64 = 1980.0;
const IDLE_MHZ: f64 = 345.0;

/// Microseconds since 1970.
pub fn now() -> i64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.unwrap().as_micros() as i64
}

/// A kernel's start and end, its share of the SMs, and whether it only waits. A new context is one of no length.
type Kernel = (i64, i64, f64, bool);

/// The kernels of all processes meet in a file. This gives those that end after `since`, the latest first.
fn kernels(gpu: &Subject, since: i64) -> Vec<Kernel> {
    let text = fs::read_to_string(folder().join(format!("kernels-{}", gpu.name)));
    let kernel = |line: &str| {
        let mut words = line.strip_suffix('\n')?.split(' ');
        let mut next = || words.next()?.parse::<i64>().ok();
        Some((
            next()?,
            next()?,
            next()? as f64 / gpu.or("sms", 1.0),
            next() == Some(1),
        ))
    };
    let text = text.unwrap_or_default();
    let latest = text.split_inclusive('\n').rev().filter_map(kernel);
    latest.take_while(|kernel| kernel.1 > since).collect()
}

/// Queues a kernel behind the others.
pub fn launch(gpu: &Subject, sms: u32, micros: i64, stalls: bool) {
    if gpu.text("active") == "kernels" {
        let start = kernels(gpu, now())
            .first()
            .map_or(0, |last| last.1)
            .max(now());
        let path = folder().join(format!("kernels-{}", gpu.name));
        let mut file = fs::File::options().create(true).append(true).open(path);
        let line = format!("{start} {} {sms} {}\n", start + micros, u8::from(stalls));
        file.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub micros: f64,
    cycles: f64,
    active_cycles: f64,
    busy_cycles: f64,
    active_micros: f64,
    /// The parts of those two in which kernels did more than wait.
    working_cycles: f64,
    working_micros: f64,
}

impl Counts {
    /// Counts on from `from` to `to`.
    pub fn add(&mut self, gpu: &Subject, from: i64, to: i64) {
        if gpu.text("active") == "jobs" {
            let (active, busy) = crate::job::load(gpu);
            return self.add_steady((to - from) as f64, true, active, busy, false);
        }
        if gpu.text("active") != "kernels" {
            let active = gpu.or("active", 0.0);
            let busy = gpu.or("busy", f64::from(active > 0.0));
            return self.add_steady(
                (to - from) as f64,
                busy > 0.0,
                active,
                busy,
                gpu.or("stalls", false),
            );
        }
        let hold = gpu.or("hold_ms", 2000) * 1000;
        let kernels = kernels(gpu, from - hold);
        for from in (from..to).step_by(5000) {
            let to = to.min(from + 5000);
            let length = (to - from) as f64;
            let share =
                |&(start, end, ..): &Kernel| (end.min(to) - start.max(from)).max(0) as f64 / length;
            let fast = kernels
                .iter()
                .any(|&(start, end, ..)| start < to && end + hold > from);
            let active = kernels.iter().map(|kernel| share(kernel) * kernel.2).sum();
            let stalls = kernels
                .iter()
                .all(|kernel| kernel.3 || share(kernel) == 0.0);
            self.add_steady(
                length,
                fast,
                active,
                kernels.iter().map(share).sum(),
                stalls,
            );
        }
    }

    fn add_steady(&mut self, micros: f64, fast: bool, active: f64, busy: f64, stalls: bool) {
        let cycles = micros * if fast { WORKING_MHZ } else { IDLE_MHZ };
        self.micros += micros;
        self.cycles += cycles;
        self.active_cycles += cycles * active;
        self.busy_cycles += cycles * busy;
        self.active_micros += micros * active;
        self.working_cycles += cycles * active * f64::from(!stalls);
        self.working_micros += micros * active * f64::from(!stalls);
    }

    pub fn between(gpu: &Subject, from: i64, to: i64) -> Self {
        let mut counts = Self::default();
        counts.add(gpu, from, to);
        counts
    }

    pub fn lately(gpu: &Subject) -> Self {
        Self::between(gpu, now() - 10_000, now())
    }

    pub fn mhz(self) -> f64 {
        self.cycles / self.micros
    }

    pub fn watts(self) -> f64 {
        70.0 + 600.0 * self.active_micros / self.micros
    }

    /// By GPM's number: a percentage, or for PCIe, MiB a second.
    pub fn metric(self, id: u32) -> f64 {
        let of_time = self.working_micros / self.micros;
        match id {
            1 => 100.0 * self.busy_cycles / self.cycles,
            // The memory's clock is steady, and even an idle GPU moves a few bytes.
            10 => (100.0 * of_time / 9.0).max(0.0005),
            20 => 4000.0 * of_time,
            21 => 8000.0 * of_time,
            60 | 61 => 0.0,
            2 | 3 => 100.0 * self.active_cycles / self.cycles / f64::from(id - 1),
            _ => 100.0 * self.working_cycles / self.cycles / f64::from(id - 1),
        }
    }
}

impl Sub for Counts {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            micros: self.micros - earlier.micros,
            cycles: self.cycles - earlier.cycles,
            active_cycles: self.active_cycles - earlier.active_cycles,
            busy_cycles: self.busy_cycles - earlier.busy_cycles,
            active_micros: self.active_micros - earlier.active_micros,
            working_cycles: self.working_cycles - earlier.working_cycles,
            working_micros: self.working_micros - earlier.working_micros,
        }
    }
}
