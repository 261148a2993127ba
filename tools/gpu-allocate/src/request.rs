//! Taking memory on one GPU.

use std::sync::Once;
use std::time::{Duration, Instant};

use gputools_core::units::Bytes;
use gputools_core::{Error, Result, Status, os};
use gputools_gpu::{Attribute, Context, Gpu};

use crate::amount::Amount;

/// One allocation of hundreds of gigabytes can time out in the driver.
const CHUNK: u64 = 1 << 30;
/// The driver rounds every allocation up to this.
const PAGE: u64 = 2 << 20;

/// More than a context takes on any GPU.
const MOST_OVERHEAD: u64 = 2 << 30;
/// The time between tries, once tries keep failing and no more memory has come free.
const DOUBT_AFTER: Duration = Duration::from_secs(10);

/// What is held on one GPU.
#[derive(Clone)]
pub struct Holding {
    pub gpu: Gpu,
    pub bytes: Bytes,
    pub overhead: Option<Bytes>,
    pub free: Bytes,
}

#[derive(Clone)]
pub struct Request {
    pub gpu: Gpu,
    want: Want,
    /// What is free when the GPU is empty.
    most: Bytes,
    refused: Option<Refusal>,
}

/// A try that failed although enough memory had been free. Either there was no room for the context, or
/// another process was quicker.
#[derive(Clone)]
struct Refusal {
    free: Bytes,
    error: Error,
    when: Instant,
    /// The try before it ended in just the same way.
    repeated: bool,
}

impl Request {
    /// Refuses what the GPU could not give even when empty: no wait would help.
    pub fn new(gpu: Gpu, amount: Amount) -> Result<Self> {
        let memory = gpu.memory()?;
        let total = memory
            .total
            .map_or_else(|| gpu.cuda_memory(), |total| Ok(Some(total)))?;
        let total = total.ok_or_else(|| Error::unavailable("its memory size is not known"))?;
        let want = match amount {
            Amount::Exactly(bytes) => Want::Exactly(bytes),
            Amount::Share(share) => {
                Want::Exactly(Bytes(1.max((total.0 as f64 * share.get()) as u64)))
            }
            Amount::AllBut(bytes) => Want::AllBut(bytes),
        };
        let most = memory.allocatable.unwrap_or(total);
        want.check(Some(most))
            .map_err(|_| want.shortage(memory.free.unwrap_or(most)))?;
        Ok(Self {
            gpu,
            want,
            most,
            refused: None,
        })
    }

    /// Records how a try ended. `free` was free before it, and `free_with_context` was free once the context had been made.
    fn note(
        &mut self,
        free: Option<Bytes>,
        free_with_context: Option<Bytes>,
        error: Option<&Error>,
    ) {
        // If more than a context's size is missing, another process took it, and the failure says
        // nothing about later tries.
        let least = free_with_context
            .map_or(u64::MAX, |left| left.0)
            .min(self.want.least());
        let tight = |free: &Bytes| free.0.saturating_sub(least) < MOST_OVERHEAD;
        let before = self.refused.take();
        self.refused = free.filter(tight).zip(error).map(|(free, error)| Refusal {
            repeated: before.is_some_and(|before| (before.free, &before.error) == (free, error)),
            free,
            error: error.clone(),
            when: Instant::now(),
        });
    }

    fn is_empty(&self, free: Bytes) -> bool {
        self.most.saturating_sub(free).0 <= 4 * PAGE
    }

    /// Whether it has twice failed on an empty GPU, for want of room for the context.
    pub fn is_hopeless(&self) -> bool {
        let refused = self.refused.as_ref();
        refused.is_some_and(|refusal| refusal.repeated && self.is_empty(refusal.free))
    }

    /// The free memory, or an error if a try is pointless. This does not start CUDA.
    pub fn look(&self, last_chance: bool) -> Result<Option<Bytes>> {
        let free = self.gpu.memory()?.free;
        self.want.check(free)?;
        // Each try briefly takes a context's memory away from the job that is running, so hopeless
        // tries are spaced out.
        let too_soon = |last: &&Refusal| {
            last.repeated
                && !last_chance
                && free <= Some(last.free)
                && !self.is_empty(last.free)
                && last.when.elapsed() < DOUBT_AFTER
        };
        let last = self.refused.as_ref().filter(too_soon);
        last.map_or(Ok(free), |last| Err(last.error.clone()))
    }

