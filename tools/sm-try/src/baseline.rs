//! A job alone, against which its trials are measured.

use gputools_core::units::Bytes;
use gputools_core::{Error, Key, Result, os};

use crate::gauge::{Gauge, Speed, series};
use crate::options::{Job, Method};
use crate::rig::{OTHER_METHODS, Rig};
use crate::run::{Known, Run};
use crate::setup::{Setup, Way};
use crate::stretch;
use crate::trace::{Failure, Trace};

/// Speeds that differ by less than this share may be the same.
const USUAL_NOISE: f64 = 0.1;
/// The same share, for a job that mostly waits for the CPU.
const HOST_NOISE: f64 = 0.3;
/// A stretch with a smaller share of the work may not stand for the rest.
const LEAST_MEASURED: f64 = 2.0 / 3.0;

pub struct Baseline<'a> {
    pub job: &'a Job,
    pub trace: Trace,
    pub gauge: Gauge<'a>,
    pub speed: Speed,
    /// By what share of itself a speed may be off.
    pub noise: f64,
    pub host_memory: Bytes,
    /// Whether the measured stretch leaves out a phase that loads the GPU more.
    pub has_heavier_phase: bool,
}

impl Baseline<'_> {
    pub fn known(&self) -> Known<'_> {
        Known {
            job: self.job,
            alone: Some(&self.trace),
            gauge: Some(&self.gauge),
        }
    }
}

impl Failure {
    /// Prints the end of the job's output.
    pub fn show_output(&self) {
        for line in &self.last_lines {
            os::warn(format_args!("| {line}"));
        }
    }
}

/// The first run alone, or with its trace as `first` the second.
fn run_alone(rig: &mut Rig<'_>, job: &Job, first: Option<&Trace>) -> Result<Trace> {
    let (ordinal, file_name) = first.map_or(("first", "first"), |_| ("second", "alone"));
    let whose = if job.is_neighbour {
        "the neighbour's "
    } else {
        ""
    };
    let title = &format!("{whose}{ordinal} run alone");
    let run = Run {
        measured: Known {
            job,
            alone: first,
            gauge: None,
        },
        neighbour: None,
        title,
        file_name,
    };
    let trace = run.record(&mut Setup::even(Way::Alone, 1, rig.sms), rig)?;
    match (&trace.failure, trace.flaw) {
        (Some(_), Some(flaw)) => Err(Error::failed(flaw).about(title)),
        (Some(failure), None) => {
            failure.show_output();
            let advice = match rig.guard.is_on() {
                true => {
                    "a refused write may be why, as your files are guarded: have it write in $SM_TRY_DIR, or give --writable PATH"
                }
                false => "it must run well alone before it can be tried in company",
            };
            Err(Error::failed(&failure.what).about(title).advising(advice))
        }
        (None, _) => Ok(trace),
    }
}

/// The gauge for a run alone, unless that run shows that there is no way to measure the job.
fn gauge_of<'a>(job: &'a Job, trace: &Trace) -> Result<Gauge<'a>> {
    let (gauge, noun, option) = (Gauge::of_alone(job, trace), job.noun(), job.option());
    let has_no_numbers = job.method.regex().is_some()
        && trace.members.iter().all(|member| member.printed.is_empty());
    Err(Error::failed(match (&trace.misprint, trace.flaw) {
        (_, Some(flaw)) if trace.processes == 0 => flaw.into(),
        _ if trace.processes == 0 => format!(
            "none of {noun}'s own processes held the GPU; under docker run or srun, put sm-try inside"
        ),
        (Some(text), _) if has_no_numbers => format!(
            "{option} captured '{text}', which is no number from 0 up; capture only its digits and its point"
        ),
        _ if has_no_numbers && !trace.is_whole() => format!(
            "{option} had not matched {noun}'s output when --for ended it; give a longer time, or see --output"
        ),
        _ if has_no_numbers => {
            format!("{option} never matched {noun}'s output; keep that with --output, and compare")
        }
        (_, None) if gauge.lacks_pipe() => format!(
            "{noun} does too little arithmetic for the counters to tell its speed; {OTHER_METHODS}"
        ),
        _ => return Ok(gauge),
    }))
}

/// Runs a job alone twice. The first run fills caches, and the second counts.
pub fn measure<'a>(rig: &mut Rig<'_>, job: &'a Job) -> Result<Baseline<'a>> {
    let noun = job.noun();
    let first = run_alone(rig, job, None)?;
    let first_gauge = gauge_of(job, &first)?;
    let second = run_alone(rig, job, Some(&first))?;
    let work = |trace| first_gauge.work(trace).iter().sum::<f64>();
    // Under --for, a first run that warms up for long runs for longer, and so does more work. That is no fault.
    if second.is_whole()
        && first.flaw.or(second.flaw).is_none()
        && work(&second) < work(&first) / 2.0
    {
        return Err(Error::failed(format!(
            "{noun} did far less work in its second run than in its first, as after a checkpoint; make each run start afresh, as by keeping its files in $SM_TRY_DIR"
        )));
    }
    let gauge = gauge_of(job, &second)?;
    let speed = gauge
        .speed(&second)
        .map_err(|why| Error::failed(why).about(format_args!("{noun} alone has no figure")))?;
    let speed = speed.ok_or_else(|| {
        Error::failed(format!("{noun} works on the GPU for under 2 s, once it has loaded and warmed up; give one that works for longer"))
    })?;
    let first_speed = gauge
        .speed(&first)
        .ok()
        .flatten()
        .filter(|_| !matches!(job.method, Method::Unmeasured));
    let difference = first_speed.map_or(0.0, |first| (first.slowest / speed.slowest - 1.0).abs());
    if difference > USUAL_NOISE {
        os::warn(format_args!(
            "the figures may be noisy: the speeds of {noun}'s two runs alone differ by {:.0}%, as when the first fills caches or the host is busy; a longer run would help",
            difference * 100.0
        ));
    }
    if let Some(share) = gauge
        .measured_share(&second)
        .filter(|&share| share < LEAST_MEASURED)
    {
        os::warn(format_args!(
            "the figures are of only {:.0}% of {noun}'s work on the GPU, as it has phases or warms up for long{}",
            share * 100.0,
            if job.is_neighbour {
                ""
            } else {
                "; --time measures all of it"
            }
        ));
    }
    let least_noise = if speed.waits_for_host() {
        HOST_NOISE
    } else {
        USUAL_NOISE
    };
    let is_heavier = |key| {
        stretch::leaves_out_heavier_phase(
            &series(&second, |reading| reading.get(key)),
            &speed.steps,
        )
    };
    Ok(Baseline {
        has_heavier_phase: second.is_whole() && (is_heavier(Key::Busy) || is_heavier(Key::Active)),
        gauge: gauge.for_trials(&second),
        noise: difference.max(least_noise),
        host_memory: first.host_memory,
        trace: second,
        speed,
        job,
    })
}
