//! Lends the terminal to a command that runs in a process group of its own.
//!
//! Linux stops such a group when it reads the terminal or changes its modes. If this process is
//! a background job, it then stops too. Otherwise it makes the command the foreground, for just
//! long enough to repeat the call: a read that has begun goes on, and Ctrl-C comes here again.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use libc::{SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpgrp, kill_current_process_group, kill_process_group,
    waitid,
};
use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp, tcsetpgrp};

use super::{in_foreground, signal, tree};

const SHORTEST_LOAN: Duration = Duration::from_millis(10);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(super) fn controlling_terminal() -> Option<File> {
    File::open("/dev/tty").ok()
}

pub(super) fn give_group(command: &mut Command) {
    // Inside `$(...)`, a shell has these ignored, and the command's read would fail instead of stopping it.
    let heed_stops = || {
        for signal in [SIGTTIN, SIGTTOU] {
            // SAFETY: the call takes no pointer.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: signal is async-signal-safe.
    unsafe { command.process_group(0).pre_exec(heed_stops) };
}

pub(super) struct Lender {
    terminal: File,
    command: Pid,
    /// An idle member of the command's group. A parent hears only of its own children's stops,
    /// and a command such as timeout(1) runs on while its child is stopped.
    bystander: Option<Child>,
    was_continued: Arc<AtomicBool>,
    /// While the terminal is lent: the time until the next try to take it back.
    loan: Option<Duration>,
}

impl Lender {
    pub(super) fn new(terminal: File, command: Pid) -> Self {
        let mut shell = Command::new("/bin/sh");
        give_group(&mut shell);
        let bystander = shell
            .args(["-c", "trap '' HUP INT QUIT TERM TSTP; read x"])
            .process_group(command.as_raw_pid())
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let was_continued = Arc::default();
        drop(signal_hook::flag::register(
            SIGCONT,
            Arc::clone(&was_continued),
        ));
        Self {
            bystander: bystander.ok(),
            loan: None,
            terminal,
            command,
            was_continued,
        }
    }

    /// Deals with each stop of the command's group. True if the command waits for a terminal that it can never get.
    pub(super) fn is_stopped_for_good(&mut self) -> bool {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
        while let Ok(Some(status)) = waitid(WaitId::Pgid(Some(self.command)), options) {
            let Some(signal) = status.stopping_signal().and_then(Signal::from_named_raw) else {
                continue;
            };
            match signal.as_raw() {
                SIGTTIN | SIGTTOU if in_foreground(self.terminal.as_fd()) => self.lend(),
                SIGTTIN | SIGTTOU => return !self.stop_own_job(signal),
                // Ctrl-Z came during a loan, or the command has suspended itself.
                SIGTSTP => {
                    self.take_back();
                    let _ = kill_current_process_group(signal);
                }
                _ => {}
            }
        }
        false
    }

    fn lend(&mut self) {
        self.loan = Some(SHORTEST_LOAN);
        let _ = tcsetpgrp(&self.terminal, self.command);
        let _ = kill_process_group(self.command, Signal::CONT);
    }

    /// Returns once a shell has continued the job. False if Linux did not stop it, as no shell is left to do that.
    fn stop_own_job(&self, signal: Signal) -> bool {
        self.was_continued.store(false, Ordering::SeqCst);
        let _ = kill_current_process_group(signal);
        // Another thread may handle the SIGCONT.
        (0..100).any(|_| {
            thread::sleep(SHORTEST_LOAN);
            self.was_continued.load(Ordering::SeqCst)
        })
    }

    /// Waits a moment if the terminal is lent, and tells whether it was. An editor or a shell keeps the terminal.
    pub(super) fn try_to_take_back(&mut self) -> bool {
        let Some(pause) = self.loan else {
            return false;
        };
        thread::sleep(pause);
        self.loan = Some(LOOK_EVERY);
        let reads_lines = tcgetattr(&self.terminal)
            .map_or(true, |modes| modes.local_modes.contains(LocalModes::ICANON));
        if reads_lines && !tree::handles(self.command.as_raw_pid() as u32, SIGTTIN) {
            self.take_back();
        }
        true
    }

    fn take_back(&mut self) {
        // If this process was stopped meanwhile, the shell has the terminal and must keep it.
        if self.loan.take().is_some() && tcgetpgrp(&self.terminal) == Ok(self.command) {
            let _ = signal::with_blocked(SIGTTOU, || tcsetpgrp(&self.terminal, getpgrp()));
        }
    }
}

impl Drop for Lender {
    fn drop(&mut self) {
        self.take_back();
        if let Some(mut shell) = self.bystander.take() {
            drop(shell.stdin.take());
            // It may be stopped. If it has been reaped as an orphan, its pid is no longer its own.
            if matches!(shell.try_wait(), Ok(None)) {
                drop(shell.kill().and_then(|()| shell.wait()));
            }
        }
    }
}
