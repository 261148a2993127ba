//! The readings that come from the GPU's counters, and what each source calls them.

use gputools_core::Key;

use super::plan::Plan;
use crate::driver::dcgm;
use crate::driver::nvml::gpm;

pub(super) struct Counter {
    pub(super) key: Key,
    pub(super) gpm: u32,
    /// Converts GPM's unit to ours, which is also DCGM's.
    pub(super) gpm_scale: f64,
    /// DCGM's field. `None` where watching the field would make an older card multiplex its counters.
    pub(super) dcgm: Option<u16>,
}

const PERCENT: f64 = 0.01;
const MIB: f64 = 1_048_576.0;

#[rustfmt::skip]
pub(super) const COUNTERS: &[Counter] = &[
    Counter { key: Key::Active, gpm: gpm::SM_ACTIVE, gpm_scale: PERCENT, dcgm: Some(dcgm::SM_ACTIVE) },
    Counter { key: Key::Occupancy, gpm: gpm::OCCUPANCY, gpm_scale: PERCENT, dcgm: Some(dcgm::OCCUPANCY) },
    Counter { key: Key::Tensor, gpm: gpm::TENSOR, gpm_scale: PERCENT, dcgm: Some(dcgm::TENSOR) },
    Counter { key: Key::Fp16, gpm: gpm::FP16, gpm_scale: PERCENT, dcgm: None },
    Counter { key: Key::Fp32, gpm: gpm::FP32, gpm_scale: PERCENT, dcgm: Some(dcgm::FP32) },
    Counter { key: Key::Fp64, gpm: gpm::FP64, gpm_scale: PERCENT, dcgm: None },
    Counter { key: Key::Dram, gpm: gpm::DRAM, gpm_scale: PERCENT, dcgm: Some(dcgm::DRAM) },
    Counter { key: Key::Busy, gpm: gpm::BUSY, gpm_scale: PERCENT, dcgm: Some(dcgm::BUSY) },
    Counter { key: Key::PcieTx, gpm: gpm::PCIE_TX, gpm_scale: MIB, dcgm: Some(dcgm::PCIE_TX) },
    Counter { key: Key::PcieRx, gpm: gpm::PCIE_RX, gpm_scale: MIB, dcgm: Some(dcgm::PCIE_RX) },
];

/// The counters that `plan` asks for, with that of `active` first.
pub(super) fn wanted(plan: &Plan) -> impl Iterator<Item = &'static Counter> {
    COUNTERS.iter().filter(|counter| plan.wants(counter.key))
}
