//! Running a user's command so that this process can act before any signal reaches it, even the terminal's.
//!
//! The command gets a process group of its own, and [`Lender`] lets it use the terminal from there.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use libc::{
    SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH, c_int,
};
use rustix::process::{
    Pid, Signal, getpid, kill_current_process_group, kill_process_group, setsid,
};

use super::child::{ended, start, wrap};
use super::lender::{self, Lender, NoShell};
use super::{signal, tree};

/// As [`wrap_command`](super::wrap_command), but `prepare` is called before each signal that is meant to end the command.
pub fn wrap_apart(command: Command, prepare: impl FnMut()) -> ExitStatus {
    wrap(command, |command| run(command, prepare))
}

fn give_session(command: &mut Command) {
    // SAFETY: setsid is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
}

/// Starts `command` in a session of its own, and gives its pid. The caller reaps it.
pub(crate) fn spawn_apart(mut command: Command) -> io::Result<u32> {
    give_session(&mut command);
    Ok(start(command, &[])?.0.id())
}

fn run(mut command: Command, mut prepare: impl FnMut()) -> io::Result<ExitStatus> {
    let terminal = lender::controlling_terminal();
    match terminal {
        Some(_) => lender::give_group(&mut command),
        None => give_session(&mut command),
    }
    let wanted = [
        signal::fatal(),
        vec![SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH],
    ]
    .concat();
    let (mut child, mut signals) = start(command, &wanted)?;
    // The child is not reaped yet, so the pid is still its own.
    let pid = Pid::from_child(&child);
    let mut lender = terminal.map(|terminal| Lender::new(terminal, pid));
    let mut has_passed_on = Vec::new();
    loop {
        if let Some(status) = ended(&mut child)? {
            // Ctrl-C during a loan has reached only the command, but a script that runs this tool should end too.
            let typed = status.signal().filter(|number| {
                [SIGINT, SIGQUIT].contains(number) && !has_passed_on.contains(number)
            });
            if let Some(signal) = typed.and_then(Signal::from_named_raw)
                && lender.as_mut().is_some_and(Lender::take_back)
            {
                let _ = kill_current_process_group(signal);
            }
            return Ok(status);
        }
        if let Some(Err(NoShell)) = lender.as_mut().map(Lender::answer_stops) {
            // Linux does the same to a stopped job whose shell has gone.
            pass_on(pid, SIGHUP, &mut prepare);
            pass_on(pid, SIGCONT, &mut prepare);
        }
        let received = match &mut lender {
            Some(lender) if lender.has_lent() => {
                lender.wait_and_take_back();
                signals.pending()
            }
            _ => signals.wait(),
        };
        for info in received.filter(|info| !signal::is_from_own_write(info)) {
            let number = info.si_signo;
            if [SIGTSTP, SIGTTIN, SIGTTOU].contains(&number)
                && lender
                    .as_mut()
                    .is_some_and(|lender| lender.averts_stop(number))
            {
                continue;
            }
            if !has_passed_on.contains(&number) {
                has_passed_on.push(number);
            }
            pass_on(pid, number, &mut prepare);
        }
    }
}

fn pass_on(command: Pid, number: c_int, prepare: &mut impl FnMut()) {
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
            if !tree::handles(command.as_raw_pid() as u32, number) {
                prepare();
            }
            signal::send(command, number);
            Ok(())
        }
    };
}
