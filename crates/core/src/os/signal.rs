//! Signals. A tool notes SIGINT, SIGTERM and SIGHUP, finishes its output, and then dies of the signal.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{SIGALRM, SIGHUP, SIGINT, SIGTERM, SIGXFSZ, c_int};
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

/// Makes a write beyond `ulimit -f` an error like a full disk. Unlike an ignored signal, a handler is not inherited by a command.
pub(super) fn survive_file_size_limit() {
    if is_not_ignored(&SIGXFSZ) {
        // SAFETY: the action does nothing.
        drop(unsafe { low_level::register(SIGXFSZ, || ()) });
    }
}

/// False for a signal that was ignored at start, as SIGHUP is under nohup.
pub fn is_not_ignored(signal: &c_int) -> bool {
    // SAFETY: all zeros is a valid sigaction, and a null new action only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(*signal, std::ptr::null(), &mut action);
        action.sa_sigaction != libc::SIG_IGN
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
