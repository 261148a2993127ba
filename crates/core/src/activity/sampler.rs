//! Chooses each GPU's source, and reads all of them over the same windows.

use std::time::{Duration, Instant};

use super::dcgm::Dcgm;
use super::gpm::Gpm;
use super::lane::Lane;
use super::status::Status;
use super::watch::Target;
use super::{Outcome, Plan, Source, Window};
use crate::gpu::{Faults, Gpu};
use crate::units::Time;
use crate::{Error, Result, task};

pub struct Sampler {
    /// One for each GPU that it was opened with; `None` where there is no source.
    sources: Vec<Option<Source>>,
    lanes: Vec<Lane>,
    timeout: Duration,
    /// Where the open window began.
    mark: Instant,
}

/// One window, for all GPUs.
pub struct Round {
    /// When it ended, on the wall clock.
    pub time: Option<Time>,
    pub window: Duration,
    /// One for each GPU.
    pub readings: Vec<Outcome>,
}

enum Choice {
    Gpm(Gpm),
    Dcgm(Target),
}

const NO_GPM: &str = "no GPM counters, which need Hopper or newer and driver 520 or newer";

fn choose(gpu: &Gpu, wanted: Option<Source>) -> Result<Choice> {
    gpu.check_usable()?;
    let device = gpu.nvml().ok_or_else(|| {
        Error::unavailable(
            "no source of SM activity: both GPM and DCGM need NVML, which does not list it",
        )
    })?;
    if wanted != Some(Source::Dcgm) {
        match Gpm::open(device, gpu.uuid())? {
            Some(gpm) => return Ok(Choice::Gpm(gpm)),
            None if wanted.is_some() => {
                return Err(Error::unavailable(format!("{NO_GPM}; use --source dcgm")));
            }
            None => {}
        }
    }
    Target::of(device).map(Choice::Dcgm)
}

impl Sampler {
    /// GPUs without a source are added to `faults`. The first window begins on return.
    pub fn open(gpus: &[Gpu], plan: &Plan, faults: &mut Faults) -> Self {
        let mut sampler = Self {
            sources: vec![None; gpus.len()],
            lanes: Vec::new(),
            timeout: plan.timeout,
            mark: Instant::now(),
        };
        let wanted = plan.source;
        let choices = task::each(gpus.to_vec(), plan.timeout, move |gpu| choose(&gpu, wanted));
        let (mut through_dcgm, mut targets) = (Vec::new(), Vec::new());
        for (position, (gpu, choice)) in gpus.iter().zip(choices).enumerate() {
            match faults.check(gpu.label(), choice) {
                Some(Choice::Gpm(gpm)) => sampler.add(Source::Gpm, Lane::new(gpm, vec![position])),
                Some(Choice::Dcgm(target)) => {
                    through_dcgm.push((position, gpu));
                    targets.push(target);
                }
                None => {}
            }
        }
        if !targets.is_empty() {
            sampler.add_dcgm(&through_dcgm, targets, plan, faults);
        }
        for (position, (gpu, source)) in gpus.iter().zip(&sampler.sources).enumerate() {
            let device = source.and(gpu.nvml());
            let status = device.and_then(|device| Status::open(device, gpu.uuid(), &plan.extras));
            sampler
                .lanes
                .extend(status.map(|status| Lane::new(status, vec![position])));
        }
        // A GPU that fails here has no reading in the first window, and is reported then.
        sampler.mark = Instant::now();
        sampler.read_until(sampler.mark);
        sampler
    }

    fn add(&mut self, source: Source, lane: Lane) {
        for &position in &lane.gpus {
            if let Some(slot) = self.sources.get_mut(position) {
                *slot = Some(source);
            }
        }
        self.lanes.push(lane);
    }

    fn add_dcgm(
        &mut self,
        gpus: &[(usize, &Gpu)],
        targets: Vec<Target>,
        plan: &Plan,
        faults: &mut Faults,
    ) {
        let owned = plan.clone();
        let (dcgm, outcomes) = match task::within(plan.timeout, move || Dcgm::open(targets, &owned))
        {
            Ok((dcgm, outcomes)) => (Some(dcgm), outcomes),
            Err(error) => (None, vec![Err(error); gpus.len()]),
        };
        let explain = |error: Error| match plan.source {
            None => error.about(format_args!("{NO_GPM}, and no DCGM")),
            Some(_) => error,
        };
        let watched = gpus
            .iter()
            .zip(outcomes)
            .filter_map(|(&(position, gpu), outcome)| {
                faults
                    .check(gpu.label(), outcome.map_err(explain))
                    .map(|()| position)
            });
        let watched: Vec<usize> = watched.collect();
        if let Some(dcgm) = dcgm {
            self.add(Source::Dcgm, Lane::new(dcgm, watched));
        }
    }

    /// Each GPU's source, or `None` if it has none.
    pub fn sources(&self) -> &[Option<Source>] {
        &self.sources
    }

    /// When the open window began.
    pub fn mark(&self) -> Instant {
        self.mark
    }

    /// Ends the open window now, and begins the next.
    pub fn read(&mut self) -> Round {
        self.read_until(Instant::now())
    }

    fn read_until(&mut self, end: Instant) -> Round {
        let start = std::mem::replace(&mut self.mark, end);
        let mut round = Round {
            time: Time::now(),
            window: end.duration_since(start),
            readings: vec![Default::default(); self.sources.len()],
        };
        for lane in &mut self.lanes {
            lane.start_reading(Window { start, end });
        }
        let mut patience = self.timeout;
        for lane in &mut self.lanes {
            let results = lane.finish(&mut patience, self.timeout);
            for (&position, (part, error)) in lane.gpus.iter().zip(results) {
                if let Some((reading, fault)) = round.readings.get_mut(position) {
                    *reading = reading.or(part);
                    *fault = fault.take().or(error);
                }
            }
        }
        round
    }

    /// How often [`tend`](Self::tend) must be called within a window, if at all.
    pub fn tend_every(&self) -> Option<Duration> {
        let dcgm = self.sources.contains(&Some(Source::Dcgm));
        dcgm.then_some(Duration::from_millis(700))
    }

    pub fn tend(&mut self) {
        for lane in &mut self.lanes {
            let first = lane
                .gpus
                .first()
                .and_then(|&position| self.sources.get(position));
            if first == Some(&Some(Source::Dcgm)) {
                lane.start_tending();
                lane.finish(&mut { self.timeout }, self.timeout);
            }
        }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        let mut patience = self.timeout.min(Duration::from_secs(2));
        let closing: Vec<_> = self.lanes.drain(..).filter_map(Lane::close).collect();
        for task in closing {
            task.wait(&mut patience);
        }
    }
}
