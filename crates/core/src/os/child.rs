//! Running a user's command as it would run alone, with each signal reaching it once.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{ptr, thread};

use libc::{SIGCHLD, SIGINT, SIGQUIT, c_int, siginfo_t};
use rustix::process::{Pid, WaitOptions, getpgid, getpgrp, getpid, set_child_subreaper, wait};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::witness::Witness;
use super::{process, signal};
use crate::Error;
use crate::driver::cuda;

/// Signals within this time count as sent together, as systemd and Slurm signal a job's processes one after another.
const SAME_MOMENT: Duration = Duration::from_millis(50);

static ADOPTS: AtomicBool = AtomicBool::new(false);

/// The command that these words of a command line stand for.
pub fn command(words: &[OsString]) -> Option<Command> {
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments);
    Some(command)
}

/// From here on, a descendant whose parent ends stays a descendant. [`run_command`] reaps it.
pub fn adopt_orphans() {
    ADOPTS.store(
        set_child_subreaper(Some(getpid())).is_ok(),
        Ordering::Relaxed,
    );
}

/// Reaps the children that have ended, as the init of many containers would not. Tells whether some child still runs.
pub fn reap_orphans() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            running => return running.is_ok(),
        }
    }
}

/// The CPU time of all descendants that have ended and been reaped.
pub fn children_cpu() -> Duration {
    // SAFETY: all zeros is a valid rusage, and the pointer is to a live one.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let span = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
    };
    span(usage.ru_utime) + span(usage.ru_stime)
}

/// As [`run_command`], but a command that cannot be run gets a message and the status that a shell would give.
pub fn wrap_command(command: Command) -> ExitStatus {
    wrap(command, run_command)
}

pub(super) fn wrap(
    command: Command,
    run: impl FnOnce(Command) -> io::Result<ExitStatus>,
) -> ExitStatus {
    let what = format!("cannot run {}", command.get_program().display());
    run(command).unwrap_or_else(|error| {
        process::warn(Error::io(what, &error));
        let not_found = error.kind() == io::ErrorKind::NotFound;
        ExitStatus::from_raw(if not_found { 127 } else { 126 } << 8)
    })
}

/// Runs `command` to its end, in this process's group, and with the environment and
/// the blocked and ignored signals that this process was given. SIGPIPE is the exception:
/// Rust's runtime overwrites its state before `main`, so the command gets the default.
pub fn run_command(command: Command) -> io::Result<ExitStatus> {
    let passed_on = signal::fatal();
    let (mut child, mut signals) = start(command, &passed_on)?;
    let mut witness = Witness::start(&passed_on);
    let pid = Pid::from_child(&child);
    loop {
        if let Some(status) = ended(&mut child)? {
            return Ok(status);
        }
        let mut received: Vec<_> = signals.wait().collect();
        if received.iter().all(|info| info.si_signo == SIGCHLD) && !witness.has_news() {
            continue;
        }
        thread::sleep(SAME_MOMENT);
        let to_all = witness.signals();
        received.extend(signals.pending());
        let in_our_group = getpgid(Some(pid)) == Ok(getpgrp());
        for &number in &passed_on {
            // Ctrl-C and Ctrl-\ are known to go to the whole job.
            let was_typed = |info: &siginfo_t| {
                info.si_code == libc::SI_KERNEL && [SIGINT, SIGQUIT].contains(&number)
            };
            let command_has_it =
                |info| in_our_group && (to_all.contains(&number) || was_typed(info));
            let mut arrivals = received.iter().filter(|info| info.si_signo == number);
            if arrivals.any(|info| !command_has_it(info) && !signal::is_from_own_write(info)) {
                // The child is not reaped yet, so the pid is still its own.
                signal::send(pid, number);
            }
        }
    }
}

/// Starts `command`, and begins to catch SIGCHLD and those of the `wanted` signals that are not ignored.
pub(super) fn start(
    mut command: Command,
    wanted: &[c_int],
) -> io::Result<(Child, SignalsInfo<WithRawSiginfo>)> {
    let ignores_children = !signal::is_not_ignored(&SIGCHLD);
    let caught = wanted
        .iter()
        .copied()
        .filter(signal::is_not_ignored)
        .chain([SIGCHLD]);
    let signals = SignalsInfo::<WithRawSiginfo>::new(caught.clone())?;
    let mask = signal::unblock(caught);
    let restore = move || {
        // SAFETY: the mask is a valid set, and the old one is not asked for.
        unsafe {
            if ignores_children {
                libc::signal(SIGCHLD, libc::SIG_IGN);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
        }
        Ok(())
    };
    // With this, the command is started by execvp, which gives a script with no #! to sh.
    // SAFETY: both calls are async-signal-safe.
    unsafe { command.pre_exec(restore) };
    cuda::unconfine(&mut command);
    Ok((command.spawn()?, signals))
}

/// The child's status, if it has ended. Adopted orphans are reaped on the way.
pub(super) fn ended(child: &mut Child) -> io::Result<Option<ExitStatus>> {
    if !ADOPTS.load(Ordering::Relaxed) {
        return child.try_wait();
    }
    while let Some((pid, status)) = wait(WaitOptions::NOHANG)? {
        if pid == Pid::from_child(child) {
            return Ok(Some(ExitStatus::from_raw(status.as_raw())));
        }
    }
    Ok(None)
}
