//! Models of card, and the slices that MIG can cut them into.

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
    /// What CUDA can use of it.
    pub memory: Option<Bytes>,
    /// The smallest first. Empty if it has no MIG, or they are not known.
    pub profiles: Vec<Profile>,
}

/// A profile's name, instances, SMs and MiB.
type Row = (&'static str, u32, u32, u64);

/// Names, SMs and profiles, from published output of `nvidia-smi mig -lgip`. The memory
/// differs by up to 1.5 GiB between drivers, and the B200's larger profiles are not known.
#[rustfmt::skip]
const MODELS: &[(&[&str], u32, &[Row])] = &[
    (&["A100-SXM4-40GB", "A100-PCIE-40GB"], 108, &[("1g.5gb", 7, 14, 4864), ("1g.10gb", 4, 14, 9984), ("2g.10gb", 3, 28, 9984), ("3g.20gb", 2, 42, 20096), ("4g.20gb", 1, 56, 20096), ("7g.40gb", 1, 98, 40320)]),
    (&["A100-SXM4-80GB", "A100 80GB PCIe"], 108, &[("1g.10gb", 7, 14, 9728), ("1g.20gb", 4, 14, 19968), ("2g.20gb", 3, 28, 19968), ("3g.40gb", 2, 42, 40192), ("4g.40gb", 1, 56, 40192), ("7g.80gb", 1, 98, 80896)]),
    (&["A30"], 56, &[("1g.6gb", 4, 14, 5952), ("2g.12gb", 2, 28, 11968), ("4g.24gb", 1, 56, 24000)]),
    (&["H100 PCIe"], 114, &[("1g.10gb", 7, 14, 9984), ("1g.20gb", 4, 14, 20096), ("2g.20gb", 3, 30, 20096), ("3g.40gb", 2, 46, 40448), ("4g.40gb", 1, 62, 40448), ("7g.80gb", 1, 114, 81152)]),
    (&["H100 NVL"], 132, &[("1g.12gb", 7, 16, 11008), ("1g.24gb", 4, 26, 22144), ("2g.24gb", 3, 32, 22144), ("3g.47gb", 2, 60, 47488), ("4g.47gb", 1, 64, 47488), ("7g.94gb", 1, 132, 95360)]),
    (&["H100 80GB HBM3"], 132, &[("1g.10gb", 7, 16, 9984), ("1g.20gb", 4, 26, 20096), ("2g.20gb", 3, 32, 20096), ("3g.40gb", 2, 60, 40448), ("4g.40gb", 1, 64, 40448), ("7g.80gb", 1, 132, 81152)]),
    (&["GH200 480GB"], 132, &[("1g.12gb", 7, 16, 11264), ("1g.24gb", 4, 26, 23552), ("2g.24gb", 3, 32, 23552), ("3g.48gb", 2, 60, 47616), ("4g.48gb", 1, 64, 47616), ("7g.96gb", 1, 132, 95232)]),
    (&["H200"], 132, &[("1g.18gb", 7, 16, 16384), ("1g.35gb", 4, 26, 33024), ("2g.35gb", 3, 32, 33280), ("3g.71gb", 2, 60, 71168), ("4g.71gb", 1, 64, 71168), ("7g.141gb", 1, 132, 143360)]),
    (&["B200"], 148, &[("1g.23gb", 7, 18, 20992), ("1g.45gb", 4, 30, 45312), ("2g.45gb", 3, 36, 45312)]),
    (&["RTX PRO 6000 Blackwell Server Edition"], 188, &[("1g.24gb", 4, 46, 24192), ("2g.48gb", 2, 94, 48512), ("4g.96gb", 1, 188, 97280)]),
];

/// In lower case, without the maker.
fn words(name: &str) -> Vec<String> {
    let words = name.split([' ', '-', '_']).map(str::to_ascii_lowercase);
    words
        .filter(|word| !word.is_empty() && word != "nvidia")
        .collect()
}

impl Model {
    /// By the name that the driver gives it, or one of its MIG devices.
    pub fn named(name: &str) -> Option<Self> {
        let name = words(name.split(" MIG ").next()?);
        Self::find(|own| *own == name).next()
    }

    /// Those that a user may mean, such as the three of `h100`.
    pub fn like(name: &str) -> Vec<Self> {
        let wanted = words(name);
        let has_all =
            |own: &Vec<String>| !wanted.is_empty() && wanted.iter().all(|word| own.contains(word));
        Self::find(has_all).collect()
    }

    fn find(fits: impl Fn(&Vec<String>) -> bool) -> impl Iterator<Item = Self> {
        MODELS.iter().filter_map(move |&(names, sms, rows)| {
            let name = names.iter().find(|name| fits(&words(name)))?;
            let profile = |&(name, instances, sms, mib): &Row| Profile {
                name: name.into(),
                instances,
                sms,
                memory: Bytes(mib << 20),
            };
            let filled = rows
                .iter()
                .map(|&(_, instances, _, mib)| Bytes((u64::from(instances) * mib) << 20));
            Some(Self {
                name: format!("NVIDIA {name}"),
                sms,
                memory: filled.max(),
                profiles: rows.iter().map(profile).collect(),
            })
        })
    }
}
