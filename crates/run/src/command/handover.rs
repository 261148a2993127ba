//! Hands the terminal over to a command that runs in a process group of its own.
//!
//! The command is the foreground while it has no client of MPS, and while it is an interactive program. Otherwise
//! this process is, so that Ctrl-C comes here first. Linux then stops the command when it reads the terminal or changes
//! its modes, and it gets the terminal for just long enough to repeat the call: a read that has begun goes on.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use gputools_core::os::{in_foreground, proc};
use libc::{SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, c_int};
use rustix::fs::{FileType, fstat};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpgid, getpgrp, getppid, kill_current_process_group,
    kill_process_group, waitid,
};
use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp, tcsetpgrp};

use crate::signal;

const SHORTEST_HANDOVER: Duration = Duration::from_millis(10);
const LOOK_EVERY: Duration = Duration::from_millis(40);

/// Inside `$(...)`, a shell has these signals ignored, and a read would fail instead of stopping its process.
fn heed_stops() -> io::Result<()> {
    for signal in [SIGTTIN, SIGTTOU] {
        // SAFETY: the call takes no pointer.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(())
}

fn set_foreground(terminal: &File, group: Pid) {
    let _ = signal::with_blocked(SIGTTOU, || tcsetpgrp(terminal, group));
}

/// This process's controlling terminal.
pub(super) struct Terminal {
    file: File,
    /// Whether the command gets it without asking. It does not if others of this job may need it.
    is_offered: bool,
    was_ours: bool,
}

impl Terminal {
    pub(super) fn open() -> Option<Self> {
        let file = File::open("/dev/tty").ok()?;
        // A pager behind a pipe would stop the calling script. A script's background command has no terminal as its input.
        let is_in_script = getpgid(getppid()) == Ok(getpgrp());
        let is_piped =
            fstat(io::stdout()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_fifo());
        Some(Self {
            is_offered: io::stdin().is_terminal() && !(is_in_script && is_piped),
            was_ours: in_foreground(file.as_fd()),
            file,
        })
    }

    /// Has `command` start in a process group of its own. A program such as top fails unless that is the foreground at once.
    pub(super) fn give_group(&self, command: &mut Command) -> io::Result<()> {
        let offered = (self.is_offered && self.was_ours)
            .then(|| self.file.try_clone())
            .transpose()?;
        let take_terminal = move || {
            offered
                .iter()
                .for_each(|terminal| set_foreground(terminal, getpgrp()));
            heed_stops()
        };
        // SAFETY: all of these calls are async-signal-safe.
        unsafe { command.process_group(0).pre_exec(take_terminal) };
        Ok(())
    }

    /// Takes the terminal back from a command that could not be started.
    pub(super) fn recover(&self) {
        if self.is_offered && self.was_ours {
            set_foreground(&self.file, getpgrp());
        }
    }
}

/// The command waits for a terminal that it can never get, as no shell is left to bring the job to the foreground.
pub(super) struct NoShell;

pub(super) struct Handover {
    terminal: File,
    is_offered: bool,
    command: Pid,
    /// An idle member of the command's group. A parent hears only of its own children's stops,
    /// and a command such as timeout(1) runs on while its child is stopped.
    bystander: Option<Child>,
    was_continued: Arc<AtomicBool>,
    /// Whether the terminal was in its line-by-line mode when the command got it.
    was_canonical: bool,
    taken_back: Option<Instant>,
}

impl Handover {
    pub(super) fn new(terminal: Terminal, command: Pid) -> Self {
        let is_in_front = tcgetpgrp(&terminal.file) == Ok(command);
        // A read by the command would stop the bystander before its exec, for which `spawn` waits.
        if !is_in_front {
            let _ = kill_process_group(command, Signal::STOP);
        }
        let mut shell = Command::new("/bin/sh");
        // SAFETY: signal is async-signal-safe.
        let bystander = unsafe { shell.pre_exec(heed_stops) }
            .args(["-c", "trap '' HUP INT QUIT TERM TSTP; read x"])
            .process_group(command.as_raw_pid())
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        if !is_in_front {
            let _ = kill_process_group(command, Signal::CONT);
        }
        let was_continued = Arc::default();
        drop(signal_hook::flag::register(
            SIGCONT,
            Arc::clone(&was_continued),
        ));
        Self {
            bystander: bystander.ok(),
            was_canonical: true,
            taken_back: None,
            is_offered: terminal.is_offered,
            terminal: terminal.file,
            command,
            was_continued,
        }
    }

    /// Deals with each stop of the command's group, by handing the terminal over or by stopping this job too.
    pub(super) fn answer_stops(&mut self) -> Result<(), NoShell> {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        while let Ok(Some(status)) = waitid(WaitId::Pgid(Some(self.command)), options) {
            let Some(signal) = status.stopping_signal().and_then(Signal::from_named_raw) else {
                continue;
            };
            match signal.as_raw() {
                SIGTTIN | SIGTTOU if in_foreground(self.terminal.as_fd()) => self.hand_over(),
                SIGTTIN | SIGTTOU => return self.stop_own_job(signal),
                // Ctrl-Z came while the command had the terminal, or the command has suspended itself.
                number if number == SIGTSTP || number == SIGSTOP && self.was_just_handed_over() => {
                    let _ = kill_current_process_group(Signal::TSTP);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes the terminal back when this process gets a stop signal. True if the signal came
    /// only because another process of this job, such as a pager, used the terminal while the command had it.
    pub(super) fn averts_stop(&mut self, signal: c_int) -> bool {
        self.take_back();
        let averts = signal != SIGTSTP && in_foreground(self.terminal.as_fd());
        self.is_offered &= !averts;
        averts && kill_current_process_group(Signal::CONT).is_ok()
    }

    /// An editor answers Ctrl-Z by restoring the terminal's modes, at which the terminal is taken back,
    /// and only then stops itself.
    fn was_just_handed_over(&self) -> bool {
        let is_recent = |time: Instant| time.elapsed() < Duration::from_secs(1);
        self.is_handed_over() || self.taken_back.is_some_and(is_recent)
    }

    fn is_canonical(&self) -> bool {
        tcgetattr(&self.terminal)
            .map_or(true, |modes| modes.local_modes.contains(LocalModes::ICANON))
    }

    /// Lets a command that was stopped for using the terminal repeat its call.
    fn hand_over(&mut self) {
        self.was_canonical = self.is_canonical();
        set_foreground(&self.terminal, self.command);
        let _ = kill_process_group(self.command, Signal::CONT);
        thread::sleep(SHORTEST_HANDOVER);
    }

    /// Returns once a shell has continued the job. Linux does not stop a job whose shell has gone.
    fn stop_own_job(&self, signal: Signal) -> Result<(), NoShell> {
        self.was_continued.store(false, Ordering::SeqCst);
        let _ = signal::with_default(signal.as_raw(), || kill_current_process_group(signal));
        // Another thread may handle the SIGCONT.
        let was_continued = (0..100).any(|_| {
            thread::sleep(SHORTEST_HANDOVER);
            self.was_continued.load(Ordering::SeqCst)
        });
        was_continued.then_some(()).ok_or(NoShell)
    }

    fn is_handed_over(&self) -> bool {
        tcgetpgrp(&self.terminal) == Ok(self.command)
    }

    /// Whether a process of the command's group cannot ask for the terminal, as it does not let SIGTTIN or SIGTTOU stop it.
    fn has_deaf_process(&self) -> bool {
        let is_deaf = |pid: Pid| {
            getpgid(Some(pid)) == Ok(self.command)
                && [SIGTTIN, SIGTTOU]
                    .iter()
                    .any(|&stop| signal::is_handled(pid, stop))
        };
        // timeout(1) ignores both only to stay out of the way of its child.
        let is_wrapper = |pid| proc::stat(pid).is_some_and(|stat| stat.comm == "timeout");
        let pids = proc::descendants(&[])
            .into_iter()
            .filter(|&pid| !is_wrapper(pid));
        pids.filter_map(|pid| Pid::from_raw(pid as i32))
            .any(is_deaf)
    }

    pub(super) fn wait(&self) {
        thread::sleep(LOOK_EVERY);
    }

    /// Gives the command the terminal if this job has it, unless Ctrl-C has to come here first.
    pub(super) fn offer(&mut self, has_clients: bool) {
        if self.is_offered
            && in_foreground(self.terminal.as_fd())
            && (!has_clients || self.has_deaf_process())
        {
            self.was_canonical = self.is_canonical();
            set_foreground(&self.terminal, self.command);
        }
    }

    /// Gives the terminal to the one who should have it now.
    pub(super) fn settle(&mut self, has_clients: bool) {
        let is_editor = || self.was_canonical && !self.is_canonical();
        match self.is_handed_over() {
            true if (has_clients || !self.is_offered)
                && !is_editor()
                && !self.has_deaf_process() =>
            {
                self.take_back();
            }
            false if !has_clients => self.offer(has_clients),
            _ => {}
        }
    }

    /// Takes the terminal back if the command's group has it, and tells whether it had.
    pub(super) fn take_back(&mut self) -> bool {
        let has_terminal = self.is_handed_over();
        if has_terminal {
            self.taken_back = Some(Instant::now());
            set_foreground(&self.terminal, getpgrp());
        }
        has_terminal
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        self.take_back();
        // Under `stty tostop`, a handler would make a message from the background repeat its write for ever.
        // SAFETY: the call takes no pointer.
        unsafe { libc::signal(SIGTTOU, libc::SIG_DFL) };
        if let Some(mut shell) = self.bystander.take() {
            drop(shell.stdin.take());
            // It may be stopped. If it has been reaped as an orphan, its pid is no longer its own.
            if matches!(shell.try_wait(), Ok(None)) {
                drop(shell.kill().and_then(|()| shell.wait()));
            }
        }
    }
}
