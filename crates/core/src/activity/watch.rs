//! The GPUs that are watched through a DCGM engine, and what has been fetched for each.
//! They outlive a connection, so that a restart of the engine costs only its own time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::track::Track;
use super::{Reading, Window};
use crate::driver::dcgm::{self, Connection, Entity};
use crate::driver::nvml::{self, Instance};
use crate::gpu::Uuid;
use crate::units::Ratio;
use crate::{Error, Result};

/// How often the engine samples. At 100 ms it could read the driver's counters
/// twice between two refreshes, and report a false 0.
const TICK: Duration = Duration::from_millis(125);

/// A GPU, in the terms in which the engine can find it.
pub(super) struct Target {
    board: Uuid,
    model: Option<String>,
    instance: Option<Instance>,
    /// The engine's name for it while it is watched.
    pub(super) entity: Result<Entity>,
    /// One for each field.
    pub(super) tracks: Vec<(u16, Track)>,
}

impl Target {
    pub(super) fn of(device: &nvml::Device) -> Result<Self> {
        let board = device.board();
        let unknown = || Error::unavailable("it has no UUID to find it by in DCGM");
        Ok(Self {
            board: board.uuid()?.ok_or_else(unknown)?,
            model: board.name()?,
            instance: device.instance()?,
            entity: Err(Error::failed("not watched")),
            tracks: Vec::new(),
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

    /// Ends the open window at `end`.
    pub(super) fn close(&mut self, window: Window, end: i64) -> Reading {
        let mut reading = Reading::default();
        for (field, track) in &mut self.tracks {
            let mean = track.close(end, micros(window.end.duration_since(window.start)));
            *match *field {
                dcgm::OCCUPANCY => &mut reading.occupancy,
                dcgm::TENSOR => &mut reading.tensor,
                dcgm::DRAM => &mut reading.dram,
                _ => &mut reading.active,
            } = mean.and_then(Ratio::new);
        }
        reading
    }
}

/// Watches those of `targets` that are not watched yet. Each may fail alone.
pub(super) fn watch_the_rest(targets: &mut [Target], connection: &mut Connection) -> Result<()> {
    let listed = connection.gpus()?;
    let mut found = Vec::new();
    for target in targets.iter_mut().filter(|target| target.entity.is_err()) {
        target.entity = target.find(connection, &listed);
        target
            .tracks
            .iter_mut()
            .for_each(|(_, track)| track.resume(wall_clock()));
        found.extend(target.entity.clone().map(|entity| (entity, target)));
    }
    // The engine refuses a group of mixed models, and has only 64 groups.
    while let Some(model) = found.first().map(|(_, target)| target.model.clone()) {
        let alike: Vec<_> = found
            .extract_if(.., |(_, target)| target.model == model)
            .collect();
        let group: Vec<Entity> = alike.iter().map(|&(entity, _)| entity).collect();
        if connection.watch(&group, TICK).is_err() {
            for (entity, target) in alike {
                target.entity = connection.watch(&[entity], TICK).map(|()| entity);
            }
        }
    }
    Ok(())
}

pub(super) fn micros(span: Duration) -> i64 {
    span.as_micros().try_into().unwrap_or(i64::MAX)
}

/// The engine's clock, in microseconds.
pub(super) fn wall_clock() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, micros)
}
