//! Taking the memory: on all GPUs, or on none.

use std::time::{Duration, Instant};

use gputools_core::gpu::{Context, Faults, Gpu};
use gputools_core::{Result, Status, os, task};

use crate::amount::Amount;
use crate::claim::{Claim, Holding};

const RETRY: Duration = Duration::from_millis(500);

pub struct Hold {
    pub holdings: Vec<Holding>,
    contexts: Vec<Context>,
    timeout: Duration,
}

impl Hold {
    /// Holds nothing between two tries, so that two waiting runs cannot starve each other.
    pub fn take(gpus: &[Gpu], amount: Amount, wait: Duration, timeout: Duration) -> Result<Self> {
        let deadline = Instant::now().checked_add(wait);
        let mut faults = Faults::default();
        let claims = faults.on_each(gpus, timeout, move |gpu| Claim::new(gpu, amount));
        faults.refuse()?;
        let mut claims: Vec<Claim> = claims.into_iter().map(|(_, claim)| claim).collect();
        loop {
            let is_last = deadline.is_some_and(|end| Instant::now() >= end);
            if let Some(hold) = Self::try_once(&mut claims, is_last, timeout, &mut faults) {
                return Ok(hold);
            }
            let may_come =
                faults.are_all(Status::NoMemory) && !claims.iter().any(Claim::is_hopeless);
            if !may_come || is_last {
                faults.refuse()?;
            }
            faults = Faults::default();
            let retry = Instant::now() + RETRY;
            os::wait(Some(deadline.map_or(retry, |end| end.min(retry))), &[])?;
        }
    }

    fn try_once(
        claims: &mut [Claim],
        is_last: bool,
        timeout: Duration,
        faults: &mut Faults,
    ) -> Option<Self> {
        // Looking first costs no context, which would crowd the job that has the memory.
        let looks = task::each(claims.to_vec(), timeout, move |claim| claim.look(is_last));
        let looks = claims.iter().zip(looks);
        let frees: Vec<_> = looks
            .filter_map(|(claim, look)| faults.check(claim.gpu.label(), look))
            .collect();
        if frees.len() < claims.len() {
            return None;
        }
        let tries = claims.iter().cloned().zip(frees);
        let takes = task::each(tries, timeout, |(mut claim, free)| {
            Ok((claim.take(free), claim))
        });
        let taken = claims.iter_mut().zip(takes).filter_map(|(claim, answer)| {
            let take = answer.and_then(|(take, after)| {
                *claim = after;
                take
            });
            faults.check(claim.gpu.label(), take)
        });
        let (holdings, contexts) = taken.unzip();
        let hold = Self {
            holdings,
            contexts,
            timeout,
        };
        if hold.holdings.len() < claims.len() {
            hold.release(faults);
            return None;
        }
        Some(hold)
    }

    pub fn release(self, faults: &mut Faults) {
        let results = task::each(self.contexts, self.timeout, |context| {
            drop(context);
            Ok(())
        });
        for (holding, result) in self.holdings.iter().zip(results) {
            faults.check(holding.gpu.label(), result);
        }
    }
}
