//! The ways of sharing a GPU, and what each job gets in one trial.

use gputools_core::card::Profile;
use gputools_core::units::Bytes;
use gputools_run::{MPS_PRIORITY, MPS_SM_LIMIT, MpsShare, Variables};

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Alone,
    Timeslice,
    Mps,
    MpsOpen,
    /// An imitation, under MPS.
    Mig,
}

impl Way {
    pub const SHARED: [Self; 4] = [Self::Timeslice, Self::Mps, Self::MpsOpen, Self::Mig];
    pub const USUAL: [Self; 3] = [Self::Timeslice, Self::Mps, Self::MpsOpen];
    /// From the way that protects the command least.
    pub const BESIDE: [Self; 3] = [Self::Timeslice, Self::MpsOpen, Self::Mps];

    pub fn name(self) -> &'static str {
        match self {
            Self::Alone => "alone",
            Self::Timeslice => "timeslice",
            Self::Mps => "mps",
            Self::MpsOpen => "mps-open",
            Self::Mig => "mig",
        }
    }

    pub fn needs_mps(self) -> bool {
        !matches!(self, Self::Alone | Self::Timeslice)
    }
}

/// How many SMs a GPU has, and the fewest that MPS gives.
#[derive(Clone, Copy)]
pub struct Sms {
    pub all: u32,
    pub least: u32,
}

#[derive(Clone)]
pub struct Setup {
    pub way: Way,
    pub profile: String,
    /// The copies of the command, and what each gets.
    pub copies: u32,
    pub sms: u32,
    pub memory: Option<Bytes>,
    /// What the neighbour gets, if there is one.
    pub neighbour: Option<MpsShare>,
}

impl Setup {
    /// Copies that each get the same.
    pub fn even(way: Way, copies: u32, sms: Sms) -> Self {
        let share = MpsShare::even(if way == Way::Mps { copies } else { 1 }, sms.all, sms.least);
        let profile = match way {
            Way::Alone => "whole".into(),
            Way::Timeslice => format!("1/{copies}"),
            _ => format!("{}%", share.percent),
        };
        Self {
            way,
            profile,
            copies,
            sms: share.sms,
            memory: None,
            neighbour: None,
        }
    }

    /// The command with no cap, beside a neighbour that gets a percentage of the SMs.
    pub fn beside(way: Way, percent: u32, sms: Sms) -> Self {
        Self {
            profile: format!("{percent}%"),
            neighbour: Some(MpsShare::new(percent, sms.all, sms.least)),
            ..Self::even(way, 1, sms)
        }
    }

    pub fn of_profile(profile: &Profile) -> Self {
        Self {
            way: Way::Mig,
            profile: profile.name.clone(),
            copies: profile.instances,
            sms: profile.sms,
            memory: Some(profile.memory),
            neighbour: None,
        }
    }

    /// The start of the names of its output files.
    pub fn file_name(&self) -> String {
        match (self.way, self.neighbour) {
            (Way::Mig, _) => format!("mig-{}", self.profile.replace('/', "-")),
            (way, Some(share)) => format!("{}-{}", way.name(), share.percent),
            (way, None) => format!("{}-{}", way.name(), self.copies),
        }
    }

    /// Such as `4 copies` or `7 copies on 1g.10gb`.
    pub fn count(&self) -> String {
        let noun = if self.copies == 1 { "copy" } else { "copies" };
        match self.way {
            Way::Mig => format!("{} {noun} on {}", self.copies, self.profile),
            _ => format!("{} {noun}", self.copies),
        }
    }

    /// What messages call its trial.
    pub fn title(&self) -> String {
        match (self.way, self.neighbour) {
            (Way::Mps, Some(_)) => format!(
                "mps with the neighbour at low priority on {} of the SMs",
                self.profile
            ),
            (way, Some(_)) => way.name().into(),
            (way, None) => format!("{}, {}", way.name(), self.count()),
        }
    }

    /// The variables that set the neighbour apart from the command, as a user would write them.
    pub fn neighbours_variables(&self) -> Variables {
        let share = self.neighbour.filter(|_| self.way == Way::Mps);
        let limit = share
            .filter(|share| share.percent < 100)
            .map(|share| (MPS_SM_LIMIT, share.percent.to_string().into()));
        share
            .map(|_| (MPS_PRIORITY, "1".into()))
            .into_iter()
            .chain(limit)
            .collect()
    }
}
