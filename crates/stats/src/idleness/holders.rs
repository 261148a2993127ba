//! The holders that a reading names, and what it tells of each.

use gputools_core::units::Time;
use gputools_core::{Key, Keys};
use gputools_log::is_no_name;

use crate::meaning::{GpuId, Labels, Selection, has_value};

pub struct Question {
    /// The milliseconds for which a holder must have done no work.
    pub least: u64,
    /// The moment to judge at, if that is not now. Later readings are ignored.
    pub at: Option<Time>,
    /// Whether a holder who sleeps beside another's work does none.
    pub takes_sleep: bool,
    /// A holder must have one of the values that are given for each of these keys, and none of `exceptions`.
    pub conditions: Vec<(String, String)>,
    pub exceptions: Vec<(String, String)>,
    /// The keys of holders whose values are wanted, beside those that name one.
    pub details: Keys,
}

impl Question {
    pub(super) fn selection(&self) -> Selection {
        let naming = Keys::of(&[Key::Job, Key::User, Key::Pod, Key::Namespace, Key::Nodes]);
        let sleepers = [Key::AsleepUsers, Key::AsleepJobs]
            .into_iter()
            .filter(|_| self.takes_sleep);
        let own = (naming | self.details)
            .iter()
            .chain(sleepers)
            .map(|key| key.name().into());
        let mut keys = Vec::from_iter(own.chain(self.tests().map(|(key, _)| key.clone())));
        keys.sort();
        keys.dedup();
        Selection {
            keys,
            horizon: self.at,
            ..Selection::default()
        }
    }

    /// The conditions, and then the exceptions.
    pub(super) fn tests(&self) -> impl Iterator<Item = &(String, String)> {
        self.conditions.iter().chain(&self.exceptions)
    }

    /// `met` tells which of the [`tests`](Self::tests) any reading of a holder has met.
    pub(super) fn chooses(&self, met: &[bool]) -> bool {
        let is_met = |wanted: &String| {
            self.conditions
                .iter()
                .zip(met)
                .any(|((key, _), &met)| met && key == wanted)
        };
        self.conditions.iter().all(|(key, _)| is_met(key))
            && !met.iter().skip(self.conditions.len()).any(|&met| met)
    }
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Holder {
    Job(String),
    /// A pod's name, and its namespace if the readings tell that.
    Pod(String, Option<String>),
    User(String, GpuId),
}

impl Holder {
    /// The key that names it, and its name.
    pub fn name(&self) -> (Key, &str) {
        match self {
            Self::Job(name) => (Key::Job, name),
            Self::Pod(name, _) => (Key::Pod, name),
            Self::User(name, _) => (Key::User, name),
        }
    }
}

/// One holder in one reading.
pub(super) struct Mention {
    pub holder: Holder,
    /// False for a pod in one of several namespaces, as the lists of a shared GPU are not paired.
    pub is_sure: bool,
    pub is_asleep: bool,
    /// The values that are certainly its own.
    pub details: Vec<(Key, String)>,
    /// The greatest `nodes` in the reading.
    pub most_nodes: u32,
    /// Which of the question's tests it meets.
    pub met: Vec<bool>,
}

/// The values of a reading's keys.
pub(super) struct Values<'a> {
    pub keys: &'a [String],
    pub labels: &'a Labels,
}

impl Values<'_> {
    /// `None` if the reading does not tell.
    fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self
            .keys
            .iter()
            .zip(self.labels.values())
            .find(|(own, _)| *own == key)?;
        Some(value).filter(|&value| value != "NA" && !is_no_name(value))
    }

    pub fn tells(&self, key: Key) -> bool {
        self.get(key.name()).is_some()
    }

    fn list(&self, key: Key) -> Vec<&str> {
        let names = self
            .get(key.name())
            .unwrap_or_default()
            .split(',')
            .map(str::trim);
        names.filter(|name| !name.is_empty()).collect()
    }

    /// Its jobs, or else its pods, or else its users.
    fn holders(&self, gpu: GpuId) -> Vec<(Holder, bool)> {
        let [jobs, pods, users, namespaces] =
            [Key::Job, Key::Pod, Key::User, Key::Namespace].map(|key| self.list(key));
        let mut holders = Vec::from_iter(jobs.iter().map(|&job| (Holder::Job(job.into()), true)));
        for &pod in pods.iter().filter(|_| jobs.is_empty()) {
            let is_sure = namespaces.len() == 1 || pods.len() == 1;
            holders.extend(
                namespaces
                    .iter()
                    .map(|&space| (Holder::Pod(pod.into(), Some(space.into())), is_sure)),
            );
            holders.extend(
                (!is_sure || namespaces.is_empty()).then(|| (Holder::Pod(pod.into(), None), true)),
            );
        }
        if holders.is_empty() {
            holders.extend(
                users
                    .iter()
                    .map(|&user| (Holder::User(user.into(), gpu), true)),
            );
        }
        holders
    }

    pub fn mentions(&self, gpu: GpuId, question: &Question) -> Vec<Mention> {
        let mention = |(holder, is_sure): (Holder, bool)| {
            let (own_key, name) = holder.name();
            let is_alone = self.list(own_key).len() == 1;
            // Every job has a user, so one user is that of all jobs. Another key may be of only some of them.
            let told = |key: Key| match (key, &self.list(key)[..]) {
                (Key::User, [user]) => Some((key, user.to_string())),
                (Key::User, _) | (_, []) => None,
                (_, names) => is_alone.then(|| (key, names.join(","))),
            };
            let meets = |(key, value): &(String, String)| match self.get(key) {
                _ if key == own_key.name() || (key == "job" && own_key == Key::Pod) => {
                    name == value
                }
                own => own.is_some_and(|own| has_value(own, value)),
            };
            let sleepers = if own_key == Key::User {
                Key::AsleepUsers
            } else {
                Key::AsleepJobs
            };
            Mention {
                is_asleep: self.list(sleepers).contains(&name),
                details: question
                    .details
                    .with(Key::User)
                    .with(Key::Nodes)
                    .iter()
                    .filter_map(told)
                    .collect(),
                // A count that cannot be read is never reached.
                most_nodes: self
                    .list(Key::Nodes)
                    .iter()
                    .map(|count| count.parse().unwrap_or(u32::MAX))
                    .max()
                    .unwrap_or(0),
                met: question.tests().map(meets).collect(),
                is_sure,
                holder,
            }
        };
        self.holders(gpu).into_iter().map(mention).collect()
    }
}
