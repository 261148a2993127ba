//! Passes signals on to a command in this process's group, so that each reaches it once.
//!
//! A signal does not say whether it was sent to this process alone or to the whole group. A probe tells:
//! an idle process in the group, which gets only the group's signals.
//!
//! The probe is a shell, because `pkill` and `pidof` would also find a copy of this program. If it
//! cannot run, no signal is lost, but the command may get one twice.

use std::ffi::c_int;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use gputools_core::os::{is_not_ignored, proc, readable_within};
use libc::{SIGCHLD, SIGCONT, SIGINT, SIGQUIT, SIGTSTP, siginfo_t};
use rustix::process::{Pid, Signal, getpgid, getpgrp, getpid, kill_process};
use signal_hook::flag;

use crate::signal::{self, Signals};

/// Prints the number of each signal, and wakes its parent. Answers each line with a 0.
const SCRIPT: &str = r#"for s do trap "t=1; echo $s; kill -s CHLD $PPID" $s; done
while t=; read x && echo 0 || [ "$t" ]; do :; done"#;
const PATIENCE: Duration = Duration::from_secs(1);
/// Signals within this time count as sent together, as systemd and Slurm signal a job's processes one after another.
const SAME_MOMENT: Duration = Duration::from_millis(50);

pub(super) struct SameGroup {
    command: Pid,
    probe: SignalProbe,
    /// Which of SIGTSTP and SIGCONT has come last.
    latest: Arc<AtomicUsize>,
}

impl SameGroup {
    pub(super) fn new(command: Pid) -> Self {
        let (probe, latest) = (SignalProbe::start(&signal::fatal()), Arc::default());
        for number in [SIGTSTP, SIGCONT].into_iter().filter(is_not_ignored) {
            drop(flag::register_usize(
                number,
                Arc::clone(&latest),
                number as usize,
            ));
        }
        Self {
            command,
            probe,
            latest,
        }
    }

    pub(super) fn wait(&mut self, signals: &mut Signals) {
        let mut received: Vec<_> = signals.wait().collect();
        let is_routine = |info: &siginfo_t| [SIGCHLD, SIGTSTP].contains(&info.si_signo);
        if !received.iter().all(is_routine) || self.probe.has_news() {
            self.pass_on(signals, &mut received);
        }
        if received.iter().any(|info| info.si_signo == SIGTSTP) {
            self.stop_after_command();
        }
    }

    /// The shell takes the terminal as soon as this process stops, but a program such as top restores the terminal's modes
    /// before it stops itself.
    fn stop_after_command(&self) {
        let (pid, start) = (self.command.as_raw_pid() as u32, Instant::now());
        let runs = || proc::stat(pid).is_some_and(|stat| !matches!(stat.state, 'T' | 't' | 'Z'));
        let is_due = || self.latest.load(Ordering::SeqCst) != SIGCONT as usize;
        while is_due() && runs() && start.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(5));
        }
        if is_due() {
            signal::with_default(SIGTSTP, || signal::send(getpid(), SIGTSTP));
        }
    }

    fn pass_on(&mut self, signals: &mut Signals, received: &mut Vec<siginfo_t>) {
        thread::sleep(SAME_MOMENT);
        let to_all = self.probe.signals();
        received.extend(signals.pending());
        let in_our_group = getpgid(Some(self.command)) == Ok(getpgrp());
        for number in signal::fatal() {
            // Ctrl-C and Ctrl-\ are known to go to the whole job.
            let was_typed = |info: &siginfo_t| {
                info.si_code == libc::SI_KERNEL && [SIGINT, SIGQUIT].contains(&number)
            };
            let command_has_it =
                |info| in_our_group && (to_all.contains(&number) || was_typed(info));
            let mut arrivals = received.iter().filter(|info| info.si_signo == number);
            if arrivals.any(|info| !command_has_it(info) && !signal::is_from_own_write(info)) {
                signal::send(self.command, number);
            }
        }
    }
}

struct SignalProbe(Option<Child>);

impl SignalProbe {
    fn start(signals: &[c_int]) -> Self {
        let shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "probe"])
            .args(signals.iter().map(c_int::to_string))
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        Self(shell.ok())
    }

    fn has_news(&self) -> bool {
        let output = self.0.as_ref().and_then(|shell| shell.stdout.as_ref());
        output.is_some_and(|output| readable_within(output.as_fd(), Duration::ZERO))
    }

    /// The signals that the shell has had since it was last asked.
    fn signals(&mut self) -> Vec<c_int> {
        let mut text = Vec::new();
        if let Some(shell) = &mut self.0
            && ask(shell, &mut text).is_none()
        {
            self.end();
        }
        let text = String::from_utf8_lossy(&text);
        text.lines().flat_map(str::parse).collect()
    }

    fn end(&mut self) {
        if let Some(mut shell) = self.0.take() {
            drop(shell.kill().and_then(|()| shell.wait()));
        }
    }
}

fn ask(shell: &mut Child, text: &mut Vec<u8>) -> Option<()> {
    // It may have been stopped with the group.
    kill_process(Pid::from_child(shell), Signal::CONT).ok()?;
    shell.stdin.as_mut()?.write_all(b"\n").ok()?;
    let output = shell.stdout.as_mut()?;
    while text != b"0\n" && !text.ends_with(b"\n0\n") {
        let mut byte = [0];
        readable_within(output.as_fd(), PATIENCE).then_some(())?;
        output.read_exact(&mut byte).ok()?;
        text.extend(byte);
    }
    Some(())
}

impl Drop for SignalProbe {
    fn drop(&mut self) {
        self.end();
    }
}
