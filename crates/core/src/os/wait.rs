//! The one way that a tool sleeps: until a time, a signal or an event.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::signal;
use crate::{Error, Result};

/// An event that ends a [`wait`] early.
#[derive(Clone, Copy)]
pub enum Watch<'a> {
    /// There is input, or its end.
    Readable(BorrowedFd<'a>),
    /// The reader of standard output has gone.
    OutputClosed,
    Ended(&'a Process),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    Time,
    Signal,
    Event,
}

/// Sleeps until `until`, or for ever if that is `None`.
pub fn wait(until: Option<Instant>, watches: &[Watch<'_>]) -> Result<Wake> {
    const LOOK_AGAIN: Duration = Duration::from_millis(100);
    let unwatchable = watches.iter().find_map(|watch| match watch {
        Watch::Ended(process) if process.pidfd.is_none() => Some(process),
        _ => None,
    });
    loop {
        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        let nap = match unwatchable {
            Some(_) => Some(left.map_or(LOOK_AGAIN, |left| left.min(LOOK_AGAIN))),
            None => left,
        };
        let event = sleep(nap, watches).map_err(|error| Error::io("cannot wait", &error))?;
        if signal::signalled() {
            return Ok(Wake::Signal);
        }
        if event || unwatchable.is_some_and(|process| !process.runs()) {
            return Ok(Wake::Event);
        }
        if until.is_some_and(|until| Instant::now() >= until) {
            return Ok(Wake::Time);
        }
    }
}

/// Opens a file without waiting for a FIFO's writer, which only [`wait`] should do.
pub fn open_input(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
}

/// Whether input arrives within `span`. A signal that came earlier does not end this wait.
pub fn readable_within(input: BorrowedFd<'_>, span: Duration) -> bool {
    let mut fds = [entry(Some(input), libc::POLLIN)];
    let milliseconds = span.as_millis().try_into().unwrap_or(i32::MAX);
    poll(&mut fds, milliseconds).is_ok() && fds.iter().any(|fd| fd.revents != 0)
}

/// Sleeps once, and tells whether one of `watches` happened.
fn sleep(span: Option<Duration>, watches: &[Watch<'_>]) -> io::Result<bool> {
    // poll's own timeout runs late by a thousandth of its length; a timer does not.
    let timer = span.filter(|span| !span.is_zero()).map(timer).transpose()?;
    let stdout = io::stdout();
    let mut fds: Vec<_> = watches
        .iter()
        .map(|watch| match watch {
            Watch::Readable(input) => entry(Some(*input), libc::POLLIN),
            // Errors and hang-ups are reported without being asked for.
            Watch::OutputClosed => entry(Some(stdout.as_fd()), 0),
            Watch::Ended(process) => entry(process.pidfd.as_ref().map(AsFd::as_fd), libc::POLLIN),
        })
        .collect();
    fds.push(entry(signal::bell(), libc::POLLIN));
    fds.push(entry(timer.as_ref().map(AsFd::as_fd), libc::POLLIN));
    poll(&mut fds, if span == Some(Duration::ZERO) { 0 } else { -1 })?;
    Ok(fds.iter().take(watches.len()).any(|fd| fd.revents != 0))
}

fn entry(fd: Option<BorrowedFd<'_>>, events: libc::c_short) -> libc::pollfd {
    libc::pollfd {
        fd: fd.map_or(-1, |fd| fd.as_raw_fd()),
        events,
        revents: 0,
    }
}

fn poll(fds: &mut [libc::pollfd], milliseconds: i32) -> io::Result<()> {
    // SAFETY: the pointer and the length describe one live slice.
    let status = unsafe { libc::poll(fds.as_mut_ptr(), fds.len() as libc::nfds_t, milliseconds) };
    match checked(status) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(()),
    }
}

fn timer(span: Duration) -> io::Result<OwnedFd> {
    // SAFETY: the new descriptor has no other owner. All zeros is a valid
    // itimerspec, and the old value may be null.
    unsafe {
        let fd = checked(libc::timerfd_create(
            libc::CLOCK_MONOTONIC,
            libc::TFD_CLOEXEC,
        ))?;
        let timer = OwnedFd::from_raw_fd(fd);
        let mut spec: libc::itimerspec = std::mem::zeroed();
        spec.it_value.tv_sec = span.as_secs().try_into().unwrap_or(libc::time_t::MAX);
        spec.it_value.tv_nsec = span.subsec_nanos().into();
        checked(libc::timerfd_settime(fd, 0, &spec, std::ptr::null_mut()))?;
        Ok(timer)
    }
}

fn checked(status: i32) -> io::Result<i32> {
    if status < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(status)
}

/// Another process, whose end can be waited for.
pub struct Process {
    pid: i32,
    /// `None` before Linux 5.3, and where a sandbox forbids the call.
    pidfd: Option<OwnedFd>,
}

impl Process {
    /// `None` if there is no such process.
    pub fn find(pid: u32) -> Option<Self> {
        let pid = i32::try_from(pid).ok().filter(|&pid| pid > 0)?;
        // SAFETY: pidfd_open takes no pointer, and the new descriptor has no other owner.
        let pidfd = unsafe {
            let fd = checked(libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32);
            fd.ok().map(|fd| OwnedFd::from_raw_fd(fd))
        };
        Some(Self { pid, pidfd }).filter(|process| process.pidfd.is_some() || process.runs())
    }

    fn runs(&self) -> bool {
        // SAFETY: signal 0 only checks, and the pid is positive.
        let probe = checked(unsafe { libc::kill(self.pid, 0) });
        let gone = probe.is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH));
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap_or_default();
        let zombie = stat
            .rsplit_once(") ")
            .is_some_and(|(_, state)| state.starts_with('Z'));
        !gone && !zombie
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sees_an_unreaped_process_end_without_a_pidfd() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        let process = Process {
            pid: child.id() as i32,
            pidfd: None,
        };
        assert_eq!(wait(None, &[Watch::Ended(&process)]), Ok(Wake::Event));
        child.wait().unwrap();
    }
}
