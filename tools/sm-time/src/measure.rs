//! Measures on a thread of its own, so that no driver can hold the command up.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use gputools_core::activity::{LEAST_INTERVAL as TICK, Monitor, Plan};
use gputools_core::client::Watcher;
use gputools_core::gpu::{self, Faults, Gpu, GpuList, Needs};
use gputools_core::os::{self, Wake, Watch};
use gputools_core::record::Writer;
use gputools_core::units::Bytes;
use gputools_core::{Error, Result};

use crate::fields::logged;
use crate::usage::{Hold, Usage, own_memory};

/// How long the driver may take once the command has ended.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// A context takes longer to make, so nothing is lost by a start that is no later.
const PROMPT: Duration = Duration::from_millis(200);

pub struct Settings {
    pub gpus: GpuList,
    pub plan: Plan,
    pub interval: Duration,
}

#[derive(Default)]
struct Found {
    usages: Vec<Usage>,
    /// For how long the command ran before it could be watched, if that may matter.
    unwatched: Option<Duration>,
}

/// What had been found before the driver was last asked, and the time up to which that holds.
type SoFar = Arc<Mutex<Option<(Found, Instant)>>>;

/// Closing the pipe ends it.
pub struct Measurement(Result<(PipeWriter, Receiver<Result<Found>>)>, SoFar);

impl Measurement {
    pub fn start(settings: Settings, log: Option<Writer>) -> Self {
        let (began, so_far) = (Instant::now(), SoFar::default());
        let start = |so_far| {
            let ((ended, running), (sender, results)) = (io::pipe()?, mpsc::sync_channel(0));
            thread::Builder::new().spawn(move || {
                drop(sender.send(
                    Meter::open(settings, log, so_far).and_then(|meter| meter.run(began, &ended)),
                ))
            })?;
            Ok((running, results))
        };
        Self(
            start(so_far.clone()).map_err(|error| Error::io("cannot start a thread", &error)),
            so_far,
        )
    }

    /// Says what is doubtful. With nothing known, it gives one of no GPU.
    pub fn finish(self) -> Vec<Usage> {
        let end = Instant::now();
        let result = self.0.and_then(|(running, results)| {
            drop(running);
            let hung = |_| Error::failed("no answer from the driver; look for Xid errors in dmesg");
            results.recv_timeout(LAST_WAIT).map_err(hung)?
        });
        result.map(chosen).unwrap_or_else(|error| {
            os::warn(error);
            let so_far = self.1.lock().ok().and_then(|mut so_far| so_far.take());
            let (mut found, until) = so_far.unwrap_or((Found::default(), end));
            found.usages.retain(|usage| usage.hold > Hold::No);
            found
                .usages
                .iter_mut()
                .for_each(|usage| usage.missed += end - until);
            match found.usages.is_empty() {
                true => vec![Usage::default()],
                false => chosen(found),
            }
        })
    }
}

/// Those that the command held, or else all if that cannot be known.
fn chosen(
    Found {
        mut usages,
        unwatched,
    }: Found,
) -> Vec<Usage> {
    let lateness = unwatched.map(|span| {
        format!(
            "the driver's start took {:.1} s, which went unmeasured",
            span.as_secs_f64()
        )
    });
    match usages.iter().map(|usage| usage.hold).max() {
        Some(Hold::Perhaps) => {
            os::warn("cannot tell which processes hold the GPUs, so the figures are of all that do")
        }
        Some(Hold::Yes) => {
            usages.retain(|usage| usage.hold == Hold::Yes);
            if let Some(lateness) = lateness.filter(|_| usages.iter().any(Usage::misses_much)) {
                os::warn(format_args!("{lateness}; the command held a GPU by then"));
            }
        }
        _ => {
            let lead =
                lateness.map_or_else(String::new, |lateness| format!("{lateness}; after that, "));
            let watched = usages.iter().flat_map(|usage| &usage.gpu);
            let watched: Vec<_> = watched.map(|gpu| gpu.label().to_string()).collect();
            os::warn(format_args!(
                "{lead}the command held no GPU (watched: {}), or did so in a process that is not its descendant",
                watched.join(",")
            ));
            usages.clear();
        }
    }
    for usage in &usages {
        if let Some(gpu) = usage.gpu.as_ref().filter(|_| usage.unsure > PROMPT) {
            os::warn(format_args!(
                "GPU {}: the driver listed no processes for {:.1} s, in which it is taken to be held",
                gpu.label(),
                usage.unsure.as_secs_f64()
            ));
        }
        if let Some((gpu, count @ 1..)) = usage.gpu.as_ref().zip(usage.others()) {
            let noun = if count == 1 { "process" } else { "processes" };
            os::warn(format_args!(
                "GPU {}: the figures include the work of {count} other {noun}",
                gpu.label()
            ));
        }
    }
    usages
}

struct Watched {
    gpu: Gpu,
    watcher: Watcher,
    usage: Usage,
    /// When it was last seen to be held. While this is set, the open window counts.
    seen: Option<Instant>,
    /// The command's peak within the open window, and its latest figure.
    memory: (Option<Bytes>, Option<Bytes>),
}

struct Meter {
    gpus: Vec<Watched>,
    /// `None` where no GPU has a source. The holders are still known.
    monitor: Option<Monitor>,
    interval: Duration,
    log: Option<Writer>,
    unwatched: Option<Duration>,
    so_far: SoFar,
}

