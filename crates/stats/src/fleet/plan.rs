//! What a report asks for.

use gputools_core::os::Period;
use gputools_core::units::Time;

use super::sample::Stream;
use super::table::Table;

/// The keys that tell who held a GPU, and not which it is.
const OF_HOLDERS: [&str; 6] = ["user", "job", "processes", "pod", "namespace", "container"];

pub struct Plan {
    /// The keys of each way to group the readings. Only the first has periods.
    pub groupings: Vec<Vec<String>>,
    pub every: Option<Period>,
    /// A reading is chosen if each of these keys has one of its values.
    pub conditions: Vec<(String, String)>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// In SMs.
    pub idle: f64,
    pub wants_means: bool,
    pub wants_lanes: bool,
}

impl Plan {
    /// Each once.
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        let all = self
            .groupings
            .iter()
            .flatten()
            .chain(self.conditions.iter().map(|(key, _)| key));
        let is_first = |&(place, key): &(usize, &String)| {
            all.clone().position(|other| other == key) == Some(place)
        };
        let keys: Vec<_> = all
            .clone()
            .enumerate()
            .filter(is_first)
            .map(|(_, key)| &**key)
            .collect();
        keys.into_iter()
    }

    fn place(&self, key: &str) -> usize {
        self.keys().take_while(|&other| other != key).count()
    }

    pub(super) fn tables(&self) -> Vec<Table> {
        let table = |(index, keys): (usize, &Vec<String>)| {
            let mut all = keys
                .iter()
                .chain(self.conditions.iter().map(|(key, _)| key));
            let is_of_holders = all.any(|key| OF_HOLDERS.contains(&&**key));
            Table::new(
                keys.iter().map(|key| self.place(key)).collect(),
                self.every.filter(|_| index == 0),
                is_of_holders,
            )
        };
        self.groupings.iter().enumerate().map(table).collect()
    }

    /// A shared GPU has several values between commas, and any of them will do.
    pub(super) fn chooses(&self, stream: &Stream<'_>) -> bool {
        self.conditions.iter().all(|(key, _)| {
            let own = stream.value(self.place(key));
            let mut wanted = self.conditions.iter().filter(|(other, _)| other == key);
            wanted.any(|(_, value)| own == value || own.split(',').any(|part| part == value))
        })
    }
}
