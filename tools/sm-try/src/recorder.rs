//! Builds the [`Trace`] of a run, one step after another.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use gputools_core::Reading;
use gputools_core::units::Bytes;
use gputools_gpu::activity::Tick;
use gputools_run::ProcessGroups;

use crate::holding::Census;
use crate::options::Method;
use crate::output::Follower;
use crate::speed::Gauge;
use crate::trace::{Failure, Trace, steps_in};

/// A longer step means that this process was stopped, or that the driver hung.
const LONGEST_STEP: Duration = Duration::from_secs(3);

/// A copy's index, and how it has failed, such as `exited with status 1`.
pub type FailedCopy = (usize, String);

pub struct Recorder<'a> {
    pub trace: Trace,
    /// The steps in which all copies have worked, when those were last counted.
    pub measured: usize,
    /// The length of the trace at which they are counted again.
    next_count: usize,
    /// How many copies hold the GPU now.
    holding: u32,
    census: Census,
    /// One for each copy.
    outputs: Vec<Follower<'a>>,
}

impl<'a> Recorder<'a> {
    pub fn new(census: Census, outputs: Vec<Follower<'a>>) -> Self {
        Self {
            trace: Trace {
                printed: vec![Vec::new(); outputs.len()],
                ..Trace::default()
            },
            measured: 0,
            next_count: 0,
            holding: 0,
            census,
            outputs,
        }
    }

    pub fn add_step(&mut self, tick: &Tick, reading: Reading, groups: &ProcessGroups) {
        let (trace, span) = (&mut self.trace, tick.end - tick.start);
        if let Some(holders) = tick.holders.iter().flatten().next() {
            self.holding = self.census.count(holders, groups);
            let sum = holders
                .clients
                .iter()
                .try_fold(0, |sum: u64, client| sum.checked_add(client.memory?.0));
            trace.gpu_memory = trace.gpu_memory.max(sum.map(Bytes));
        }
        // The time in which the copies are started is in the first step.
        if span > LONGEST_STEP && !trace.readings.is_empty() {
            trace.flaw = Some("the readings were held up, as when sm-try is stopped");
        }
        let length = trace.readings.len() + steps_in(span);
        trace.readings.resize(length, reading);
        trace.holding.resize(length, self.holding);
        trace.flaw = trace.flaw.or(self.census.flaw());
        trace.processes = self.census.processes;
        for (output, printed) in self.outputs.iter_mut().zip(&mut trace.printed) {
            output.follow(length.saturating_sub(1), printed);
        }
    }

    /// The first copy that has ended badly. With `needs_gpu`, so has one that never held the GPU.
    pub fn failed_copy(
        &self,
        statuses: &[Option<ExitStatus>],
        needs_gpu: bool,
    ) -> Option<FailedCopy> {
        let ended = || {
            let all = statuses.iter().enumerate();
            all.filter_map(|(copy, status)| Some((copy, (*status)?)))
        };
        if let Some((copy, status)) = ended().find(|(_, status)| !status.success()) {
            return Some((copy, describe(status)));
        }
        let (copy, _) = ended().find(|&(copy, _)| needs_gpu && !self.census.may_have_held(copy))?;
        Some((copy, "ended without holding the GPU".into()))
    }

    /// Counts the measured steps again, and with `is_first_run` notes the host's memory. The count takes
    /// longer as the run grows, so it is made less and less often.
    pub fn count_if_due(&mut self, gauge: Option<Gauge<'_>>, method: &Method, is_first_run: bool) {
        let length = self.trace.readings.len();
        if length < self.next_count {
            return;
        }
        self.next_count = length + 2 + length / 500;
        let gauge = gauge.unwrap_or_else(|| Gauge::of_alone(method, &self.trace));
        let stretch = gauge.stretch(&self.trace);
        self.measured = stretch.map_or(0, |stretch| stretch.steps.len());
        if is_first_run {
            let memory = gputools_run::descendants_memory();
            self.trace.host_memory = self.trace.host_memory.max(memory);
        }
    }

    /// What the run is waiting for.
    pub fn state(&self) -> String {
        let copies = self.outputs.len() as u32;
        match (self.measured, self.holding) {
            (0, holding) if holding < copies => {
                format!("waiting for the GPU to be opened ({holding} of {copies})")
            }
            (0, _) => "waiting for work on the GPU".into(),
            (_, holding) if holding < copies => "waiting for the end".into(),
            (measured, _) => format!("{} s measured", measured / 10),
        }
    }

    /// Reads the last output of the copies, which must have ended.
    pub fn finish(self, failed: Option<FailedCopy>) -> Trace {
        let (mut trace, mut outputs) = (self.trace, self.outputs);
        for (output, printed) in outputs.iter_mut().zip(&mut trace.printed) {
            output.finish(trace.readings.len(), printed);
        }
        trace.misprint = outputs.iter_mut().find_map(|output| output.misprint.take());
        trace.failure = failed.map(|(copy, how)| Failure {
            what: match outputs.len() {
                1 => format!("the command {how}"),
                _ => format!("copy {copy} {how}"),
            },
            last_lines: outputs
                .get(copy)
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