impl Meter {
    fn open(
        Settings {
            gpus: list,
            plan,
            interval,
        }: Settings,
        log: Option<Writer>,
        so_far: SoFar,
    ) -> Result<Self> {
        let monitor = Monitor::open(&list, &plan);
        let gpus = match &monitor {
            Ok(monitor) => monitor.gpus(),
            Err(_) => gpu::select(
                &list,
                Needs::default(),
                plan.timeout,
                &mut Faults::default(),
            )?,
        };
        let watch = |gpu: Gpu| Watched {
            watcher: Watcher::start(&gpu, TICK / 2),
            usage: Usage::new(gpu.clone(), Hold::No),
            seen: None,
            memory: (None, None),
            gpu,
        };
        let gpus: Vec<_> = gpus.into_iter().map(watch).collect();
        for watched in &gpus {
            watched.watcher.settle(TICK * 10);
        }
        Ok(Self {
            monitor: monitor.map_err(os::warn).ok(),
            gpus,
            interval,
            log,
            so_far,
            unwatched: None,
        })
    }

    fn run(mut self, began: Instant, ended: &PipeReader) -> Result<Found> {
        let start = self
            .monitor
            .as_ref()
            .map_or_else(Instant::now, Monitor::mark);
        // The counters are read on this grid.
        let floor = |time: Instant| {
            time - Duration::from_nanos(((time - start).as_nanos() % TICK.as_nanos()) as u64)
        };
        let mut last = start;
        loop {
            let (until, watches) = (Some(last + TICK), [Watch::Readable(ended.as_fd())]);
            let wake = match &mut self.monitor {
                Some(monitor) => monitor.wait(until, &watches)?,
                None => os::wait(until, &watches)?,
            };
            let now = floor(Instant::now())
                + if wake == Wake::Time {
                    Duration::ZERO
                } else {
                    TICK
                };
            self.look(last, now);
            if last == start {
                self.unwatched = Some(last.max(now - TICK) - began).filter(|&span| span > PROMPT);
                for watched in self
                    .gpus
                    .iter_mut()
                    .filter(|watched| watched.seen.is_some())
                {
                    watched.usage.missed = self.unwatched.unwrap_or_default();
                }
            }
            if wake != Wake::Time {
                // The counters lag by up to one tick.
                if self.monitor.is_some() && self.gpus.iter().any(|watched| watched.seen.is_some())
                {
                    os::wait(Some(now + TICK), &[])?;
                    self.cut(now + TICK);
                }
                return Ok(self.found());
            }
            let is_released = |seen: &mut Instant| *seen + TICK <= now;
            let is_due = self
                .monitor
                .as_ref()
                .is_some_and(|monitor| now - monitor.mark() >= self.interval);
            if is_due
                || self
                    .gpus
                    .iter_mut()
                    .any(|watched| watched.seen.as_mut().is_some_and(is_released))
            {
                self.cut(now);
                for watched in &mut self.gpus {
                    watched.seen.take_if(is_released);
                }
            }
            last = now;
        }
    }

    fn found(&self) -> Found {
        Found {
            usages: self
                .gpus
                .iter()
                .map(|watched| watched.usage.clone())
                .collect(),
            unwatched: self.unwatched,
        }
    }

    /// Takes in who has held the GPUs between two ticks.
    fn look(&mut self, last: Instant, now: Instant) {
        let holders: Vec<_> = self
            .gpus
            .iter()
            .map(|watched| watched.watcher.take())
            .collect();
        let holds: Vec<_> = holders
            .iter()
            .map(|holders| Hold::of(holders.as_ref()))
            .collect();
        let surest = self
            .gpus
            .iter()
            .map(|watched| watched.usage.hold)
            .chain(holds.iter().copied())
            .max();
        // Where the driver stops telling for a while, things stay as they were.
        let counts = |watched: &Watched, hold| {
            hold == Hold::Yes
                || hold == Hold::Perhaps && (surest == Some(hold) || watched.seen.is_some())
        };
        if self
            .gpus
            .iter()
            .zip(&holds)
            .any(|(watched, &hold)| counts(watched, hold) && watched.seen.is_none())
        {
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
                let memory = own_memory(&holders);
                watched.memory = (watched.memory.0.max(memory), memory);
                watched.usage.add_holders(&holders, now - last);
            }
        }
    }

    /// Ends the open window, unless it is too short to have a reading.
    fn cut(&mut self, end: Instant) {
        if let Some((monitor, mut so_far)) = self.monitor.as_ref().zip(self.so_far.lock().ok()) {
            *so_far = Some((self.found(), monitor.mark()));
        }
        let Some(monitor) = self
            .monitor
            .as_mut()
            .filter(|monitor| end >= monitor.mark() + TICK)
        else {
            return;
        };
        for row in monitor.read_until(end) {
            let is_it = |watched: &&mut Watched| {
                watched.gpu.label() == row.gpu.label() && watched.seen.is_some()
            };
            let Some(watched) = self.gpus.iter_mut().find(is_it) else {
                continue;
            };
            watched.usage.add_window(row);
            let record = logged(
                row,
                watched.memory.0.take().or(watched.memory.1),
                watched.usage.others(),
            );
            if let Some(Err(error)) = self
                .log
                .as_mut()
                .map(|log| log.write(&record).and_then(|()| log.flush()))
            {
                os::warn(error.about("--log"));
                self.log = None;
            }
        }
    }
}
