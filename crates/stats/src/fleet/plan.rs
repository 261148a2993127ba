//! What a report asks for.

use std::time::Duration;

use gputools_core::units::{Period, Time};
use gputools_core::{Key, Keys};

use super::prices::Price;
use super::sharing::Sharing;
use super::table::Table;
use crate::meaning::Selection;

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
    /// The keys of further groupings, of which only the GPU time is wanted.
    pub rankings: Vec<Vec<String>>,
    /// The prices of cards. The last of those that fit equally well counts.
    pub prices: Vec<Price>,
    /// Whether each GPU's history is kept, for a page. A page of jobs spans only those.
    pub wants_histories: bool,
    /// Whether each row of the first grouping gets a story.
    pub wants_stories: bool,
    pub sharing: Sharing,
}

impl Plan {
    /// The figures that any report needs.
    pub const FIGURES: Keys = Keys::of(&[
        Key::Busy,
        Key::MemoryUsed,
        Key::MemoryTotal,
        Key::MemoryFree,
        Key::Processes,
        Key::Allocated,
    ]);

    fn condition_keys(&self) -> impl Iterator<Item = &String> {
        self.conditions.iter().map(|(key, _)| key)
    }

    /// A story is of all its holder's readings, so a condition on another key than the rows' chooses whole stories.
    pub(super) fn chooses_stories_by(&self, key: &String) -> bool {
        self.wants_stories
            && self
                .groupings
                .first()
                .is_some_and(|keys| !keys.contains(key))
    }

    pub(super) fn selection(&self) -> Selection {
        let mut keys: Vec<String> = self
            .groupings
            .iter()
            .chain(&self.rankings)
            .flatten()
            .chain(self.condition_keys())
            .cloned()
            .collect();
        keys.extend(self.wants_stories.then(|| Key::Nodes.name().into()));
        keys.sort();
        keys.dedup();
        // The card's name comes last, for its price.
        keys.extend(self.prices.first().map(|_| Key::Name.name().into()));
        Selection {
            keys,
            conditions: self
                .conditions
                .iter()
                .filter(|(key, _)| !self.chooses_stories_by(key))
                .cloned()
                .collect(),
            since: self.since,
            until: self.until,
            horizon: Time::now().and_then(|now| now.after(MOST_AHEAD).max(self.until)),
            has_periods: self.every.is_some(),
            sums_one_level: true,
        }
    }

    /// Whether it chooses the readings of some jobs, which have a beginning and an end.
    pub fn is_of_jobs(&self) -> bool {
        let jobs = Keys::of(&[Key::Job, Key::Array, Key::Task, Key::Pod]);
        self.condition_keys().any(|key| jobs.fit(key))
    }

    /// `columns` are the positions of the grouping's keys among the selection's.
    pub(super) fn table(&self, index: usize, keys: &[String], columns: Vec<usize>) -> Table {
        let keys = || keys.iter().chain(self.condition_keys());
        let is_of_holders = keys().any(|key| Keys::OF_HOLDERS.fit(key));
        Table::new(
            columns,
            self.every.filter(|_| index == 0),
            is_of_holders,
            keys().all(|key| key == "host"),
        )
    }
}
