//! Hands the terminal over to a command that runs in a process group of its own.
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
use std::time::{Duration, Instant};

use gputools_core::os::in_foreground;
use libc::{SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, c_int};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpgrp, kill_current_process_group, kill_process_group,
    waitid,
};
use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp, tcsetpgrp};

use crate::signal;

const SHORTEST_HANDOVER: Duration = Duration::from_millis(10);
const LOOK_EVERY: Duration = Duration::from_millis(100);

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

/// The command waits for a terminal that it can never get, as no shell is left to bring the job to the foreground.
pub(super) struct NoShell;

pub(super) struct Handover {
    terminal: File,
    command: Pid,
    /// An idle member of the command's group. A parent hears only of its own children's stops,
    /// and a command such as timeout(1) runs on while its child is stopped.
    bystander: Option<Child>,
    was_continued: Arc<AtomicBool>,
    /// While the command has the terminal: the time until the next try to take it back.
    next_try: Option<Duration>,
    /// Whether the terminal was in its line-by-line mode when it was handed over.
    was_canonical: bool,
    taken_back: Option<Instant>,
}

impl Handover {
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
        // A process that was stopped before the bystander came must repeat its call.
        let _ = kill_process_group(command, Signal::CONT);
        let was_continued = Arc::default();
        drop(signal_hook::flag::register(
            SIGCONT,
            Arc::clone(&was_continued),
        ));
        Self {
            bystander: bystander.ok(),
            next_try: None,
            was_canonical: false,
            taken_back: None,
            terminal,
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

    fn hand_over(&mut self) {
        (self.next_try, self.was_canonical) = (Some(SHORTEST_HANDOVER), self.is_canonical());
        let _ = tcsetpgrp(&self.terminal, self.command);
        let _ = kill_process_group(self.command, Signal::CONT);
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

    pub(super) fn is_handed_over(&self) -> bool {
        self.next_try.is_some()
    }

    /// Waits a moment, and then takes the terminal back, unless the command is an editor or a shell.
    pub(super) fn wait_and_take_back(&mut self) {
        thread::sleep(self.next_try.unwrap_or_default());
        self.next_try = Some(LOOK_EVERY);
        let is_editor = self.was_canonical && !self.is_canonical();
        let handles = |signal| signal::is_handled(self.command, signal);
        let is_shell = handles(SIGTTIN) && handles(SIGTSTP);
        if !is_editor && !is_shell {
            self.take_back();
        }
    }

    /// Takes the terminal back if the command's group has it, and tells whether it had.
    pub(super) fn take_back(&mut self) -> bool {
        let has_terminal = tcgetpgrp(&self.terminal) == Ok(self.command);
        if has_terminal {
            self.taken_back = Some(Instant::now());
            let _ = signal::with_blocked(SIGTTOU, || tcsetpgrp(&self.terminal, getpgrp()));
        }
        self.next_try
            .take_if(|_| in_foreground(self.terminal.as_fd()));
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
