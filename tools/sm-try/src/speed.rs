//! How fast the copies of a trial ran.

use std::ops::Range;

use gputools_core::{Key, Reading};
use gputools_run::HOST_BOUND;

use crate::options::Method;
use crate::stretch::{self, LEAST_STRETCH, Margins, Stretch};
use crate::trace::{Printed, Trace, steps_in};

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

/// Making a context shows as work in fewer steps.
const FEWEST_WORKING_STEPS: usize = 5;
/// If a job prints numbers for this many steps while no work shows, it is working lightly and not loading.
const LONG_PRINTING: usize = 100;
/// The share of the time from the first work to the last that may be due to a late start.
const MOST_LAG: f64 = 0.2;

pub const TOO_SHORT: &str = "the copies all worked at once for under 2 s, or under half of their time; give a command that works for longer";
const NO_READINGS: &str = "the GPU gave too few readings";

/// Speeds, in any unit in which more is faster.
pub struct Speed {
    /// The speed of the slowest copy, or of the mean copy if the method cannot tell the copies apart.
    pub each: f64,
    pub all: Option<f64>,
    pub busy: Option<f64>,
}

impl Speed {
    pub fn waits_for_host(&self) -> bool {
        self.busy.is_some_and(|busy| busy < HOST_BOUND)
    }
}

/// How the speed of one command is measured, as its run alone has shown.
#[derive(Clone, Copy)]
pub struct Gauge<'a> {
    method: &'a Method,
    pipe: Option<Key>,
    margins: Margins,
    /// Whether a copy prints its first number as soon as it works.
    prints_at_once: bool,
}

fn mean(trace: &Trace, steps: &Range<usize>, get: impl Fn(&Reading) -> Option<f64>) -> Option<f64> {
    let readings = trace.readings.get(steps.clone())?;
    let values: Vec<f64> = readings.iter().filter_map(get).collect();
    let count = values.len() as f64;
    (count > 0.0 && count >= LEAST_COVER * steps.len() as f64)
        .then(|| values.iter().sum::<f64>() / count)
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some((values.get((values.len() - 1) / 2)? + upper) / 2.0)
}

/// The median of what a copy printed in the stretch, or else after it.
fn typical(printed: &[Printed], steps: &Range<usize>) -> Result<f64, &'static str> {
    /// This many steps are a second and a half.
    const SLACK: usize = 15;
    let values = |within: Range<usize>| {
        let chosen = printed
            .iter()
            .filter(move |(step, _)| within.contains(step));
        chosen.map(|&(_, value)| value).collect()
    };
    let (mut last, mut longest_gap) = (steps.start, 0);
    for &(step, _) in printed.iter().filter(|(step, _)| *step >= steps.start) {
        (longest_gap, last) = (longest_gap.max(step - last), step);
    }
    let has_stopped = last + SLACK.max(2 * longest_gap) < steps.end;
    median(values(steps.clone()))
        .or_else(|| median(values(steps.end..usize::MAX)))
        .filter(|_| !has_stopped)
        .ok_or("a copy's numbers stopped well before its work did, as when tqdm turns from it/s to s/it; print the speed in one form")
}

impl<'a> Gauge<'a> {
    /// The gauge for a run alone. By counters, it has no pipe if the command does too little arithmetic.
    pub fn of_alone(method: &'a Method, trace: &Trace) -> Self {
        let mut gauge = Self {
            method,
            pipe: None,
            margins: Margins::default(),
            prints_at_once: false,
        };
        if let Some(Stretch { steps, .. }) = gauge
            .stretch(trace)
            .filter(|_| matches!(method, Method::Counters))
        {
            let is_enough = |&(key, least): &(Key, f64)| {
                mean(trace, &steps, |reading| reading.get(key)) >= Some(least)
            };
            gauge.pipe = PIPES.into_iter().find(is_enough).map(|(key, _)| key);
        }
        gauge
    }

    /// The gauge for copies of the command, given the trace of its run alone.
    pub fn for_copies(self, alone: &Trace) -> Self {
        let Some(stretch) = self.stretch(alone) else {
            return self;
        };
        let first = alone.printed.iter().flatten().next();
        Self {
            margins: stretch.margins,
            prints_at_once: first.is_some_and(|&(step, _)| step <= stretch.steps.start + 10),
            ..self
        }
    }

    pub fn lacks_pipe(&self) -> bool {
        matches!(self.method, Method::Counters) && self.pipe.is_none()
    }

