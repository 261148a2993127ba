//! `--arch`: the compiler targets of the chosen GPUs, as a build tool takes them.

use std::collections::BTreeSet;

use gputools_core::card::Capability;
use gputools_core::cli::Common;
use gputools_core::{Error, Result};
use gputools_gpu::{self as gpu, Faults, Needs};

#[derive(Clone, Copy)]
pub enum Style {
    Nvcc,
    Cmake,
    Torch,
}

pub const STYLES: [(&str, Style); 3] = [
    ("nvcc", Style::Nvcc),
    ("cmake", Style::Cmake),
    ("torch", Style::Torch),
];

/// `--targets`
#[derive(Clone, Copy, Default)]
pub enum Kind {
    #[default]
    Plain,
    Specific,
    Family,
}

pub const KINDS: [(&str, Kind); 3] = [
    ("plain", Kind::Plain),
    ("specific", Kind::Specific),
    ("family", Kind::Family),
];

impl Kind {
    /// Where there is no family, the specific target has the special instructions.
    fn suffix(self, capability: Capability) -> &'static str {
        match self {
            Self::Family if capability.family_target().is_some() => "f",
            Self::Family | Self::Specific if capability.specific_target().is_some() => "a",
            _ => "",
        }
    }
}

impl Style {
    /// One target in this style. With `ptx`, plain PTX is added, because the PTX of an `a` or `f`
    /// target would not run on a later generation.
    fn spell(self, capability: Capability, suffix: &str, ptx: bool) -> String {
        let digits = capability.digits();
        let target = match self {
            Self::Nvcc => {
                format!("-gencode arch=compute_{digits}{suffix},code=sm_{digits}{suffix}")
            }
            Self::Cmake => format!("{digits}{suffix}"),
            Self::Torch => format!("{capability}{suffix}"),
        };
        match (self, suffix) {
            _ if !ptx => target,
            (Self::Nvcc, _) => {
                format!("{target} -gencode arch=compute_{digits},code=compute_{digits}")
            }
            // To CMake, a bare number means both machine code and PTX.
            (Self::Cmake, "") => target,
            (Self::Cmake, _) => format!("{target};{digits}-virtual"),
            (Self::Torch, "") => format!("{target}+PTX"),
            (Self::Torch, _) => format!("{target};{capability}+PTX"),
        }
    }
}

/// All or nothing: a build must not go on with a GPU's target left out.
pub fn line(style: Style, kind: Kind, ptx: bool, common: &Common) -> Result<String> {
    let mut faults = Faults::default();
    let gpus = gpu::select(&common.gpus, Needs::default(), common.timeout, &mut faults)?;
    let found = faults.on_each(&gpus, common.timeout, |gpu| {
        let capability = gpu.capability()?;
        capability.ok_or_else(|| Error::unavailable("it has no compute capability"))
    });
    faults.refuse()?;
    let sorted: BTreeSet<Capability> = found.into_iter().map(|(_, found)| found).collect();
    let spell =
        |one: &Capability| style.spell(*one, kind.suffix(*one), ptx && sorted.last() == Some(one));
    let separator = match style {
        Style::Nvcc => " ",
        _ => ";",
    };
    Ok(sorted.iter().map(spell).collect::<Vec<_>>().join(separator))
}
