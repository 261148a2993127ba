//! One trial of some copies, and its outcome.

use std::{fmt, thread};

use gputools_core::units::Bytes;
use gputools_core::{Result, Status, os};

use crate::baseline::Baseline;
use crate::rig::Rig;
use crate::run::Run;
use crate::setup::{Setup, Way};
use crate::speed::{Speed, TOO_SHORT};
use crate::trace::{Failure, Trace};

/// Copies that use this share of the host's CPUs are likely to wait for the CPUs.
const FULL_CPUS: f64 = 0.85;

pub struct Figures {
    pub slowdown: f64,
    pub throughput: Option<f64>,
    pub busy: Option<f64>,
    pub is_acceptable: bool,
}

/// The memory that the copies would not fit in.
pub struct Shortage {
    pub pool: Pool,
    each: Bytes,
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
        write!(f, "each takes {} of {whose} {}", self.each, self.room)
    }
}

pub enum Outcome {
    Measured(Figures),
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
}

fn figures(speed: &Speed, rig: &Rig<'_>, baseline: &Baseline<'_>) -> Figures {
    let slowdown = baseline.speed.each / speed.each;
    let both = speed.all.zip(baseline.speed.all);
    Figures {
        throughput: both.map(|(all, alone)| all / alone),
        busy: speed.busy,
        is_acceptable: rig.options.slowdown.accepts(slowdown),
        slowdown,
    }
}

/// Why there is no room for these copies, if there is none.
fn shortage(setup: &Setup, rig: &Rig<'_>, baseline: &Baseline<'_>) -> Option<Shortage> {
    let check = |pool, each: Bytes, copies: u32, room: Option<Bytes>| {
        let room = room.filter(|room| each.0.saturating_mul(copies.into()) > room.0)?;
        Some(Shortage { pool, each, room })
    };
    let is_searching = rig.options.copies.is_none();
    let on_gpu = baseline.trace.gpu_memory.filter(|_| is_searching);
    let of_gpu = |each| {
        check(Pool::Profile, each, 1, setup.memory)
            .or_else(|| check(Pool::Gpu, each, setup.copies, rig.free_memory))
    };
    on_gpu.and_then(of_gpu).or_else(|| {
        let free = gputools_run::free_memory();
        check(Pool::Host, baseline.host_memory, setup.copies, free)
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

impl Trial {
    pub fn alone(rig: &Rig<'_>, baseline: &Baseline<'_>) -> Self {
        Self {
            setup: Setup::even(Way::Alone, 1, rig.sms),
            method: rig.options.method.name(),
            outcome: Outcome::Measured(figures(&baseline.speed, rig, baseline)),
            has_filled_cpus: false,
        }
    }

    pub fn run(mut setup: Setup, rig: &mut Rig<'_>, baseline: &Baseline<'_>) -> Result<Self> {
        let method = rig.options.method.name();
        if let Some(why) = shortage(&setup, rig, baseline) {
            return Ok(Self {
                setup,
                method,
                outcome: Outcome::NoRoom(why),
                has_filled_cpus: false,
            });
        }
        let title = format!("{}, {}", setup.way.name(), setup.count());
        let run = Run {
            title: &title,
            file_name: &setup.file_name(),
            earlier: Some(&baseline.trace),
            gauge: Some(baseline.gauge),
        };
        let unknown = |why: &str| {
            os::warn(format_args!("{title}: no figure, as {why}"));
            Outcome::Unknown
        };
        let (outcome, has_filled_cpus) = match run.record(&mut setup, rig) {
            Ok(Trace {
                failure: Some(failure),
                flaw: None,
                ..
            }) => {
                failure.show_output();
                os::warn(format_args!("{title}: {}", failure.what));
                match is_out_of_memory(&failure) {
                    true => (Outcome::OutOfMemory, false),
                    false => (Outcome::Failed, false),
                }
            }
            Ok(trace) => {
                let measured = |speed| Outcome::Measured(figures(&speed, rig, baseline));
                let outcome = baseline
                    .gauge
                    .speed(&trace)
                    .and_then(|speed| speed.ok_or(TOO_SHORT))
                    .map_or_else(unknown, measured);
                (outcome, fills_cpus(&trace))
            }
            // MPS has refused this cap. The other ways may still work.
            Err(error) if error.status() == Status::Unavailable => {
                (unknown(&error.to_string()), false)
            }
            Err(error) => return Err(error),
        };
        Ok(Self {
            setup,
            method,
            outcome,
            has_filled_cpus,
        })
    }

    pub fn figures(&self) -> Option<&Figures> {
        match &self.outcome {
            Outcome::Measured(figures) => Some(figures),
            _ => None,
        }
    }

    pub fn limit(&self) -> Option<&'static str> {
        match &self.outcome {
            Outcome::Measured(figures) if figures.is_acceptable => Some("none"),
            Outcome::Measured(_) => Some("slowdown"),
            Outcome::NoRoom(_) | Outcome::OutOfMemory => Some("memory"),
            Outcome::Failed => Some("failed"),
            Outcome::Unknown => None,
        }
    }

    pub fn fits(&self) -> Option<bool> {
        self.limit().map(|limit| limit == "none")
    }
}