    /// A job does the same arithmetic for each step on any share, so a pipe's cycles a second are its speed.
    fn work_in(&self, reading: &Reading) -> Option<f64> {
        match self.pipe {
            Some(key) => Some(reading.get(key)? * reading.get(Key::Clock)?),
            None => reading.get(Key::Active).or(reading.get(Key::Busy)),
        }
    }

    /// The work in each step. A missing reading is taken to be like the one before it.
    pub fn work(&self, trace: &Trace) -> Vec<f64> {
        let mut last = 0.0;
        let work = trace.readings.iter().map(|reading| {
            last = self.work_in(reading).unwrap_or(last);
            last
        });
        let work: Vec<f64> = work.collect();
        // Utilization is in whole percents, so a light job can read 0 throughout. Its numbers then show that it works.
        let has_printed_long = |printed: &Vec<Printed>| {
            let ends = printed.first().zip(printed.last());
            ends.is_some_and(|(first, last)| last.0 - first.0 >= LONG_PRINTING)
        };
        let is_unseen = self.method.regex().is_some()
            && work.iter().filter(|&&work| work > 0.0).count() < FEWEST_WORKING_STEPS;
        match is_unseen && (trace.is_whole || trace.printed.iter().any(has_printed_long)) {
            true => vec![1.0; work.len()],
            false => work,
        }
    }

    pub fn stretch(&self, trace: &Trace) -> Option<Stretch> {
        let first = |printed: &Vec<Printed>| printed.first().map_or(usize::MAX, |&(step, _)| step);
        let ready = trace.printed.iter().map(first).max();
        let ready = ready.filter(|_| self.prints_at_once).unwrap_or(0);
        let (work, copies) = (self.work(trace), trace.printed.len() as u32);
        stretch::find(&work, &trace.holding, copies, self.margins, ready)
    }

    /// The share of a run's work that lies within the measured stretch.
    pub fn measured_share(&self, trace: &Trace) -> Option<f64> {
        let (work, stretch) = (self.work(trace), self.stretch(trace)?);
        let share = work.get(stretch.steps)?.iter().sum::<f64>() / work.iter().sum::<f64>();
        let counts_all = matches!(self.method, Method::Time);
        Some(if counts_all { 1.0 } else { share })
    }

    /// The speed of a trial, or the reason why no figure can be trusted. `None` if the copies worked together too briefly.
    pub fn speed(&self, trace: &Trace) -> Result<Option<Speed>, &'static str> {
        if let Some(flaw) = trace.flaw {
            return Err(flaw);
        }
        if self.method.regex().is_some() && trace.printed.iter().any(Vec::is_empty) {
            return Err(
                "the regex never matched in the output of a copy, as when tqdm prints s/it for it/s; see --output",
            );
        }
        let Some(stretch) = self.stretch(trace) else {
            return Ok(None);
        };
        let (steps, lag) = (stretch.steps, stretch.lag);
        let copies = trace.printed.len() as f64;
        let hardly_met = copies > 1.0 && trace.is_whole && 2 * steps.len() < stretch.working_time;
        if steps.len() < steps_in(LEAST_STRETCH) || hardly_met {
            return Ok(None);
        }
        let typical = |printed: &Vec<Printed>| typical(printed, &steps);
        let medians = || Result::<Vec<f64>, _>::from_iter(trace.printed.iter().map(typical));
        let mean_work = || mean(trace, &steps, |reading| self.work_in(reading)).ok_or(NO_READINGS);
        let (each, all) = match self.method {
            Method::Counters => mean_work().map(|all| (all / copies, Some(all)))?,
            Method::Time => {
                let span = mean_work()
                    .map(|_| stretch::working(&self.work(trace), &(0..trace.readings.len())))?;
                let length = span.ok_or(NO_READINGS)?.len() as f64;
                if lag as f64 > MOST_LAG * length {
                    return Err(
                        "the copies began or ended far apart, which --time cannot tell from a slowdown; give a command that works for longer",
                    );
                }
                (1.0 / length, Some(copies / length))
            }
            Method::Rate(_) => {
                let rates = medians()?;
                let slowest = rates.iter().copied().fold(f64::MAX, f64::min);
                (slowest, Some(rates.iter().sum()))
            }
            Method::Latency(_) => (1.0 / medians()?.into_iter().fold(0.0, f64::max), None),
        };
        match each.is_normal() {
            true => Ok(Some(Speed {
                each,
                all,
                busy: mean(trace, &steps, |reading| reading.get(Key::Busy)),
            })),
            false => Err(
                "a copy's speed or latency is 0, which cannot be compared; print it with more digits",
            ),
        }
    }
}
