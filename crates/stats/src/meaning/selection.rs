//! Which readings a tool wants, and which of their keys.

use gputools_core::units::Time;

use super::cover::Span;

/// Whether a key's own value is `wanted`, or lists it between commas.
pub(crate) fn has_value(own: &str, wanted: &str) -> bool {
    own == wanted || own.split(',').any(|part| part == wanted)
}

#[derive(Clone, Default)]
pub struct Selection {
    /// The keys whose values each entry has. They must include those of `conditions`.
    pub keys: Vec<String>,
    /// A reading is chosen if each of these keys has one of the values given for it.
    pub conditions: Vec<(String, String)>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Readings after this time are taken to come from a wrong clock, and are left out.
    pub horizon: Option<Time>,
    /// Whether readings are put in periods.
    pub has_periods: bool,
    /// Whether a moment counts for only one of a GPU and its MIG devices.
    pub sums_one_level: bool,
}

impl Selection {
    /// Whether readings with no time are refused.
    pub(super) fn needs_time(&self) -> bool {
        self.has_periods || self.since.or(self.until).is_some()
    }

    /// The part of `span` between `--since` and `--until`.
    #[inline]
    pub(super) fn clip(&self, (start, end): Span) -> Option<Span> {
        let from = start.max(self.since.map_or(0, Time::millis));
        let to = end.min(self.until.map_or(u64::MAX, Time::millis));
        (from < to || from == to && start == end).then_some((from, to))
    }

    /// `values` are those of `keys`. A shared GPU has several between commas, and any of them will do.
    pub(super) fn chooses<'a>(&self, values: impl Iterator<Item = &'a str>) -> bool {
        self.keys.iter().zip(values).all(|(key, own)| {
            let wanted = self.conditions.iter().filter(|(other, _)| other == key);
            let matches = wanted.map(|(_, value)| has_value(own, value));
            matches.max().unwrap_or(true)
        })
    }
}
