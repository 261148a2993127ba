//! The command alone, against which its copies are measured.

use gputools_core::units::Bytes;
use gputools_core::{Error, Result, os};

use crate::options::Method;
use crate::rig::{OTHER_METHODS, Rig};
use crate::run::Run;
use crate::setup::{Setup, Way};
use crate::speed::{Gauge, Speed};
use crate::trace::{Failure, Trace};

const TOO_SHORT: &str = "the command works on the GPU for under 2 s, once it has loaded and warmed up; give one that works for longer";
/// Speeds that differ by less than this share may be the same.
const USUAL_NOISE: f64 = 0.1;
/// The same share, for a job that mostly waits for the CPU.
const HOST_NOISE: f64 = 0.3;
/// A stretch with a smaller share of the work may not stand for the rest.
const LEAST_MEASURED: f64 = 2.0 / 3.0;
const DID_LESS: &str = "the command did far less work in its second run than in its first, as after a checkpoint; make each run start afresh, as by keeping its files in $SM_TRY_DIR";

pub struct Baseline<'a> {
    pub trace: Trace,
    pub gauge: Gauge<'a>,
    pub speed: Speed,
    /// By what share of itself a speed may be off.
    pub noise: f64,
    pub host_memory: Bytes,
}

impl Failure {
    /// Prints the end of the copy's output.
    pub fn show_output(&self) {
        for line in &self.last_lines {
            os::warn(format_args!("| {line}"));
        }
    }
}

fn run_alone(rig: &mut Rig<'_>, run: Run<'_>) -> Result<Trace> {
    let trace = run.record(&mut Setup::even(Way::Alone, 1, rig.sms), rig)?;
    if let Some(failure) = &trace.failure {
        failure.show_output();
        return Err(Error::failed(format!(
            "{}: {}; it must run well alone before copies can be tried",
            run.title, failure.what
        )));
    }
    Ok(trace)
}

/// The gauge for a run alone, unless that run shows that there is no way to measure the command.
fn gauge_of<'a>(method: &'a Method, trace: &Trace) -> Result<Gauge<'a>> {
    let gauge = Gauge::of_alone(method, trace);
    let has_no_numbers = method.regex().is_some() && trace.printed.iter().all(Vec::is_empty);
    Err(Error::failed(match &trace.misprint {
        _ if trace.processes == 0 => "none of the command's own processes held the GPU; under docker run or srun, put sm-try inside".into(),
        Some(text) if has_no_numbers => format!("--{} captured '{text}', which is no number from 0 up; capture only its digits and its point", method.name()),
        _ if has_no_numbers && !trace.is_whole => format!("--{} had not matched the command's output when --for ended it; give a longer time, or see --output", method.name()),
        _ if has_no_numbers => format!("--{} never matched the command's output; keep that with --output, and compare", method.name()),
        _ if gauge.lacks_pipe() && trace.flaw.is_none() => format!("the command does too little arithmetic for the counters to tell its speed; {OTHER_METHODS}"),
        _ => return Ok(gauge),
    }))
}

/// Runs the command alone twice. The first run fills caches, and the second counts.
pub fn measure<'a>(rig: &mut Rig<'a>) -> Result<Baseline<'a>> {
    let method = &rig.options.method;
    let run = Run {
        title: "first run alone",
        file_name: "first",
        earlier: None,
        gauge: None,
    };
    let first = run_alone(rig, run)?;
    let first_gauge = gauge_of(method, &first)?;
    let run = Run {
        title: "second run alone",
        file_name: "alone",
        earlier: Some(&first),
        ..run
    };
    let second = run_alone(rig, run)?;
    let work = |trace| first_gauge.work(trace).iter().sum::<f64>();
    // Under --for, a first run that warms up for long runs for longer, and so does more work. That is no fault.
    if second.is_whole && first.flaw.is_none() && work(&second) < work(&first) / 2.0 {
        return Err(Error::failed(DID_LESS));
    }
    let gauge = gauge_of(method, &second)?;
    let speed = gauge
        .speed(&second)
        .map_err(|why| Error::failed(why).about("the run alone has no figure"))?;
    let speed = speed.ok_or_else(|| Error::failed(TOO_SHORT))?;
    let first_speed = gauge.speed(&first).ok().flatten();
    let difference = first_speed.map_or(0.0, |first| (first.each / speed.each - 1.0).abs());
    if difference > USUAL_NOISE {
        os::warn(format_args!(
            "the figures may be noisy: the speeds of two runs alone differ by {:.0}%, as when the first fills caches or the host is busy; a longer command would help",
            difference * 100.0
        ));
    }
    if let Some(share) = gauge
        .measured_share(&second)
        .filter(|&share| share < LEAST_MEASURED)
    {
        os::warn(format_args!(
            "the figures are of only {:.0}% of the command's work on the GPU, as it has phases or warms up for long; --time measures all of it",
            share * 100.0
        ));
    }
    let least_noise = match speed.waits_for_host() {
        true => HOST_NOISE,
        false => USUAL_NOISE,
    };
    Ok(Baseline {
        gauge: gauge.for_copies(&second),
        noise: difference.max(least_noise),
        host_memory: first.host_memory,
        trace: second,
        speed,
    })
}
