//! `--arch`: the compiler targets of the chosen GPUs, as a build tool takes them.

use std::collections::BTreeSet;

use gputools_core::cli::Common;
use gputools_core::gpu::{self, Capability, Faults, Needs};
use gputools_core::{Error, Result};

/// How one target is spelt, and what stands between two.
type Style = (fn(Capability) -> String, &'static str);

pub const STYLES: [(&str, Style); 3] = [
    ("nvcc", (gencode, " ")),
    ("cmake", (Capability::digits, ";")),
    ("torch", (|capability| capability.to_string(), ";")),
];

fn gencode(capability: Capability) -> String {
    format!("-gencode arch=compute_{0},code=sm_{0}", capability.digits())
}

/// All or nothing: a build must not go on with a GPU's target left out.
pub fn line((spell, separator): Style, common: &Common) -> Result<String> {
    let mut faults = Faults::default();
    let gpus = gpu::select(&common.gpus, Needs::default(), common.timeout, &mut faults)?;
    let found = faults.on_each(&gpus, common.timeout, |gpu| {
        let capability = gpu.capability()?;
        capability.ok_or_else(|| Error::unavailable("it has no compute capability"))
    });
    faults.refuse()?;
    let sorted: BTreeSet<Capability> = found.into_iter().map(|(_, found)| found).collect();
    Ok(sorted
        .into_iter()
        .map(spell)
        .collect::<Vec<_>>()
        .join(separator))
}
