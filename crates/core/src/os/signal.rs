//! Signals. A tool notes SIGINT, SIGTERM and SIGHUP, finishes its output, and then dies of the signal.
//!
//! Dispositions and masks go through libc, as rustix leaves those to the C library.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{SIGALRM, SIGHUP, SIGINT, SIGTERM, SIGXFSZ, c_int};
use rustix::process::Pid;
use signal_hook::low_level;

use crate::{Error, Result};

/// How long cleaning up may take. A full pipe or a hung driver must not make a
/// tool deaf to signals.
const GRACE_SECONDS: u32 = 5;

static PENDING: AtomicI32 = AtomicI32::new(0);
/// Becomes readable at the first signal, and stays so.
static WAKEUP: OnceLock<UnixStream> = OnceLock::new();

/// From here on a signal only ends [`wait`](super::wait). The tool writes its
/// last records and returns, and [`main`](super::main) dies of the signal.
pub fn catch_signals() -> Result<()> {
    if WAKEUP.get().is_some() {
        return Ok(());
    }
    install().map_err(|error| Error::io("cannot handle signals", &error))
}

fn install() -> io::Result<()> {
    let (reader, writer) = UnixStream::pair()?;
    WAKEUP.get_or_init(|| reader);
    for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(is_not_ignored) {
        let note = move || {
            let first = PENDING.compare_exchange(0, signal, Ordering::SeqCst, Ordering::SeqCst);
            if first.is_ok() {
                // SAFETY: alarm takes no pointer.
                unsafe { libc::alarm(GRACE_SECONDS) };
            }
        };
        // SAFETY: the action uses an atomic and alarm, both async-signal-safe.
        unsafe { low_level::register(signal, note) }?;
        low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    // SAFETY: the action uses an atomic and die_of, both async-signal-safe.
    unsafe { low_level::register(SIGALRM, || die_of(pending().unwrap_or(SIGALRM))) }?;
    Ok(())
}

/// The signals that end a process by default and can be caught, less those that report a fault in its own code.
pub(super) fn fatal() -> Vec<c_int> {
    use libc::*;
    #[rustfmt::skip]
    let named = [
        SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGSTKFLT,
        SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGIO, SIGPWR,
    ];
    named.into_iter().chain(SIGRTMIN()..=SIGRTMAX()).collect()
}

/// Makes a write beyond `ulimit -f` an error like a full disk. Unlike an ignored signal, a handler is not inherited by a command.
pub(super) fn survive_file_size_limit() {
    if is_not_ignored(&SIGXFSZ) {
        // SAFETY: the action does nothing.
        drop(unsafe { low_level::register(SIGXFSZ, || ()) });
    }
}

/// Whether Linux sent the signal because this process wrote beyond `ulimit -f`.
pub(super) fn is_from_own_write(info: &libc::siginfo_t) -> bool {
    // SAFETY: the siginfo of a SIGXFSZ has a sender.
    info.si_signo == SIGXFSZ && unsafe { info.si_pid() } as u32 == std::process::id()
}

/// Sends any signal, also a real-time one, for which rustix has no name.
pub(super) fn send(pid: Pid, signal: c_int) {
    // SAFETY: kill takes no pointer.
    unsafe { libc::kill(pid.as_raw_pid(), signal) };
}

/// Runs `act` while `signal` has its default action.
pub(super) fn with_default<T>(signal: c_int, act: impl FnOnce() -> T) -> T {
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
pub(super) fn with_blocked<T>(signal: c_int, act: impl FnOnce() -> T) -> T {
    let before = change_mask(libc::SIG_BLOCK, [signal]);
    let result = act();
    // SAFETY: the mask is a valid set, and the old one is not asked for.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    result
}

/// False for a signal that was ignored at start, as SIGHUP is under nohup.
pub(super) fn is_not_ignored(signal: &c_int) -> bool {
    // SAFETY: all zeros is a valid sigaction, and a null new action only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(*signal, std::ptr::null(), &mut action);
        action.sa_sigaction != libc::SIG_IGN
    }
}

/// Lets these signals reach this thread, and gives the mask that it had.
pub(super) fn unblock(signals: impl Iterator<Item = c_int>) -> libc::sigset_t {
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

pub fn signalled() -> bool {
    pending().is_some()
}

pub(super) fn pending() -> Option<c_int> {
    Some(PENDING.load(Ordering::SeqCst)).filter(|&signal| signal != 0)
}

pub(super) fn wakeup() -> Option<BorrowedFd<'static>> {
    WAKEUP.get().map(AsFd::as_fd)
}

/// Returns only if the signal is blocked, or is not one that kills.
pub(super) fn die_of(signal: c_int) {
    // SAFETY: neither call takes a pointer, and both are async-signal-safe.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
