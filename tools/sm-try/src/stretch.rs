//! Finds the measured stretch: the time in which all copies hold the GPU and work.
//!
//! The driver tells who holds a GPU, but only the sum of their work. So a copy's loading is known
//! from three signs: how long the command loads alone, how long the sum takes to settle, and how
//! much later than the first copy the last one ends. All times are steps of a tenth of a second.

use std::ops::Range;
use std::time::Duration;

/// A shorter stretch has too few readings.
pub const LEAST_STRETCH: Duration = Duration::from_secs(2);
/// Under this share of the usual level of work, the GPU has not begun to work. Within this share of
/// that level, the work has settled.
const TENTH: f64 = 0.1;

/// A copy that has shown no sign of work for this many steps is not waited for.
const PATIENCE: usize = 100;

/// How long the command alone holds the GPU before its stretch, and after it.
#[derive(Clone, Copy, Default)]
pub struct Margins {
    pub lead: usize,
    pub tail: usize,
}

pub struct Stretch {
    pub steps: Range<usize>,
    /// For how long one copy worked.
    pub working_time: usize,
    /// How much later than the first copy the last one began.
    pub lag: usize,
    pub margins: Margins,
}

fn part<'a>(work: &'a [f64], range: &Range<usize>) -> &'a [f64] {
    work.get(range.clone()).unwrap_or_default()
}

/// The part of `range` that starts when the share `from` of its work is done and ends when the share
/// `to` is done, and the mean work in that part.
fn between(work: &[f64], range: &Range<usize>, from: f64, to: f64) -> Option<(Range<usize>, f64)> {
    let total = Some(part(work, range).iter().sum::<f64>()).filter(|&total| total > 0.0)?;
    let place = |share: f64| {
        let mut done = 0.0;
        let found = part(work, range).iter().position(|value| {
            done += value;
            done >= share * total
        });
        Some(range.start + found?)
    };
    let middle = place(from)?..place(to)? + 1;
    let level = part(work, &middle).iter().sum::<f64>() / middle.len() as f64;
    Some((middle, level))
}

/// How many of the first `values` to drop: the count with the greatest `gain`, or 0 if no gain exceeds
/// `least`. `gain` takes the sum and the count of the dropped values.
fn to_drop<'a>(
    values: impl Iterator<Item = &'a f64>,
    least: f64,
    gain: impl Fn(f64, f64) -> f64,
) -> usize {
    let (mut sum, mut best) = (0.0, (least, 0));
    for (count, value) in (1..).zip(values) {
        sum += value;
        let gain = gain(sum, count as f64);
        if gain > best.0 {
            best = (gain, count);
        }
    }
    best.1
}

/// `range` without the start and the end whose removal has the greatest `gain`. Nothing within `middle` is removed.
fn trimmed(
    work: &[f64],
    range: &Range<usize>,
    middle: &Range<usize>,
    least: f64,
    gain: impl Fn(f64, f64) -> f64,
) -> Range<usize> {
    let before = part(work, &(range.start..middle.start)).iter();
    let after = part(work, &(middle.end..range.end)).iter().rev();
    range.start + to_drop(before, least, &gain)..range.end - to_drop(after, least, &gain)
}

/// From the first work in `range` to the last. A few kernels in a long wait, as while a model loads, are no work.
pub fn working(work: &[f64], range: &Range<usize>) -> Option<Range<usize>> {
    let (middle, level) = between(work, range, 0.25, 0.75)?;
    Some(trimmed(work, range, &middle, 0.0, |sum, count| {
        TENTH * level * count - sum
    }))
}

/// `range`, less a start and an end whose level differs from that of its later part.
fn settled(work: &[f64], range: &Range<usize>) -> Option<Range<usize>> {
    let (middle, level) = between(work, range, 0.5, 0.9)?;
    // A job that works in bursts runs ahead of its mean and behind it by this much.
    let (mut ahead, mut least, mut most) = (0.0, 0.0_f64, 0.0_f64);
    for value in part(work, &middle) {
        ahead += value - level;
        (least, most) = (least.min(ahead), most.max(ahead));
    }
    let gain = |sum: f64, count: f64| (sum - level * count).abs() - TENTH * level * count;
    Some(trimmed(work, range, &middle, most - least, gain))
}

/// The runs of steps in which at least `least` copies hold the GPU.
fn holds(holding: &[u32], least: u32) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    let runs = holding.chunk_by(move |a, b| (*a >= least) == (*b >= least));
    runs.filter_map(move |run| {
        end += run.len();
        (*run.first()? >= least).then(|| end - run.len()..end)
    })
}

/// `holding` counts the copies that hold the GPU in each step, and `alone` is from the command's run alone.
/// `ready` is the step by which all copies have shown that they work, where they do show it.
pub fn find(
    work: &[f64],
    holding: &[u32],
    copies: u32,
    alone: Margins,
    ready: usize,
) -> Option<Stretch> {
    let sum = |range: &Range<usize>| part(work, range).iter().sum::<f64>();
    let all = holds(holding, copies).max_by(|a, b| sum(a).total_cmp(&sum(b)))?;
    let any = holds(holding, 1).find(|any| any.contains(&all.start))?;
    let working = working(work, &any)?;
    let end = all.end.saturating_sub(alone.tail).min(working.end);
    // Copies do the same work, so the last to end is likely to have begun that much later.
    let late_end = (any.end - all.end).min(working.end - end);
    let lag = late_end.max(all.start - any.start);
    let start = (any.start + lag + alone.lead).max(working.start + late_end);
    let steps = settled(work, &(start.max(ready.min(start + PATIENCE))..end))?;
    let loaded = any.len().saturating_sub(alone.lead + alone.tail);
    Some(Stretch {
        working_time: working.len().min(loaded).saturating_sub(lag),
        margins: Margins {
            lead: steps.start - any.start,
            tail: any.end - steps.end,
        },
        steps,
        lag,
    })
}

