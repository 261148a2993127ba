//! The answer in words.

use crate::baseline::Baseline;
use crate::setup::Way;
use crate::trial::{Figures, Outcome, Pool, Trial};

/// From this `busy` on, a request has to wait for its turn on the card.
const FULL: f64 = 0.7;

/// The trial of a way in which the most copies fit.
fn best(way: Way, trials: &[Trial]) -> Option<(&Trial, &Figures)> {
    let fitting = trials
        .iter()
        .filter(|trial| trial.setup.way == way && trial.fits() == Some(true));
    let best = fitting.max_by_key(|trial| trial.setup.copies)?;
    Some((best, best.figures()?))
}

fn of_way(way: Way, trials: &[Trial]) -> String {
    let best = best(way, trials);
    let most = best.map_or(0, |(trial, _)| trial.setup.copies);
    let beyond = trials
        .iter()
        .filter(|trial| trial.setup.way == way && trial.setup.copies > most);
    let next = beyond.min_by_key(|trial| trial.setup.copies);
    let fitting = match best {
        Some((trial, figures)) => {
            let verb = if most == 1 { "fits" } else { "fit" };
            let (count, slowdown) = (trial.setup.count(), figures.slowdown);
            format!("{count} {verb}, at a slowdown of {slowdown:.2}")
        }
        None if next.is_some_and(|trial| trial.fits().is_none()) => "there is no answer".into(),
        None => "no trial fits".into(),
    };
    let stop = next.map_or("no more were tried".into(), |trial| {
        let what = match &trial.outcome {
            Outcome::Measured(figures) => format!("had a slowdown of {:.2}", figures.slowdown),
            Outcome::NoRoom(why) => format!("had no room, as {why}"),
            Outcome::OutOfMemory => "ran out of memory".into(),
            Outcome::Failed => "failed".into(),
            Outcome::Unknown => "gave no figure".into(),
        };
        format!("{} {what}", trial.setup.count())
    });
    format!("{}: {fitting}; {stop}", way.name())
}

/// Which way gets the most out of the card, unless another is within the noise of it.
fn winner(ways: &[Way], trials: &[Trial], noise: f64) -> Option<String> {
    // A way whose search was cut short might have been the best.
    if trials.iter().any(|trial| trial.fits().is_none()) {
        return None;
    }
    let gain = |way| {
        best(way, trials).map_or(1.0, |(trial, figures)| {
            figures.throughput.unwrap_or(trial.setup.copies.into())
        })
    };
    let mut gains: Vec<_> = ways.iter().map(|&way| (gain(way), way)).collect();
    gains.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (&(most, first), &(next, _)) = gains.first().zip(gains.get(1))?;
    let near: Vec<_> = gains
        .iter()
        .filter(|(gain, _)| most <= gain * (1.0 + noise))
        .map(|(_, way)| way.name())
        .collect();
    best(first, trials)?;
    Some(match near.len() {
        1 => format!(
            "{} is best, with {:.2} times the work of the next way",
            first.name(),
            most / next
        ),
        _ => format!("{} differ by less than the noise", near.join(" and ")),
    })
}

pub fn lines(ways: &[Way], trials: &[Trial], baseline: &Baseline<'_>) -> Vec<String> {
    let mut lines: Vec<String> = ways.iter().map(|&way| of_way(way, trials)).collect();
    lines.extend(winner(ways, trials, baseline.noise));
    let crowded = trials.iter().filter(|trial| trial.has_filled_cpus);
    let crowded = crowded.map(|trial| trial.setup.copies).min();
    lines.extend(crowded.map(|copies| {
        format!("the figures are noisy from {copies} copies on: those filled the host's CPUs, so some of the slowdown is not the GPU's")
    }));
    let fills_card = |trial: &Trial| {
        let busy = trial.figures().and_then(|figures| figures.busy);
        trial.method == "counters" && busy >= Some(FULL)
    };
    let was_idle = baseline.speed.waits_for_host();
    let lacks_room = |trial: &Trial| matches!(&trial.outcome, Outcome::NoRoom(shortage) if shortage.pool != Pool::Host);
    let notes = [
        (
            was_idle && trials.iter().any(fills_card),
            "copies filled a card that the command alone left mostly idle; a server keeps its throughput then while its requests wait, which --latency measures",
        ),
        (
            trials.iter().any(lacks_room),
            "JAX and vLLM take most of a card's memory by default, whatever they need; lower that, or give --copies to try all the same",
        ),
        (
            ways.contains(&Way::Mig),
            "mig is imitated under MPS, which does not divide the memory bandwidth and the cache, so a real slice can be slower",
        ),
    ];
    let notes = notes.into_iter().filter(|&(holds, _)| holds);
    lines.extend(notes.map(|(_, note)| note.into()));
    lines
}
