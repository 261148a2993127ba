//! Starts the members of one trial, and decides when their run is over.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use gputools_core::os::{self, Wake};
use gputools_core::{Error, Reading, Result, Status};
use gputools_run::{Daemon, DeferredStop, ProcessGroups, Variables};

use crate::gauge::Gauge;
use crate::holding::{Census, FOLDER_VARIABLE};
use crate::options::Job;
use crate::output::Follower;
use crate::progress::Progress;
use crate::recorder::{DRIVER_HANGS, FailedMember, Recorder};
use crate::rig::Rig;
use crate::setup::Setup;
use crate::trace::{Trace, steps_in};

const HINT_AFTER: Duration = Duration::from_secs(120);

/// A job, and what is known of it before a run.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub job: &'a Job,
    /// Its latest run alone; `None` before the first.
    pub alone: Option<&'a Trace>,
    /// `None` for a run alone.
    pub gauge: Option<&'a Gauge<'a>>,
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// For the progress line.
    pub title: &'a str,
    /// The start of the names of the output files.
    pub file_name: &'a str,
    /// The job whose copies are measured.
    pub measured: Known<'a>,
    /// It starts first, and the copies start once it works.
    pub neighbour: Option<Known<'a>>,
}

/// Why a run is over.
enum End {
    Done,
    Failure(FailedMember),
    Signal,
}

/// A run that is going on.
struct Running<'a> {
    run: Run<'a>,
    setup: &'a Setup,
    /// The neighbour, if there is one, and then the copies.
    members: Vec<Known<'a>>,
    variables: Variables,
    groups: ProcessGroups,
    recorder: Recorder<'a>,
    start: Instant,
}

impl Run<'_> {
    /// Ctrl-Z ends the members, so that they do not keep the GPU. The run then begins again.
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
        if !rig.is_answered() {
            return Err(Error::failed(DRIVER_HANGS));
        }
        let (daemon, variables) = rig.prepare(setup)?;
        let groups = ProcessGroups::new(daemon, &rig.folder)?;
        // Readings from before this run must not count in it.
        let end = rig.meter.tick(&[])?.end;
        rig.meter.cut(end);
        let members = Vec::from_iter(
            self.neighbour
                .into_iter()
                .chain((0..setup.copies).map(|_| self.measured)),
        );
        let processes = members
            .iter()
            .map(|member| member.gauge.and(member.alone).map(|alone| alone.processes));
        let census = Census::new(members.len(), setup.way.needs_mps(), processes.sum());
        let cpu_before = gputools_run::children_cpu();
        let mut running = Running {
            recorder: Recorder::new(census, members.len(), self.neighbour.is_some()),
            start: Instant::now(),
            run: self,
            setup,
            members,
            variables,
            groups,
        };
        let failed = match running.follow(rig, &mut progress, stop)? {
            End::Signal => return Ok(None),
            End::Failure(member) => Some(member),
            End::Done => None,
        };
        let Running {
            mut recorder,
            mut groups,
            start,
            ..
        } = running;
        recorder.trace.elapsed = start.elapsed();
        progress.show(&format!("{}: ending", self.title));
        if !rig.is_answered() {
            recorder.trace.flaw = Some(DRIVER_HANGS);
        }
        groups.end();
        recorder.trace.cpu_time = gputools_run::children_cpu().saturating_sub(cpu_before);
        Ok(Some(recorder.finish(
            failed,
            |index| match self.neighbour {
                Some(neighbour) if index == 0 => neighbour.job.noun().into(),
                _ if setup.copies == 1 => self.measured.job.noun().into(),
                _ => format!("copy {index}"),
            },
        )))
    }
}

