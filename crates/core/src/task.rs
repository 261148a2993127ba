//! Driver calls run on a thread of their own, so that a hung one can be left behind.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use crate::units::show_duration;
use crate::{Error, Result};

/// Results travel boxed: a thread and a channel for each type would take a
/// fifth of every binary.
type Boxed = Box<dyn Any + Send>;

#[derive(Default)]
struct Slot {
    result: Mutex<Option<Boxed>>,
    filled: Condvar,
}

impl Slot {
    fn filled_by(work: Box<dyn FnOnce() -> Boxed + Send>) -> Result<Arc<Self>> {
        let slot = Arc::new(Self::default());
        let theirs = Arc::clone(&slot);
        let fill = move || {
            let result = work();
            drop(theirs.result.lock().map(|mut slot| *slot = Some(result)));
            theirs.filled.notify_one();
        };
        let started = thread::Builder::new().spawn(fill);
        started.map_err(|error| Error::io("cannot start a thread", &error))?;
        Ok(slot)
    }

    fn take(&self, patience: &mut Duration) -> Option<Boxed> {
        // Counted in slices, not against the clock: time spent under SIGSTOP is
        // not the driver's fault.
        const SLICE: Duration = Duration::from_millis(250);
        let mut result = self.result.lock().ok()?;
        while result.is_none() && !patience.is_zero() {
            let slice = SLICE.min(*patience);
            let (woken, wait) = self.filled.wait_timeout(result, slice).ok()?;
            result = woken;
            if wait.timed_out() {
                *patience -= slice;
            }
        }
        result.take()
    }
}

pub(crate) struct Task<T>(Arc<Slot>, PhantomData<T>);

impl<T: Send + 'static> Task<T> {
    pub(crate) fn spawn(work: impl FnOnce() -> T + Send + 'static) -> Result<Self> {
        let slot = Slot::filled_by(Box::new(|| Box::new(work())))?;
        Ok(Self(slot, PhantomData))
    }

    /// The result, or `None` once `patience` is used up. Tasks that started
    /// together share one patience.
    pub(crate) fn wait(&self, patience: &mut Duration) -> Option<T> {
        self.0.take(patience)?.downcast().ok().map(|result| *result)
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
