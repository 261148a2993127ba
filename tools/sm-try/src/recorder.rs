//! Builds the [`Trace`] of a run, one step after another.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use gputools_core::Reading;
use gputools_core::units::Bytes;
use gputools_gpu::activity::Tick;
use gputools_run::ProcessGroups;

use crate::gauge::Gauge;
use crate::holding::Census;
use crate::options::Job;
use crate::output::Follower;
use crate::trace::{Failure, Member, Trace, steps_in};

/// A longer step means that this process was stopped, or that the driver hung.
const LONGEST_STEP: Duration = Duration::from_secs(3);
pub const DRIVER_HANGS: &str =
    "the driver stopped answering, through no fault of the job; see dmesg";

/// A member's index, and how it has failed, such as `exited with status 1`.
pub type FailedMember = (usize, String);

pub struct Recorder<'a> {
    pub trace: Trace,
    /// The steps in which all copies have worked, when those were last counted.
    pub measured: usize,
    /// The length of the trace at which they are counted again.
    next_count: usize,
    /// The members that hold the GPU now.
    holding: Vec<usize>,
    census: Census,
    /// One for each member that has been started.
    pub outputs: Vec<Follower<'a>>,
}

impl Recorder<'_> {
    pub fn new(census: Census, members: usize, has_neighbour: bool) -> Self {
        Self {
            trace: Trace {
                members: vec![Member::default(); members],
                has_neighbour,
                ..Trace::default()
            },
            measured: 0,
            next_count: 0,
            holding: Vec::new(),
            outputs: Vec::new(),
            census,
        }
    }

    /// `statuses` are those of the members that had been started when the step began.
    pub fn add_step(
        &mut self,
        tick: &Tick,
        reading: Reading,
        groups: &ProcessGroups,
        statuses: &[Option<ExitStatus>],
    ) {
        let (trace, span) = (&mut self.trace, tick.end - tick.start);
        let running = Vec::from_iter(
            (0..)
                .zip(statuses)
                .filter_map(|(index, status)| status.is_none().then_some(index)),
        );
        if let Some(holders) = tick.holders.iter().flatten().next() {
            self.holding = Vec::from_iter(self.census.find(holders, groups, &running));
            let sum = holders
                .clients
                .iter()
                .try_fold(0, |sum: u64, client| sum.checked_add(client.memory?.0));
            trace.gpu_memory = trace.gpu_memory.max(sum.map(Bytes));
        }
        // The time in which the members are started is in the first step.
        if span > LONGEST_STEP && !trace.readings.is_empty() {
            trace.flaw =
                Some("the readings were held up, as when the driver hangs or sm-try is stopped");
        }
        let (start, end) = (trace.readings.len(), trace.readings.len() + steps_in(span));
        trace.readings.resize(end, reading);
        trace.holding.resize(end, self.holding.len() as u32);
        trace.flaw = trace.flaw.or(self.census.flaw());
        trace.processes = self.census.processes;
        for (index, (output, member)) in self.outputs.iter_mut().zip(&mut trace.members).enumerate()
        {
            output.follow(end.saturating_sub(1), &mut member.printed);
            member.has_ended = statuses.get(index).is_some_and(Option::is_some);
            if self.holding.contains(&index) {
                member.held = if member.held.is_empty() {
                    start
                } else {
                    member.held.start
                }..end;
            }
        }
    }

    /// The first member that has ended badly. With `needs_gpu`, so has one that never held the GPU.
    pub fn failed_member(
        &self,
        statuses: &[Option<ExitStatus>],
        needs_gpu: bool,
    ) -> Option<FailedMember> {
        let ended = || {
            let all = statuses.iter().enumerate();
            all.filter_map(|(index, status)| Some((index, (*status)?)))
        };
        if let Some((index, status)) = ended().find(|(_, status)| !status.success()) {
            return Some((index, describe(status)));
        }
        let (index, _) =
            ended().find(|&(index, _)| needs_gpu && !self.census.may_have_held(index))?;
        Some((index, "ended without holding the GPU".into()))
    }

    /// Counts the measured steps again, and with `is_first_run` notes the host's memory. The count takes
    /// longer as the run grows, so it is made less and less often.
    pub fn count_if_due(&mut self, gauge: Option<&Gauge<'_>>, job: &Job, is_first_run: bool) {
        let length = self.trace.readings.len();
        if length < self.next_count {
            return;
        }
        self.next_count = length + 2 + length / 500;
        let gauge = gauge
            .copied()
            .unwrap_or_else(|| Gauge::of_alone(job, &self.trace));
        let stretch = gauge.stretch(&self.trace);
        self.measured = stretch.map_or(0, |stretch| stretch.steps.len());
        if is_first_run {
            let memory = gputools_run::descendants_memory();
            self.trace.host_memory = self.trace.host_memory.max(memory);
        }
    }

    /// What the run is waiting for.
    pub fn state(&self) -> String {
        let members = self.trace.members.len();
        match (self.measured, self.holding.len()) {
            _ if self.outputs.len() < members => "waiting for the neighbour to work".into(),
            (0, holding) if holding < members => {
                format!("waiting for the GPU to be opened ({holding} of {members})")
            }
            (0, _) => "waiting for work on the GPU".into(),
            (_, holding) if holding < members => "waiting for the end".into(),
            (measured, _) => format!("{} s measured", measured / 10),
        }
    }

    /// Reads the last output of the members, which must have ended. `name` gives what messages call one of them.
    pub fn finish(self, failed: Option<FailedMember>, name: impl Fn(usize) -> String) -> Trace {
        let (mut trace, mut outputs) = (self.trace, self.outputs);
        for (output, member) in outputs.iter_mut().zip(&mut trace.members) {
            output.finish(trace.readings.len(), &mut member.printed);
            member.last_lines = output.last_lines();
        }
        trace.misprint = outputs.iter_mut().find_map(|output| output.misprint.take());
        trace.failure = failed.map(|(index, how)| Failure {
            what: format!("{} {how}", name(index)),
            last_lines: outputs
                .get(index)
                .map(Follower::last_lines)
                .unwrap_or_default(),
        });
        trace
    }
}

fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("was killed by signal {signal}"),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    }
}
