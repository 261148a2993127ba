//! The ways of sharing a GPU, and what each copy gets in one trial.

use gputools_core::card::Profile;
use gputools_core::units::Bytes;
use gputools_run::EvenShare;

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

#[derive(Clone)]
pub struct Setup {
    pub way: Way,
    pub profile: String,
    pub copies: u32,
    pub sms: u32,
    pub memory: Option<Bytes>,
}

impl Setup {
    /// Copies that each get the same, on a GPU with so many SMs.
    pub fn even(way: Way, copies: u32, all_sms: u32) -> Self {
        let EvenShare { percentage, sms } =
            EvenShare::of(all_sms, if way == Way::Mps { copies } else { 1 });
        let profile = match way {
            Way::Alone => "whole".into(),
            Way::Timeslice => format!("1/{copies}"),
            _ => percentage,
        };
        Self {
            way,
            profile,
            copies,
            sms,
            memory: None,
        }
    }

    pub fn of_profile(profile: &Profile) -> Self {
        Self {
            way: Way::Mig,
            profile: profile.name.clone(),
            copies: profile.instances,
            sms: profile.sms,
            memory: Some(profile.memory),
        }
    }

    /// The start of the names of its output files.
    pub fn file_name(&self) -> String {
        match self.way {
            Way::Mig => format!("mig-{}", self.profile.replace('/', "-")),
            way => format!("{}-{}", way.name(), self.copies),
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
}
