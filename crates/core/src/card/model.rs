//! Models of card, and the slices that MIG can cut them into.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::catalogue::{Slice, WITH_MIG, WITHOUT_MIG};
use crate::units::Bytes;

/// A kind of MIG slice.
#[derive(Clone, Debug)]
pub struct Profile {
    /// Such as `1g.10gb`.
    pub name: String,
    /// How many fit the card.
    pub instances: u32,
    pub sms: u32,
    pub memory: Bytes,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub name: String,
    pub sms: u32,
    /// The memory that CUDA can use.
    pub memory: Option<Bytes>,
    /// The MIG profiles, from the smallest up. Empty if the card has no MIG, or they are not known.
    pub profiles: Vec<Profile>,
    /// The names of its other profiles, whose sizes are not known.
    pub unknown_profiles: &'static [&'static str],
}

/// The words of a name in lower case, without the maker.
fn words(name: &str) -> Vec<String> {
    let words = name
        .split([' ', '\u{a0}', '-', '_'])
        .map(str::to_ascii_lowercase);
    words
        .filter(|word| !word.is_empty() && word != "nvidia")
        .collect()
}

impl Model {
    /// The SM count of the whole card that has exactly this name.
    pub fn sms_of(name: &str) -> Option<u32> {
        static COUNTS: LazyLock<HashMap<Vec<String>, u32>> = LazyLock::new(|| {
            let all = Model::find(|_| true);
            all.map(|model| (words(&model.name), model.sms)).collect()
        });
        COUNTS.get(&words(name)).copied()
    }

    /// The SM count of a card's MIG device, by a profile such as `3g.40gb`.
    pub fn sms_of_slice(card: &str, profile: &str) -> Option<u32> {
        // A slice with media engines or graphics has the same SMs.
        let name = profile
            .split(['+', '-'])
            .next()
            .filter(|name| !name.is_empty())?;
        let profiles = Self::named(card)?.profiles;
        Some(
            profiles
                .iter()
                .find(|known| known.name.eq_ignore_ascii_case(name))?
                .sms,
        )
    }

    /// The model with the name that the driver gives a card, or one of its MIG devices.
    pub fn named(name: &str) -> Option<Self> {
        let name = words(name.split(" MIG ").next()?);
        Self::find(|own| *own == name).next()
    }

    /// The models that a user may mean by a few words, such as the three of `h100`. If some of them
    /// have all their profiles known, only those are given.
    pub fn like(name: &str) -> Vec<Self> {
        let wanted = words(name);
        let has_all =
            |own: &Vec<String>| !wanted.is_empty() && wanted.iter().all(|word| own.contains(word));
        let mut models: Vec<_> = Self::find(has_all).collect();
        let is_known =
            |model: &Self| !model.profiles.is_empty() && model.unknown_profiles.is_empty();
        if models.iter().any(is_known) {
            models.retain(is_known);
        }
        models.dedup_by(|a, b| (a.sms, a.memory) == (b.sms, b.memory));
        models
    }

    fn find(fits: impl Fn(&Vec<String>) -> bool) -> impl Iterator<Item = Self> {
        let with_mig = WITH_MIG.iter().flat_map(|&(names, sms, known, unknown)| {
            names.iter().map(move |&name| (name, sms, known, unknown))
        });
        let plain = |&(name, sms)| (name, sms, &[][..], &[][..]);
        let all = with_mig.chain(WITHOUT_MIG.iter().map(plain));
        let found = all.filter(move |(name, ..)| fits(&words(name)));
        found.map(|(name, sms, slices, unknown_profiles)| {
            let profile = |&(name, instances, sms, mib): &Slice| Profile {
                name: name.into(),
                instances,
                sms,
                memory: Bytes(mib << 20),
            };
            let filled =
                |&(_, instances, _, mib): &Slice| Bytes((u64::from(instances) * mib) << 20);
            Self {
                name: if name.starts_with("Tesla") || name.starts_with("Quadro") {
                    name.into()
                } else {
                    format!("NVIDIA {name}")
                },
                sms,
                memory: slices.iter().map(filled).max(),
                profiles: slices.iter().map(profile).collect(),
                unknown_profiles,
            }
        })
    }
}
