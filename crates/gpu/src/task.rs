//! Driver calls run on a thread of their own, so that a hung one can be left behind.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use gputools_core::units::{FOREVER, show_duration};
use gputools_core::{Error, Result};

/// How often a long run tries again what has failed.
pub(crate) const RETRY_EVERY: Duration = Duration::from_secs(10);

/// How long to wait for calls that began together.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    timeout: Duration,
    /// How long to wait for the rest once one GPU has answered.
    grace: Duration,
    left: Duration,
    grace_left: Duration,
}

impl Patience {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self::with_grace(timeout, FOREVER)
    }

    pub(crate) fn with_grace(timeout: Duration, grace: Duration) -> Self {
        Self {
            timeout,
            grace,
            left: timeout,
            grace_left: FOREVER,
        }
    }

    /// For the start of a long run. Without persistence mode the driver starts one
    /// GPU after another, and takes seconds for each.
    pub(crate) fn for_start(timeout: Duration) -> Self {
        Self::with_grace(timeout, Duration::from_secs(5))
    }

    /// Notes that one GPU has answered. From now on, the others get only the grace period.
    pub(crate) fn one_answered(&mut self) {
        self.grace_left = self.grace;
    }

    /// Waits for the next answer. `None` once the patience is used up.
    pub(crate) fn receive<T>(&mut self, answers: &Receiver<T>) -> Option<T> {
        // Counted in slices, not against the clock: time spent under SIGSTOP is
        // not the driver's fault.
        const SLICE: Duration = Duration::from_millis(250);
        loop {
            let slice = SLICE.min(self.left).min(self.grace_left);
            match answers.recv_timeout(slice) {
                Err(RecvTimeoutError::Timeout) if !slice.is_zero() => {
                    self.left -= slice;
                    self.grace_left -= slice;
                }
                answer => return answer.ok(),
            }
        }
    }

    /// What to say of a call that has not answered.
    pub(crate) fn error(&self) -> Error {
        let (limit, beside, advice) = match self.left.is_zero() {
            true => (self.timeout, "", ", or raise --timeout"),
            false => (self.grace, " of the other GPUs", ""),
        };
        Error::failed(format!(
            "no answer from the driver within {}{beside}; look for Xid errors in dmesg{advice}",
            show_duration(limit)
        ))
    }
}

pub(crate) fn spawn(work: Box<dyn FnOnce() + Send>) -> Result<()> {
    let started = thread::Builder::new().spawn(work).map(drop);
    started.map_err(|error| Error::io("cannot start a thread", &error))
}

/// Runs `work` on a new thread, whose result arrives at the receiver.
pub fn start<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<Receiver<T>> {
    let (sender, answer) = mpsc::channel();
    spawn(Box::new(move || drop(sender.send(work())))).map(|()| answer)
}

/// Runs `work`, and gives up on it after `timeout`.
pub fn within<T: Send + 'static>(
    timeout: Duration,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut patience = Patience::new(timeout);
    let answer = patience.receive(&start(work)?);
    answer.unwrap_or_else(|| Err(patience.error()))
}

/// Runs `work` on all items at once. One that hangs fails alone.
pub fn each<I: Send + 'static, T: Send + 'static>(
    items: impl IntoIterator<Item = I>,
    timeout: Duration,
    work: impl Fn(I) -> Result<T> + Clone + Send + 'static,
) -> Vec<Result<T>> {
    each_with(items, Patience::new(timeout), work)
}

pub(crate) fn each_with<I: Send + 'static, T: Send + 'static>(
    items: impl IntoIterator<Item = I>,
    mut patience: Patience,
    work: impl Fn(I) -> Result<T> + Clone + Send + 'static,
) -> Vec<Result<T>> {
    let (sender, answers) = mpsc::channel();
    let start = |(index, item)| {
        let (work, sender) = (work.clone(), sender.clone());
        let started = spawn(Box::new(move || drop(sender.send((index, work(item))))));
        started.err().map(Err)
    };
    let mut results: Vec<Option<Result<T>>> = items.into_iter().enumerate().map(start).collect();
    while results.iter().any(Option::is_none)
        && let Some((index, result)) = patience.receive(&answers)
        && let Some(slot) = results.get_mut(index)
    {
        if result.is_ok() {
            patience.one_answered();
        }
        *slot = Some(result);
    }
    let or_hung = |result: Option<_>| result.unwrap_or_else(|| Err(patience.error()));
    results.into_iter().map(or_hung).collect()
}

/// Work that has failed, and is tried again at intervals without anybody waiting for it. No new try
/// starts while one hangs, so threads do not pile up.
pub(crate) struct Retry<T> {
    running: Option<Receiver<T>>,
    due: Instant,
}

impl<T: Send + 'static> Retry<T> {
    pub(crate) fn after(pause: Duration) -> Self {
        Self {
            running: None,
            due: Instant::now() + pause,
        }
    }

    /// Starts `work` if a try is due, or gives the result of one that has ended.
    pub(crate) fn poll(&mut self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let answer = self.running.as_ref().map(Receiver::try_recv);
        match answer {
            Some(Err(TryRecvError::Empty)) => {}
            Some(_) => self.running = None,
            None if Instant::now() >= self.due => {
                self.due = Instant::now() + RETRY_EVERY;
                self.running = start(work).ok();
            }
            None => {}
        }
        answer?.ok()
    }
}
