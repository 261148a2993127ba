//! The fields of a record.

use std::sync::LazyLock;

use gputools_core::record::Field;
use gputools_core::{Key, Keys, Written};
use gputools_gpu::activity::Source;

pub const SOURCES: [(&str, Option<Source>); 4] = [
    ("auto", None),
    ("gpm", Some(Source::Gpm)),
    ("dcgm", Some(Source::Dcgm)),
    ("none", Some(Source::Sensors)),
];

pub static FIELDS: LazyLock<Vec<Field<Key>>> = LazyLock::new(|| {
    let written = Key::ALL
        .iter()
        .filter(|key| key.row().written != Written::Never);
    written.map(|&key| Field::of(key, key)).collect()
});

/// What `--jobs` and `--cut` add to the default fields.
pub const OF_HOLDERS: Keys = Keys::of(&[Key::Processes, Key::User, Key::Job]);
pub const OF_ALLOCATIONS: Keys = Keys::of(&[
    Key::Allocated,
    Key::Account,
    Key::Partition,
    Key::Array,
    Key::Task,
]);

/// A site that has no allocation files may give their keys as tags, which then take the place of the fields. So may a
/// script that is older than a field.
pub const MAY_BE_TAGS: Keys = Keys::of(&[
    Key::Allocated,
    Key::Account,
    Key::Partition,
    Key::Array,
    Key::Task,
    Key::Nodes,
    Key::CardPower,
    Key::Interval,
    Key::Stalled,
    Key::Video,
    Key::AsleepUsers,
    Key::AsleepJobs,
]);
