//! Sending, blocking and telling apart the signals that are passed on to a command.
//!
//! Dispositions and masks go through libc, as rustix leaves those to the C library.

use gputools_core::os::proc;
use libc::{SIGXFSZ, c_int};
use rustix::process::Pid;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

pub(crate) type Signals = SignalsInfo<WithRawSiginfo>;

/// The signals that end a process by default and can be caught, less those that report a fault in its own code.
pub(crate) fn fatal() -> Vec<c_int> {
    use libc::*;
    #[rustfmt::skip]
    let named = [
        SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGSTKFLT,
        SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGIO, SIGPWR,
    ];
    named.into_iter().chain(SIGRTMIN()..=SIGRTMAX()).collect()
}

/// Whether Linux sent the signal because this process wrote beyond `ulimit -f`.
pub(crate) fn is_from_own_write(info: &libc::siginfo_t) -> bool {
    // SAFETY: the siginfo of a SIGXFSZ has a sender.
    info.si_signo == SIGXFSZ && unsafe { info.si_pid() } as u32 == std::process::id()
}

/// Sends any signal, also a real-time one, for which rustix has no name.
pub(crate) fn send(pid: Pid, signal: c_int) {
    // SAFETY: kill takes no pointer.
    unsafe { libc::kill(pid.as_raw_pid(), signal) };
}

/// Runs `act` while `signal` has its default action.
pub(crate) fn with_default<T>(signal: c_int, act: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros is the default action, and the pointers are to live values.
    let before = unsafe {
        let mut before = std::mem::zeroed();
        libc::sigaction(signal, &std::mem::zeroed(), &mut before);
        before
    };
    let result = act();
    // SAFETY: this is the action that was in place.
    unsafe { libc::sigaction(signal, &before, std::ptr::null_mut()) };
    result
}

/// Runs `act` while this thread blocks `signal`.
pub(crate) fn with_blocked<T>(signal: c_int, act: impl FnOnce() -> T) -> T {
    let before = change_mask(libc::SIG_BLOCK, [signal]);
    let result = act();
    // SAFETY: the mask is a valid set, and the old one is not asked for.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    result
}

/// Lets these signals reach this thread, and gives the mask that it had.
pub(crate) fn unblock(signals: impl Iterator<Item = c_int>) -> libc::sigset_t {
    change_mask(libc::SIG_UNBLOCK, signals)
}

fn change_mask(how: c_int, signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: all zeros is an empty set, and the pointers are to live ones.
    unsafe {
        let (mut set, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        libc::pthread_sigmask(how, &set, &mut before);
        before
    }
}

/// Whether a process catches, ignores or blocks `signal`.
pub(crate) fn is_handled(pid: Pid, signal: c_int) -> bool {
    let status = proc::read(pid.as_raw_pid() as u32, "status").unwrap_or_default();
    let mask = |name| u128::from_str_radix(proc::entry(&status, name)?, 16).ok();
    let mut masks = ["SigCgt", "SigIgn", "SigBlk"].into_iter().filter_map(mask);
    masks.any(|mask| mask >> (signal - 1) & 1 == 1)
}
