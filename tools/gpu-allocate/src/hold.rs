//! Taking the memory: on all GPUs, or on none.

use std::time::{Duration, Instant};

use gputools_core::{Result, Status, os};
use gputools_gpu::{Context, Faults, Gpu, task};

use crate::amount::Amount;
use crate::request::{Holding, Request};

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
        let requests = faults.on_each(gpus, timeout, move |gpu| Request::new(gpu, amount));
        faults.refuse()?;
        let mut requests: Vec<Request> = requests.into_iter().map(|(_, request)| request).collect();
        loop {
            let is_last = deadline.is_some_and(|end| Instant::now() >= end);
            if let Some(hold) = Self::try_once(&mut requests, is_last, timeout, &mut faults) {
                return Ok(hold);
            }
            let may_come =
                faults.are_all(Status::NoMemory) && !requests.iter().any(Request::is_hopeless);
            if !may_come || is_last {
                faults.refuse()?;
            }
            faults = Faults::default();
            let retry = Instant::now() + RETRY;
            os::wait(Some(deadline.map_or(retry, |end| end.min(retry))), &[])?;
        }
    }

    fn try_once(
        requests: &mut [Request],
        is_last: bool,
        timeout: Duration,
        faults: &mut Faults,
    ) -> Option<Self> {
        // The free memory is checked first, without a context. A context would take memory from the job
        // that is running.
        let looks = task::each(requests.to_vec(), timeout, move |request| {
            request.look(is_last)
        });
        let looks = requests.iter().zip(looks);
        let frees: Vec<_> = looks
            .filter_map(|(request, look)| faults.check(request.gpu.label(), look))
            .collect();
        if frees.len() < requests.len() {
            return None;
        }
        let tries = requests.iter().cloned().zip(frees);
        let takes = task::each(tries, timeout, |(mut request, free)| {
            Ok((request.take(free), request))
        });
        let taken = requests
            .iter_mut()
            .zip(takes)
            .filter_map(|(request, answer)| {
                let take = answer.and_then(|(take, after)| {
                    *request = after;
                    take
                });
                faults.check(request.gpu.label(), take)
            });
        let (holdings, contexts) = taken.unzip();
        let hold = Self {
            holdings,
            contexts,
            timeout,
        };
        if hold.holdings.len() < requests.len() {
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
