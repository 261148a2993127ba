//! Runs a probe on a thread, so that it can hang without holding up the others for good.

use std::time::Duration;

use super::{Outcome, Probe, Window, outcome};
use crate::Error;
use crate::task::{self, Task};

type Readings = Vec<Outcome>;

pub(super) struct Lane {
    /// The positions, among the sampler's GPUs, of those that the probe reads.
    pub(super) gpus: Vec<usize>,
    state: State,
    /// The probe has missed the end of a window, so its next reading would span two.
    behind: bool,
}

enum State {
    Idle(Box<dyn Probe>),
    Running(Task<(Box<dyn Probe>, Readings)>),
    /// Timed out. It is not waited for again, but is taken back if it ever returns.
    Hung(Task<(Box<dyn Probe>, Readings)>),
    Dead(Error),
}

impl Lane {
    pub(super) fn new(probe: impl Probe + 'static, gpus: Vec<usize>) -> Self {
        Self {
            gpus,
            state: State::Idle(Box::new(probe)),
            behind: false,
        }
    }

    fn take_state(&mut self) -> State {
        std::mem::replace(&mut self.state, State::Dead(Error::failed("not running")))
    }

    fn start(&mut self, work: impl FnOnce(&mut dyn Probe) -> Readings + Send + 'static) {
        if let State::Hung(task) = &self.state
            && let Some((probe, _)) = task.wait(&mut { Duration::ZERO })
        {
            self.state = State::Idle(probe);
        }
        self.state = match self.take_state() {
            State::Idle(mut probe) => Task::spawn(move || {
                let readings = work(probe.as_mut());
                (probe, readings)
            })
            .map_or_else(State::Dead, State::Running),
            other => other,
        };
    }

    pub(super) fn start_reading(&mut self, mut window: Window) {
        if self.behind {
            window.start = window.end;
        }
        self.start(move |probe| probe.read(window));
        self.behind = !matches!(self.state, State::Running(_));
    }

    pub(super) fn start_tending(&mut self) {
        self.start(|probe| {
            probe.tend();
            Vec::new()
        });
    }

    /// Waits for what was started.
    pub(super) fn finish(&mut self, patience: &mut Duration, timeout: Duration) -> Readings {
        self.state = match self.take_state() {
            State::Running(task) => match task.wait(patience) {
                Some((probe, readings)) => {
                    self.state = State::Idle(probe);
                    return readings;
                }
                None => State::Hung(task),
            },
            other => other,
        };
        self.behind = true;
        let error = match &self.state {
            State::Dead(error) => error.clone(),
            _ => task::hung(timeout),
        };
        vec![outcome(Err(error)); self.gpus.len()]
    }

    /// Lets the probe clean up, which may hang too.
    pub(super) fn close(self) -> Option<Task<()>> {
        match self.state {
            State::Idle(probe) => Task::spawn(move || drop(probe)).ok(),
            _ => None,
        }
    }
}
