//! Memory that belongs to no listed process. Containers hide each other's processes, but not their memory.

use gputools_core::units::Bytes;
use gputools_core::{Result, shows_hidden_holder};

use super::{Client, Lister};
use crate::gpu::Gpu;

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
    let (total, mut fault) = (memory.total.map(|total| total.0 as f64), Ok(()));
    let busy = || gpu.utilization().map_err(|error| fault = Err(error)).ok()?;
    let excess = excess.filter(|&excess| shows_hidden_holder(excess as f64, total, busy));
    fault.map(|()| excess.map(Bytes))
}
