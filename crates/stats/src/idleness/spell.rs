//! Judges each holder, once all readings are in.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use gputools_core::Key;
use la_arena::Idx;

use super::holders::Holder;
use super::ledger::{Hold, Idleness, Latest, Ledger, PATIENCE, Record};
use crate::groups::Names;
use crate::meaning::{ALL_TIME, Cover, SLACK};

/// A holder has the first of these that any of its GPUs has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Stalled,
    Asleep,
    Idle,
    Unopened,
}

impl State {
    fn of(latest: &Latest) -> Self {
        match latest {
            Latest {
                is_stalled: true, ..
            } => Self::Stalled,
            Latest {
                has_worked: true, ..
            } => Self::Asleep,
            Latest {
                is_unopened: true, ..
            } => Self::Unopened,
            _ => Self::Idle,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Stalled => "stalled",
            Self::Asleep => "asleep",
            Self::Idle => "idle",
            Self::Unopened => "unopened",
        }
    }
}

/// A time in which a holder has done no work, and which lasts. Times are in milliseconds.
pub struct Spell {
    pub holder: Holder,
    /// The GPUs that it holds, in order.
    pub gpus: Vec<Arc<Names>>,
    pub state: State,
    pub since: u64,
    /// The time since then for which all of its GPUs have readings.
    pub idle: u64,
    pub memory: Option<f64>,
    details: Vec<(Key, String)>,
}

impl Spell {
    /// The holder's value of a key, if any reading has told it.
    pub fn detail(&self, key: Key) -> Option<&str> {
        match (&self.holder, key) {
            (Holder::Pod(_, namespace), Key::Namespace) => namespace.as_deref(),
            (Holder::Pod(pod, _), Key::Job) => Some(pod),
            (holder, _) if holder.name().0 == key => Some(holder.name().1),
            _ => self
                .details
                .iter()
                .find(|(own, _)| *own == key)
                .map(|(_, value)| &**value),
        }
    }
}

/// The start of a hold's last quiet time, which short gaps do not end.
fn quiet_since(hold: &Hold) -> u64 {
    let gaps = hold.quiet.gaps((0, hold.latest.time));
    let long = gaps
        .into_iter()
        .rfind(|(start, end)| *start == 0 || end - start > PATIENCE + SLACK);
    long.map_or(0, |(_, end)| end)
}

impl Ledger<'_> {
    fn spell(&self, holder: &Holder, id: Idx<Record>, now: u64) -> Option<Spell> {
        let record = Some(&self.records[id])
            .filter(|record| record.is_sure && self.question.chooses(&record.met))?;
        let (mut since, mut holds) = (record.last_work, Vec::new());
        for hold in &record.holds {
            let gpu = self.gpus.get(hold.gpu)?;
            let told = gpu
                .told
                .get(usize::from(matches!(holder, Holder::User(..))))?;
            // A later reading shows that it has let this GPU go. Until then it may have worked there.
            if let Some(released) = told
                .within((hold.last_named + SLACK, u64::MAX))
                .map(|(start, _)| start)
                .min()
            {
                since = since.max(released - SLACK);
                continue;
            }
            if hold.latest.time.abs_diff(now) > PATIENCE {
                return None;
            }
            let uncleared = gpu
                .work
                .iter()
                .filter(|(sleepers, _)| !sleepers.contains(&id));
            since = uncleared
                .map(|&(_, end)| end)
                .fold(since.max(quiet_since(hold)), u64::max);
            holds.push((hold, gpu.names.as_ref()?.0.clone()));
        }
        let end = holds
            .iter()
            .map(|(hold, _)| hold.latest.time)
            .min()
            .filter(|&end| end > since)?;
        let mut gaps = Cover::default();
        for gap in holds
            .iter()
            .flat_map(|(hold, _)| hold.quiet.gaps((since, end)))
        {
            gaps.take(gap);
        }
        let idle = end - since - gaps.millis_within(ALL_TIME);
        let hosts = BTreeSet::from_iter(holds.iter().map(|(_, names)| names.device().host));
        let own_nodes = record
            .details
            .iter()
            .find(|(key, _)| *key == Key::Nodes)
            .and_then(|(_, count)| count.parse().ok());
        if idle + SLACK < self.question.least
            || hosts.len() < own_nodes.unwrap_or(record.most_nodes) as usize
        {
            return None;
        }
        holds.sort_by(|a, b| a.1.cmp(&b.1));
        Some(Spell {
            holder: holder.clone(),
            state: holds
                .iter()
                .map(|(hold, _)| State::of(&hold.latest))
                .min()?,
            memory: holds.iter().map(|(hold, _)| hold.latest.memory).sum(),
            gpus: holds.into_iter().map(|(_, names)| names).collect(),
            details: record.details.clone(),
            since,
            idle,
        })
    }
}

impl Idleness<'_> {
    /// Whether any GPU has a reading that is fresh `now`.
    pub fn is_fresh(&self, now: u64) -> bool {
        let mut latest = self
            .consumer
            .gpus
            .values()
            .filter_map(|gpu| gpu.names.as_ref());
        latest.any(|(_, time)| time.abs_diff(now) <= PATIENCE)
    }

    /// Whether any reading has told who held its GPU, if only that nobody did.
    pub fn knows_holders(&self) -> bool {
        let mut covers = self.consumer.gpus.values().flat_map(|gpu| &gpu.told);
        covers.any(|told| told.within(ALL_TIME).next().is_some())
    }

    /// How many GPUs are held idle `now` by someone whom their readings do not name.
    pub fn unnamed(&self, now: u64) -> usize {
        let is_unnamed = |time: u64, last| time == last && time.abs_diff(now) <= PATIENCE;
        let gpus = self.consumer.gpus.values();
        gpus.filter(|gpu| {
            gpu.names
                .as_ref()
                .is_some_and(|(_, time)| is_unnamed(*time, gpu.last_unnamed))
        })
        .count()
    }

    /// The spells that last `now`, the longest first. The stage must have been finished.
    pub fn spells(&self, now: u64) -> Vec<Spell> {
        let ledger = &self.consumer;
        let placed_pods = ledger
            .by_holder
            .iter()
            .filter_map(|(holder, &id)| match holder {
                Holder::Pod(name, Some(_)) if ledger.records[id].is_sure => Some(name),
                _ => None,
            });
        // A pod whose namespace some reading tells is judged under that.
        let placed_pods: HashSet<_> = placed_pods.collect();
        let is_own = |(holder, _): &(&Holder, _)| !matches!(holder, Holder::Pod(name, None) if placed_pods.contains(name));
        let holders = ledger.by_holder.iter().filter(is_own);
        let mut spells =
            Vec::from_iter(holders.filter_map(|(holder, &id)| ledger.spell(holder, id, now)));
        spells.sort_by(|a, b| {
            b.idle
                .cmp(&a.idle)
                .then_with(|| (&a.gpus, &a.holder).cmp(&(&b.gpus, &b.holder)))
        });
        spells
    }
}
