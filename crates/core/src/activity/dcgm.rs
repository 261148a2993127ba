//! Activity from a DCGM host engine, for the GPUs before Hopper.

use std::thread;
use std::time::{Duration, Instant};

use super::track::Track;
use super::watch::{Target, micros, wall_clock, watch_the_rest};
use super::{Address, Extra, Outcome, Plan, Probe, Window};
use crate::driver::dcgm::{self, Connection};
use crate::{Error, Result};

const POLL: Duration = Duration::from_millis(15);
/// How long to wait for a fresh watch's first real value, and for one that is due.
const WARM_UP: Duration = Duration::from_secs(3);
const OVERDUE: Duration = Duration::from_secs(1);
/// A refused connection costs all of its patience, which holds up the other GPUs.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
const LATER_PATIENCE: Duration = Duration::from_millis(100);
const MEND_EVERY: Duration = Duration::from_secs(1);
/// With no value for this long, the connection is made anew.
const SILENCE: Duration = Duration::from_secs(10);

/// All GPUs share one connection, which is opened again when it breaks.
pub(super) struct Dcgm {
    address: Address,
    fields: Vec<u16>,
    targets: Vec<Target>,
    connection: Option<Connection>,
    /// The first failure within the open window.
    fault: Option<Error>,
    /// The wall clock at the last fetch.
    fetched: i64,
    /// When it last connected, or had a value.
    heard: Instant,
    mended: Instant,
}

impl Dcgm {
    /// Returns once values flow, with the reason for each target that cannot be
    /// watched. Those are left out of its readings.
    pub(super) fn open(mut targets: Vec<Target>, plan: &Plan) -> Result<(Self, Vec<Result<()>>)> {
        let extras = plan.extras.iter().filter_map(|extra| match extra {
            Extra::Occupancy => Some(dcgm::OCCUPANCY),
            Extra::Tensor => Some(dcgm::TENSOR),
            Extra::Dram => Some(dcgm::DRAM),
            Extra::Busy | Extra::MemoryUsed => None,
        });
        let fields: Vec<u16> = [dcgm::SM_ACTIVE].into_iter().chain(extras).collect();
        for target in &mut targets {
            target.tracks = fields.iter().map(|&field| (field, Track::new(0))).collect();
        }
        let mut dcgm = Self {
            address: plan.dcgm.clone(),
            fields,
            targets,
            connection: None,
            fault: None,
            fetched: 0,
            heard: Instant::now(),
            mended: Instant::now(),
        };
        dcgm.watch(FIRST_PATIENCE)?;
        let outcomes = dcgm
            .targets
            .iter()
            .map(|target| target.entity.clone().map(drop))
            .collect();
        dcgm.targets.retain(|target| target.entity.is_ok());
        dcgm.fetch_while(WARM_UP, |field, track| {
            field == dcgm::SM_ACTIVE && !track.is_flowing()
        })?;
        Ok((dcgm, outcomes))
    }

    /// Connects if it must, and watches what is not watched.
    fn watch(&mut self, patience: Duration) -> Result<()> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => {
                (self.heard, self.fetched) = (Instant::now(), wall_clock());
                none.insert(Connection::open(&self.address, patience, &self.fields)?)
            }
        };
        watch_the_rest(&mut self.targets, connection)
    }

    fn tracks(&mut self) -> impl Iterator<Item = &mut (u16, Track)> {
        let watched = self
            .targets
            .iter_mut()
            .filter(|target| target.entity.is_ok());
        watched.flat_map(|target| &mut target.tracks)
    }

    fn fetch(&mut self) -> Result<()> {
        let now = wall_clock();
        if now < std::mem::replace(&mut self.fetched, now) {
            return Err(Error::failed(
                "the clock was set back, and DCGM's values go by it",
            ));
        }
        // A silent track must not make every fetch read the engine's whole history.
        let recent = now.saturating_sub(micros(OVERDUE));
        let wanted = |(_, track): &mut (u16, Track)| match track.is_flowing() {
            true => track.wanted_from(),
            false => track.wanted_from().max(recent),
        };
        let since = self.tracks().map(wanted).min().unwrap_or(now);
        let values = self
            .connection
            .as_ref()
            .map(|connection| connection.values_since(since));
        for value in values.transpose()?.unwrap_or_default() {
            let targets = self
                .targets
                .iter_mut()
                .filter(|target| target.entity == Ok(value.entity));
            let tracks = targets.flat_map(|target| &mut target.tracks);
            for (_, track) in tracks.filter(|(field, _)| *field == value.field) {
                track.push(value.timestamp, value.value);
            }
        }
        Ok(())
    }

    /// Fetches until no track is `behind`, or `limit` has passed.
    fn fetch_while(&mut self, limit: Duration, behind: impl Fn(u16, &Track) -> bool) -> Result<()> {
        let began = Instant::now();
        loop {
            let last_try = began.elapsed() >= limit;
            self.fetch()?;
            if last_try || !self.tracks().any(|(field, track)| behind(*field, track)) {
                return Ok(());
            }
            thread::sleep(POLL);
        }
    }

    /// Any failure costs the connection, and with it every watch.
    fn check(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.connection = None;
            self.targets
                .iter_mut()
                .for_each(|target| target.entity = Err(error.clone()));
            self.fault.get_or_insert(error);
        }
    }

    fn mend(&mut self) {
        if self.tracks().any(|(_, track)| track.is_flowing()) {
            self.heard = Instant::now();
        } else if self.connection.is_some() && self.heard.elapsed() >= SILENCE {
            self.check(Err(no_value()));
        }
        let any_unwatched = self.targets.iter().any(|target| target.entity.is_err());
        if any_unwatched && self.mended.elapsed() >= MEND_EVERY {
            let result = self.watch(LATER_PATIENCE);
            self.check(result);
            self.mended = Instant::now();
        }
    }
}

fn no_value() -> Error {
    Error::failed("the DCGM engine has no value for it; see dcgmi dmon -e 1002")
}

impl Probe for Dcgm {
    fn read(&mut self, window: Window) -> Vec<Outcome> {
        let end = wall_clock().saturating_sub(micros(window.end.elapsed()));
        if window.end > window.start {
            let result = self.fetch_while(OVERDUE, |_, track| track.awaits(end));
            self.check(result);
        }
        let fault = self.fault.take();
        let close = |target: &mut Target| {
            let reading = target.close(window, end);
            let fault = fault.clone().or_else(|| target.entity.clone().err());
            (
                reading,
                fault.or_else(|| reading.active.is_none().then(no_value)),
            )
        };
        let outcomes = self.targets.iter_mut().map(close).collect();
        self.mend();
        outcomes
    }

    /// The engine keeps values only as long as its least patient client asks.
    fn tend(&mut self) {
        let result = self.fetch();
        self.check(result);
        let now = self.fetched;
        self.tracks().for_each(|(_, track)| track.fold(now));
        self.mend();
    }
}
