//! Passes signals on to a command in a process group of its own, so that this process can act before
//! any signal reaches it, even the terminal's. A [`Handover`] lets the command use the terminal from there.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::{
    SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH, c_int,
};
use rustix::process::{Pid, Signal, getpid, kill_current_process_group, kill_process_group};

use super::handover::{Handover, NoShell};
use crate::signal::{self, Signals};

pub(super) struct OwnGroup<'a> {
    command: Pid,
    handover: Option<Handover>,
    prepare: &'a dyn Fn(),
    passed_on: Vec<c_int>,
}

impl<'a> OwnGroup<'a> {
    pub(super) fn new(command: Pid, terminal: Option<File>, prepare: &'a dyn Fn()) -> Self {
        Self {
            handover: terminal.map(|terminal| Handover::new(terminal, command)),
            passed_on: Vec::new(),
            command,
            prepare,
        }
    }

    pub(super) fn wait(&mut self, signals: &mut Signals) {
        if let Some(Err(NoShell)) = self.handover.as_mut().map(Handover::answer_stops) {
            // Linux does the same to a stopped job whose shell has gone.
            pass_on(self.command, SIGHUP, self.prepare);
            pass_on(self.command, SIGCONT, self.prepare);
        }
        let received = match &mut self.handover {
            Some(handover) if handover.is_handed_over() => {
                handover.wait_and_take_back();
                signals.pending()
            }
            _ => signals.wait(),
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
            pass_on(self.command, number, self.prepare);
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
}

fn pass_on(command: Pid, number: c_int, prepare: &dyn Fn()) {
    let to_group = |signal| kill_process_group(command, signal);
    let _ = match (number, Signal::from_named_raw(number)) {
        (SIGCHLD, _) => Ok(()),
        (SIGCONT | SIGWINCH, Some(signal)) => to_group(signal),
        (SIGTSTP | SIGTTIN | SIGTTOU, _) => {
            // The command gets SIGSTOP, as Linux would drop the other stops if it has a session of its own.
            let _ = to_group(Signal::STOP);
            // This returns when a shell continues the job, or at once if there is no shell that could.
            signal::with_default(number, || signal::send(getpid(), number));
            to_group(Signal::CONT)
        }
        (SIGHUP | SIGINT | SIGQUIT | SIGTERM, Some(signal)) => {
            prepare();
            to_group(signal)
        }
        _ => {
            // A command that catches the signal may need its GPU to save a checkpoint.
            if !signal::is_handled(command, number) {
                prepare();
            }
            signal::send(command, number);
            Ok(())
        }
    };
}
