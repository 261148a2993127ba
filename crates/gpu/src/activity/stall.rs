//! Tells a kernel that only waits, as a collective does for a rank that has died, from one that works.
//!
//! Jobs are cancelled on this, so each limit lies close to what waiting has been seen to read. tests/README.md has the figures.

use crate::driver::nvml::gpm::{
    DRAM, FP16, FP32, FP64, INTEGER, NVLINK_RX, NVLINK_TX, SM_ACTIVE, TENSOR,
};

/// The metrics of GPM that a span is judged by.
pub(super) const METRICS: [u32; 9] = [
    SM_ACTIVE, TENSOR, FP16, FP32, FP64, INTEGER, DRAM, NVLINK_RX, NVLINK_TX,
];
/// A kernel that waits runs without a pause. With pauses, kernels come and go, however little each does. In percent.
pub(super) const LEAST_BUSY: f64 = 90.0;

/// The integer pipe's share of the SMs' activity. Polling a flag takes up to 0.033.
const MOST_INTEGER: f64 = 0.04;
/// In percent. An idle card reads 0.0007, and an exchange of small messages 0.01.
const MOST_DRAM: f64 = 0.002;
/// In MiB a second.
const MOST_NVLINK: f64 = 0.1;

/// Whether warps were on the SMs, and computed and moved nothing. `None` if the GPU lacks a metric that would tell.
pub(super) fn is_waiting(value: impl Fn(u32) -> Option<f64>) -> Option<bool> {
    let known = |id| value(id).filter(|value| value.is_finite());
    let arithmetic = [TENSOR, FP16, FP32, FP64]
        .into_iter()
        .map(known)
        .sum::<Option<f64>>()?;
    let (active, integer, dram) = (known(SM_ACTIVE)?, known(INTEGER)?, known(DRAM)?);
    // Many cards have no NVLink.
    let nvlink: f64 = [NVLINK_RX, NVLINK_TX].into_iter().filter_map(known).sum();
    Some(
        active > 0.0
            && arithmetic == 0.0
            && integer <= MOST_INTEGER * active
            && dram <= MOST_DRAM
            && nvlink <= MOST_NVLINK,
    )
}
