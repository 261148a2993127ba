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
            // Ctrl-C and Ctrl-\ go to the whole job: the command has them already.
            let typed = info.si_code == libc::SI_KERNEL && info.si_signo != SIGHUP;
            if info.si_signo != SIGCHLD && !typed {
                // SAFETY: kill takes no pointer. The child is not reaped yet, so
                // the pid is still its own.
                unsafe { libc::kill(child.id() as libc::pid_t, info.si_signo) };
            }
        }
    }
}
