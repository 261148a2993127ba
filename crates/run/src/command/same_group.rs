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
use std::thread;
use std::time::Duration;

use gputools_core::os::readable_within;
use libc::{SIGCHLD, SIGINT, SIGQUIT, siginfo_t};
use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};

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
}

impl SameGroup {
    pub(super) fn new(command: Pid) -> Self {
        let probe = SignalProbe::start(&signal::fatal());
        Self { command, probe }
    }

    pub(super) fn wait(&mut self, signals: &mut Signals) {
        let mut received: Vec<_> = signals.wait().collect();
        if received.iter().all(|info| info.si_signo == SIGCHLD) && !self.probe.has_news() {
            return;
        }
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
