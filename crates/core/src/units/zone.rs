//! The local time zone.

use std::env;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::Time;
use crate::{Error, Result};

/// A machine that sets none has UTC, but a `TZ` that names none is an error.
pub fn local_zone() -> Result<&'static TimeZone> {
    static ZONE: LazyLock<Result<TimeZone>> =
        LazyLock::new(|| match (TimeZone::try_system(), env::var_os("TZ")) {
            (Ok(zone), _) => Ok(zone),
            (Err(_), None) => Ok(TimeZone::UTC),
            (Err(_), Some(name)) => Err(Error::failed(format!(
                "TZ='{}' is no time zone here; see /usr/share/zoneinfo",
                name.display()
            ))),
        });
    ZONE.as_ref().map_err(Clone::clone)
}

/// The moments at which local clocks showed what UTC clocks show at `shown`, earliest first.
/// There are two in autumn's repeated hour, and none in spring's gap or with no [`local_zone`].
pub fn local_moments(shown: Time) -> Vec<Time> {
    let millis = shown.millis().cast_signed();
    let (Ok(zone), Ok(shown)) = (local_zone(), Timestamp::from_millisecond(millis)) else {
        return Vec::new();
    };
    let ambiguous = zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(shown));
    let offsets = match ambiguous.offset() {
        AmbiguousOffset::Unambiguous { offset } => vec![offset],
        AmbiguousOffset::Fold { before, after } => vec![before, after],
        AmbiguousOffset::Gap { .. } => Vec::new(),
    };
    let moment = |offset: Offset| {
        let utc = millis - i64::from(offset.seconds()) * 1000;
        Time::from_millis(utc.try_into().ok()?)
    };
    offsets.into_iter().filter_map(moment).collect()
}

/// Whether the local zone goes by a name such as CET at that moment.
pub fn is_local_abbreviation(name: &str, moment: Time) -> bool {
    let moment = Timestamp::from_millisecond(moment.millis().cast_signed());
    local_zone().is_ok_and(|zone| {
        moment.is_ok_and(|moment| zone.to_offset_info(moment).abbreviation() == name)
    })
}
