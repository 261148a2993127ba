//! Running a user's command as it would run alone, with each signal reaching it once.

mod handover;
mod own_group;
mod same_group;

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, ptr};

use gputools_core::{Error, os};
use libc::{SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH, c_int};
use rustix::process::{Pid, WaitOptions, getpid, set_child_subreaper, setsid, wait};

use crate::signal::{self, Signals};
use handover::Terminal;
pub use own_group::GpuUse;
use own_group::OwnGroup;
use same_group::SameGroup;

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
    let adopts = set_child_subreaper(Some(getpid())).is_ok();
    ADOPTS.store(adopts, Ordering::Relaxed);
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

/// The process group in which a command runs, which decides how signals reach it.
pub enum Group<'a> {
    /// This process's group. The command gets the terminal's signals directly.
    Ours,
    /// A group of its own, so that no signal ends it in mid-kernel.
    Own(&'a dyn GpuUse),
}

/// Runs `command` to its end, with the environment and the blocked and ignored signals that this process
/// was given. SIGPIPE is the exception: Rust's runtime overwrites its state before `main`, so the command
/// gets the default. A command that cannot be run gets a message, and the status that a shell would give.
pub fn run_command(command: Command, group: Group<'_>) -> ExitStatus {
    let what = format!("cannot run {}", command.get_program().display());
    follow(command, group).unwrap_or_else(|error| {
        os::warn(Error::io(what, &error));
        let not_found = error.kind() == io::ErrorKind::NotFound;
        ExitStatus::from_raw(if not_found { 127 } else { 126 } << 8)
    })
}

fn follow(mut command: Command, group: Group<'_>) -> io::Result<ExitStatus> {
    let (mut wanted, mut terminal) = (signal::fatal(), None);
    wanted.push(SIGTSTP);
    if let Group::Own(_) = group {
        wanted.extend([SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH]);
        terminal = Terminal::open();
        match &terminal {
            Some(terminal) => terminal.give_group(&mut command)?,
            None => give_session(&mut command),
        }
    }
    let (mut child, mut signals) =
        start(command, &wanted).inspect_err(|_| terminal.iter().for_each(Terminal::recover))?;
    // The child is not reaped while signals are passed on, so the pid stays its own.
    let pid = Pid::from_child(&child);
    match group {
        Group::Ours => {
            let mut relay = SameGroup::new(pid);
            wait_for_end(&mut child, || relay.wait(&mut signals))
        }
        Group::Own(gpu) => {
            let mut relay = OwnGroup::new(pid, terminal, gpu);
            wait_for_end(&mut child, || relay.wait(&mut signals)).inspect(|&end| relay.finish(end))
        }
    }
}

/// `pass_signals_on` waits for signals, of which SIGCHLD is one, and deals with them.
fn wait_for_end(child: &mut Child, mut pass_signals_on: impl FnMut()) -> io::Result<ExitStatus> {
    loop {
        match ended(child)? {
            Some(status) => return Ok(status),
            None => pass_signals_on(),
        }
    }
}

fn give_session(command: &mut Command) {
    // SAFETY: setsid is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
}

/// Starts `command` in a session of its own, and gives its pid. The caller reaps it.
pub(crate) fn start_in_session(mut command: Command) -> io::Result<u32> {
    give_session(&mut command);
    Ok(start(command, &[])?.0.id())
}

/// Starts `command`, and begins to catch SIGCHLD and those of the `wanted` signals that are not ignored.
fn start(mut command: Command, wanted: &[c_int]) -> io::Result<(Child, Signals)> {
    let ignores_children = !os::is_not_ignored(&SIGCHLD);
    let heeded = wanted.iter().copied().filter(os::is_not_ignored);
    let caught = heeded.chain([SIGCHLD]);
    let signals = Signals::new(caught.clone())?;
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
    gputools_gpu::unconfine(&mut command);
    Ok((command.spawn()?, signals))
}

/// The child's status, if it has ended. Adopted orphans are reaped on the way.
fn ended(child: &mut Child) -> io::Result<Option<ExitStatus>> {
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
