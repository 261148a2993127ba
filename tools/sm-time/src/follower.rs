//! Follows who holds the GPUs, and makes the windows begin and end with the command's use of them.

use std::io::PipeReader;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gputools_core::Result;
use gputools_core::card::GpuList;
use gputools_core::os::{self, Wake, Watch};
use gputools_core::record::Writer;
use gputools_core::units::{Bytes, Time};
use gputools_gpu::Gpu;
use gputools_gpu::activity::{LEAST_INTERVAL as TICK, Meter, Plan, Tick};

use crate::fields::logged;
use crate::usage::{Hold, Usage};

/// Nothing is missed if measuring starts within this time, because making a context takes longer.
pub const PROMPT: Duration = Duration::from_millis(200);

pub struct Settings {
    pub gpus: GpuList,
    pub plan: Plan,
    pub interval: Duration,
    /// When the command started, which names this run in the log.
    pub run: Option<Time>,
}

#[derive(Default)]
pub struct Found {
    pub usages: Vec<Usage>,
    /// For how long the command ran before it could be watched, if that may matter.
    pub unwatched: Option<Duration>,
}

/// The results from before the latest driver call, and the time up to which they hold. They are used if
/// that call hangs.
pub type SoFar = Arc<Mutex<Option<(Found, Instant)>>>;

struct Watched {
    gpu: Gpu,
    usage: Usage,
    /// When the command was last seen to hold the GPU. While this is set, the current window counts.
    seen: Option<Instant>,
    /// The command's peak memory within the current window, and its latest figure.
    memory: (Option<Bytes>, Option<Bytes>),
}

pub struct Follower {
    gpus: Vec<Watched>,
    meter: Meter,
    settings: Settings,
    log: Option<Writer>,
    unwatched: Option<Duration>,
    so_far: SoFar,
}

impl Follower {
    pub fn open(settings: Settings, log: Option<Writer>, so_far: SoFar) -> Result<Self> {
        let meter = Meter::open(&settings.gpus, &settings.plan)?;
        let watch = |gpu: &Gpu| Watched {
            usage: Usage::new(gpu.clone(), Hold::No),
            seen: None,
            memory: (None, None),
            gpu: gpu.clone(),
        };
        Ok(Self {
            gpus: meter.gpus().map(watch).collect(),
            meter,
            settings,
            log,
            so_far,
            unwatched: None,
        })
    }

    pub fn run(mut self, began: Instant, ended: &PipeReader) -> Result<Found> {
        let mut is_first = true;
        loop {
            let tick = self.meter.tick(&[Watch::Readable(ended.as_fd())])?;
            let (last, now, wake) = (tick.start, tick.end, tick.wake);
            self.look(tick);
            if std::mem::take(&mut is_first) {
                self.unwatched = Some(last.max(now - TICK) - began).filter(|&span| span > PROMPT);
                for watched in self.gpus.iter_mut().filter(|gpu| gpu.seen.is_some()) {
                    watched.usage.missed = self.unwatched.unwrap_or_default();
                }
            }
            if wake != Wake::Time {
                // The counters lag by up to one tick.
                if self.meter.mark().is_some()
                    && self.gpus.iter().any(|watched| watched.seen.is_some())
                {
                    os::wait(Some(now + TICK), &[])?;
                    self.cut(now + TICK);
                }
                return Ok(self.found());
            }
            let is_released = |seen: Instant| seen + TICK <= now;
            let is_due = |mark| now - mark >= self.settings.interval;
            let mut seen = self.gpus.iter().filter_map(|watched| watched.seen);
            if self.meter.mark().is_some_and(is_due) || seen.any(is_released) {
                self.cut(now);
                for watched in &mut self.gpus {
                    watched.seen.take_if(|seen| is_released(*seen));
                }
            }
        }
    }

    fn found(&self) -> Found {
        let usages = self.gpus.iter().map(|watched| watched.usage.clone());
        Found {
            usages: usages.collect(),
            unwatched: self.unwatched,
        }
    }

    /// Takes in who has held the GPUs between two ticks.
    fn look(&mut self, tick: Tick) {
        let (last, now, holders) = (tick.start, tick.end, tick.holders);
        let holds = Vec::from_iter(holders.iter().map(|holders| Hold::of(holders.as_ref())));
        let earlier = self.gpus.iter().map(|watched| watched.usage.hold);
        let surest = earlier.chain(holds.iter().copied()).max();
        // While the driver does not list the holders, the GPU counts as it did before.
        let counts = |watched: &Watched, hold| {
            hold == Hold::Yes
                || hold == Hold::Perhaps && (surest == Some(hold) || watched.seen.is_some())
        };
        let mut both = self.gpus.iter().zip(&holds);
        if both.any(|(watched, &hold)| counts(watched, hold) && watched.seen.is_none()) {
            self.cut(last.max(now - TICK));
        }
        for ((watched, holders), hold) in self.gpus.iter_mut().zip(holders).zip(holds) {
            if counts(watched, hold) {
                if hold > watched.usage.hold {
                    watched.usage = Usage::new(watched.gpu.clone(), hold);
                }
                watched.seen = Some(now);
                if hold < watched.usage.hold {
                    watched.usage.unsure += now - last;
                }
            }
            if let Some(holders) = holders.filter(|_| hold == Hold::Yes) {
                let memory = holders.own_memory();
                watched.memory = (watched.memory.0.max(memory), memory);
                watched.usage.add_holders(&holders, now - last);
            }
        }
    }

    /// Ends the current window, unless it is too short to have a reading.
    fn cut(&mut self, end: Instant) {
        if let Some((mark, mut so_far)) = self.meter.mark().zip(self.so_far.lock().ok()) {
            *so_far = Some((self.found(), mark));
        }
        for row in self.meter.cut(end) {
            let is_it = |watched: &&mut Watched| {
                watched.gpu.label() == row.gpu.label() && watched.seen.is_some()
            };
            let Some(watched) = self.gpus.iter_mut().find(is_it) else {
                continue;
            };
            watched.usage.add_window(row);
            let memory = watched.memory.0.take().or(watched.memory.1);
            let record = logged(row, memory, &watched.usage, self.settings.run);
            if let Some(Err(error)) = self.log.as_mut().map(|log| log.print([record])) {
                os::warn(error.about("--log"));
                self.log = None;
            }
        }
    }
}
