//! What the names of keys, columns, labels and metrics mean, in any layout.

use gputools_core::record::Unit;
use gputools_core::{Key, Keys, Role};

use crate::text::number::is_digits;

const PERCENT: f64 = 0.01;
const MIB: f64 = 1_048_576.0;

/// Whether a key is of a figure other than `active`.
#[inline]
pub(crate) fn is_lesser(key: Key) -> bool {
    Keys::FIGURES.has(key) && key != Key::Active
}

/// Whether a column with this key suggests that its line is of readings. Any program has users and names.
pub(crate) fn marks_readings(key: Key) -> bool {
    !Keys::OF_HOLDERS.has(key) && !matches!(key, Key::Name | Key::Source | Key::Interval)
}

/// Of the keys that a filter writes anew and does not pass through, the one with this name.
pub fn rewritten_key(name: &str) -> Option<Key> {
    use Key::*;
    Key::named(name).filter(|key| {
        matches!(
            key,
            Time | Host | Gpu | Uuid | Window | Sms | Active | Effective | Event
        )
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Meaning {
    pub key: Key,
    /// The factor from the column's unit to ours.
    pub scale: f64,
    /// Of two columns with one key, that with the lower rank is read.
    pub rank: usize,
    /// Whether the column's name says that a time with no zone is in UTC.
    pub is_utc: bool,
}

impl Meaning {
    /// Under a name that only usually means this, a value that does not fit is no fault.
    pub fn is_certain(self) -> bool {
        self.rank <= 1
    }
}

/// The usual names, those that the user has added, and which keys the tool reads.
#[derive(Clone, Default)]
pub struct Names {
    /// A key, its column, and whether that is in percent.
    mapped: Vec<(Key, String, bool)>,
    /// Whether the tool takes readings that have only utilization.
    pub(crate) accepts_utilization: bool,
    /// The figures that the tool reads beside `active`. Each takes time.
    pub(crate) figures: Keys,
}

impl Names {
    /// Adds `KEY=COLUMN`, with a `%` behind a column of percentages. With no
    /// column, only the key's own name has that meaning.
    pub fn with(mut self, text: &str) -> Result<Self, String> {
        let mappable = |key: &Key| key.role() != Role::Other;
        let (key, column) = text.split_once('=').ok_or("not KEY=COLUMN")?;
        let key = Key::named(key.trim()).filter(mappable).ok_or_else(|| {
            let keys = Key::ALL.iter().copied().filter(mappable);
            format!(
                "choose a key from {}",
                keys.map(Key::name).collect::<Vec<_>>().join(", ")
            )
        })?;
        self.mapped.push((
            key,
            column.trim().trim_end_matches('%').into(),
            column.ends_with('%'),
        ));
        Ok(self)
    }

    /// Whether the tool reads nothing but SM activity and utilization, so that readings need not wait for other series.
    pub(crate) fn reads_only_activity(&self) -> bool {
        !self.accepts_utilization && self.figures.without(Keys::of(&[Key::Busy])).is_empty()
    }

    pub(crate) fn maps(&self, key: Key) -> bool {
        self.mapped.iter().any(|&(mapped, ..)| mapped == key)
    }

    /// The key, the unit and the GPU's number of a column that fits a `--map` with a `*` in it.
    pub(crate) fn starred<'a>(&self, name: &'a str) -> Option<(Meaning, &'a str)> {
        self.mapped.iter().find_map(|(key, pattern, is_percent)| {
            let (before, after) = pattern.split_once('*')?;
            let (start, rest) = name.split_at_checked(before.len())?;
            let (number, end) = rest.split_at_checked(rest.len().checked_sub(after.len())?)?;
            let fits = start.eq_ignore_ascii_case(before)
                && end.eq_ignore_ascii_case(after)
                && is_digits(number);
            let scale = if *is_percent || name.contains('%') {
                PERCENT
            } else {
                1.0
            };
            fits.then_some((
                Meaning {
                    key: *key,
                    scale,
                    rank: 0,
                    is_utc: false,
                },
                number,
            ))
        })
    }

    /// Whether the user has said that no other column means this.
    pub(crate) fn denies(&self, key: Key) -> bool {
        self.mapped
            .iter()
            .any(|(mapped, column, _)| *mapped == key && column.is_empty())
    }

    /// Whether utilization makes a reading of a record with these keys. One with a `mean` is another tool's summary.
    pub(crate) fn takes_busy<'a>(&self, mut keys: impl Iterator<Item = &'a str>) -> bool {
        self.accepts_utilization && keys.all(|key| key != "mean")
    }

    pub(crate) fn is_activity(&self, metric: &str) -> bool {
        let key = |names: &Self| names.meaning(metric).map(|meaning| meaning.key);
        key(self).or_else(|| key(&Self::default())) == Some(Key::Active)
    }

    pub(crate) fn meaning(&self, name: &str) -> Option<Meaning> {
        let in_percent = name.contains('%');
        let is_utc = name
            .as_bytes()
            .windows(3)
            .any(|part| part.eq_ignore_ascii_case(b"utc"));
        let is_it = |column: &str| {
            !column.is_empty() && column.eq_ignore_ascii_case(name.trim_end_matches('%'))
        };
        if let Some(&(key, _, percent)) = self.mapped.iter().find(|(_, column, _)| is_it(column)) {
            let usual = Self::default()
                .meaning(name)
                .filter(|usual| usual.key == key);
            let scale = if percent || in_percent {
                PERCENT
            } else {
                usual.map_or(1.0, |usual| usual.scale)
            };
            return Some(Meaning {
                key,
                scale,
                rank: 0,
                is_utc,
            });
        }
        if let Some(key) = Key::named(name) {
            let better = key
                .row()
                .other_names
                .iter()
                .position(|&other| other == key.name());
            return Some(Meaning {
                key,
                scale: 1.0,
                rank: better
                    .filter(|&count| count > 0)
                    .map_or(1, |count| count + 2),
                is_utc,
            });
        }
        let name = squeezed(name)?;
        let (whole, in_percent) =
            without(&name, &["percent", "pct"]).map_or((&*name, in_percent), |name| (name, true));
        let starts = ["dcgmfiprof", "dcgmfidev", "dcgm", "prof"];
        let name = starts
            .iter()
            .find_map(|start| whole.strip_prefix(start))
            .unwrap_or(whole);
        let of_time = without(name, &["ms", "us", "ns", "s", "sec", "unix", "iso"]);
        let initials = [name, whole].map(|name| name.bytes().next().unwrap_or(0));
        Key::ALL.iter().filter(|&&key| !self.maps(key)).find_map(|&key| {
                let fits = |other: &&str| {
                    // Each cell of an unknown line is tried as a name, so most must fail quickly.
                    if !matches!(*other.as_bytes(), [first, ..] if first == initials[0] || first == initials[1]) {
                        return false;
                    }
                    let bare = other.trim_end_matches(['%', 'M', 'W', 'R', '?']);
                    (bare == name || bare == whole) && (in_percent || !other.ends_with('?'))
                        || key == Key::Time && of_time == Some(other)
                };
                let (rank, other) = key.row().other_names.iter().enumerate().find(|(_, other)| fits(other))?;
                let scale = match other.as_bytes().last() {
                    // Such as DCGM_FI_DEV_FB_USED_PERCENT, which is no size.
                    _ if in_percent && is_lesser(key) && key.unit() != Unit::Ratio => return None,
                    Some(b'M') => MIB,
                    Some(b'W') => 0.001,
                    Some(b'R') => 1.0,
                    last if in_percent || last == Some(&b'%') => PERCENT,
                    _ => 1.0,
                };
                Some(Meaning {
                    key,
                    scale,
                    rank: rank + 2,
                    is_utc,
                })
            })
    }
}

fn without<'a>(name: &'a str, endings: &[&str]) -> Option<&'a str> {
    endings.iter().find_map(|ending| name.strip_suffix(ending))
}

/// Letters and digits alone, in lower case.
fn squeezed(name: &str) -> Option<String> {
    const LONGEST: usize = 60;
    let letters = (name.len() <= LONGEST).then(|| name.chars().filter(|c| c.is_alphanumeric()))?;
    Some(letters.map(|c| c.to_ascii_lowercase()).collect())
}
