//! Running a user's command, with signals passed on.

use std::io;
use std::process::{Command, ExitStatus};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::signal;

/// Runs `command` to its end, in the environment that this process was given.
pub fn run_command(mut command: Command) -> io::Result<ExitStatus> {
    let passed_on = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
    let caught = passed_on.into_iter().filter(signal::heeded);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(caught.chain([SIGCHLD]))?;
    if crate::driver::cuda::is_confined() {
        command.env_remove(crate::driver::cuda::VISIBLE_DEVICES);
    }
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for info in signals.wait() {
            let pid = child.id().cast_signed();
            // SAFETY: no call takes a pointer. The child is not reaped yet, so the
            // pid is still its own.
            unsafe {
                // Ctrl-C and Ctrl-\ go to the whole job: a command in it has them already.
                let typed = info.si_code == libc::SI_KERNEL && info.si_signo != SIGHUP;
                let has_it = typed && libc::getpgid(pid) == libc::getpgrp();
                if info.si_signo != SIGCHLD && !has_it {
                    libc::kill(pid, info.si_signo);
                }
            }
        }
    }
}
