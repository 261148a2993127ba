//! Starts the copies of one trial, and decides when their run is over.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use gputools_core::os::{self, Wake};
use gputools_core::{Error, Reading, Result, Status};
use gputools_run::{DeferredStop, ProcessGroups, Variables};

use crate::holding::{COPY_VARIABLE, Census};
use crate::output::Follower;
use crate::progress::Progress;
use crate::recorder::{FailedCopy, Recorder};
use crate::rig::Rig;
use crate::setup::Setup;
use crate::speed::Gauge;
use crate::trace::{Trace, steps_in};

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

/// Why a run is over.
enum End {
    Done,
    Failure(FailedCopy),
    Signal,
}

impl Run<'_> {
    /// Ctrl-Z ends the copies, so that they do not keep the GPU. The run then begins again.
    pub fn record(self, setup: &mut Setup, rig: &mut Rig<'_>) -> Result<Trace> {
        while !os::signalled() {
            let stop = DeferredStop::start();
            if let Some(trace) = self.record_once(setup, rig, &stop)? {
                return Ok(trace);
            }
        }
        Err(Error::quiet(Status::Failed))
    }

    /// `None` if the run was cut short by a signal.
    fn record_once(
        self,
        setup: &mut Setup,
        rig: &mut Rig<'_>,
        stop: &DeferredStop,
    ) -> Result<Option<Trace>> {
        let mut progress = Progress::default();
        progress.show(&format!("{}: starting", self.title));
        let (daemon, variables) = rig.prepare(setup)?;
        let mut groups = ProcessGroups::new(daemon)?;
        // Readings from before this run must not count in it.
        let end = rig.meter.tick(&[])?.end;
        rig.meter.cut(end);
        let (start, cpu_before) = (Instant::now(), gputools_run::children_cpu());
        let copies =
            (0..setup.copies).map(|copy| self.start(copy, setup, &variables, rig, &mut groups));
        let outputs = copies.collect::<Result<Vec<_>>>()?;
        let processes_alone = self.gauge.and(self.earlier).map(|alone| alone.processes);
        let census = Census::new(setup.copies, setup.way.needs_mps(), processes_alone);
        let mut recorder = Recorder::new(census, outputs);
        let failed =
            match self.follow(setup, rig, &mut groups, &mut recorder, &mut progress, stop)? {
                End::Signal => return Ok(None),
                End::Failure(copy) => Some(copy),
                End::Done => None,
            };
        recorder.trace.elapsed = start.elapsed();
        progress.show(&format!("{}: ending", self.title));
        groups.end();
        recorder.trace.cpu_time = gputools_run::children_cpu().saturating_sub(cpu_before);
        Ok(Some(recorder.finish(failed)))
    }

    fn start<'a>(
        self,
        copy: u32,
        setup: &Setup,
        variables: &Variables,
        rig: &Rig<'a>,
        groups: &mut ProcessGroups,
    ) -> Result<Follower<'a>> {
        let options = rig.options;
        let folder = groups.folder().join(copy.to_string());
        let kept_in = options.output.as_deref().unwrap_or(groups.folder());
        let path = kept_in.join(format!("{}.{copy}.out", self.file_name));
        let open = || {
            let (follower, file) = Follower::create(&path, options.method.regex())?;
            fs::create_dir(&folder)?;
            Ok((follower, file.try_clone()?, file))
        };
        let (follower, stdout, stderr) =
            open().map_err(|error| Error::io(path.display(), &error))?;
        let mut command =
            gputools_run::command(&options.words).ok_or(Error::quiet(Status::Usage))?;
        let what = format!("cannot run {}", command.get_program().display());
        command
            .env_remove(gputools_run::MPS_SM_LIMIT)
            .env_remove(gputools_run::MPS_MEMORY_LIMIT)
            .envs(variables.clone())
            .env(COPY_VARIABLE, copy.to_string())
            .env("SM_TRY_COPIES", setup.copies.to_string())
            .env("SM_TRY_DIR", folder)
            .env("PYTHONUNBUFFERED", "1")
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr);
        groups
            .start(command)
            .map_err(|error| Error::io(what, &error))?;
        Ok(follower)
    }

    /// The time after which a copy is taken to hang. Copies that take turns have run up to 2.3 times
    /// slower than their number explains.
    fn patience(self, setup: &Setup, all_sms: u32) -> Option<Duration> {
        let narrowing = all_sms.div_ceil(setup.sms.max(1));
        Some(self.earlier?.elapsed * 3 * setup.copies.max(narrowing) + Duration::from_secs(10))
    }

    /// Gives `recorder` each step until the run is over.
    fn follow(
        self,
        setup: &Setup,
        rig: &mut Rig<'_>,
        groups: &mut ProcessGroups,
        recorder: &mut Recorder<'_>,
        progress: &mut Progress,
        stop: &DeferredStop,
    ) -> Result<End> {
        let (options, start) = (rig.options, Instant::now());
        let (is_first_run, patience) = (self.earlier.is_none(), self.patience(setup, rig.sms));
        let mut hint_after = is_first_run.then_some(HINT_AFTER);
        loop {
            let statuses = groups.statuses();
            let tick = rig.meter.tick(&[])?;
            if tick.wake == Wake::Signal || stop.is_asked() {
                return Ok(End::Signal);
            }
            let rows = rig.meter.cut(tick.end);
            let reading = rows
                .first()
                .map_or_else(Reading::default, |row| row.reading);
            recorder.add_step(&tick, reading, groups);
            if let Some(failed) = recorder.failed_copy(&statuses, self.gauge.is_some()) {
                return Ok(End::Failure(failed));
            }
            let Some(running) = statuses.iter().position(Option::is_none) else {
                recorder.trace.is_whole = true;
                return Ok(End::Done);
            };
            recorder.count_if_due(self.gauge, &options.method, is_first_run);
            // The other copies of an endless command would go on for nothing.
            let has_lost_one = statuses.iter().any(Option::is_some)
                && self.earlier.is_some_and(|alone| !alone.is_whole);
            let is_enough = |wanted| recorder.measured >= steps_in(wanted) || has_lost_one;
            if options.length.is_some_and(is_enough) {
                return Ok(End::Done);
            }
            let elapsed = start.elapsed();
            let (seconds, state) = (elapsed.as_secs(), recorder.state());
            if patience.is_some_and(|patience| elapsed > patience) {
                let how =
                    format!("was ended after {seconds} s, far longer than its run alone explains");
                return Ok(End::Failure((running, how)));
            }
            if hint_after.take_if(|after| elapsed > *after).is_some() {
                progress.show("");
                os::warn(match options.length {
                    Some(_) => format!("the first run still goes on: {state}"),
                    None => "the first run still goes on, and many are to come; --for 10s would end each run after 10 s of work".into(),
                });
            }
            progress.show(&format!("{}: {seconds} s, {state}", self.title));
        }
    }
}
