//! Follows some GPUs and their holders in steps of a tenth of a second, while a command runs.

use std::time::{Duration, Instant};

use gputools_core::Result;
use gputools_core::card::GpuList;
use gputools_core::os::{self, Wake, Watch};

use super::grid::Grid;
use super::{LEAST_INTERVAL as TICK, Monitor, Plan, Row, WithoutSource};
use crate::client::{Holders, Watcher};
use crate::gpu::{self, Faults, Gpu, Needs};

pub struct Meter {
    gpus: Vec<(Gpu, Watcher)>,
    /// `None` where no GPU can be read. The holders may still be known.
    monitor: Option<Monitor>,
    /// The moments at which the counters are read.
    grid: Grid,
    last: Instant,
}

/// One step of a [`Meter`]. It is longer than a tenth of a second if this process was held up.
pub struct Tick {
    pub start: Instant,
    pub end: Instant,
    /// Why the step ended. Unless this is [`Wake::Time`], `end` is still in the future.
    pub wake: Wake,
    /// Who has held each GPU in this step.
    pub holders: Vec<Option<Holders>>,
}

impl Meter {
    /// If no GPU can be read, this prints a message, and the meter follows only the holders.
    pub fn open(list: &GpuList, plan: &Plan) -> Result<Self> {
        let monitor = Monitor::open(list, plan, WithoutSource::Accept);
        let gpus = match &monitor {
            Ok(monitor) => monitor.gpus(),
            Err(_) => gpu::select(list, Needs::default(), plan.timeout, &mut Faults::default())?,
        };
        let watch = |gpu: Gpu| {
            let watcher = Watcher::start(&gpu, TICK / 2);
            (gpu, watcher)
        };
        let gpus: Vec<_> = gpus.into_iter().map(watch).collect();
        for (_, watcher) in &gpus {
            watcher.settle(TICK * 10);
        }
        let monitor = monitor.map_err(os::warn).ok();
        let origin = monitor.as_ref().map_or_else(Instant::now, Monitor::mark);
        Ok(Self {
            gpus,
            monitor,
            grid: Grid(origin),
            last: origin,
        })
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().map(|(gpu, _)| gpu)
    }

    /// Whether the driver still lists each GPU's holders within this time.
    pub fn is_answered_within(&self, patience: Duration) -> bool {
        self.gpus
            .iter()
            .all(|(_, watcher)| watcher.look_again(patience))
    }

    /// When the current window began; `None` if no GPU can be read.
    pub fn mark(&self) -> Option<Instant> {
        self.monitor.as_ref().map(Monitor::mark)
    }

    /// Waits for the next point of the grid, or for one of `watches`.
    pub fn tick(&mut self, watches: &[Watch<'_>]) -> Result<Tick> {
        let until = Some(self.last + TICK);
        let wake = match &mut self.monitor {
            Some(monitor) => monitor.wait(until, watches)?,
            None => os::wait(until, watches)?,
        };
        let floor = self.grid.floor(Instant::now());
        let end = if wake == Wake::Time {
            floor
        } else {
            floor + TICK
        };
        let holders = self.gpus.iter().map(|(_, watcher)| watcher.take());
        Ok(Tick {
            start: std::mem::replace(&mut self.last, end),
            holders: holders.collect(),
            end,
            wake,
        })
    }

    /// Ends the current window and gives its rows, unless it is too short to have a reading.
    pub fn cut(&mut self, end: Instant) -> Vec<&Row> {
        match &mut self.monitor {
            Some(monitor) if end >= monitor.mark() + TICK => monitor.read_until(end),
            _ => Vec::new(),
        }
    }
}
