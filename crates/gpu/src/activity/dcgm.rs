//! Activity from a DCGM host engine, for the GPUs before Hopper.

use std::thread;
use std::time::{Duration, Instant};

use gputools_core::{Error, Key, Reading, Result};

use super::grid::{Grid, Window, micros};
use super::plan::{Plan, SPAN};
use super::thread::{Probe, Report};
use super::watch::{Feed, Inbox, Target, wall_clock, watch_the_rest};
use crate::driver::dcgm::{self, Address, Connection};
use crate::task::RETRY_EVERY;

/// The least time between two fetches while a value is awaited. Each fetch is a round trip to the engine.
const POLL: Duration = Duration::from_millis(100);
/// How much later than its timestamp a value can be fetched.
const LAG: Duration = Duration::from_millis(10);
/// The longest time between two fetches. The engine keeps values only for the shortest time that any client asks for.
const FETCH_EVERY: Duration = Duration::from_millis(700);
/// How long to wait for a fresh watch's first real value, and for one that is due.
const WARM_UP: Duration = Duration::from_secs(3);
const OVERDUE: Duration = Duration::from_secs(1);
/// How long the first connection may take. libdcgm retries a refused connection for all of this time.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
const LATER_PATIENCE: Duration = Duration::from_millis(100);
/// How often to try again for a GPU that has been watched before.
const MEND_EVERY: Duration = Duration::from_secs(1);
/// With no value for this long, the connection is made anew.
const SILENCE: Duration = Duration::from_secs(10);

/// All GPUs share one connection, which is opened again when it breaks.
pub(super) struct Dcgm {
    address: Address,
    inbox: Inbox,
    targets: Vec<Target>,
    connection: Option<Connection>,
    /// The first failure within the current window.
    fault: Option<Error>,
    /// When the last fetch was, on the wall clock and on the monotonic clock.
    fetched: (i64, Instant),
    /// When the engine was last connected to, or last gave a value.
    heard: Instant,
    mended: Instant,
}

impl Dcgm {
    pub(super) fn new(plan: &Plan, inbox: Inbox) -> Self {
        let now = Instant::now();
        Self {
            address: plan.dcgm.clone(),
            inbox,
            targets: Vec::new(),
            connection: None,
            fault: None,
            fetched: (0, now),
            heard: now,
            mended: now,
        }
    }

