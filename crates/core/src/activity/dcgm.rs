//! Activity from a DCGM host engine, for the GPUs before Hopper.

use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::track::Track;
use super::{Address, Extra, Plan, Probe, Reading, Window};
use crate::driver::dcgm::{self, Connection, Entity};
use crate::driver::nvml::{self, Instance};
use crate::gpu::Uuid;
use crate::units::Ratio;
use crate::{Error, Result};

/// How often the engine samples. At 100 ms it could read the driver's counters
/// twice between two refreshes, and report a false 0.
const TICK: Duration = Duration::from_millis(125);
const POLL: Duration = Duration::from_millis(15);
/// How long to wait for a fresh watch's first real value, and for one that is due.
const WARM_UP: Duration = Duration::from_secs(3);
const OVERDUE: Duration = Duration::from_secs(1);
/// A refused connection costs all of its patience, which holds up the other GPUs.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
const LATER_PATIENCE: Duration = Duration::from_millis(100);
const RECONNECT_EVERY: Duration = Duration::from_secs(1);
/// With no value for this long, the watch is set up anew.
const SILENCE: Duration = Duration::from_secs(10);

/// A GPU in the terms in which the engine can find it.
pub(super) struct Target {
    board: Uuid,
    model: Option<String>,
    instance: Option<Instance>,
}

impl Target {
    pub(super) fn of(device: &nvml::Device) -> Result<Self> {
        let board = device.board();
        let unknown = || Error::unavailable("it has no UUID to find it by in DCGM");
        Ok(Self {
            board: board.uuid()?.ok_or_else(unknown)?,
            model: board.name()?,
            instance: device.instance()?,
        })
    }

    fn find(&self, connection: &Connection, gpus: &[(Uuid, Entity)]) -> Result<Entity> {
        let entity = match &self.instance {
            Some(instance) => connection.find_instance(&self.board, instance)?,
            None => gpus
                .iter()
                .find(|(uuid, _)| *uuid == self.board)
                .map(|&(_, gpu)| gpu),
        };
        entity.ok_or_else(|| {
            Error::unavailable("the DCGM engine does not list it; restart this machine's engine")
        })
    }
}

/// A watched GPU: the engine's name for it, and a track for each field.
struct Watched {
    entity: Entity,
    tracks: Vec<(u16, Track)>,
}

struct Session {
    connection: Connection,
    /// One for each target.
    gpus: Vec<Result<Watched>>,
    /// The wall clock at the last fetch.
    fetched: i64,
}

impl Session {
    fn open(dcgm: &Dcgm, patience: Duration) -> Result<Self> {
        let mut connection = Connection::open(&dcgm.address, patience, &dcgm.fields)?;
        let listed = connection.gpus()?;
        let find = |target: &Target| target.find(&connection, &listed);
        let mut entities: Vec<Result<Entity>> = dcgm.targets.iter().map(find).collect();
        // The engine refuses a group of mixed models, and has only 64 groups.
        let mut models: Vec<_> = dcgm.targets.iter().map(|target| &target.model).collect();
        models.sort();
        models.dedup();
        let start = wall_clock();
        for model in models {
            let all = entities.iter_mut().zip(&dcgm.targets);
            let alike = all.filter(|(entity, target)| entity.is_ok() && target.model == *model);
            let alike: Vec<_> = alike.map(|(entity, _)| entity).collect();
            let group: Vec<Entity> = alike.iter().flat_map(|entity| (**entity).clone()).collect();
            if !group.is_empty()
                && let Err(error) = connection.watch(&group, TICK)
            {
                alike
                    .into_iter()
                    .for_each(|entity| *entity = Err(error.clone()));
            }
        }
        let watched = |entity| Watched {
            entity,
            tracks: dcgm
                .fields
                .iter()
                .map(|&field| (field, Track::new(start)))
                .collect(),
        };
        Ok(Self {
            connection,
            gpus: entities
                .into_iter()
                .map(|entity| entity.map(watched))
                .collect(),
            fetched: start,
        })
    }

    fn tracks(&mut self) -> impl Iterator<Item = &mut (u16, Track)> {
        self.gpus
            .iter_mut()
            .flatten()
            .flat_map(|gpu| &mut gpu.tracks)
    }

    fn is_alive(&self) -> bool {
        let mut tracks = self.gpus.iter().flatten().flat_map(|gpu| &gpu.tracks);
        tracks.any(|(_, track)| track.is_flowing())
    }

