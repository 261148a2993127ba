//! One trial, and its outcome.

use std::time::Duration;
use std::{fmt, thread};

use gputools_core::units::Bytes;
use gputools_core::{Result, Status, os};

use crate::baseline::Baseline;
use crate::comparison::{self, Figures};
use crate::options::{Goal, Method, Options};
use crate::rig::Rig;
use crate::run::Run;
use crate::setup::{Setup, Way};
use crate::trace::{Failure, Trace};

/// Copies that use this share of the host's CPUs are likely to wait for the CPUs.
const FULL_CPUS: f64 = 0.85;

/// The memory that the members would not fit in.
pub struct Shortage {
    pub pool: Pool,
    /// What each copy takes, or the command and its neighbour together.
    each: Bytes,
    is_of_pair: bool,
    room: Bytes,
}

#[derive(PartialEq)]
pub enum Pool {
    Profile,
    Gpu,
    Host,
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whose = match self.pool {
            Pool::Profile => "the profile's",
            Pool::Gpu => "the GPU's free",
            Pool::Host => "the host's free",
        };
        let who = if self.is_of_pair {
            "the two take"
        } else {
            "each takes"
        };
        write!(f, "{who} {} of {whose} {}", self.each, self.room)
    }
}

pub enum Outcome {
    /// The flag tells whether the figures meet the goal.
    Measured(Figures, bool),
    /// The copies were not started, as they need more memory than there is.
    NoRoom(Shortage),
    OutOfMemory,
    Failed,
    /// No figure can be trusted, and a message has said why.
    Unknown,
}

pub struct Trial {
    pub setup: Setup,
    pub method: &'static str,
    pub outcome: Outcome,
    pub has_filled_cpus: bool,
    /// How long after the neighbour the command was started.
    pub delay: Duration,
}

/// Whether figures meet the goal, if the jobs were `leeway` times as fast.
pub fn meets_goal(figures: &Figures, options: &Options, leeway: f64) -> bool {
    match (options.goal, &options.job.method) {
        (Goal::Slowdown(limit), _) => limit.accepts(figures.slowdown / leeway),
        (Goal::Target(most), Method::Latency(_)) => figures
            .value
            .is_some_and(|latency| latency / leeway <= most),
        (Goal::Target(least), _) => figures.value.is_some_and(|rate| rate * leeway >= least),
    }
}

fn measured(figures: Figures, options: &Options) -> Outcome {
    let fits = meets_goal(&figures, options, 1.0);
    Outcome::Measured(figures, fits)
}

/// Why there is no room for these members, if there is none.
fn shortage(setup: &Setup, rig: &Rig<'_>, baselines: &[&Baseline<'_>]) -> Option<Shortage> {
    let check = |pool, each: u64, copies: u32, room: Option<Bytes>| {
        let room = room.filter(|room| each.saturating_mul(copies.into()) > room.0)?;
        Some(Shortage {
            pool,
            each: Bytes(each),
            is_of_pair: baselines.len() > 1,
            room,
        })
    };
    let on_gpu: Option<u64> = baselines
        .iter()
        .map(|baseline| Some(baseline.trace.gpu_memory?.0))
        .sum();
    let of_gpu = |each| {
        check(Pool::Profile, each, 1, setup.memory)
            .or_else(|| check(Pool::Gpu, each, setup.copies, rig.free_memory))
    };
    on_gpu
        .filter(|_| rig.options.copies.is_none())
        .and_then(of_gpu)
        .or_else(|| {
            let on_host = baselines
                .iter()
                .map(|baseline| baseline.host_memory.0)
                .sum();
            check(
                Pool::Host,
                on_host,
                setup.copies,
                gputools_run::free_memory(),
            )
        })
}

fn is_out_of_memory(failure: &Failure) -> bool {
    const SIGNS: [&str; 5] = [
        "out of memory",
        "outofmemory",
        "out_of_memory",
        "resource_exhausted",
        "alloc_failed",
    ];
    let text = failure.last_lines.concat().to_ascii_lowercase();
    SIGNS.iter().any(|sign| text.contains(sign))
}

