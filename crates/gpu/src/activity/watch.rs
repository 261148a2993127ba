//! The GPUs that are watched through a DCGM engine, and what has been fetched for each.
//! They outlive a connection, so that a restart of the engine costs only its own time.
//! Times are microseconds on the engine's clock.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use gputools_core::card::Uuid;
use gputools_core::{Error, Key, Reading, Result};

use super::counter::{self, Counter};
use super::grid::micros;
use super::plan::{LONGEST_SPAN, Outcome, Plan, SPAN, Source};
use super::thread::Report;
use super::track::Track;
use crate::driver::dcgm::{Connection, Entity};
use crate::driver::nvml::{self, Instance};

/// The GPUs that have been handed to the DCGM probe, until its thread takes them.
#[derive(Clone, Default)]
pub(super) struct Inbox(Arc<Mutex<Vec<Target>>>);

impl Inbox {
    pub(super) fn add(&self, target: Target) {
        drop(self.0.lock().map(|mut targets| targets.push(target)));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_ok_and(|targets| targets.is_empty())
    }

    pub(super) fn take(&self) -> Vec<Target> {
        let targets = self.0.lock();
        targets.map_or(Vec::new(), |mut targets| std::mem::take(&mut *targets))
    }
}

/// False for the cards that DCGM cannot profile, whose users must not be sent to install it.
pub(super) fn dcgm_may_serve(device: &nvml::Device) -> Result<bool> {
    let name = device.board().name()?.unwrap_or_default();
    let is_consumer_card = name.contains("GeForce") || name.contains("TITAN");
    let first = if is_consumer_card { 10 } else { 7 };
    Ok(device.capability()?.is_none_or(|own| own.major() >= first))
}

/// A GPU, in the terms in which the engine can find it.
pub(super) struct Target {
    pub(super) position: usize,
    /// Where this GPU's latest window ended.
    pub(super) cut: Option<Instant>,
    board: Uuid,
    model: Option<String>,
    instance: Option<Instance>,
    /// Why GPM does not serve the GPU, if GPM was tried.
    no_gpm: Option<Error>,
    may_be_served: bool,
    /// The flag is set while the engine watches the GPU. Once its owner drops it, the GPU is no longer wanted.
    wanted: Weak<AtomicBool>,
    /// The engine's name for the GPU while it is watched, or why it is not watched.
    pub(super) entity: Result<Entity>,
    pub(super) has_been_watched: bool,
    /// One feed for each field, with that of `active` first.
    pub(super) feeds: Vec<Feed>,
}

impl Target {
    /// Also gives a flag that tells whether DCGM serves the GPU. The GPU is watched for as long as the
    /// caller keeps that flag.
    pub(super) fn new(
        position: usize,
        device: &nvml::Device,
        plan: &Plan,
        no_gpm: Option<Error>,
    ) -> Result<(Self, Arc<AtomicBool>)> {
        let (board, keep) = (device.board(), Arc::default());
        let unknown = || Error::unavailable("it has no UUID to find it by in DCGM");
        let target = Self {
            position,
            cut: None,
            board: board.uuid()?.ok_or_else(unknown)?,
            model: board.name()?,
            instance: device.instance()?,
            no_gpm,
            may_be_served: dcgm_may_serve(device)?,
            wanted: Arc::downgrade(&keep),
            entity: Err(Error::failed("not watched")),
            has_been_watched: false,
            feeds: counter::wanted(plan)
                .filter(|one| one.dcgm.is_some())
                .map(Feed::new)
                .collect(),
        };
        Ok((target, keep))
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.wanted.strong_count() > 0
    }

