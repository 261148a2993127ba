//! Tells whether a signal was sent to this process alone or to its whole group, which includes the
//! wrapped command. The signal itself does not say. The witness is an idle process in the group, and so
//! gets only the group's signals.
//!
//! It is a shell, because `pkill` and `pidof` would also find a copy of this program. If the witness
//! cannot run, no signal is lost, but the command may get one twice.

use std::ffi::c_int;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::readable_within;

/// Prints the number of each signal, and wakes its parent. Answers each line with a 0.
const SCRIPT: &str = r#"for s do trap "t=1; echo $s; kill -s CHLD $PPID" $s; done
while t=; read x && echo 0 || [ "$t" ]; do :; done"#;
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Witness(Option<Child>);

impl Witness {
    pub(super) fn start(signals: &[c_int]) -> Self {
        let shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "witness"])
            .args(signals.iter().map(c_int::to_string))
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        Self(shell.ok())
    }

    pub(super) fn has_news(&self) -> bool {
        let output = self.0.as_ref().and_then(|shell| shell.stdout.as_ref());
        output.is_some_and(|output| readable_within(output.as_fd(), Duration::ZERO))
    }

    /// The signals that the shell has had since it was last asked.
    pub(super) fn signals(&mut self) -> Vec<c_int> {
        let mut text = Vec::new();
        if self
            .0
            .as_mut()
            .and_then(|shell| ask(shell, &mut text))
            .is_none()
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

impl Drop for Witness {
    fn drop(&mut self) {
        self.end();
    }
}