    /// Connects if there is no connection, and starts watching the GPUs that are not watched yet.
    fn watch(&mut self, patience: Duration) -> Result<()> {
        self.mended = Instant::now();
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => {
                (self.heard, self.fetched.0) = (Instant::now(), wall_clock());
                none.insert(Connection::open(&self.address, patience)?)
            }
        };
        watch_the_rest(&mut self.targets, connection)
    }

    fn feeds(&self) -> impl Iterator<Item = &Feed> {
        let watched = self.targets.iter().filter(|target| target.entity.is_ok());
        watched.flat_map(|target| &target.feeds)
    }

    fn fetch(&mut self) -> Result<()> {
        let now = wall_clock();
        let (before, _) = std::mem::replace(&mut self.fetched, (now, Instant::now()));
        let Some(connection) = &self.connection else {
            return Ok(());
        };
        if now < before {
            return Err(Error::failed(
                "the clock was set back, and DCGM's values go by it",
            ));
        }
        // A feed that has gone silent must not make every fetch read the engine's whole history.
        let recent = now.saturating_sub(micros(OVERDUE));
        let wanted = |feed: &Feed| match feed.flowing {
            true => feed.wanted_from(),
            false => feed.wanted_from().max(recent),
        };
        let since = self.feeds().map(wanted).min().unwrap_or(now);
        for value in connection.values_since(since)? {
            let targets = self.targets.iter_mut();
            let targets = targets.filter(|target| target.entity == Ok(value.entity));
            let feeds = targets.flat_map(|target| &mut target.feeds);
            for feed in feeds.filter(|feed| feed.counter.dcgm == Some(value.field)) {
                feed.push(value.timestamp, value.value);
            }
        }
        Ok(())
    }

    /// Fetches until no feed is `behind`, or `limit` has passed.
    fn fetch_while(&mut self, limit: Duration, behind: impl Fn(&Feed) -> bool) -> Result<()> {
        let began = Instant::now();
        loop {
            let last_try = began.elapsed() >= limit;
            self.fetch()?;
            if last_try || !self.feeds().any(&behind) {
                return Ok(());
            }
            thread::sleep(POLL);
        }
    }

    /// Waits for the values that reach `end`, and fetches them.
    fn fetch_until(&mut self, end: i64) -> Result<()> {
        let tick = micros(SPAN);
        let next = |feed: &Feed| end + tick - (end - feed.wanted_from()) % tick;
        let awaited = self.feeds().filter(|feed| feed.awaits(end)).map(next).max();
        if let Some(time) = awaited {
            let left = time.saturating_sub(wall_clock()).min(tick).try_into();
            thread::sleep(left.map_or(Duration::ZERO, Duration::from_micros) + LAG);
        } else if self.feeds().all(|feed| feed.flowing) {
            return Ok(());
        }
        self.fetch_while(OVERDUE, |feed| feed.awaits(end))
    }

    /// Drops the connection after any failure, and with it every watch.
    fn check(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.connection = None;
            for target in &mut self.targets {
                target.entity = Err(error.clone());
            }
            self.fault.get_or_insert(error);
        }
    }

    fn mend(&mut self) {
        if self.feeds().any(|feed| feed.flowing) {
            self.heard = Instant::now();
        } else if self.feeds().next().is_some() && self.heard.elapsed() >= SILENCE {
            self.check(Err(no_value()));
        }
        let arrived = self.inbox.take();
        let pause = |target: &Target| {
            if target.has_been_watched {
                MEND_EVERY
            } else {
                RETRY_EVERY
            }
        };
        let is_due =
            |target: &Target| target.entity.is_err() && self.mended.elapsed() >= pause(target);
        let any_due = !arrived.is_empty() || self.targets.iter().any(is_due);
        self.targets.extend(arrived);
        self.targets.retain(Target::is_wanted);
        if any_due {
            let result = self.watch(LATER_PATIENCE);
            self.check(result);
        }
        self.targets.iter().for_each(Target::tell_whether_served);
    }
}

fn no_value() -> Error {
    Error::failed("the DCGM engine has no value for it; see dcgmi dmon -e 1002")
}

impl Probe for Dcgm {
    /// Returns once the engine has begun to give values.
    fn open(&mut self) -> Vec<Report> {
        self.targets.extend(self.inbox.take());
        let cold = |feed: &Feed| feed.counter.dcgm == Some(dcgm::SM_ACTIVE) && !feed.flowing;
        let result = self
            .watch(FIRST_PATIENCE)
            .and_then(|()| self.fetch_while(WARM_UP, cold));
        self.check(result);
        self.fault = None;
        let report =
            |target: &Target| target.report((Reading::default(), target.entity.clone().err()));
        self.targets.iter().map(report).collect()
    }

    fn begin(&mut self, grid: Grid) {
        let start = wall_clock().saturating_sub(micros(grid.opening().elapsed()));
        for target in &mut self.targets {
            target.close(start, 0);
        }
    }

    fn tend(&mut self) -> Option<Instant> {
        if self.fetched.1.elapsed() >= FETCH_EVERY {
            let result = self.fetch();
            self.check(result);
        }
        self.mend();
        Some(self.fetched.1 + FETCH_EVERY)
    }

    fn read(&mut self, window: Window, only: Option<&[usize]>) -> Vec<Report> {
        let end = wall_clock().saturating_sub(micros(window.end.elapsed()));
        let result = self.fetch_until(end);
        self.check(result);
        self.targets.retain(Target::is_wanted);
        let fault = self.fault.clone();
        self.fault.take_if(|_| only.is_none());
        let report = |target: &mut Target| {
            let window = window.since(&mut target.cut);
            let reading = target.close(end, micros(window.end - window.start));
            let fault = fault.clone().or_else(|| target.entity.clone().err());
            let silence = || reading.get(Key::Active).is_none().then(no_value);
            target.report((reading, fault.or_else(silence)))
        };
        let is_read =
            |target: &&mut Target| only.is_none_or(|only| only.contains(&target.position));
        let targets = self.targets.iter_mut().filter(is_read);
        targets.map(report).collect()
    }
}
