//! How fast the members of a run worked.

use std::ops::Range;

use gputools_core::{Key, Reading};
use gputools_run::HOST_BOUND;

use crate::numbers;
use crate::options::{Job, Method};
use crate::stretch::{self, LEAST_STRETCH, Margins, Stretch};
use crate::trace::{Member, Printed, Trace, steps_in};

/// The arithmetic pipes, the most telling first, each with the least activity that gives a true speed.
/// The integer pipe counts spinning, and the memory's traffic changes with the cache.
const PIPES: [(Key, f64); 4] = [
    (Key::Tensor, 0.001),
    (Key::Fp32, 0.0003),
    (Key::Tensor, 0.0003),
    (Key::Fp64, 0.0003),
];
/// A mean needs readings for this share of its steps.
const LEAST_COVER: f64 = 0.8;

/// Utilization is in whole percents, and shows no less.
const LEAST_BUSY: f64 = 0.01;
/// Making a context shows as work in fewer steps.
const FEWEST_WORKING_STEPS: usize = 5;
/// If a job prints numbers for this many steps while no work shows, it is working lightly and not loading.
const LONG_PRINTING: usize = 100;
/// The share of the time from the first work to the last that may be due to a late start.
const MOST_LAG: f64 = 0.2;

const NO_READINGS: &str = "the GPU gave too few readings";
const ZERO: &str = "a speed or a latency is 0, which cannot be compared; print it with more digits";

/// Speeds, in any unit in which more is faster.
pub struct Speed {
    /// The speeds of the slowest and the fastest copy, or of the mean copy if the method cannot tell the copies apart.
    pub slowest: f64,
    pub fastest: f64,
    pub all: Option<f64>,
    /// The slowest copy's typical number.
    pub number: Option<Printed>,
    /// The mean copy's speed by the counters, where they can tell it.
    pub counted: Option<f64>,
    pub busy: Option<f64>,
    pub steps: Range<usize>,
}

impl Speed {
    pub fn waits_for_host(&self) -> bool {
        self.busy.is_some_and(|busy| busy < HOST_BOUND)
    }
}

/// How the speed of one job is measured, as its run alone has shown.
#[derive(Clone, Copy)]
pub struct Gauge<'a> {
    method: &'a Method,
    pipe: Option<Key>,
    pub margins: Margins,
    /// Whether a copy prints its first number as soon as it works.
    prints_at_once: bool,
    /// Whether it prints its numbers while it works. What it prints afterwards is then of something else.
    pub prints_meanwhile: bool,
    /// For how many steps it holds the GPU before its first work and after its last.
    idle_steps: f64,
}

fn mean(trace: &Trace, steps: &Range<usize>, get: impl Fn(&Reading) -> Option<f64>) -> Option<f64> {
    let values = Vec::from_iter(trace.readings.get(steps.clone())?.iter().filter_map(get));
    let count = values.len() as f64;
    (count > 0.0 && count >= LEAST_COVER * steps.len() as f64)
        .then(|| values.iter().sum::<f64>() / count)
}

/// A figure for each step. A missing one is taken to be like the one before it. Utilization lags, so what it shows
/// once nobody holds the GPU is left out.
pub fn series(trace: &Trace, get: impl Fn(&Reading) -> Option<f64>) -> Vec<f64> {
    let mut last = 0.0;
    let figure = |(reading, &holding): (&Reading, &u32)| {
        last = get(reading).unwrap_or(last);
        if holding > 0 { last } else { 0.0 }
    };
    trace
        .readings
        .iter()
        .zip(&trace.holding)
        .map(figure)
        .collect()
}

fn busy(reading: &Reading) -> Option<f64> {
    reading.get(Key::Busy).or(reading.get(Key::Active))
}

impl<'a> Gauge<'a> {
    /// The gauge for a run alone. It has no pipe if there are no counters, or the job does too little arithmetic.
    pub fn of_alone(job: &'a Job, trace: &Trace) -> Self {
        let mut gauge = Self {
            method: &job.method,
            pipe: None,
            margins: Margins::default(),
            prints_at_once: false,
            prints_meanwhile: false,
            idle_steps: 0.0,
        };
        if let Some(Stretch { steps, .. }) = gauge.stretch(trace) {
            let is_enough = |&(key, least): &(Key, f64)| {
                mean(trace, &steps, |reading| reading.get(key)) >= Some(least)
            };
            gauge.pipe = PIPES.into_iter().find(is_enough).map(|(key, _)| key);
        }
        gauge
    }