fn fills_cpus(trace: &Trace) -> bool {
    let cores = trace.cpu_time.as_secs_f64() / trace.elapsed.as_secs_f64();
    thread::available_parallelism().is_ok_and(|all| cores >= FULL_CPUS * all.get() as f64)
}

/// Judges a run, and says why it has no figure if so.
fn outcome(
    mut trace: Trace,
    title: &str,
    rig: &Rig<'_>,
    command: &Baseline<'_>,
    neighbour: Option<&Baseline<'_>>,
) -> Outcome {
    let failure = trace
        .failure
        .take()
        .or_else(|| comparison::hidden_failure(&trace, command, neighbour));
    if let Some(failure) = failure.filter(|_| trace.flaw.is_none()) {
        failure.show_output();
        os::warn(format_args!("{title}: {}", failure.what));
        return if is_out_of_memory(&failure) {
            Outcome::OutOfMemory
        } else {
            Outcome::Failed
        };
    }
    match comparison::compare(&trace, command, neighbour) {
        Ok(figures) => {
            if let Err(why) = figures.neighbours_slowdown {
                os::warn(format_args!(
                    "{title}: the neighbour has no figure, as {why}"
                ));
            }
            measured(figures, rig.options)
        }
        Err(why) => unknown(title, why),
    }
}

fn unknown(title: &str, why: impl fmt::Display) -> Outcome {
    os::warn(format_args!("{title}: no figure, as {why}"));
    Outcome::Unknown
}

impl Trial {
    fn new(setup: Setup, outcome: Outcome, rig: &Rig<'_>) -> Self {
        Self {
            method: rig.options.job.method.name(),
            has_filled_cpus: false,
            delay: Duration::ZERO,
            setup,
            outcome,
        }
    }

    pub fn alone(rig: &Rig<'_>, command: &Baseline<'_>, neighbour: Option<&Baseline<'_>>) -> Self {
        let figures = Figures {
            neighbours_slowdown: Ok(neighbour
                .and_then(|neighbour| neighbour.job.method.regex())
                .map(|_| 1.0)),
            ..Figures::of(&command.speed, &command.speed)
        };
        Self::new(
            Setup::even(Way::Alone, 1, rig.sms),
            measured(figures, rig.options),
            rig,
        )
    }

    pub fn run(
        mut setup: Setup,
        rig: &mut Rig<'_>,
        command: &Baseline<'_>,
        neighbour: Option<&Baseline<'_>>,
    ) -> Result<Self> {
        if let Some(why) = shortage(
            &setup,
            rig,
            &Vec::from_iter(neighbour.into_iter().chain([command])),
        ) {
            return Ok(Self::new(setup, Outcome::NoRoom(why), rig));
        }
        let title = &setup.title();
        let run = Run {
            file_name: &setup.file_name(),
            measured: command.known(),
            neighbour: neighbour.map(Baseline::known),
            title,
        };
        match run.record(&mut setup, rig) {
            Ok(trace) => Ok(Self {
                has_filled_cpus: trace.failure.is_none() && fills_cpus(&trace),
                delay: trace.delay,
                ..Self::new(setup, outcome(trace, title, rig, command, neighbour), rig)
            }),
            // MPS has refused this cap. The other ways may still work.
            Err(error) if error.status() == Status::Unavailable => {
                Ok(Self::new(setup, unknown(title, error), rig))
            }
            Err(error) => Err(error),
        }
    }

    pub fn figures(&self) -> Option<&Figures> {
        match &self.outcome {
            Outcome::Measured(figures, _) => Some(figures),
            _ => None,
        }
    }

    pub fn neighbours_slowdown(&self) -> Option<f64> {
        self.figures()?.neighbours_slowdown.ok()?
    }

    pub fn limit(&self) -> Option<&'static str> {
        match &self.outcome {
            Outcome::Measured(_, true) => Some("none"),
            Outcome::Measured(_, false) => Some("slowdown"),
            Outcome::NoRoom(_) | Outcome::OutOfMemory => Some("memory"),
            Outcome::Failed => Some("failed"),
            Outcome::Unknown => None,
        }
    }

    pub fn fits(&self) -> Option<bool> {
        self.limit().map(|limit| limit == "none")
    }
}
