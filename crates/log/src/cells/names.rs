//! What the names of keys, columns, labels and metrics mean, in any layout.

use gputools_core::record::Unit;
use gputools_core::text::{shell_word, shortened};
use gputools_core::{Key, Keys, Role};

use crate::text::excerpt;
use crate::text::number::is_digits;

const PERCENT: f64 = 0.01;
const MIB: f64 = 1_048_576.0;
/// The scale of a column whose name does not tell its unit.
pub(crate) const NO_UNIT: f64 = 0.0;

/// The units that a name may end in, each before those that it ends in. Scripts write MB for nvidia-smi's MiB.
#[rustfmt::skip]
const UNITS: [(&str, Unit, f64); 17] = [
    ("bytes", Unit::Bytes, 1.0), ("kib", Unit::Bytes, 1024.0), ("kb", Unit::Bytes, 1024.0), ("mib", Unit::Bytes, MIB), ("mb", Unit::Bytes, MIB),
    ("gib", Unit::Bytes, 1024.0 * MIB), ("gb", Unit::Bytes, 1024.0 * MIB),
    ("milliwatts", Unit::Watts, 0.001), ("kilowatts", Unit::Watts, 1e3), ("kw", Unit::Watts, 1e3), ("watts", Unit::Watts, 1.0), ("watt", Unit::Watts, 1.0), ("mw", Unit::Watts, 0.001), ("w", Unit::Watts, 1.0),
    ("percent", Unit::Ratio, PERCENT), ("pct", Unit::Ratio, PERCENT), ("ratio", Unit::Ratio, 1.0),
];

/// A squeezed name without the unit at its end, and that unit's scale, if that is a unit of `key`.
fn split_unit(name: &str, key: Key) -> Option<(&str, f64)> {
    let mut units = UNITS.iter().filter(|(_, unit, _)| *unit == key.unit());
    units.find_map(|&(ending, _, scale)| Some((name.strip_suffix(ending)?, scale)))
}

/// The option that reads `column` as `key`, as it is typed into a shell.
pub(crate) fn map_option(key: Key, column: &str) -> String {
    let pair = format!("{}={}", key.name(), shortened(column, 200));
    format!("--map {}", shell_word(pair.as_bytes()))
}

/// Advises reading `column` as `wanted`, or as `busy` if its name suggests utilization and that will do.
pub(crate) fn map_advice(wanted: Key, column: &str, names: &Names) -> String {
    let name = column.to_ascii_lowercase();
    let is_utilization =
        names.accepts_utilization && name.contains("util") && !name.contains("sm_");
    let (key, what) = match wanted {
        Key::Active if is_utilization => (Key::Busy, "utilization"),
        Key::Active => (Key::Active, "SM activity"),
        _ => {
            return format!(
                "if {} means that, give {}",
                excerpt(column),
                map_option(wanted, column)
            );
        }
    };
    let [ratio, percent] = ["", "%"].map(|unit| map_option(key, &format!("{column}{unit}")));
    format!(
        "if {} is {what}, give {ratio}, or {percent} for percentages",
        excerpt(column)
    )
}

/// Whether a key is of a figure other than `active`.
#[inline]
pub(crate) fn is_lesser(key: Key) -> bool {
    Keys::FIGURES.has(key) && key != Key::Active
}

/// Whether a column with this key suggests that its line is of readings. Any program has users and names.
pub(crate) fn marks_readings(key: Key) -> bool {
    !Keys::OF_HOLDERS.has(key)
        && !matches!(key, Key::Name | Key::Source | Key::Interval | Key::Profile)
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
    fn new(key: Key, scale: f64, rank: usize, name: &str) -> Self {
        let is_utc = name
            .as_bytes()
            .windows(3)
            .any(|part| part.eq_ignore_ascii_case(b"utc"));
        Self {
            key,
            scale,
            rank,
            is_utc,
        }
    }

    /// Under a name that only usually means this, a value that does not fit is no fault.
    pub fn is_certain(self) -> bool {
        self.rank <= 1
    }
}

/// The usual names, those that the user has added, and which keys the tool reads.
#[derive(Clone, Default)]
pub struct Names {
    /// A key, its column, and the scale of any unit that the user has given.
    mapped: Vec<(Key, String, Option<f64>)>,
    /// Whether the tool takes readings that have only utilization.
    pub(crate) accepts_utilization: bool,
    /// The figures that the tool reads beside `active`. Each takes time.
    pub(crate) figures: Keys,
}