    /// The gauge for trials of the job, given the trace of its run alone.
    pub fn for_trials(self, alone: &Trace) -> Self {
        let Some((Stretch { steps, margins, .. }, member)) =
            self.stretch(alone).zip(alone.members.first())
        else {
            return self;
        };
        let working_time = stretch::working_time(&series(alone, busy)).unwrap_or(0.0);
        Self {
            prints_at_once: member
                .printed
                .first()
                .is_some_and(|first| first.step <= steps.start + 10),
            prints_meanwhile: numbers::come_meanwhile(&member.printed, &steps),
            idle_steps: member.held.len() as f64 - working_time,
            margins,
            ..self
        }
    }

    pub fn lacks_pipe(&self) -> bool {
        matches!(self.method, Method::Counters) && self.pipe.is_none()
    }

    /// A job does the same arithmetic for each step on any share, so a pipe's cycles a second are its speed.
    fn arithmetic(&self, reading: &Reading) -> Option<f64> {
        Some(reading.get(self.pipe?)? * reading.get(Key::Clock)?)
    }

    /// The arithmetic of a whole run of copies, where the counters tell it.
    pub fn all_arithmetic(&self, trace: &Trace) -> Option<f64> {
        let sum = series(trace, |reading| self.arithmetic(reading))
            .iter()
            .sum();
        Some(sum).filter(|&sum| sum > 0.0 && !trace.has_neighbour)
    }

    /// The work in each step.
    pub fn work(&self, trace: &Trace) -> Vec<f64> {
        let work = series(trace, |reading| match self.method {
            Method::Counters if self.pipe.is_some() => self.arithmetic(reading),
            Method::Counters => reading.get(Key::Active),
            Method::Rate(_) | Method::Latency(_) => {
                busy(reading).map(|busy| if busy < LEAST_BUSY { 0.0 } else { busy })
            }
            Method::Time | Method::Unmeasured => busy(reading),
        });
        // A light job can read 0 throughout. Its numbers then show that it works.
        let has_printed_long = |member: &Member| {
            let ends = member.printed.first().zip(member.printed.last());
            ends.is_some_and(|(first, last)| last.step - first.step >= LONG_PRINTING)
        };
        let is_unseen = self.method.regex().is_some()
            && work.iter().filter(|&&work| work > 0.0).count() < FEWEST_WORKING_STEPS;
        match is_unseen && (trace.is_whole() || trace.members.iter().any(has_printed_long)) {
            true => vec![1.0; work.len()],
            false => work,
        }
    }

    /// Whether the job has begun to work, as the first member of a run and so far the only one.
    pub fn has_begun(&self, trace: &Trace) -> bool {
        let is_working = |member: &Member| match self.prints_at_once {
            true => !member.printed.is_empty(),
            false => trace.readings.last().and_then(busy) > Some(0.0),
        };
        trace
            .members
            .first()
            .is_some_and(|member| member.held.len() > self.margins.lead && is_working(member))
    }

    pub fn stretch(&self, trace: &Trace) -> Option<Stretch> {
        let first = |copy: &Member| copy.printed.first().map_or(usize::MAX, |first| first.step);
        let ready = trace.copies().iter().map(first).max();
        let ready = ready.filter(|_| self.prints_at_once).unwrap_or(0);
        match trace.copies() {
            [command] if trace.has_neighbour => stretch::beside(&command.held, self.margins, ready),
            copies => stretch::find(
                &self.work(trace),
                &trace.holding,
                copies.len() as u32,
                self.margins,
                ready,
            ),
        }
    }

