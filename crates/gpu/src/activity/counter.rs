//! The readings that come from the GPU's counters, and what each source calls them.

use gputools_core::units::Ratio;

use super::{Extra, Plan, Reading};
use crate::driver::dcgm;
use crate::driver::nvml::gpm;

pub(super) struct Counter {
    /// `None` for `active`, which is always read.
    pub(super) extra: Option<Extra>,
    pub(super) gpm: u32,
    /// Converts GPM's unit to ours, which is also DCGM's.
    pub(super) gpm_scale: f64,
    /// DCGM's field. `None` where watching the field would make an older card multiplex its counters.
    pub(super) dcgm: Option<u16>,
    pub(super) set: fn(&mut Reading, f64),
}

const PERCENT: f64 = 0.01;
const MIB: f64 = 1_048_576.0;

#[rustfmt::skip]
pub(super) const COUNTERS: &[Counter] = &[
    Counter { extra: None, gpm: gpm::SM_ACTIVE, gpm_scale: PERCENT, dcgm: Some(dcgm::SM_ACTIVE), set: |to, mean| to.active = Ratio::new(mean) },
    Counter { extra: Some(Extra::Occupancy), gpm: gpm::OCCUPANCY, gpm_scale: PERCENT, dcgm: Some(dcgm::OCCUPANCY), set: |to, mean| to.occupancy = Ratio::new(mean) },
    Counter { extra: Some(Extra::Tensor), gpm: gpm::TENSOR, gpm_scale: PERCENT, dcgm: Some(dcgm::TENSOR), set: |to, mean| to.tensor = Ratio::new(mean) },
    Counter { extra: Some(Extra::Fp16), gpm: gpm::FP16, gpm_scale: PERCENT, dcgm: None, set: |to, mean| to.fp16 = Ratio::new(mean) },
    Counter { extra: Some(Extra::Fp32), gpm: gpm::FP32, gpm_scale: PERCENT, dcgm: Some(dcgm::FP32), set: |to, mean| to.fp32 = Ratio::new(mean) },
    Counter { extra: Some(Extra::Fp64), gpm: gpm::FP64, gpm_scale: PERCENT, dcgm: None, set: |to, mean| to.fp64 = Ratio::new(mean) },
    Counter { extra: Some(Extra::Dram), gpm: gpm::DRAM, gpm_scale: PERCENT, dcgm: Some(dcgm::DRAM), set: |to, mean| to.dram = Ratio::new(mean) },
    Counter { extra: Some(Extra::Busy), gpm: gpm::BUSY, gpm_scale: PERCENT, dcgm: Some(dcgm::BUSY), set: |to, mean| to.busy = Ratio::new(mean) },
    Counter { extra: Some(Extra::PcieTx), gpm: gpm::PCIE_TX, gpm_scale: MIB, dcgm: Some(dcgm::PCIE_TX), set: |to, mean| to.pcie_tx = Some(mean.round() as u64) },
    Counter { extra: Some(Extra::PcieRx), gpm: gpm::PCIE_RX, gpm_scale: MIB, dcgm: Some(dcgm::PCIE_RX), set: |to, mean| to.pcie_rx = Some(mean.round() as u64) },
];

/// The counters that `plan` asks for, with that of `active` first.
pub(super) fn wanted(plan: &Plan) -> impl Iterator<Item = &'static Counter> {
    let wanted = |counter: &&Counter| counter.extra.is_none_or(|extra| plan.wants(extra));
    COUNTERS.iter().filter(wanted)
}