    pub(super) fn tell_whether_served(&self) {
        if let Some(served) = self.wanted.upgrade() {
            served.store(self.entity.is_ok(), Ordering::Relaxed);
        }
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

    fn fields(&self, wanted: impl Fn(Key) -> bool) -> Vec<u16> {
        let counters = self.feeds.iter().map(|feed| feed.counter);
        counters
            .filter(|one| wanted(one.key))
            .filter_map(|one| one.dcgm)
            .collect()
    }

    /// Watches one GPU, with fewer fields if the engine refuses the full set. `busy` can be polled
    /// instead, a MIG device has no PCIe traffic of its own, and few figures need `fp32`.
    fn watch_alone(&self, entity: Entity, connection: &mut Connection) -> Result<()> {
        let all = self.fields(|_| true);
        let fewer =
            self.fields(|key| !matches!(key, Key::Busy | Key::Fp32 | Key::PcieTx | Key::PcieRx));
        match connection.watch(&[entity], &all, SPAN) {
            Err(_) if fewer != all => connection.watch(&[entity], &fewer, SPAN),
            watched => watched,
        }
    }

    /// Ends the current window at `end`.
    pub(super) fn close(&mut self, end: i64, length: i64) -> Reading {
        let mut reading = Reading::default();
        for feed in &mut self.feeds {
            // Do not wait again for a value that is overdue.
            feed.flowing &= length == 0 || !feed.awaits(end);
            reading.set(feed.counter.key, feed.track.close(end, length));
        }
        reading
    }

    pub(super) fn report(&self, (reading, fault): Outcome) -> Report {
        let explain = |error: Error| match &self.no_gpm {
            _ if !self.has_been_watched && !self.may_be_served => Error::unavailable(
                "no source of SM activity: no GeForce before the 50 series has one, nor any card before Volta",
            ),
            Some(why) if !self.has_been_watched => error.about(format_args!("{why}, and no DCGM")),
            _ => error,
        };
        Report {
            position: self.position,
            source: self.has_been_watched.then_some(Source::Dcgm),
            outcome: (reading, fault.map(explain)),
        }
    }
}

/// The engine's values for one field, each the mean since the one before.
pub(super) struct Feed {
    pub(super) counter: &'static Counter,
    track: Track,
    /// When the watch began. Earlier values are another client's.
    start: i64,
    /// The time of the newest value; `None` before the first.
    newest: Option<i64>,
    /// Whether the newest value was a number, and not one of DCGM's blanks.
    pub(super) flowing: bool,
}

impl Feed {
    fn new(counter: &'static Counter) -> Self {
        Self {
            counter,
            track: Track::default(),
            start: 0,
            newest: None,
            flowing: false,
        }
    }

    /// Continues under a new watch that began at `start`.
    fn resume(&mut self, start: i64) {
        self.track.resume(start);
        (self.start, self.newest, self.flowing) = (start, None, false);
    }

    /// The first value only marks a time: it is blank, or a mean from before the watch.
    pub(super) fn push(&mut self, time: i64, value: Option<f64>) {
        if time < self.wanted_from() {
            return;
        }
        let from = self.newest.replace(time);
        self.flowing = from.is_some() && value.is_some();
        if let Some(from) = from {
            let earliest = time.saturating_sub(micros(LONGEST_SPAN));
            self.track.add(from.max(earliest), time, value);
        }
    }

    pub(super) fn wanted_from(&self) -> i64 {
        self.newest
            .map_or(self.start, |newest| newest.saturating_add(1))
    }

    /// Whether a value that reaches `time` has yet to come, and can be expected.
    pub(super) fn awaits(&self, time: i64) -> bool {
        self.flowing && self.wanted_from() <= time
    }
}

/// Watches those of `targets` that are not watched yet. Each may fail alone.
pub(super) fn watch_the_rest(targets: &mut [Target], connection: &mut Connection) -> Result<()> {
    let listed = connection.gpus()?;
    let mut found = Vec::new();
    for target in targets.iter_mut().filter(|target| target.entity.is_err()) {
        target.entity = target.find(connection, &listed);
        for feed in &mut target.feeds {
            feed.resume(wall_clock());
        }
        found.extend(target.entity.clone().map(|entity| (entity, target)));
    }
    // The engine refuses a group of mixed models, and has only 64 groups.
    while let Some((_, first)) = found.first() {
        let (model, fields) = (first.model.clone(), first.fields(|_| true));
        let alike: Vec<_> = found
            .extract_if(.., |(_, target)| target.model == model)
            .collect();
        let group: Vec<Entity> = alike.iter().map(|&(entity, _)| entity).collect();
        let together = connection.watch(&group, &fields, SPAN).is_ok();
        for (entity, target) in alike {
            if !together {
                target.entity = target.watch_alone(entity, connection).map(|()| entity);
            }
            target.has_been_watched |= target.entity.is_ok();
        }
    }
    Ok(())
}

/// The wall clock in microseconds, which the engine's timestamps use too.
pub(super) fn wall_clock() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, micros)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn feed(values: &[(i64, Option<f64>)]) -> Feed {
        let mut feed = Feed::new(&counter::COUNTERS[0]);
        values
            .iter()
            .for_each(|&(time, value)| feed.push(time, value));
        feed
    }

    #[test]
    fn old_first_and_repeated_values_do_not_count() {
        let (old, new) = (Some(0.9), Some(0.25));
        let mut feed = feed(&[(-200, old), (-100, old), (0, old), (100, new), (100, old)]);
        assert_eq!(feed.track.close(100, 100), Some(0.25));
    }

    #[test]
    fn a_value_after_a_gap_does_not_speak_for_all_of_it() {
        let mut feed = feed(&[(0, None), (60_000_000, Some(0.5))]);
        assert_eq!(feed.track.close(60_000_000, 60_000_000), None);
    }
}
