//! Runs the copies of one trial, and records what they do.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use gputools_core::activity::Reading;
use gputools_core::os::{self, Wake};
use gputools_core::share::{Crew, Variables};
use gputools_core::units::Bytes;
use gputools_core::{Error, Result, Status};

use crate::holding::{COPY_VARIABLE, Census};
use crate::output::Follower;
use crate::progress::Progress;
use crate::rig::Rig;
use crate::setup::Setup;
use crate::speed::Gauge;
use crate::trace::{Failure, Trace, steps_in};

/// A longer step means that this process was stopped, or that the driver hung.
const LONGEST_STEP: Duration = Duration::from_secs(3);
const HINT_AFTER: Duration = Duration::from_secs(120);

/// What is known before a run.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// For the progress line.
    pub title: &'a str,
    /// The start of the names of the output files.
    pub file_name: &'a str,
    /// The latest run alone; `None` for the first.
    pub earlier: Option<&'a Trace>,
    /// `None` for a run alone.
    pub gauge: Option<Gauge<'a>>,
}

fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("was killed by signal {signal}"),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}

impl Run<'_> {
    pub fn record(self, setup: &mut Setup, rig: &mut Rig<'_>) -> Result<Trace> {
        let mut progress = Progress::default();
        progress.show(&format!("{}: starting", self.title));
        let (daemon, variables) = rig.prepare(setup)?;
        let mut crew = Crew::new(daemon)?;
        // Readings from before this run must not count in it.
        let end = rig.meter.tick(&[])?.end;
        rig.meter.cut(end);
        let (start, cpu_before) = (Instant::now(), os::children_cpu());
        let copies =
            (0..setup.copies).map(|copy| self.start(copy, setup, &variables, rig, &mut crew));
        let mut outputs = copies.collect::<Result<Vec<_>>>()?;
        let mut trace = Trace {
            printed: vec![Vec::new(); outputs.len()],
            ..Trace::default()
        };
        let failed = self.follow(
            setup,
            rig,
            &mut crew,
            &mut outputs,
            &mut trace,
            &mut progress,
        )?;
        trace.elapsed = start.elapsed();
        progress.show(&format!("{}: ending", self.title));
        crew.end();
        trace.cpu_time = os::children_cpu().saturating_sub(cpu_before);
        for (output, printed) in outputs.iter_mut().zip(&mut trace.printed) {
            output.finish(trace.readings.len(), printed);
        }
        trace.misprint = outputs.iter_mut().find_map(|output| output.misprint.take());
        trace.failure = failed.map(|(copy, how)| Failure {
            what: if setup.copies == 1 {
                format!("the command {how}")
            } else {
                format!("copy {copy} {how}")
            },
            last_lines: outputs
                .get(copy)
                .map(Follower::last_lines)
                .unwrap_or_default(),
        });
        Ok(trace)
    }

    fn start<'a>(
        self,
        copy: u32,
        setup: &Setup,
        variables: &Variables,
        rig: &Rig<'a>,
        crew: &mut Crew,
    ) -> Result<Follower<'a>> {
        let options = rig.options;
        let folder = crew.folder().join(copy.to_string());
        let kept_in = options.output.as_deref().unwrap_or(crew.folder());
        let path = kept_in.join(format!("{}.{copy}.out", self.file_name));
        let open = || {
            let (follower, file) = Follower::create(&path, options.method.regex())?;
            fs::create_dir(&folder)?;
            Ok((follower, file.try_clone()?, file))
        };
        let (follower, stdout, stderr) =
            open().map_err(|error| Error::io(path.display(), &error))?;
        let mut command = os::command(&options.words).ok_or(Error::quiet(Status::Usage))?;
        let what = format!("cannot run {}", command.get_program().display());
        command
            .env_remove("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")
            .env_remove("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT")
            .envs(variables.clone())
            .env(COPY_VARIABLE, copy.to_string())
            .env("SM_TRY_COPIES", setup.copies.to_string())
            .env("SM_TRY_DIR", folder)
            .env("PYTHONUNBUFFERED", "1")
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr);
        crew.start(command)
            .map_err(|error| Error::io(what, &error))?;
        Ok(follower)
    }

    /// The time after which a copy is taken to hang. Copies that take turns have run up to 2.3 times
    /// slower than their number explains.
    fn patience(self, setup: &Setup, all_sms: u32) -> Option<Duration> {
        let narrowing = all_sms.div_ceil(setup.sms.max(1));
        Some(self.earlier?.elapsed * 3 * setup.copies.max(narrowing) + Duration::from_secs(10))
    }

    /// Fills `trace` until the run is over. Gives the copy that has failed, and how.
    fn follow(
        self,
        setup: &Setup,
        rig: &mut Rig<'_>,
        crew: &mut Crew,
        outputs: &mut [Follower<'_>],
        trace: &mut Trace,
        progress: &mut Progress,
    ) -> Result<Option<(usize, String)>> {
        let (options, start) = (rig.options, Instant::now());
        let mut census = Census::new(
            setup.copies,
            setup.way.needs_mps(),
            self.gauge.and(self.earlier).map(|alone| alone.processes),
        );
        let (mut holding, mut measured, mut next_look) = (0, 0, 0);
        let mut hint_after = Some(HINT_AFTER).filter(|_| self.earlier.is_none());
        loop {
            let statuses = crew.statuses();
            let tick = rig.meter.tick(&[])?;
            if tick.wake == Wake::Signal {
                return Err(Error::quiet(Status::Failed));
            }
            let reading = rig
                .meter
                .cut(tick.end)
                .first()
                .map_or_else(Reading::default, |row| row.reading);
            if let Some(holders) = tick.holders.iter().flatten().next() {
                holding = census.count(holders, crew);
                let sum = holders
                    .clients
                    .iter()
                    .try_fold(0, |sum: u64, client| sum.checked_add(client.memory?.0));
                trace.gpu_memory = trace.gpu_memory.max(sum.map(Bytes));
            }
            // The time in which the copies are started is in the first step.
            if tick.end - tick.start > LONGEST_STEP && !trace.readings.is_empty() {
                trace.flaw = Some("the readings were held up, as when sm-try is stopped");
            }
            let length = trace.readings.len() + steps_in(tick.end - tick.start);
            trace.readings.resize(length, reading);
            trace.holding.resize(length, holding);
            (trace.flaw, trace.processes) = (trace.flaw.or(census.flaw()), census.processes);
            for (output, printed) in outputs.iter_mut().zip(&mut trace.printed) {
                output.follow(length.saturating_sub(1), printed);
            }
            let failed = statuses.iter().enumerate().find_map(|(copy, status)| {
                Some((copy, status.filter(|status| !status.success())?))
            });
            if let Some((copy, status)) = failed {
                return Ok(Some((copy, describe(status))));
            }
            let is_idler = |copy: &usize| {
                statuses.get(*copy).is_some_and(Option::is_some) && !census.may_have_held(*copy)
            };
            if let Some(copy) = (0..statuses.len())
                .find(is_idler)
                .filter(|_| self.gauge.is_some())
            {
                return Ok(Some((copy, "ended without holding the GPU".into())));
            }
            let Some(running) = statuses.iter().position(Option::is_none) else {
                trace.is_whole = true;
                return Ok(None);
            };
            // The search for the stretch takes longer as the run grows, so it is done less and less often.
            if length >= next_look {
                next_look = length + 2 + length / 500;
                let gauge = self
                    .gauge
                    .unwrap_or_else(|| Gauge::of_alone(&options.method, trace));
                measured = gauge
                    .stretch(trace)
                    .map_or(0, |stretch| stretch.steps.len());
                if self.earlier.is_none() {
                    trace.host_memory = trace.host_memory.max(os::descendants_memory());
                }
            }
            // The other copies of an endless command would go on for nothing.
            let has_lost_one = statuses.iter().any(Option::is_some)
                && self.earlier.is_some_and(|alone| !alone.is_whole);
            if options
                .length
                .is_some_and(|wanted| measured >= steps_in(wanted) || has_lost_one)
            {
                return Ok(None);
            }
            let elapsed = start.elapsed();
            if self
                .patience(setup, rig.sms)
                .is_some_and(|patience| elapsed > patience)
            {
                return Ok(Some((
                    running,
                    format!(
                        "was ended after {} s, far longer than its run alone explains",
                        elapsed.as_secs()
                    ),
                )));
            }
            if hint_after.take_if(|after| elapsed > *after).is_some() {
                progress.show("");
                os::warn(match options.length {
                    Some(_) => format!("the first run still goes on: {}", state(1, holding, measured)),
                    None => "the first run still goes on, and many are to come; --for 10s would end each run after 10 s of work".into(),
                });
            }
            progress.show(&format!(
                "{}: {} s, {}",
                self.title,
                elapsed.as_secs(),
                state(setup.copies, holding, measured)
            ));
        }
    }
}

/// What a run is waiting for.
fn state(copies: u32, holding: u32, measured: usize) -> String {
    match (measured, holding) {
        (0, _) if holding < copies => {
            format!("waiting for the GPU to be opened ({holding} of {copies})")
        }
        (0, _) => "waiting for work on the GPU".into(),
        _ if holding < copies => "waiting for the end".into(),
        _ => format!("{} s measured", measured / 10),
    }
}
