//! Passes signals on to a command in a process group of its own, so that this process can act before
//! any signal reaches it, even the terminal's. A [`Handover`] lets the command use the terminal from there.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::{
    SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH, c_int,
};
use rustix::process::{Pid, Signal, getpid, kill_current_process_group, kill_process_group};

use super::handover::{Handover, NoShell, Terminal};
use crate::signal::{self, Signals};

/// What a command in a process group of its own does with the GPU.
pub trait GpuUse {
    /// Whether any of its processes may have the GPU just now. Ctrl-C must then not reach them directly.
    fn has_clients(&self) -> bool;

    /// Called before each signal that is meant to end the command.
    fn end_clients(&self);
}

pub(super) struct OwnGroup<'a> {
    command: Pid,
    handover: Option<Handover>,
    gpu: &'a dyn GpuUse,
    passed_on: Vec<c_int>,
}

impl<'a> OwnGroup<'a> {
    pub(super) fn new(command: Pid, terminal: Option<Terminal>, gpu: &'a dyn GpuUse) -> Self {
        Self {
            handover: terminal.map(|terminal| Handover::new(terminal, command)),
            passed_on: Vec::new(),
            command,
            gpu,
        }
    }

    pub(super) fn wait(&mut self, signals: &mut Signals) {
        if let Some(Err(NoShell)) = self.handover.as_mut().map(Handover::answer_stops) {
            // Linux does the same to a stopped job whose shell has gone.
            self.pass_on(SIGHUP);
            self.pass_on(SIGCONT);
        }
        let received = match &mut self.handover {
            Some(handover) => {
                handover.wait();
                handover.settle(self.gpu.has_clients());
                signals.pending()
            }
            None => signals.wait(),
        };
        for info in received.filter(|info| !signal::is_from_own_write(info)) {
            let number = info.si_signo;
            let averts = |handover: &mut Handover| handover.averts_stop(number);
            if [SIGTSTP, SIGTTIN, SIGTTOU].contains(&number)
                && self.handover.as_mut().is_some_and(averts)
            {
                continue;
            }
            if !self.passed_on.contains(&number) {
                self.passed_on.push(number);
            }
            self.pass_on(number);
        }
    }

    /// While the command has the terminal, Ctrl-C reaches only the command. A script that runs this tool should end too.
    pub(super) fn finish(&mut self, status: ExitStatus) {
        let was_typed =
            |number: &c_int| [SIGINT, SIGQUIT].contains(number) && !self.passed_on.contains(number);
        let typed = status.signal().filter(was_typed);
        if let Some(signal) = typed.and_then(Signal::from_named_raw)
            && self.handover.as_mut().is_some_and(Handover::take_back)
        {
            let _ = kill_current_process_group(signal);
        }
    }

    /// A command that is continued in the foreground finds the terminal its own, as it would under a shell.
    fn resume(&mut self) -> rustix::io::Result<()> {
        if let Some(handover) = &mut self.handover {
            handover.offer(self.gpu.has_clients());
        }
        kill_process_group(self.command, Signal::CONT)
    }

    fn pass_on(&mut self, number: c_int) {
        let (command, gpu) = (self.command, self.gpu);
        let to_group = |signal| kill_process_group(command, signal);
        let _ = match (number, Signal::from_named_raw(number)) {
            (SIGCHLD, _) => Ok(()),
            (SIGCONT, _) => self.resume(),
            (SIGWINCH, Some(signal)) => to_group(signal),
            (SIGTSTP | SIGTTIN | SIGTTOU, _) => {
                // The command gets SIGSTOP, as Linux would drop the other stops if it has a session of its own.
                let _ = to_group(Signal::STOP);
                // This returns when a shell continues the job, or at once if there is no shell that could.
                signal::with_default(number, || signal::send(getpid(), number));
                self.resume()
            }
            (SIGHUP | SIGINT | SIGQUIT | SIGTERM, Some(signal)) => {
                gpu.end_clients();
                to_group(signal)
            }
            _ => {
                // A command that catches the signal may need its GPU to save a checkpoint.
                if !signal::is_handled(command, number) {
                    gpu.end_clients();
                }
                signal::send(command, number);
                Ok(())
            }
        };
    }
}