    /// The share of a run's work that lies within the measured stretch.
    pub fn measured_share(&self, trace: &Trace) -> Option<f64> {
        let (work, stretch) = (self.work(trace), self.stretch(trace)?);
        let share = work.get(stretch.steps)?.iter().sum::<f64>() / work.iter().sum::<f64>();
        let counts_all = matches!(self.method, Method::Time | Method::Unmeasured);
        Some(if counts_all { 1.0 } else { share })
    }

    /// The steps from the copies' first work to their last.
    pub fn working_time(&self, trace: &Trace) -> Result<f64, &'static str> {
        if let ([command], true) = (trace.copies(), trace.has_neighbour) {
            return Ok((command.held.len() as f64 - self.idle_steps).max(1.0));
        }
        let length = stretch::working_time(&series(trace, busy)).ok_or(NO_READINGS)?;
        match self
            .stretch(trace)
            .is_some_and(|stretch| stretch.lag as f64 > MOST_LAG * length)
        {
            true => Err(
                "the copies began or ended far apart, which cannot be told from a slowdown; give a command that works for longer",
            ),
            false => Ok(length),
        }
    }

    /// A member's typical number in `steps`, and the speed that it stands for.
    pub fn printed_speed(
        &self,
        member: &Member,
        steps: &Range<usize>,
    ) -> Result<(f64, Printed), &'static str> {
        let number = numbers::typical(&member.printed, steps, !self.prints_meanwhile)?;
        let speed = if matches!(self.method, Method::Latency(_)) {
            number.value.recip()
        } else {
            number.value
        };
        speed.is_normal().then_some((speed, number)).ok_or(ZERO)
    }

    /// The speed of a run, or the reason why no figure can be trusted. `None` if the copies worked together too briefly.
    pub fn speed(&self, trace: &Trace) -> Result<Option<Speed>, &'static str> {
        if let Some(flaw) = trace.flaw {
            return Err(flaw);
        }
        if self.method.regex().is_some()
            && trace.copies().iter().any(|copy| copy.printed.is_empty())
        {
            return Err(
                "the regex never matched in the output of a copy, as when tqdm prints s/it for it/s; see --output",
            );
        }
        let is_late = |copy: &Member| {
            copy.printed
                .first()
                .is_some_and(|first| first.step >= copy.held.end)
        };
        if self.prints_meanwhile && trace.copies().iter().any(is_late) {
            return Err(numbers::STOPPED);
        }
        let Some(Stretch {
            steps,
            working_time,
            ..
        }) = self.stretch(trace)
        else {
            return Ok(None);
        };
        let copies = trace.copies().len() as f64;
        let hardly_met = copies > 1.0 && trace.is_whole() && 2 * steps.len() < working_time;
        if steps.len() < steps_in(LEAST_STRETCH) || hardly_met {
            return Ok(None);
        }
        let counted = mean(trace, &steps, |reading| self.arithmetic(reading))
            .filter(|_| !trace.has_neighbour);
        let (counted, busy) = (counted.map(|all| all / copies), mean(trace, &steps, busy));
        let mut speeds = match self.method {
            Method::Counters => vec![(
                counted
                    .filter(|speed| speed.is_normal())
                    .ok_or(NO_READINGS)?,
                None,
            )],
            Method::Time | Method::Unmeasured => vec![(
                busy.ok_or(NO_READINGS)
                    .and(self.working_time(trace))?
                    .recip(),
                None,
            )],
            Method::Rate(_) | Method::Latency(_) => {
                let speeds = trace
                    .copies()
                    .iter()
                    .map(|copy| self.printed_speed(copy, &steps));
                speeds
                    .map(|speed| speed.map(|(speed, number)| (speed, Some(number))))
                    .collect::<Result<_, _>>()?
            }
        };
        speeds.sort_by(|a, b| b.0.total_cmp(&a.0));
        let all = copies * speeds.iter().map(|(speed, _)| speed).sum::<f64>() / speeds.len() as f64;
        let fastest = speeds.first().map_or(0.0, |&(speed, _)| speed);
        Ok(speeds.pop().map(|(slowest, number)| Speed {
            all: Some(all).filter(|_| !matches!(self.method, Method::Latency(_))),
            slowest,
            fastest,
            number,
            counted,
            busy,
            steps,
        }))
    }
}
