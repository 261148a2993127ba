//! Running a user's command so that this process can act before any signal reaches it, even the terminal's.
//!
//! The command gets a process group of its own, and [`Lender`] lets it use the terminal from there.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH, c_int};
use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group, setsid};

use super::child::{ended, start, wrap};
use super::lender::{self, Lender};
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
    let wanted = [signal::fatal(), vec![SIGTSTP, SIGCONT, SIGWINCH]].concat();
    let (mut child, mut signals) = start(command, &wanted)?;
    // The child is not reaped yet, so the pid is still its own.
    let pid = Pid::from_child(&child);
    let mut lender = terminal.map(|terminal| Lender::new(terminal, pid));
    loop {
        if let Some(status) = ended(&mut child)? {
            return Ok(status);
        }
        if lender.as_mut().is_some_and(Lender::is_stopped_for_good) {
            // Linux does the same to a stopped job whose shell has gone.
            pass_on(pid, SIGHUP, &mut prepare);
            pass_on(pid, SIGCONT, &mut prepare);
        }
        let received = match lender.as_mut().is_some_and(Lender::try_to_take_back) {
            true => signals.pending(),
            false => signals.wait(),
        };
        for info in received.filter(|info| !signal::is_from_own_write(info)) {
            pass_on(pid, info.si_signo, &mut prepare);
        }
    }
}

fn pass_on(command: Pid, number: c_int, prepare: &mut impl FnMut()) {
    let to_group = |signal| kill_process_group(command, signal);
    let _ = match (number, Signal::from_named_raw(number)) {
        (SIGCHLD, _) => Ok(()),
        (SIGCONT | SIGWINCH, Some(signal)) => to_group(signal),
        // Linux drops a SIGTSTP to a group that no shell could continue.
        (SIGTSTP, _) => to_group(Signal::STOP).and(kill_process(getpid(), Signal::STOP)),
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