impl Running<'_> {
    /// Starts the members whose time has come.
    fn start_due(&mut self, rig: &Rig<'_>) -> Result<()> {
        let neighbours_gauge = self.run.neighbour.and_then(|neighbour| neighbour.gauge);
        let is_waiting =
            neighbours_gauge.is_some_and(|gauge| !gauge.has_begun(&self.recorder.trace));
        let due = self
            .members
            .iter()
            .enumerate()
            .take(if is_waiting { 1 } else { usize::MAX });
        for (index, member) in due.skip(self.recorder.outputs.len()) {
            let (job, options) = (member.job, rig.options);
            let copy = if self.run.neighbour.is_some() {
                0
            } else {
                index
            };
            let label = if job.is_neighbour {
                "beside".into()
            } else {
                copy.to_string()
            };
            let [folder, layer] =
                ["", ".layer"].map(|ending| self.groups.folder().join(format!("{index}{ending}")));
            let kept_in = options.output.as_deref().unwrap_or(self.groups.folder());
            let path = kept_in.join(format!("{}.{label}.out", self.run.file_name));
            let open = || {
                let (follower, file) = Follower::create(&path, job.method.regex())?;
                fs::create_dir(&folder).and_then(|()| fs::create_dir(&layer))?;
                Ok((follower, file.try_clone()?, file))
            };
            let (follower, stdout, stderr) =
                open().map_err(|error| Error::io(path.display(), &error))?;
            let mut command =
                gputools_run::command(&job.words).ok_or(Error::quiet(Status::Usage))?;
            let what = format!("cannot run {}", command.get_program().display());
            command
                .env_remove(gputools_run::MPS_SM_LIMIT)
                .env_remove(gputools_run::MPS_MEMORY_LIMIT)
                .env_remove(gputools_run::MPS_PRIORITY)
                .envs(self.variables.clone())
                .envs(
                    self.setup
                        .neighbours_variables()
                        .into_iter()
                        .filter(|_| job.is_neighbour),
                )
                .env("SM_TRY_COPY", copy.to_string())
                .env("SM_TRY_COPIES", self.setup.copies.to_string())
                .env(FOLDER_VARIABLE, &folder)
                .env("PYTHONUNBUFFERED", "1")
                .stdin(Stdio::null())
                .stdout(stdout)
                .stderr(stderr);
            // A script may open its output again, as /dev/stderr.
            let own = Vec::from_iter(
                [&*folder, &path]
                    .into_iter()
                    .chain(self.groups.daemon().map(Daemon::folder)),
            );
            rig.guard
                .confine(&mut command, &layer, &own)
                .and_then(|()| self.groups.start(command))
                .map_err(|error| Error::io(what, &error))?;
            self.recorder.outputs.push(follower);
            self.recorder.trace.delay = self.start.elapsed();
        }
        Ok(())
    }

    /// The time after which a member is taken to hang. Copies that take turns have run up to 2.3 times
    /// slower than their number explains.
    fn patience(&self, all_sms: u32) -> Option<Duration> {
        let narrowest = self
            .setup
            .neighbour
            .map_or(self.setup.sms, |share| share.sms);
        let crowding = (self.members.len() as u32).max(all_sms.div_ceil(narrowest.max(1)));
        let neighbours = self.run.neighbour.and_then(|neighbour| neighbour.alone);
        let alone = self.run.measured.alone?.elapsed
            + neighbours.map_or(Duration::ZERO, |alone| alone.elapsed);
        Some(alone * 3 * crowding + Duration::from_secs(10))
    }

    /// Records each step until the run is over.
    fn follow(
        &mut self,
        rig: &mut Rig<'_>,
        progress: &mut Progress,
        stop: &DeferredStop,
    ) -> Result<End> {
        let (options, measured) = (rig.options, self.run.measured);
        let (is_first_run, patience) = (measured.alone.is_none(), self.patience(rig.sms.all));
        let mut hint_after = is_first_run.then_some(HINT_AFTER);
        loop {
            self.start_due(rig)?;
            let statuses = self.groups.statuses();
            let tick = rig.meter.tick(&[])?;
            if tick.wake == Wake::Signal || stop.is_asked() {
                return Ok(End::Signal);
            }
            rig.check_room()?;
            let rows = rig.meter.cut(tick.end);
            let reading = rows
                .first()
                .map_or_else(Reading::default, |row| row.reading);
            let recorder = &mut self.recorder;
            recorder.add_step(&tick, reading, &self.groups, &statuses);
            if let Some(failed) = recorder.failed_member(&statuses, measured.gauge.is_some()) {
                return Ok(End::Failure(failed));
            }
            let Some(running) = statuses.iter().position(Option::is_none) else {
                return Ok(End::Done);
            };
            recorder.count_if_due(measured.gauge, measured.job, is_first_run);
            // The other members would go on for nothing if their command is endless.
            let is_endless =
                |member: &Known<'_>| member.alone.is_some_and(|alone| !alone.is_whole());
            let has_lost_one =
                statuses.iter().any(Option::is_some) && self.members.iter().any(is_endless);
            if options
                .length
                .is_some_and(|wanted| recorder.measured >= steps_in(wanted) || has_lost_one)
            {
                return Ok(End::Done);
            }
            let elapsed = tick.end.duration_since(self.start);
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
            progress.show(&format!("{}: {seconds} s, {state}", self.run.title));
        }
    }
}
