//! The fields of a record.

use std::sync::LazyLock;

use gputools_core::record::Field;
use gputools_core::{Key, Keys, Role, Written};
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
pub const OF_ALLOCATIONS: Keys = Keys::in_roles(&[Role::Allocation]).with(Key::Allocated);

/// A site that has no allocation files may give these keys as tags, which then take the place of the fields.
pub const MAY_BE_TAGS: Keys = OF_ALLOCATIONS.with(Key::CardPower).with(Key::Interval);
