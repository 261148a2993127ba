//! What is likely to have held a command back, judged from the GPU's first work to its last.

use gputools_core::card::Throttle;
use gputools_core::{Key, Reading};
use gputools_run::HOST_BOUND;
use gputools_stats::Series;

/// Under this `busy`, a window has no work.
const LEAST_BUSY: f64 = 0.01;
/// A unit that is this busy is likely to set the pace.
const SATURATED: f64 = 0.6;

#[derive(Clone, Copy, Default)]
struct Means {
    busy: Series,
    active: Series,
    dram: Series,
    /// The busiest arithmetic pipe.
    pipe: Series,
}

impl Means {
    fn of(reading: &Reading, millis: u64) -> Self {
        let pipes = [Key::Tensor, Key::Fp16, Key::Fp32, Key::Fp64];
        let pipe = pipes
            .into_iter()
            .filter_map(|key| reading.get(key))
            .reduce(f64::max);
        let mut means = Self::default();
        means.busy.add_any(reading.get(Key::Busy), millis);
        means.active.add_any(reading.get(Key::Active), millis);
        means.dram.add_any(reading.get(Key::Dram), millis);
        means.pipe.add_any(pipe, millis);
        means
    }

    fn merge(&mut self, other: &Self) {
        self.busy.merge(&other.busy);
        self.active.merge(&other.active);
        self.dram.merge(&other.dram);
        self.pipe.merge(&other.pipe);
    }
}

/// The means over the time of the work. The work may fill only a part of its first and last windows, so
/// those are kept apart.
#[derive(Clone, Default)]
pub struct Work {
    first: Option<Means>,
    /// The windows between the first that had work and the latest.
    between: Means,
    latest: Means,
    /// The windows since the latest that had work.
    pause: Means,
    pub throttle: Option<Throttle>,
}

pub enum Cause {
    Host,
    Narrow,
    Memory,
    Compute,
    Mixed,
}

/// A cause, and the figures that it rests on. `pipe` is a share of the SMs that the command may use.
pub struct Verdict {
    pub cause: Cause,
    pub busy: f64,
    /// The time that the figures are of.
    pub seconds: f64,
    pub dram: Option<f64>,
    pub pipe: Option<f64>,
}

impl Cause {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Narrow => "narrow",
            Self::Memory => "memory",
            Self::Compute => "compute",
            Self::Mixed => "mixed",
        }
    }
}

impl Work {
    pub fn add(&mut self, reading: &Reading, millis: u64) {
        let window = Means::of(reading, millis);
        if window.busy.mean() < Some(LEAST_BUSY) {
            return self.pause.merge(&window);
        }
        let pause = std::mem::take(&mut self.pause);
        if self.first.is_none() {
            self.first = Some(window);
        } else {
            self.between.merge(&pause);
            self.between
                .merge(&std::mem::replace(&mut self.latest, window));
        }
        self.throttle = reading
            .throttle()
            .map_or(self.throttle, |now| now.slowing(self.throttle));
    }

    /// Whether the work spans fewer than three windows.
    pub fn is_brief(&self) -> bool {
        self.between.busy.mean().is_none()
    }

    fn all(&self) -> Option<Means> {
        let mut all = self.first?;
        all.merge(&self.between);
        all.merge(&self.latest);
        Some(all)
    }

    /// The share of the SMs that was busy while a kernel ran.
    pub fn width(&self) -> Option<f64> {
        let all = self.all()?;
        Some((all.active.mean()? / all.busy.mean()?).min(1.0))
    }

    /// `allowed` is the share of the SMs that the command may use. `None` if the cause cannot be told.
    pub fn verdict(&self, allowed: f64) -> Option<Verdict> {
        let all = self.all()?;
        let is_brief = self.is_brief();
        // The first and last windows are left out if they are less busy, as their idle parts would dilute the means.
        let means = if all.busy.mean() >= self.between.busy.mean() {
            all
        } else {
            self.between
        };
        let (busy, dram) = (means.busy.mean()?, means.dram.mean());
        let pipe = means.pipe.mean().map(|pipe| (pipe / allowed).min(1.0));
        let cause = match () {
            () if busy < HOST_BOUND && is_brief => return None,
            () if busy < HOST_BOUND => Cause::Host,
            () if self.width()? < allowed / 2.0 => Cause::Narrow,
            () if dram? >= SATURATED => Cause::Memory,
            () if pipe? >= SATURATED => Cause::Compute,
            () if is_brief => return None,
            () => Cause::Mixed,
        };
        Some(Verdict {
            seconds: means.busy.seconds(),
            cause,
            busy,
            dram,
            pipe,
        })
    }
}