/// The stretch of a command that held the GPU in `held`, beside a neighbour whose work hides its own.
pub fn beside(held: &Range<usize>, alone: Margins, ready: usize) -> Option<Stretch> {
    let loaded = held.start + alone.lead..held.end.checked_sub(alone.tail)?;
    let steps = loaded.start.max(ready.min(loaded.start + PATIENCE))..loaded.end;
    (!steps.is_empty()).then(|| Stretch {
        working_time: loaded.len(),
        margins: alone,
        lag: 0,
        steps,
    })
}

/// The time from the first work to the last. Utilization is a mean of up to a second, which smears both ends, so each
/// end's second counts for as long as its work would take at the level next to it.
pub fn working_time(work: &[f64]) -> Option<f64> {
    const SECOND: usize = 10;
    let span = part(work, &working(work, &(0..work.len()))?);
    let idle = |edge: Option<&[f64]>, inner: Option<&[f64]>| {
        let [edge, inner] = [edge?, inner?].map(|part| part.iter().sum::<f64>());
        (inner > edge && span.len() >= 2 * SECOND).then(|| SECOND as f64 * (1.0 - edge / inner))
    };
    let (mut first, mut last) = (span.chunks_exact(SECOND), span.rchunks_exact(SECOND));
    let ends = [
        idle(first.next(), first.next()),
        idle(last.next(), last.next()),
    ];
    Some(span.len() as f64 - ends.into_iter().flatten().sum::<f64>())
}

/// Whether some part outside `steps` has clearly more `load` than they have. Warming up has less.
pub fn leaves_out_heavier_phase(load: &[f64], steps: &Range<usize>) -> bool {
    /// Starting CUDA and filling a model's weights take less than so many steps of the whole GPU.
    const LEAST_EXCESS: f64 = 3.0;
    let level = part(load, steps).iter().sum::<f64>() / steps.len() as f64;
    let mut excess = 0.0_f64;
    load.iter().enumerate().any(|(step, value)| {
        excess = if steps.contains(&step) {
            0.0
        } else {
            (excess + value - (1.0 + TENTH) * level).max(0.0)
        };
        excess >= LEAST_EXCESS
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Copies that do not slow each other. Each holds the GPU from step 0, begins at one of `starts`, and works for `length`.
    fn copies(starts: &[usize], length: usize) -> Option<(Stretch, Vec<f64>)> {
        let steps = 0..starts.iter().max()? + length + 3;
        let count = |holds: &dyn Fn(usize) -> bool| {
            starts.iter().filter(|&&start| holds(start)).count() as u32
        };
        let at = |step| {
            (
                f64::from(count(&|start| (start..start + length).contains(&step))),
                count(&|start| step < start + length),
            )
        };
        let (work, holding): (Vec<_>, Vec<_>) = steps.map(at).unzip();
        Some((
            find(&work, &holding, starts.len() as u32, Margins::default(), 0)?,
            work,
        ))
    }

    #[test]
    fn the_stretch_has_only_steps_in_which_all_copies_work() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let starts: Vec<_> = (0..random.usize(1..=16))
                .map(|_| random.usize(..60))
                .collect();
            let length = random.usize(20..100);
            let (first, last) = (starts.iter().min().unwrap(), starts.iter().max().unwrap());
            match copies(&starts, length) {
                Some((stretch, work)) if stretch.steps.len() * 2 >= stretch.working_time => {
                    let mean = part(&work, &stretch.steps).iter().sum::<f64>()
                        / stretch.steps.len() as f64;
                    assert!(mean >= 0.9 * starts.len() as f64, "{starts:?} {length}");
                }
                _ => assert!((last - first) * 3 > length, "{starts:?} {length}"),
            }
        }
    }

    #[test]
    fn loading_and_warming_up_are_left_out() {
        let work = [
            &[0.0; 5][..],
            &[1.0; 10],
            &[0.0; 80],
            &[0.4; 10],
            &[1.0; 40],
            &[0.0; 7],
        ]
        .concat();
        let stretch = find(&work, &[1; 152], 1, Margins::default(), 0).unwrap();
        assert_eq!(stretch.steps, 105..145);
        assert_eq!((stretch.margins.lead, stretch.margins.tail), (105, 7));
    }

    #[test]
    fn the_pauses_between_bursts_are_kept() {
        let work: Vec<f64> = (0..103).map(|step| f64::from(step % 10 < 3)).collect();
        assert_eq!(
            find(&work, &[1; 103], 1, Margins::default(), 0)
                .unwrap()
                .steps,
            0..103
        );
    }

    #[test]
    fn a_mean_of_the_last_second_does_not_lengthen_the_work() {
        for length in [24, 48] {
            let mean = |end: usize| {
                (end.saturating_sub(10)..end)
                    .filter(|step| (5..5 + length).contains(step))
                    .count() as f64
                    / 10.0
            };
            let time = working_time(&Vec::from_iter((1..80).map(mean))).unwrap();
            assert!((time - length as f64).abs() < 0.7, "{time}");
        }
    }
}
