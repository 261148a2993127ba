//! What each GPU offers to a new command, and which GPUs the command gets.

use std::cmp::Reverse;
use std::time::Duration;

use gputools_core::card::{GpuList, Label, Memory};
use gputools_core::units::Bytes;
use gputools_core::{Error, Result};
use gputools_gpu::client::{Client, Kind, Lister, hidden_holders_memory};
use gputools_gpu::{self as gpu, Attribute, Faults, Gpu};

use super::claim::{self, Claim, Terms};
use super::memory::free_memory;

/// What a command asks for.
#[derive(Clone, Copy)]
pub struct Wish {
    pub count: usize,
    pub memory: Option<Bytes>,
    pub shared: bool,
}

/// The state of one GPU, as far as it matters to a [`Wish`].
pub struct Offer {
    pub gpu: Gpu,
    pub uuid: String,
    pub holders: usize,
    /// Whether it has a holder that the driver does not list. `holders` is then only the least number.
    pub has_hidden_holder: bool,
    /// How many holders it can have.
    pub room: usize,
    pub memory: Memory,
    /// The utilization in percent. It is read only if the GPU has holders and may be shared.
    busy: Option<u32>,
    /// The GPU's clients. They are listed before `memory` is read, so that a job that grows in between
    /// is not undercounted.
    clients: Vec<Client>,
}

/// NVML has no figures for a GPU that shares the host's memory, such as the DGX Spark's. What is free is then the host's.
fn memory_of(gpu: &Gpu, wish: Wish) -> Result<Memory> {
    let memory = gpu.memory()?;
    if wish.memory.is_none()
        || memory.free.is_some()
        || !gpu.is_usable()
        || gpu.attribute(Attribute::Integrated)? != Some(1)
    {
        return Ok(memory);
    }
    let total = gpu.cuda_memory()?;
    let free = free_memory().map(|free| total.map_or(free, |total| free.min(total)));
    Ok(Memory {
        total,
        free,
        ..memory
    })
}

impl Offer {
    pub fn of(gpu: Gpu, wish: Wish) -> Result<Self> {
        let uuid = gpu
            .uuid()
            .ok_or_else(|| Error::unavailable("it has no UUID to name it by"))?;
        let most_holders = match gpu.is_usable() {
            true => gpu.most_holders()?,
            false => None,
        };
        let clients = match most_holders {
            _ if !gpu.is_usable() => Some(Vec::new()),
            None => Lister::new(&gpu).holders()?,
            Some(_) => Lister::new(&gpu).all()?,
        };
        let clients = clients
            .ok_or_else(|| Error::unavailable("the driver does not tell whether it is free"))?;
        // In exclusive mode, even an idle MPS server keeps out all but its own clients.
        let is_locked = clients.iter().any(|client| client.kind == Kind::MpsServer);
        let has_hidden_holder = gpu.is_usable() && hidden_holders_memory(&gpu, &clients)?.is_some();
        let listed = clients.iter().filter(|client| client.is_holder()).count();
        let holders = listed.max((is_locked || has_hidden_holder).into());
        // A process can use only one MIG device.
        let is_usable =
            gpu.is_usable() && (wish.count == 1 || matches!(gpu.label(), Label::Whole(_)));
        let busy = (wish.shared && holders > 0)
            .then(|| gpu.utilization())
            .transpose()?;
        let room = most_holders.unwrap_or(usize::MAX);
        Ok(Self {
            uuid: uuid.to_string(),
            room: if is_usable { room } else { 0 },
            memory: memory_of(&gpu, wish)?,
            busy: busy.unwrap_or(Some(0.0)).map(|busy| (busy * 100.0) as u32),
            holders,
            has_hidden_holder,
            clients,
            gpu,
        })
    }

    /// Whether over 1 GiB is in use, as by a desktop. Of the free GPUs, such a one is the last choice.
    pub fn has_memory_in_use(&self) -> bool {
        self.memory.used > Some(Bytes(1 << 30))
    }

    /// The free memory less what `claims` have not allocated yet. `None` if they exceed it, or it is not known.
    fn unclaimed_memory(&self, claims: &[Terms]) -> Option<Bytes> {
        let claimed = claim::unallocated(claims, &self.clients);
        self.memory.free?.0.checked_sub(claimed.0).map(Bytes)
    }
}

impl Wish {
    /// One GPU that has no other holder.
    pub const ONE: Self = Self {
        count: 1,
        memory: None,
        shared: false,
    };

    fn refusal(&self, found: usize, what: &str) -> Error {
        let memory = self.memory.map(|memory| format!(" with {memory}"));
        let (memory, count) = (memory.unwrap_or_default(), self.count);
        let some = format!("only {found} of the {count} GPUs{memory} that are needed");
        Error::no_memory(match found {
            0 => format!("no GPU{memory} {what}"),
            1 => format!("{some} {what}"),
            _ => format!("{some} {}", what.replacen("is", "are", 1)),
        })
    }

