//! Any key of a reading, by its name.

use super::values::Reading;
use crate::record::{Record, Role, is_holder_key};
use crate::text::number;

/// The columns that a key is read from, the best first, where other programs have other names for it.
/// When Kubernetes scrapes an exporter, `pod` is the exporter's own and `exported_pod` the workload's.
const COLUMNS: [(&str, &[&str]); 6] = [
    ("name", &["name", "modelName", "gpu_name", "gpu_type"]),
    ("user", &["user", "userid"]),
    ("job", &["job", "gpu_job", "hpc_job", "jobid", "slurmjobid"]),
    ("pod", &["exported_pod", "pod_name", "pod"]),
    (
        "namespace",
        &["exported_namespace", "pod_namespace", "namespace"],
    ),
    (
        "container",
        &["exported_container", "container_name", "container"],
    ),
];

/// Reads one key of each reading. It looks for the key's column only when the columns change.
#[derive(Clone)]
pub struct Finder {
    name: String,
    role: Option<Role>,
    is_pod: bool,
    is_of_holders: bool,
    /// The version of the record in which `column` was looked for.
    version: u64,
    column: Option<usize>,
    /// Whether any reading has had the key.
    pub is_seen: bool,
}

impl Finder {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            role: Role::named(name),
            is_pod: name == "pod",
            is_of_holders: is_holder_key(name),
            version: 0,
            column: None,
            is_seen: false,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` if the value is `NA`, or the reading has no such key.
    #[inline(always)]
    pub fn text<'a>(&mut self, reading: &Reading<'a>) -> Option<&'a str> {
        if self.version != reading.record.version() {
            self.find_column(reading.record);
        }
        self.read_column(reading)
    }

    /// Whether readings of this one's [`kind`](Reading::kind) can have a value for the key.
    pub fn is_in(&mut self, reading: &Reading<'_>) -> bool {
        self.text(reading);
        self.column.is_some() || self.role.is_some()
    }

    /// What stands for a value that `text` does not give: `NA`, or the empty holder where an exporter has no label.
    #[inline]
    pub fn stand_in(&self, reading: &Reading<'_>) -> &'static str {
        if self.is_of_holders && reading.is_exported() {
            ""
        } else {
            "NA"
        }
    }

    /// `None` also if the value is no number from 0 up.
    #[inline(always)]
    pub fn number(&mut self, reading: &Reading<'_>) -> Option<f64> {
        quantity(self.text(reading)?)
    }

    #[cold]
    fn find_column(&mut self, record: &Record) {
        (self.version, self.column) = (record.version(), column_of(&self.name, record));
        self.is_seen |= self.column.is_some() || self.role.is_some();
    }

    #[inline(always)]
    fn read_column<'a>(&self, reading: &Reading<'a>) -> Option<&'a str> {
        let name = match self.role {
            Some(Role::Host) => reading.device.host,
            Some(Role::Gpu) => reading.device.gpu,
            Some(Role::Uuid) => reading.device.uuid,
            _ => {
                let text = reading.record.text(self.column?)?;
                // The exporter's own pod holds no GPU.
                return Some(if self.is_pod && text.contains("dcgm-exporter") {
                    ""
                } else {
                    text
                });
            }
        };
        Some(name).filter(|name| !name.is_empty())
    }
}

impl<'a> Reading<'a> {
    /// One key of one reading. A [`Finder`] is quicker for many.
    pub(crate) fn find(&self, key: &str) -> Option<&'a str> {
        self.record.text(column_of(key, self.record)?)
    }
}

fn column_of(key: &str, record: &Record) -> Option<usize> {
    let named = |name: &&str| {
        record
            .columns()
            .find(|(_, column)| column.name.eq_ignore_ascii_case(name))
    };
    let (own, listed) = ([key], COLUMNS.iter().find(|(known, _)| *known == key));
    let found = listed
        .map_or(&own[..], |(_, names)| names)
        .iter()
        .find_map(named);
    found.map(|(index, _)| index)
}

#[inline(always)]
fn quantity(text: &str) -> Option<f64> {
    number::any(text).filter(|number| (0.0..1e18).contains(number))
}

/// Several [`Finder`]s, each asked for by its place in the list that `new` was given.
#[derive(Clone)]
pub struct Lookup(Vec<Finder>);

impl Lookup {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().map(Finder::new).collect())
    }

    /// Must be called with each reading before `text` or `number` is.
    pub fn turn_to(&mut self, reading: &Reading<'_>) {
        for finder in &mut self.0 {
            finder.text(reading);
        }
    }

    pub fn text<'a>(&self, place: usize, reading: &Reading<'a>) -> Option<&'a str> {
        self.0.get(place)?.read_column(reading)
    }

    pub fn number(&self, place: usize, reading: &Reading<'_>) -> Option<f64> {
        quantity(self.text(place, reading)?)
    }

    /// The keys from this place on that no reading has had.
    pub fn unseen_from(&self, place: usize) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .skip(place)
            .filter(|finder| !finder.is_seen)
            .map(Finder::name)
    }

    /// Takes note of the keys that a copy of this lookup has seen.
    pub fn merge(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            own.is_seen |= other.is_seen;
        }
    }
}
