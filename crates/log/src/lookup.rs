//! Any key of a reading, by its name.

use crate::{Reading, Role, number};

/// Other programs' names for keys that only some tools read.
const OTHER_NAMES: [(&str, &[&str]); 2] = [
    ("name", &["modelName", "gpu_name"]),
    ("job", &["gpu_job", "hpc_job"]),
];

/// Finds the keys' columns only when those change.
#[derive(Clone)]
pub struct Lookup {
    keys: Vec<Key>,
    version: u64,
}

#[derive(Clone)]
struct Key {
    name: String,
    role: Option<Role>,
    column: Option<usize>,
    is_seen: bool,
}

impl Lookup {
    /// A key is then asked for by its place among `names`.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let key = |name: &str| Key {
            name: name.into(),
            role: Role::named(name),
            column: None,
            is_seen: false,
        };
        Self {
            keys: names.into_iter().map(key).collect(),
            version: 0,
        }
    }

    /// It comes before the others, for each reading.
    #[inline]
    pub fn turn_to(&mut self, reading: &Reading<'_>) {
        if std::mem::replace(&mut self.version, reading.record.version()) != self.version {
            self.find(reading);
        }
    }

    #[cold]
    fn find(&mut self, reading: &Reading<'_>) {
        for key in &mut self.keys {
            let others = OTHER_NAMES
                .iter()
                .filter(|(own, _)| *own == key.name)
                .flat_map(|(_, others)| *others);
            let column = |name: &str| {
                reading
                    .record
                    .columns()
                    .find(|(_, column)| column.name.eq_ignore_ascii_case(name))
            };
            let found = [&*key.name]
                .into_iter()
                .chain(others.copied())
                .find_map(column);
            key.column = found.map(|(index, _)| index);
            key.is_seen |= found.is_some() || key.role.is_some();
        }
    }

    /// `None` if it is `NA`, or the reading has no such key.
    #[inline(always)]
    pub fn text<'a>(&self, place: usize, reading: &Reading<'a>) -> Option<&'a str> {
        let (key, device) = (self.keys.get(place)?, &reading.device);
        let name = match key.role {
            Some(Role::Host) => device.host,
            Some(Role::Gpu) => device.gpu,
            Some(Role::Uuid) => device.uuid,
            _ => return reading.record.text(key.column?),
        };
        Some(name).filter(|name| !name.is_empty())
    }

    /// `None` also if it is no number from 0 up.
    #[inline(always)]
    pub fn number(&self, place: usize, reading: &Reading<'_>) -> Option<f64> {
        number::any(self.text(place, reading)?).filter(|number| (0.0..1e18).contains(number))
    }

    /// The keys from this place on that no reading has had.
    pub fn unseen_from(&self, place: usize) -> impl Iterator<Item = &str> {
        self.keys
            .iter()
            .skip(place)
            .filter(|key| !key.is_seen)
            .map(|key| &*key.name)
    }

    /// Takes note of the keys that a copy of this one has seen.
    pub fn merge(&mut self, other: &Self) {
        for (own, other) in self.keys.iter_mut().zip(&other.keys) {
            own.is_seen |= other.is_seen;
        }
    }
}
