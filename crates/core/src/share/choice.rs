//! What each GPU offers to a new command, and which GPUs the command gets.

use std::cmp::Reverse;
use std::time::Duration;

use super::claim::{self, Claim};
use super::reservation;
use crate::client::{Client, Kind, Lister, hidden_holders_memory};
use crate::gpu::{self, Faults, Gpu, GpuList, Label, Memory};
use crate::units::Bytes;
use crate::{Error, Result};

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

impl Offer {
    pub fn of(gpu: Gpu, wish: Wish) -> Result<Self> {
        let uuid = gpu
            .uuid()
            .ok_or_else(|| Error::unavailable("it has no UUID to name it by"))?;
        let most_holders = gpu
            .is_usable()
            .then(|| gpu.most_holders())
            .transpose()?
            .flatten();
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
        let holders = clients
            .iter()
            .filter(|client| client.is_holder())
            .count()
            .max((is_locked || has_hidden_holder).into());
        // A process can use only one MIG device.
        let is_usable =
            gpu.is_usable() && (wish.count == 1 || matches!(gpu.label(), Label::Whole(_)));
        let busy = (wish.shared && holders > 0)
            .then(|| gpu.utilization())
            .transpose()?;
        Ok(Self {
            uuid: uuid.to_string(),
            room: if is_usable {
                most_holders.unwrap_or(usize::MAX)
            } else {
                0
            },
            memory: gpu.memory()?,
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

    /// The free memory less the reservations. `None` if they exceed it, or it is not known.
    fn unreserved_memory(&self) -> Option<Bytes> {
        let reserved = reservation::outstanding(&self.uuid, &self.clients);
        self.memory.free?.0.checked_sub(reserved.0).map(Bytes)
    }
}

impl Wish {
    fn refusal(&self, found: usize, what: &str) -> Error {
        let memory = self
            .memory
            .map(|memory| format!(" with {memory}"))
            .unwrap_or_default();
        Error::no_memory(match found {
            0 => format!("no GPU{memory} {what}"),
            _ => format!(
                "only {found} of the {} GPUs{memory} that are needed {}",
                self.count,
                if found == 1 {
                    what.into()
                } else {
                    what.replacen("is", "are", 1)
                }
            ),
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

    /// The claims on one GPU, or `None` if another picker has been quicker.
    fn claim(&self, offer: &Offer) -> Result<Option<Vec<Claim>>> {
        let Some(slot) = claim::claim(&offer.uuid, self.shared)? else {
            return Ok(None);
        };
        let Some(memory) = self.memory else {
            return Ok(Some(vec![slot]));
        };
        let reserved = reservation::reserve(&offer.uuid, memory)?;
        // A picker that did not wait for its turn may have reserved the same memory.
        let fits = offer.unreserved_memory().is_some();
        Ok(fits.then(|| reserved.into_iter().chain([slot]).collect()))
    }

    /// Takes the free GPUs in the order of `offers`, and then the least busy.
    pub fn choose(
        &self,
        offers: Vec<Offer>,
        to_claim: bool,
        waits: bool,
    ) -> Result<(Vec<Offer>, Vec<Claim>)> {
        let _turn = to_claim.then(claim::turn).transpose()?;
        let (mut open, mut why) = (Vec::new(), "see gpu-ps");
        for offer in offers
            .into_iter()
            .filter(|offer| offer.memory.free >= self.memory)
        {
            let claims = claim::count(&offer.uuid)?;
            let users = offer.holders.max(claims);
            if users >= offer.room.min(if self.shared { usize::MAX } else { 1 }) {
                if offer.holders == 0 && claims > 0 {
                    why = "another gpu-pick has claimed a GPU that gpu-ps shows no holder of";
                }
                continue;
            }
            if users == 0 {
                open.push((None, offer));
                continue;
            }
            let memory = offer.unreserved_memory();
            if memory < self.memory {
                why = "other gpu-picks have claimed memory that their commands have not allocated yet";
                continue;
            }
            let (new_claims, busy) = (
                claim::count_new(&offer.uuid)?,
                offer.busy.unwrap_or(u32::MAX),
            );
            open.push((Some((new_claims, busy, claims, Reverse(memory))), offer));
        }
        open.sort_by_key(|&(load, _)| load);
        let (mut chosen, mut claims) = (Vec::new(), Vec::new());
        for (_, offer) in open {
            let own = if to_claim {
                self.claim(&offer)?
            } else {
                Some(Vec::new())
            };
            if let Some(own) = own {
                claims.extend(own);
                chosen.push(offer);
            }
            if chosen.len() == self.count {
                chosen
                    .iter()
                    .filter(|_| to_claim)
                    .try_for_each(|offer| claim::announce(&offer.uuid))?;
                return Ok((chosen, claims));
            }
        }
        let advice = if waits { "" } else { "; to queue, give --wait" };
        Err(self.refusal(chosen.len(), &format!("is free; {why}{advice}")))
    }
}

/// Claims a free GPU for this process alone: one that an ancestor gpu-pick has claimed, or else the
/// first that nobody has.
pub fn take_alone(list: &GpuList, timeout: Duration) -> Result<(Offer, Vec<Claim>)> {
    let wish = Wish {
        count: 1,
        memory: None,
        shared: false,
    };
    let mut faults = Faults::default();
    let (gpus, _) = gpu::select_healthy(list, timeout, &mut faults)?;
    let found = faults.on_healthy(&gpus, timeout, move |gpu| Offer::of(gpu, wish));
    faults.settle(!found.is_empty())?;
    let offers: Vec<Offer> = found.into_iter().map(|(_, offer)| offer).collect();
    wish.check_possible(&offers)?;
    let free = offers
        .into_iter()
        .filter(|offer| offer.room > 0 && offer.holders == 0);
    let mut free: Vec<_> = free
        .map(|offer| (claim::inherited(&offer.uuid), offer))
        .collect();
    free.sort_by_key(|(inherited, offer)| {
        (
            inherited.is_empty(),
            list.is_all() && offer.has_memory_in_use(),
        )
    });
    let _turn = claim::turn()?;
    for (inherited, offer) in free {
        if let Some(claims) = claim::claim_all(&offer.uuid, &inherited)? {
            return Ok((offer, claims));
        }
    }
    Err(wish.refusal(
        0,
        "is free; see gpu-ps, or queue for one under gpu-pick --wait",
    ))
}
