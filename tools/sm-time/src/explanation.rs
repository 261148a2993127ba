//! The bottleneck in words, for `--explain`.

use gputools_core::Key;

use crate::bottleneck::{Cause, Verdict};
use crate::fields::UsageRecord;

fn percent(ratio: f64) -> String {
    format!("{:.0}%", ratio * 100.0)
}

/// The figures with the likely cause, and what is worth trying.
fn judged(line: &UsageRecord, verdict: &Verdict) -> (String, &'static str) {
    let usage = &line.usage;
    let allowed = usage.sm_limit().or(usage.sms).unwrap_or_default();
    let width = usage
        .width()
        .map(|width| format!(", on {width:.1} of {allowed} SMs"));
    let held = usage.account.of(Key::Busy).mean().zip(usage.held());
    let held = held.map(|(busy, held)| {
        format!(
            " (busy is {} of all {:.1} s for which the GPU was held)",
            percent(busy),
            held.as_secs_f64()
        )
    });
    let kernels = format!(
        "Kernels ran for {} of the {:.1} s from the first work to the last{}{}",
        percent(verdict.busy),
        verdict.seconds,
        held.unwrap_or_default(),
        width.unwrap_or_default()
    );
    // Small kernels wait for their launches, and wide ones for their data.
    let are_small = usage
        .width()
        .is_some_and(|width| width < f64::from(allowed) / 4.0);
    let [dram, pipe] =
        [verdict.dram, verdict.pipe].map(|ratio| ratio.map(percent).unwrap_or_default());
    let units = format!(
        "{kernels}, with {dram} of the memory bandwidth and {pipe} of the busiest arithmetic pipe"
    );
    match verdict.cause {
        Cause::Host => (
            format!(
                "{kernels}, so the GPU likely waited for the host, where the command used {:.1} cores",
                line.cpu
            ),
            match are_small {
                true => {
                    "The kernels are small, so first try larger batches or CUDA graphs, and then more workers in the data loader; sm-try measures how many copies could share the card"
                }
                false => {
                    "First try more workers in the data loader, and then pinned memory with copies that do not block; if the data is on the GPU already, try CUDA graphs. sm-try measures how many copies could share the card"
                }
            },
        ),
        Cause::Narrow => (
            format!("{kernels}, so they are likely too small for this card"),
            "Try larger batches, or a smaller part of a card; sm-try measures how many copies fit under MPS",
        ),
        Cause::Memory => (
            format!("{units}, so the bandwidth is likely the limit"),
            "Try smaller data types, fused kernels or larger batches",
        ),
        Cause::Compute => (
            format!("{units}, so arithmetic is likely the limit"),
            "The card is well used; lower precision or a faster card may help",
        ),
        Cause::Mixed => (
            format!("{units}, so likely no single unit is the limit"),
            "A profiler such as Nsight Systems shows which kernels take the time",
        ),
    }
}

pub fn explain(line: &UsageRecord) -> Option<String> {
    let usage = &line.usage;
    let (finding, advice) = match usage.verdict() {
        Some(verdict) => judged(line, &verdict),
        None if usage.others() > Some(0) => (
            "The cause cannot be told, as the figures include the work of other processes".into(),
            "Run the command on a free GPU, as under gpu-pick",
        ),
        None if usage.lack.is_some() && !usage.work.is_brief() => (
            "The cause cannot be told, as this card has no counters for what its kernels do".into(),
            "sm-try --time measures how many copies could share it",
        ),
        None => (
            "The cause cannot be told, as too little work was measured".into(),
            "Let the command work on the GPU for three readings or more",
        ),
    };
    let throttle = usage
        .work
        .throttle
        .map(|reasons| format!(" The clock was held down at times, by {reasons}."));
    Some(format!(
        "GPU {}: {finding}.{} {advice}.",
        usage.gpu.as_ref()?.label(),
        throttle.unwrap_or_default()
    ))
}