    /// `before` is the memory that was free before CUDA started. What CUDA's start takes counts as overhead.
    pub fn take(&mut self, before: Option<Bytes>) -> Result<(Holding, Context)> {
        let mut free_with_context = None;
        let taken = self
            .want
            .take(self.gpu.clone(), before, &mut free_with_context);
        self.note(before, free_with_context, taken.as_ref().err());
        taken
    }
}

/// Warns if the GPU shares the system's memory. Such a machine has one GPU, so the warning is printed only once.
fn warn_if_integrated(gpu: &Gpu) -> Result<()> {
    static WARNED: Once = Once::new();
    if gpu.attribute(Attribute::Integrated)? > Some(0) {
        let gpu = gpu.label();
        WARNED.call_once(|| {
            os::warn(format_args!(
                "GPU {gpu} has no memory of its own: this takes system memory"
            ))
        });
    }
    Ok(())
}

/// An amount in bytes, for one GPU.
#[derive(Clone, Copy)]
enum Want {
    Exactly(Bytes),
    AllBut(Bytes),
}

impl Want {
    fn shortage(self, free: Bytes) -> Error {
        Error::no_memory(match self {
            Self::Exactly(bytes) => format!("not enough memory: {bytes} wanted, {free} free"),
            Self::AllBut(Bytes(0)) => format!("not enough memory: all wanted, {free} free"),
            Self::AllBut(left) => format!("not enough memory: all but {left} wanted, {free} free"),
        })
    }

    fn least(self) -> u64 {
        match self {
            Self::Exactly(bytes) => bytes.0,
            Self::AllBut(left) => left.0.saturating_add(PAGE),
        }
    }

    fn check(self, free: Option<Bytes>) -> Result<()> {
        free.filter(|free| free.0 < self.least())
            .map_or(Ok(()), |free| Err(self.shortage(free)))
    }

    /// Allocates the memory. If a context can be made, sets `free_with_context` to the memory that is then free.
    fn take(
        self,
        gpu: Gpu,
        before: Option<Bytes>,
        free_with_context: &mut Option<Bytes>,
    ) -> Result<(Holding, Context)> {
        warn_if_integrated(&gpu)?;
        let explain = |free: Option<Bytes>, note: &str, error: Error| match free {
            Some(free) if error.status() == Status::NoMemory => {
                Error::no_memory(format!("{} {note}", self.shortage(free)))
            }
            _ => error,
        };
        let context = gpu.open_context();
        let context =
            context.map_err(|error| explain(before, "and no room for a CUDA context", error))?;
        let free = *free_with_context.insert(context.free_memory()?);
        let bytes = self.check(Some(free)).and_then(|()| match self {
            Self::Exactly(bytes) => take_exactly(&context, bytes),
            Self::AllBut(left) => take_all_but(&context, free, left),
        });
        let bytes = bytes.map_err(|error| explain(Some(free), "beside the CUDA context", error))?;
        let after = gpu.memory()?.free;
        let overhead = || before?.saturating_sub(after?).0.checked_sub(bytes.0);
        let holding = Holding {
            overhead: overhead().map(Bytes),
            free: after.map_or_else(|| context.free_memory(), Ok)?,
            bytes,
            gpu,
        };
        Ok((holding, context))
    }
}

fn take_exactly(context: &Context, bytes: Bytes) -> Result<Bytes> {
    let mut rest = bytes.0;
    while rest > 0 {
        let chunk = rest.min(CHUNK);
        context.allocate(Bytes(chunk))?;
        rest -= chunk;
    }
    Ok(bytes)
}

/// Not all that CUDA calls free can be had, so the chunks shrink until none fits.
fn take_all_but(context: &Context, free: Bytes, left: Bytes) -> Result<Bytes> {
    let (mut taken, mut largest) = (0, CHUNK);
    loop {
        // Page tables take memory too, and other processes come and go.
        let free = context
            .free_memory()?
            .min(free.saturating_sub(Bytes(taken)));
        let chunk = free.saturating_sub(left).0.min(largest) / PAGE * PAGE;
        match chunk {
            0 if taken == 0 => return Err(Want::AllBut(left).shortage(free)),
            0 => return Ok(Bytes(taken)),
            _ => match context.allocate(Bytes(chunk)) {
                Ok(_) => taken += chunk,
                Err(error) if error.status() == Status::NoMemory => largest = chunk / 2,
                Err(error) => return Err(error),
            },
        }
    }
}
