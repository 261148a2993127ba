//! Driver calls run on a thread of their own, so that a hung one can be left behind.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::units::show_duration;
use crate::{Error, Result};

pub(crate) struct Task<T>(Receiver<T>);

impl<T: Send + 'static> Task<T> {
    pub(crate) fn spawn(work: impl FnOnce() -> T + Send + 'static) -> Result<Self> {
        let (sender, receiver) = mpsc::sync_channel(1);
        thread::Builder::new()
            .spawn(move || drop(sender.send(work())))
            .map_err(|error| Error::io("cannot start a thread", &error))?;
        Ok(Self(receiver))
    }

    /// The result, or `None` once `patience` is used up. Tasks that started
    /// together share one patience.
    pub(crate) fn wait(&self, patience: &mut Duration) -> Option<T> {
        // Counted in slices, not against the clock: time spent under SIGSTOP is
        // not the driver's fault.
        const SLICE: Duration = Duration::from_millis(250);
        loop {
            let slice = SLICE.min(*patience);
            match self.0.recv_timeout(slice) {
                Ok(result) => return Some(result),
                Err(RecvTimeoutError::Timeout) if !slice.is_zero() => *patience -= slice,
                Err(_) => return None,
            }
        }
    }
}

pub(crate) fn hung(timeout: Duration) -> Error {
    Error::failed(format!(
        "no answer from the driver within {}; look for Xid errors in dmesg, or raise --timeout",
        show_duration(timeout)
    ))
}

/// Runs `work`, and gives up on it after `timeout`.
pub fn within<T: Send + 'static>(
    timeout: Duration,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    Task::spawn(work)?
        .wait(&mut { timeout })
        .unwrap_or_else(|| Err(hung(timeout)))
}

/// Runs `work` on all items at once. One that hangs fails alone.
pub fn each<I: Send + 'static, T: Send + 'static>(
    items: impl IntoIterator<Item = I>,
    timeout: Duration,
    work: impl Fn(I) -> Result<T> + Clone + Send + 'static,
) -> Vec<Result<T>> {
    let start = |item| {
        let work = work.clone();
        Task::spawn(move || work(item))
    };
    let tasks: Vec<_> = items.into_iter().map(start).collect();
    let mut patience = timeout;
    tasks
        .into_iter()
        .map(|task| {
            task?
                .wait(&mut patience)
                .unwrap_or_else(|| Err(hung(timeout)))
        })
        .collect()
}