impl Names {
    /// Adds `KEY=COLUMN`, with a `%` or a unit such as `@MiB` behind the column. With no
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
        let unit = |(column, unit): (_, &str)| {
            let unit = unit.trim().to_ascii_lowercase();
            split_unit(&unit, key)
                .filter(|(rest, _)| rest.is_empty())
                .map(|(_, scale)| (column, Some(scale)))
        };
        let (column, scale) = match column.trim().strip_suffix('%') {
            Some(column) => (column, Some(PERCENT)),
            None => column
                .rsplit_once('@')
                .and_then(unit)
                .unwrap_or((column, None)),
        };
        self.mapped
            .push((key, column.trim().trim_end_matches('%').into(), scale));
        Ok(self)
    }

    /// Whether the tool reads nothing but SM activity and utilization, so that readings need not wait for other series.
    pub(crate) fn reads_only_activity(&self) -> bool {
        !self.accepts_utilization && self.figures.without(Keys::BUSY).is_empty()
    }

    fn maps(&self, key: Key) -> bool {
        let is_it = |own| own == key || Keys::BUSY.has(own) && Keys::BUSY.has(key);
        self.mapped.iter().any(|&(mapped, ..)| is_it(mapped))
    }

    /// The key, the unit and the GPU's number of a column that fits a `--map` with a `*` in it.
    pub(crate) fn starred<'a>(&self, name: &'a str) -> Option<(Meaning, &'a str)> {
        self.mapped.iter().find_map(|(key, pattern, scale)| {
            let (before, after) = pattern.split_once('*')?;
            let (start, rest) = name.split_at_checked(before.len())?;
            let (number, end) = rest.split_at_checked(rest.len().checked_sub(after.len())?)?;
            let fits = start.eq_ignore_ascii_case(before) && end.eq_ignore_ascii_case(after);
            (fits && is_digits(number)).then(|| (mapped_meaning(*key, name, *scale), number))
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
        let is_it = |column: &str| {
            !column.is_empty() && column.eq_ignore_ascii_case(name.trim_end_matches('%'))
        };
        if let Some(&(key, _, scale)) = self.mapped.iter().find(|(_, column, _)| is_it(column)) {
            return Some(mapped_meaning(key, name, scale));
        }
        if let Some(key) = Key::named(name) {
            let mut others = key.row().other_names.iter();
            let better = others
                .position(|&other| other == key.name())
                .filter(|&count| count > 0);
            return Some(Meaning::new(
                key,
                1.0,
                better.map_or(1, |count| count + 2),
                name,
            ));
        }
        let squeezed = squeezed(name)?;
        let (whole, in_percent) = without(&squeezed, &["percent", "pct"])
            .map_or((&*squeezed, name.contains('%')), |name| (name, true));
        let starts = ["dcgmfiprof", "dcgmfidev", "dcgm", "prof"];
        let short = starts
            .iter()
            .find_map(|start| whole.strip_prefix(start))
            .unwrap_or(whole);
        let of_time = without(short, &["ms", "us", "ns", "s", "sec", "unix", "iso"]);
        let initials = [short, whole].map(|name| name.bytes().next().unwrap_or(0));
        let scale = |key: Key, other: &str| {
            // Each cell of an unknown line is tried as a name, so most must fail quickly.
            other
                .bytes()
                .next()
                .filter(|first| initials.contains(first))?;
            let bare = other.trim_end_matches(['%', 'M', 'W', 'R', '?']);
            let is_same =
                bare == short || bare == whole || key == Key::Time && of_time == Some(other);
            match other.bytes().last()? {
                // Such as DCGM_FI_DEV_FB_USED_PERCENT, which is no size.
                _ if in_percent && is_lesser(key) && key.unit() != Unit::Ratio => None,
                b'?' if !is_same => split_unit(whole, key)
                    .filter(|&(stem, _)| stem == bare)
                    .map(|(_, scale)| scale),
                _ if !is_same => None,
                b'M' => Some(MIB),
                b'W' => Some(0.001),
                b'R' => Some(1.0),
                last if in_percent || last == b'%' => Some(PERCENT),
                b'?' => Some(NO_UNIT),
                _ => Some(1.0),
            }
        };
        Key::ALL
            .iter()
            .filter(|&&key| !self.maps(key))
            .find_map(|&key| {
                let mut others = key.row().other_names.iter().zip(2..);
                others.find_map(|(other, rank)| {
                    Some(Meaning::new(key, scale(key, other)?, rank, name))
                })
            })
    }
}

/// The unit of a mapped column is the one that the user has given, or else the one that its name tells.
fn mapped_meaning(key: Key, name: &str, given: Option<f64>) -> Meaning {
    let is_alike = |usual: &Meaning| {
        usual.key.unit() == key.unit() && usual.scale != NO_UNIT && usual.rank > 1
    };
    let usual = Names::default().meaning(name).filter(is_alike);
    // The unit is a word of its own, as `draw` does not end in watts.
    let last_word = name
        .rsplit(|c: char| !c.is_alphanumeric())
        .find(|word| !word.is_empty());
    let last_word = last_word.unwrap_or_default().to_ascii_lowercase();
    let at_end = split_unit(&last_word, key)
        .filter(|(rest, _)| rest.is_empty() || key.unit() != Unit::Watts);
    let scale = given
        .or(name.contains('%').then_some(PERCENT))
        .or(usual.map(|usual| usual.scale))
        .or(at_end.map(|(_, scale)| scale));
    let needs_unit = matches!(key.unit(), Unit::Bytes | Unit::Watts);
    Meaning::new(
        key,
        scale.unwrap_or(if needs_unit { NO_UNIT } else { 1.0 }),
        0,
        name,
    )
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
