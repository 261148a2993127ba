//! Compute capabilities, and what is known about each. Nothing is guessed about a capability that is not in the table.

use std::fmt;

use Targets::{Family, Plain, Specific};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Capability {
    major: u32,
    minor: u32,
}

/// The compiler targets that an architecture has besides `sm_XX`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Targets {
    Plain,
    /// `sm_XXa`
    Specific,
    /// `sm_XXa` and `sm_XXf`
    Family,
}

struct Architecture {
    capability: Capability,
    name: Option<&'static str>,
    cores_per_sm: Option<u32>,
    targets: Targets,
    first_toolkit: &'static str,
    /// The last CUDA toolkit that compiles for it; `None` if the newest still does.
    last_toolkit: Option<&'static str>,
}

const fn row(
    major: u32,
    minor: u32,
    name: Option<&'static str>,
    cores_per_sm: Option<u32>,
    targets: Targets,
    first_toolkit: &'static str,
    last_toolkit: Option<&'static str>,
) -> Architecture {
    Architecture {
        capability: Capability { major, minor },
        name,
        cores_per_sm,
        targets,
        first_toolkit,
        last_toolkit,
    }
}

/// Names and cores are from NVIDIA's cuda-samples, targets from ptxas 12.8 to
/// 13.5, and toolkits from CUDA.jl.
#[rustfmt::skip]
const TABLE: &[Architecture] = &[
    row(3, 0, Some("Kepler"), Some(192), Plain, "4.2", Some("10.2")),
    row(3, 2, Some("Kepler"), Some(192), Plain, "6.0", Some("10.2")),
    row(3, 5, Some("Kepler"), Some(192), Plain, "5.0", Some("11.8")),
    row(3, 7, Some("Kepler"), Some(192), Plain, "6.5", Some("11.8")),
    row(5, 0, Some("Maxwell"), Some(128), Plain, "6.0", Some("12.9")),
    row(5, 2, Some("Maxwell"), Some(128), Plain, "7.0", Some("12.9")),
    row(5, 3, Some("Maxwell"), Some(128), Plain, "7.5", Some("12.9")),
    row(6, 0, Some("Pascal"), Some(64), Plain, "8.0", Some("12.9")),
    row(6, 1, Some("Pascal"), Some(128), Plain, "8.0", Some("12.9")),
    row(6, 2, Some("Pascal"), Some(128), Plain, "8.0", Some("12.9")),
    row(7, 0, Some("Volta"), Some(64), Plain, "9.0", Some("12.9")),
    row(7, 2, Some("Volta"), Some(64), Plain, "9.2", Some("12.9")),
    row(7, 5, Some("Turing"), Some(64), Plain, "10.0", None),
    row(8, 0, Some("Ampere"), Some(64), Plain, "11.0", None),
    row(8, 6, Some("Ampere"), Some(128), Plain, "11.1", None),
    row(8, 7, Some("Ampere"), Some(128), Plain, "11.4", None),
    row(8, 8, None, None, Plain, "13.0", None),
    row(8, 9, Some("Ada"), Some(128), Plain, "11.8", None),
    row(9, 0, Some("Hopper"), Some(128), Specific, "11.8", None),
    row(10, 0, Some("Blackwell"), Some(128), Family, "12.8", None),
    row(10, 1, Some("Blackwell"), Some(128), Family, "12.8", Some("12.9")),
    row(10, 3, Some("Blackwell"), Some(128), Family, "12.9", None),
    row(10, 7, Some("Rubin"), Some(128), Family, "13.4", None),
    row(11, 0, Some("Blackwell"), Some(128), Family, "13.0", None),
    row(12, 0, Some("Blackwell"), Some(128), Family, "12.8", None),
    row(12, 1, Some("Blackwell"), Some(128), Family, "12.9", None),
];

impl Capability {
    pub fn major(self) -> u32 {
        self.major
    }

    pub fn new(major: u32, minor: u32) -> Option<Self> {
        (major > 0).then_some(Self { major, minor })
    }

    fn row(self) -> Option<&'static Architecture> {
        TABLE.iter().find(|row| row.capability == self)
    }

    /// The `XX` of `sm_XX`.
    pub fn digits(self) -> String {
        format!("{}{}", self.major, self.minor)
    }

    pub fn architecture(self) -> Option<&'static str> {
        self.row()?.name
    }

    /// FP32 cores.
    pub fn cores_per_sm(self) -> Option<u32> {
        self.row()?.cores_per_sm
    }

    /// `sm_90a`, for code that runs on this capability alone.
    pub fn specific_target(self) -> Option<String> {
        (self.row()?.targets != Plain).then(|| format!("sm_{}a", self.digits()))
    }

    /// `sm_100f`, for code that runs on this capability's family.
    pub fn family_target(self) -> Option<String> {
        (self.row()?.targets == Family).then(|| format!("sm_{}f", self.digits()))
    }

    /// The first CUDA toolkit that compiles for it, and the last one or `current`.
    pub fn toolkits(self) -> Option<(&'static str, &'static str)> {
        let row = self.row()?;
        Some((row.first_toolkit, row.last_toolkit.unwrap_or("current")))
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