    /// Fails if the wish could not be met even on an empty machine.
    pub fn check_possible(&self, offers: &[Offer]) -> Result<()> {
        // The driver keeps a part of the total for itself.
        let most = |offer: &Offer| offer.memory.allocatable.or(offer.memory.total);
        let could_serve = |offer: &&Offer| offer.room > 0 && most(offer) >= self.memory;
        match offers.iter().filter(could_serve).count() {
            found if found < self.count => Err(self.refusal(found, "is usable here")),
            _ => Ok(()),
        }
    }

    /// Whether the GPU can serve the wish beside these claims. If not, the error gives any reason that gpu-ps would not show.
    fn check_free(&self, offer: &Offer, claims: &[Terms]) -> Result<(), Option<&'static str>> {
        let room = offer.room.min(if self.shared { usize::MAX } else { 1 });
        let is_claimed = claims.len() >= room || claims.iter().any(|claim| claim.is_sole);
        if offer.holders >= room
            || offer.memory.free < self.memory
            || is_claimed && offer.holders > 0
        {
            Err(None)
        } else if is_claimed {
            Err(Some(
                "another gpu-pick has claimed a GPU that gpu-ps shows no holder of",
            ))
        } else if offer.unclaimed_memory(claims) < self.memory {
            Err(Some(
                "other gpu-picks have claimed memory that their commands have not allocated yet",
            ))
        } else {
            Ok(())
        }
    }

    /// Takes the free GPUs in the order of `offers`, and then the least busy.
    pub fn choose(
        &self,
        offers: Vec<Offer>,
        to_claim: bool,
        waits: bool,
    ) -> Result<(Vec<Offer>, Vec<Claim>)> {
        let _turn = to_claim.then(claim::turn);
        let (mut open, mut why) = (Vec::new(), None);
        for offer in offers {
            let claims = claim::of_others(&offer.uuid)?;
            match self.check_free(&offer, &claims) {
                Ok(()) if offer.holders == 0 && claims.is_empty() => open.push((None, offer)),
                Ok(()) => {
                    let new_claims = claims.iter().filter(|claim| claim.is_new()).count();
                    let busy = offer.busy.unwrap_or(u32::MAX);
                    let memory = offer.unclaimed_memory(&claims);
                    let load = (new_claims, busy, claims.len(), Reverse(memory));
                    open.push((Some(load), offer));
                }
                Err(reason) => why = why.or(reason),
            }
        }
        open.sort_by_key(|&(load, _)| load);
        let (mut chosen, mut claims) = (Vec::new(), Vec::new());
        for (_, offer) in open {
            if to_claim {
                let claim = claim::make(&offer.uuid, false, self.memory.unwrap_or_default())?;
                // Of two pickers that did not wait for their turns, at least the later sees the other's claim now.
                let others = claim::of_others(&offer.uuid)?;
                if self.check_free(&offer, &others).is_err() {
                    continue;
                }
                claims.push(claim);
            }
            chosen.push(offer);
            if chosen.len() == self.count {
                return Ok((chosen, claims));
            }
        }
        let why = why.unwrap_or("see gpu-ps");
        let advice = if waits { "" } else { "; to queue, give --wait" };
        Err(self.refusal(chosen.len(), &format!("is free; {why}{advice}")))
    }
}

/// Claims a free GPU for this process alone: one that an ancestor gpu-pick has claimed, or else the
/// first that nobody has.
pub fn take_alone(list: &GpuList, timeout: Duration) -> Result<(Offer, Claim)> {
    let (wish, mut faults) = (Wish::ONE, Faults::default());
    let (gpus, _) = gpu::select_healthy(list, timeout, &mut faults)?;
    let found = faults.on_healthy(&gpus, timeout, move |gpu| Offer::of(gpu, wish));
    faults.settle(!found.is_empty())?;
    let mut offers: Vec<Offer> = found.into_iter().map(|(_, offer)| offer).collect();
    wish.check_possible(&offers)?;
    offers.retain(|offer| offer.room > 0 && offer.holders == 0);
    let is_ours = |claim: &Terms| claim.covers(std::process::id());
    let is_inherited = |offer: &Offer| {
        claim::of_others(&offer.uuid).is_ok_and(|claims| claims.iter().any(is_ours))
    };
    let is_last_choice = |offer: &Offer| list.is_all() && offer.has_memory_in_use();
    offers.sort_by_cached_key(|offer| (!is_inherited(offer), is_last_choice(offer)));
    let _turn = claim::turn();
    for offer in offers {
        let claim = claim::make(&offer.uuid, true, Bytes(0))?;
        let others = claim::of_others(&offer.uuid)?;
        if others.iter().all(|other| is_ours(other) && !other.is_sole) {
            return Ok((offer, claim));
        }
    }
    Err(wish.refusal(
        0,
        "is free; see gpu-ps, or queue for one under gpu-pick --wait",
    ))
}
