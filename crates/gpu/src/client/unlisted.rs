//! Memory that belongs to no listed process. Containers hide each other's processes, but not their memory.

use gputools_core::Result;
use gputools_core::units::Bytes;

use super::{Client, Lister};
use crate::gpu::Gpu;

/// The driver itself may use this much.
const HARMLESS: Bytes = Bytes(512 << 20);

/// The memory that no listed process accounts for, if it shows that a hidden process holds the GPU.
/// `listed` is a recent list, which may lack some processes.
pub fn hidden_holders_memory(gpu: &Gpu, listed: &[Client]) -> Result<Option<Bytes>> {
    let Some(first) = telling_excess(gpu, listed)? else {
        return Ok(None);
    };
    // A process may have started, grown or ended between the list and the reading.
    let Some(all) = Lister::new(gpu).all()? else {
        return Ok(None);
    };
    Ok(telling_excess(gpu, &all)?.min(Some(first)))
}

fn telling_excess(gpu: &Gpu, listed: &[Client]) -> Result<Option<Bytes>> {
    let memory = gpu.memory()?;
    let less = |rest: u64, client: &Client| Some(rest.saturating_sub(client.memory?.0));
    let excess = memory
        .used
        .and_then(|used| listed.iter().try_fold(used.0, less));
    let Some(excess) = excess.map(Bytes).filter(|&excess| excess > HARMLESS) else {
        return Ok(None);
    };
    let is_over_half = memory.total.is_some_and(|total| excess.0 > total.0 / 2);
    Ok((is_over_half || gpu.utilization()? > Some(0.5)).then_some(excess))
}
