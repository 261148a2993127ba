//! How a tool sleeps: until a time, a signal or an event.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open, test_kill_process};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use super::{proc, signal};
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

/// Whether `condition` comes true within `limit`, if it is tested after each `pause`. No signal ends this wait.
pub fn holds_within(limit: Duration, pause: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let until = Instant::now() + limit;
    while !condition() {
        if Instant::now() >= until {
            return false;
        }
        std::thread::sleep(pause);
    }
    true
}

/// Opens a file without waiting for a FIFO's writer, which only [`wait`] should do.
pub fn open_input(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Whether input arrives within `span`. A signal that came earlier does not end this wait.
pub fn readable_within(input: BorrowedFd<'_>, span: Duration) -> bool {
    let (start, was_signalled) = (Instant::now(), signal::signalled());
    loop {
        let left = span.saturating_sub(start.elapsed()).try_into().ok();
        match poll(&mut [PollFd::new(&input, PollFlags::IN)], left.as_ref()) {
            Err(Errno::INTR) if signal::signalled() == was_signalled => {}
            result => return result == Ok(1),
        }
    }
}

/// Sleeps once, and tells whether one of `watches` happened.
fn sleep(span: Option<Duration>, watches: &[Watch<'_>]) -> io::Result<bool> {
    // poll's own timeout runs late by a thousandth of its length; a timer does not.
    let timer = span.filter(|span| !span.is_zero()).map(timer).transpose()?;
    let readable = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
    let stdout = io::stdout();
    let mut fds: Vec<_> = watches
        .iter()
        .filter_map(|watch| match watch {
            Watch::Readable(input) => Some(readable(*input)),
            // Errors and hang-ups are reported without being asked for.
            Watch::OutputClosed => Some(PollFd::new(&stdout, PollFlags::empty())),
            Watch::Ended(process) => Some(readable(process.pidfd.as_ref()?.as_fd())),
        })
        .collect();
    let watched = fds.len();
    fds.extend(signal::wakeup().map(readable));
    fds.extend(timer.as_ref().map(|timer| readable(timer.as_fd())));
    let at_once = (span == Some(Duration::ZERO)).then(Timespec::default);
    match poll(&mut fds, at_once.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(fds.iter().take(watched).any(|fd| !fd.revents().is_empty())),
        Err(error) => Err(error.into()),
    }
}

fn timer(span: Duration) -> io::Result<OwnedFd> {
    let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
    // An interval of zero makes the timer fire only once.
    let spec = Itimerspec {
        it_interval: Timespec::default(),
        it_value: span.try_into().unwrap_or_default(),
    };
    timerfd_settime(&timer, TimerfdTimerFlags::empty(), &spec)?;
    Ok(timer)
}

/// Another process, whose end can be waited for.
pub struct Process {
    pid: Pid,
    /// `None` before Linux 5.3, and where a sandbox forbids the call.
    pidfd: Option<OwnedFd>,
}

impl Process {
    /// `None` if there is no such process.
    pub fn find(pid: u32) -> Option<Self> {
        let pid = Pid::from_raw(pid.try_into().ok()?)?;
        let pidfd = pidfd_open(pid, PidfdFlags::empty()).ok();
        Some(Self { pid, pidfd }).filter(|process| process.pidfd.is_some() || process.runs())
    }

    fn runs(&self) -> bool {
        let gone = test_kill_process(self.pid) == Err(Errno::SRCH);
        let stat = proc::stat(self.pid.as_raw_pid() as u32);
        !gone && stat.is_none_or(|stat| stat.state != 'Z')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sees_an_unreaped_process_end_without_a_pidfd() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        let process = Process {
            pid: Pid::from_child(&child),
            pidfd: None,
        };
        assert_eq!(wait(None, &[Watch::Ended(&process)]), Ok(Wake::Event));
        child.wait().unwrap();
    }
}
