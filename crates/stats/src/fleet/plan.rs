//! What a report asks for.

use std::time::Duration;

use gputools_core::units::{Period, Time};
use gputools_log::is_holder_key;

use super::table::Table;
use crate::meaning::{Batch, Means, Selection};

/// No clock that works is further ahead than this, whatever its time zone.
const MOST_AHEAD: Duration = Duration::from_secs(86_400);

pub struct Plan {
    /// The keys of each way to group the readings. Only the first grouping has periods.
    pub groupings: Vec<Vec<String>>,
    pub every: Option<Period>,
    /// A reading is chosen if each of these keys has one of the values given for it.
    pub conditions: Vec<(String, String)>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// A GPU is idle under so many busy SMs.
    pub idle: f64,
    /// Whether `busy`, `tensor`, `dram` and `power` are read.
    pub wants_means: bool,
    /// Whether each GPU's history is kept, with `busy` and `power`, for a page. A page of jobs spans only those.
    pub wants_lanes: bool,
}

impl Plan {
    fn condition_keys(&self) -> impl Iterator<Item = &String> {
        self.conditions.iter().map(|(key, _)| key)
    }

    pub(super) fn selection(&self) -> Selection {
        let mut keys: Vec<String> = self
            .groupings
            .iter()
            .flatten()
            .chain(self.condition_keys())
            .cloned()
            .collect();
        keys.sort();
        keys.dedup();
        Selection {
            keys,
            conditions: self.conditions.clone(),
            since: self.since,
            until: self.until,
            horizon: Time::now().and_then(|now| now.after(MOST_AHEAD).max(self.until)),
            needs_time: self.since.or(self.until).is_some() || self.every.is_some(),
            idle_sms: self.idle,
            means: match (self.wants_means, self.wants_lanes) {
                (true, _) => Means::All,
                (false, true) => Means::BusyAndPower,
                (false, false) => Means::None,
            },
            sums_one_level: true,
        }
    }

    /// Whether it chooses the readings of some jobs, which have a beginning and an end.
    pub fn is_of_jobs(&self) -> bool {
        let is_of_jobs = |word| matches!(word, "job" | "jobid" | "slurmjobid" | "array" | "pod");
        self.condition_keys()
            .any(|key| key.split('_').any(is_of_jobs))
    }

    /// `all_keys` are the selection's.
    pub(super) fn tables(&self, all_keys: &[String]) -> Vec<Table> {
        let table = |(index, keys): (usize, &Vec<String>)| {
            let columns = keys
                .iter()
                .filter_map(|key| all_keys.iter().position(|own| own == key));
            let is_of_holders = keys
                .iter()
                .chain(self.condition_keys())
                .any(|key| is_holder_key(key));
            Table::new(
                columns.collect(),
                self.every.filter(|_| index == 0),
                is_of_holders,
                keys.iter()
                    .chain(self.condition_keys())
                    .all(|key| key == "host"),
            )
        };
        self.groupings.iter().enumerate().map(table).collect()
    }
}

impl Batch {
    /// An empty batch, for a [`Fleet`](super::Fleet) with this plan.
    pub fn new(plan: &Plan) -> Self {
        Self::of(&plan.selection())
    }
}
