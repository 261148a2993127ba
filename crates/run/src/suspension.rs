//! Putting off Ctrl-Z, for a tool that must not be stopped while its commands run on.

use std::sync::atomic::{AtomicI32, Ordering};

use gputools_core::os;
use libc::{SIGCONT, SIGTSTP, c_int};

use crate::signal;

/// 0 until a SIGTSTP has come, and from then on the latest of SIGTSTP and SIGCONT.
static LATEST: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: c_int) {
    if signal == SIGTSTP || LATEST.load(Ordering::SeqCst) != 0 {
        LATEST.store(signal, Ordering::SeqCst);
    }
}

/// While this value lives, SIGTSTP is only noted. Dropping it stops the process, unless the job has
/// been continued meanwhile.
pub struct DeferredStop {
    /// False if SIGTSTP was ignored at the start, and so stays ignored.
    is_caught: bool,
}

impl DeferredStop {
    pub fn start() -> Self {
        let stop = Self {
            is_caught: os::is_not_ignored(&SIGTSTP),
        };
        stop.set_action(note as *const () as libc::sighandler_t);
        stop
    }

    /// Whether a SIGTSTP has come.
    pub fn is_asked(&self) -> bool {
        LATEST.load(Ordering::SeqCst) != 0
    }

    fn set_action(&self, action: libc::sighandler_t) {
        for signal in [SIGTSTP, SIGCONT].into_iter().filter(|_| self.is_caught) {
            // SAFETY: the action is the default, or `note`, which uses only an atomic.
            unsafe { libc::signal(signal, action) };
        }
    }
}

impl Drop for DeferredStop {
    fn drop(&mut self) {
        self.set_action(libc::SIG_DFL);
        if LATEST.swap(0, Ordering::SeqCst) == SIGTSTP {
            signal::send(rustix::process::getpid(), SIGTSTP);
        }
    }
}
