//! The memory that pickers have asked for, and that their commands may not have allocated yet.
//!
//! A reservation is one more socket beside a claim's slot, with its figures in its name. Release 0.2.0 knows only the slots.

use super::claim::{self, Claim};
use crate::Result;
use crate::client::Client;
use crate::os::tree;
use crate::units::Bytes;

fn name(uuid: &str) -> String {
    format!("{uuid}/memory")
}

/// Names a process. Its start keeps it apart from one with the same pid in another container.
fn owner(pid: u32) -> String {
    format!("{pid}.{}", tree::stat(pid).map_or(0, |stat| stat.start))
}

/// Reserves `memory` for the descendants of this process.
pub fn reserve(uuid: &str, memory: Bytes) -> Result<Option<Claim>> {
    let owner = owner(std::process::id());
    claim::take(&name(uuid), format_args!("{owner}/{}", memory.0))
}

/// The sum of a GPU's reservations, each less the memory that its owner's descendants have among `clients`.
pub fn outstanding(uuid: &str, clients: &[Client]) -> Bytes {
    let unused = |(_, slot): (String, String)| {
        let (reserver, bytes) = slot.split_once('/')?;
        let own = clients.iter().filter(|client| {
            let mut lineage = client.process.iter().flat_map(|process| process.lineage());
            lineage.any(|pid| owner(pid) == reserver)
        });
        let held = own
            .filter_map(|client| client.memory)
            .map(|memory| memory.0);
        Some(held.fold(bytes.parse().ok()?, u64::saturating_sub))
    };
    let all = claim::listed(&name(uuid)).into_iter().filter_map(unused);
    Bytes(all.fold(0, u64::saturating_add))
}