    fn fetch(&mut self) -> Result<()> {
        let now = wall_clock();
        if now < self.fetched {
            return Err(Error::failed(
                "the clock was set back, and DCGM's values go by it",
            ));
        }
        self.fetched = now;
        // A silent track must not make every fetch read the engine's whole history.
        let recent = now.saturating_sub(micros(OVERDUE));
        let wanted = |(_, track): &mut (u16, Track)| match track.is_flowing() {
            true => track.wanted_from(),
            false => track.wanted_from().max(recent),
        };
        let since = self.tracks().map(wanted).min().unwrap_or(now);
        for value in self.connection.values_since(since)? {
            let gpus = self.gpus.iter_mut().flatten();
            let tracks = gpus
                .filter(|gpu| gpu.entity == value.entity)
                .flat_map(|gpu| &mut gpu.tracks);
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

    fn read(&mut self, window: Window) -> Result<Vec<Result<Reading>>> {
        let end = wall_clock().saturating_sub(micros(window.end.elapsed()));
        let length = micros(window.end.duration_since(window.start));
        if length > 0 {
            self.fetch_while(OVERDUE, |_, track| track.awaits(end))?;
        }
        let close = |gpu: &mut Result<Watched>| {
            let mut reading = Reading::default();
            for (field, track) in &mut gpu.as_mut().map_err(|error| error.clone())?.tracks {
                let mean = track.close(end, length);
                *match *field {
                    dcgm::OCCUPANCY => &mut reading.occupancy,
                    dcgm::TENSOR => &mut reading.tensor,
                    dcgm::DRAM => &mut reading.dram,
                    _ => &mut reading.active,
                } = mean.and_then(Ratio::new);
            }
            if length > 0 && reading.active.is_none() {
                return Err(Error::failed(
                    "the DCGM engine has no value for it; see dcgmi dmon -e 1002",
                ));
            }
            Ok(reading)
        };
        Ok(self.gpus.iter_mut().map(close).collect())
    }
}

/// All GPUs share one connection, which is opened again when it breaks.
pub(super) struct Dcgm {
    address: Address,
    fields: Vec<u16>,
    targets: Vec<Target>,
    session: Result<Session>,
    /// When it last connected, or had a value.
    heard: Instant,
}

impl Dcgm {
    /// Returns once values flow, with the reason for each target that cannot be
    /// watched. Those are left out of its readings.
    pub(super) fn open(targets: Vec<Target>, plan: &Plan) -> Result<(Self, Vec<Result<()>>)> {
        let extras = plan.extras.iter().filter_map(|extra| match extra {
            Extra::Occupancy => Some(dcgm::OCCUPANCY),
            Extra::Tensor => Some(dcgm::TENSOR),
            Extra::Dram => Some(dcgm::DRAM),
            Extra::Busy | Extra::MemoryUsed => None,
        });
        let mut dcgm = Self {
            address: plan.dcgm.clone(),
            fields: [dcgm::SM_ACTIVE].into_iter().chain(extras).collect(),
            targets,
            session: Err(Error::failed("not connected")),
            heard: Instant::now(),
        };
        let mut session = Session::open(&dcgm, FIRST_PATIENCE)?;
        let outcome = |gpu: &Result<Watched>| gpu.as_ref().map(drop).map_err(Error::clone);
        let outcomes: Vec<_> = session.gpus.iter().map(outcome).collect();
        let mut watched = outcomes.iter().map(Result::is_ok);
        dcgm.targets.retain(|_| watched.next() == Some(true));
        session.gpus.retain(Result::is_ok);
        let cold = |field, track: &Track| field == dcgm::SM_ACTIVE && !track.is_flowing();
        session.fetch_while(WARM_UP, cold)?;
        dcgm.session = Ok(session);
        Ok((dcgm, outcomes))
    }

    fn reconnect_if_due(&mut self) {
        let pause = if self.session.is_ok() {
            SILENCE
        } else {
            RECONNECT_EVERY
        };
        if self.heard.elapsed() >= pause {
            // The old watch goes first: some engines admit only one.
            self.session = Err(Error::failed("not connected"));
            self.session = Session::open(self, LATER_PATIENCE);
            self.heard = Instant::now();
        }
    }

    fn with_session<T>(&mut self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let session = self.session.as_mut().map_err(|error| error.clone());
        let result = session.and_then(work);
        if let Err(error) = &result {
            self.session = Err(error.clone());
        }
        if self.session.as_ref().is_ok_and(Session::is_alive) {
            self.heard = Instant::now();
        }
        self.reconnect_if_due();
        result
    }
}

impl Probe for Dcgm {
    fn read(&mut self, window: Window) -> Vec<Result<Reading>> {
        let readings = self.with_session(|session| session.read(window));
        readings.unwrap_or_else(|error| vec![Err(error); self.targets.len()])
    }

    /// The engine keeps values only as long as its least patient client asks.
    fn tend(&mut self) {
        // A failure is kept in the session, and the next read reports it.
        drop(self.with_session(|session| {
            session.fetch()?;
            let now = session.fetched;
            session.tracks().for_each(|(_, track)| track.fold(now));
            Ok(())
        }));
    }
}

fn micros(span: Duration) -> i64 {
    span.as_micros().try_into().unwrap_or(i64::MAX)
}

fn wall_clock() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, micros)
}
