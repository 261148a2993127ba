//! Which readings a tool wants, and which of their keys.

use gputools_core::units::Time;

use super::sample::IDLE_SMS;

/// Which of the lesser metrics are read. Each takes time.
#[derive(Clone, Copy, PartialEq)]
pub enum Means {
    None,
    BusyAndPower,
    /// `tensor`, `dram` and `memory_total` too.
    All,
}

#[derive(Clone)]
pub struct Selection {
    /// The keys whose values each entry has. They must include those of `conditions`.
    pub keys: Vec<String>,
    /// A reading is chosen if each of these keys has one of the values given for it.
    pub conditions: Vec<(String, String)>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Readings after this time are taken to come from a wrong clock, and are left out.
    pub horizon: Option<Time>,
    /// Whether readings with no time are refused.
    pub needs_time: bool,
    /// A GPU is idle under so many busy SMs.
    pub idle_sms: f64,
    pub means: Means,
    /// Whether a moment counts for only one of a GPU and its MIG devices.
    pub sums_one_level: bool,
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            keys: Vec::new(),
            conditions: Vec::new(),
            since: None,
            until: None,
            horizon: None,
            needs_time: false,
            idle_sms: IDLE_SMS,
            means: Means::All,
            sums_one_level: false,
        }
    }
}

impl Selection {
    /// `values` are those of `keys`. A shared GPU has several between commas, and any of them will do.
    pub(super) fn chooses<'a>(&self, values: impl Iterator<Item = &'a str>) -> bool {
        self.keys.iter().zip(values).all(|(key, own)| {
            let wanted = self.conditions.iter().filter(|(other, _)| other == key);
            let matches =
                wanted.map(|(_, value)| own == value || own.split(',').any(|part| part == value));
            matches.max().unwrap_or(true)
        })
    }
}
