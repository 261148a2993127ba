//! What the command is to get.

use std::str::FromStr;

use gputools_core::card::{Model, Profile};
use gputools_core::record::{Field, Getter, Unit};
use gputools_core::units::{Bytes, Ratio, parse_count};
use gputools_core::{Error, Result, os};
use gputools_gpu::Gpu;
use gputools_run::{Cap, Daemon};

#[rustfmt::skip]
pub const FIELDS: &[Field<Getter<Limit>>] = &[
    Field::shown("gpu", Unit::Text, "the GPU's number, as in nvidia-smi", |limit| limit.gpu.label().into()),
    Field::shown("sms", Unit::Sms, "the SMs that each process gets", |limit| limit.sms.into()),
    Field::shown("memory", Unit::Bytes, "the memory that each process gets", |limit| limit.cap.memory.into()),
];

/// The SMS operand.
pub enum Amount {
    Count(u32),
    Share(Ratio),
    Profile(String),
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match parse_count(text) {
            Ok(count) => Ok(Self::Count(count)),
            _ if matches!(&*text.to_ascii_lowercase(), "all" | "whole") => {
                "100%".parse().map(Self::Share)
            }
            _ if text.ends_with('%') => text.parse().map(Self::Share),
            _ if text.to_ascii_lowercase().contains("g.") => {
                Ok(Self::Profile(text.to_ascii_lowercase()))
            }
            _ => Err("not a number of SMs, a percentage or a MIG profile".into()),
        }
    }
}

pub struct Limit {
    pub gpu: Gpu,
    pub cap: Cap,
    sms: u32,
    is_profile: bool,
}

fn find_profile(model: Model, name: &str) -> Result<Profile> {
    if let Some(profile) = model.profiles.iter().find(|profile| profile.name == name) {
        return Ok(profile.clone());
    }
    let names = Vec::from_iter(model.profiles.iter().map(|profile| &*profile.name)).join(", ");
    let choice = format!("no profile '{name}'; choose from {names}");
    Err(match model.unknown_profiles {
        unknown if unknown.contains(&name) => Error::unavailable(format!(
            "the size of '{name}' is not known, as the driver does not tell this card's profiles and our list of them is not whole; give a number of SMs and --memory"
        )),
        _ if model.profiles.is_empty() => {
            Error::unavailable("no MIG profile is known for it; give a number of SMs")
        }
        [] => Error::usage(choice),
        _ => Error::usage(choice + ", as this card's profiles are not all known"),
    })
}

impl Limit {
    pub fn new(gpu: Gpu, amount: &Amount, mut memory: Option<Bytes>) -> Result<Self> {
        let all = gpu.sms()?;
        let asked = match amount {
            Amount::Count(count) => *count,
            Amount::Share(share) => (share.get() * f64::from(all) + 1e-6) as u32,
            Amount::Profile(name) => {
                let profile = find_profile(gpu.model()?, name)?;
                memory = memory.or(Some(profile.memory));
                profile.sms
            }
        };
        let least = gpu.least_mps_sms()?;
        if asked < least {
            return Err(Error::usage(format!(
                "that is {asked} of its {all} SMs, and MPS gives no fewer than {least}"
            )));
        }
        if memory.is_some_and(|memory| memory.0 < 1 << 20) {
            return Err(Error::usage("--memory: less than 1 MiB"));
        }
        let total = gpu.memory().ok().and_then(|memory| memory.total);
        if let Some(total) = total.filter(|&total| memory > Some(total)) {
            return Err(Error::usage(format!("--memory: more than its {total}")));
        }
        Ok(Self {
            cap: Cap::new(&gpu, all, asked, memory)?,
            sms: Cap::rounded(asked, all),
            is_profile: matches!(amount, Amount::Profile(_)),
            gpu,
        })
    }

    /// Makes sure that the limit holds, and says where it differs from what was asked.
    pub fn prove(&mut self, daemon: &Daemon) -> Result<()> {
        self.sms = daemon.prove(&self.cap)?;
        let (sms, asked) = (self.sms, self.cap.asked_sms);
        if sms < asked {
            let why = match sms == self.cap.all_sms {
                true => "it has no more",
                false => "MPS rounds down",
            };
            os::warn(format_args!(
                "the command gets {sms} SMs, not {asked}: {why}"
            ));
        }
        if self.is_profile {
            os::warn(
                "memory bandwidth and cache are not limited, so a real MIG slice can be slower",
            );
        }
        Ok(())
    }
}
