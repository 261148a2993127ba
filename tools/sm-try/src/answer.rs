//! The answer in words.

use std::cmp::Ordering;
use std::os::unix::ffi::OsStrExt;

use gputools_core::text::shell_word;
use gputools_run::Variables;

use crate::baseline::Baseline;
use crate::comparison::Figures;
use crate::fields;
use crate::options::{Goal, Job, Method, Options};
use crate::setup::Way;
use crate::trial::{Outcome, Pool, Trial, meets_goal};

/// What the goal is judged by, such as `a slowdown of 1.20`.
fn judged_figure(figures: &Figures, options: &Options) -> String {
    match (options.goal, figures.value) {
        (Goal::Target(_), Some(value)) => {
            let mut text = format!("a {} of ", options.job.method.name());
            fields::number(value).append_to(&mut text);
            text
        }
        _ => format!("a slowdown of {:.2}", figures.slowdown),
    }
}

/// What became of a trial, behind its subject.
fn fate(trial: &Trial, options: &Options) -> String {
    match &trial.outcome {
        Outcome::Measured(figures, _) => format!("had {}", judged_figure(figures, options)),
        Outcome::NoRoom(why) => format!("had no room, as {why}"),
        Outcome::OutOfMemory => "ran out of memory".into(),
        Outcome::Failed => "failed".into(),
        Outcome::Unknown => "gave no figure".into(),
    }
}

/// The trial of a way in which the most copies fit.
fn best(way: Way, trials: &[Trial]) -> Option<(&Trial, &Figures)> {
    let fitting = trials
        .iter()
        .filter(|trial| trial.setup.way == way && trial.fits() == Some(true));
    let best = fitting.max_by_key(|trial| trial.setup.copies)?;
    Some((best, best.figures()?))
}

fn of_way(way: Way, trials: &[Trial], options: &Options) -> String {
    let best = best(way, trials);
    let most = best.map_or(0, |(trial, _)| trial.setup.copies);
    let beyond = trials
        .iter()
        .filter(|trial| trial.setup.way == way && trial.setup.copies > most);
    let next = beyond.min_by_key(|trial| trial.setup.copies);
    let fitting = match best {
        Some((trial, figures)) => {
            let verb = if most == 1 { "fits" } else { "fit" };
            format!(
                "{} {verb}, at {}",
                trial.setup.count(),
                judged_figure(figures, options)
            )
        }
        None if next.is_some_and(|trial| trial.fits().is_none()) => "there is no answer".into(),
        None => "no trial fits".into(),
    };
    let stop = next.map_or("no more were tried".into(), |trial| {
        format!("{} {}", trial.setup.count(), fate(trial, options))
    });
    format!("{}: {fitting}; {stop}", way.name())
}

/// Which way gets the most out of the card, unless another is within the noise of it.
fn winner(ways: &[Way], trials: &[Trial], noise: f64, options: &Options) -> Option<String> {
    // A way whose search was cut short might have been the best.
    if ways.len() < 2 || trials.iter().any(|trial| trial.fits().is_none()) {
        return None;
    }
    let gain =
        |trial: &Trial, figures: &Figures| figures.throughput.unwrap_or(trial.setup.copies.into());
    let fitting = ways.iter().filter_map(|&way| best(way, trials));
    let mut gains =
        Vec::from_iter(fitting.map(|(trial, figures)| (gain(trial, figures), trial.setup.way)));
    gains.sort_by(|a, b| b.0.total_cmp(&a.0));
    let &(most, first) = gains.first()?;
    // A trial that misses the goal by less than the noise might fit another time.
    let is_near = |trial: &Trial, figures: &Figures| {
        meets_goal(figures, options, 1.0 + noise) && most <= gain(trial, figures) * (1.0 + noise)
    };
    let is_rival = |way: &&Way| {
        trials.iter().any(|trial| {
            trial.setup.way == **way
                && trial
                    .figures()
                    .is_some_and(|figures| is_near(trial, figures))
        })
    };
    let near = Vec::from_iter(ways.iter().filter(is_rival).map(|way| way.name()));
    Some(match gains.get(1) {
        _ if near.len() > 1 => format!("{} differ by less than the noise", near.join(" and ")),
        Some((next, way)) => format!(
            "{} is best, with {:.2} times the work of {}",
            first.name(),
            most / next,
            way.name()
        ),
        None => format!("{} is the only way in which a trial fits", first.name()),
    })
}

/// The trial beside a neighbour that fits and slows the neighbour least, or else the one that comes nearest.
pub fn chosen(trials: &[Trial]) -> Option<&Trial> {
    let fitting = trials.iter().filter(|trial| trial.fits() == Some(true));
    // With no figure of the neighbour's, the way that leaves it the most SMs is taken.
    let harm = |trial: &Trial| {
        let percent = trial.setup.neighbour.map_or(0, |share| share.percent);
        (
            trial.neighbours_slowdown().unwrap_or(f64::MAX),
            u32::MAX - percent,
        )
    };
    let least_harm =
        fitting.min_by(|a, b| harm(a).partial_cmp(&harm(b)).unwrap_or(Ordering::Equal));
    least_harm.or_else(|| {
        let measured = trials
            .iter()
            .filter_map(|trial| Some((trial, trial.figures()?.slowdown)));
        measured
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(trial, _)| trial)
    })
}

fn beside(trials: &[Trial], options: &Options) -> Vec<String> {
    let Some(trial) = chosen(trials) else {
        let line = |trial: &Trial| {
            format!(
                "{}: the trial {}",
                trial.setup.title(),
                fate(trial, options)
            )
        };
        return trials.iter().map(line).collect();
    };
    let (title, of_neighbour) = (trial.setup.title(), trial.neighbours_slowdown());
    let has_gaps = trials.iter().any(|trial| trial.fits().is_none());
    let verdict = match (trial.fits() == Some(true), of_neighbour) {
        (true, Some(_)) if !has_gaps => format!("{title} fits, and slows the neighbour least"),
        (true, _) => format!("{title} fits"),
        (false, _) if has_gaps => {
            format!("no trial that has a figure fits, and the nearest is {title}")
        }
        (false, _) => format!("no way fits, and the nearest is {title}"),
    };
    let of_neighbour = match (of_neighbour, &options.neighbour) {
        (Some(slowdown), _) => format!(", and the neighbour a slowdown of {slowdown:.2}"),
        (_, Some(job)) if job.method.regex().is_none() => {
            "; --beside-rate would measure the neighbour too".into()
        }
        _ => String::new(),
    };
    vec![format!(
        "{verdict}: the command {}{of_neighbour}",
        fate(trial, options)
    )]
}

/// The lines of a shell that run the two jobs as `trial` did. `shown` are the variables that name the GPU.
pub fn shell_lines(trial: &Trial, options: &Options, shown: &Variables) -> Vec<String> {
    let assigned = |variables: &Variables| {
        String::from_iter(
            variables
                .iter()
                .map(|(name, value)| format!("{name}={} ", shell_word(value.as_bytes()))),
        )
    };
    let words = |job: &Job| {
        Vec::from_iter(job.words.iter().map(|word| shell_word(word.as_bytes()))).join(" ")
    };
    let needs_mps = trial.setup.way.needs_mps();
    let mut lines = vec![format!("export {}", assigned(shown).trim_end())];
    if needs_mps {
        lines.push("export CUDA_MPS_PIPE_DIRECTORY=\"$(mktemp -d)\"".into());
        lines.push(
            "CUDA_MPS_LOG_DIRECTORY=$CUDA_MPS_PIPE_DIRECTORY nvidia-cuda-mps-control -d".into(),
        );
        let renumbered = options.by_number.then(gputools_run::shown_by_daemon);
        lines.extend(renumbered.map(|shown| format!("export {}", assigned(&shown).trim_end())));
    }
    let prefix = assigned(&trial.setup.neighbours_variables());
    lines.extend(
        options
            .neighbour
            .iter()
            .map(|job| format!("{prefix}{} &", words(job))),
    );
    lines.push(format!(
        "sleep {:.0}; {}",
        trial.delay.as_secs_f64().ceil(),
        words(&options.job)
    ));
    lines.push(
        if needs_mps {
            "wait; echo quit | nvidia-cuda-mps-control"
        } else {
            "wait"
        }
        .into(),
    );
    lines
}

pub fn lines(
    ways: &[Way],
    trials: &[Trial],
    baseline: &Baseline<'_>,
    options: &Options,
) -> Vec<String> {
    let mut lines = match options.neighbour {
        Some(_) => beside(trials, options),
        None => ways
            .iter()
            .map(|&way| of_way(way, trials, options))
            .chain(winner(ways, trials, baseline.noise, options))
            .collect(),
    };
    let crowded = trials.iter().filter(|trial| trial.has_filled_cpus);
    lines.extend(crowded.map(|trial| trial.setup.copies).min().map(|copies| {
        let whose = if options.neighbour.is_some() { ": the two jobs".into() } else { format!(" from {copies} copies on: those") };
        format!("the figures are noisy{whose} filled the host's CPUs, so some of the slowdown is not the GPU's")
    }));
    let (by_counters, was_idle) = (
        matches!(options.job.method, Method::Counters)
            && trials.iter().any(|trial| trial.figures().is_some()),
        baseline.speed.waits_for_host(),
    );
    let lacks_room = |trial: &Trial| matches!(&trial.outcome, Outcome::NoRoom(shortage) if shortage.pool != Pool::Host);
    let misses_alone = !meets_goal(&Figures::of(&baseline.speed, &baseline.speed), options, 1.0);
    #[rustfmt::skip]
    let notes = [
        (misses_alone, "the command misses --target even alone"),
        (by_counters && !was_idle, "these slowdowns are of throughput, and not of the time that one request takes"),
        (by_counters && was_idle, "these slowdowns are of throughput; the command leaves the card mostly idle, as a server does, whose requests may wait many times longer at the same throughput, so measure a server with --latency"),
        (trials.iter().filter_map(Trial::figures).any(|figures| figures.is_of_whole_run), "some slowdowns are of the whole run, as the command has a heavy phase that suffers more than its steady work"),
        (trials.iter().any(lacks_room), "JAX and vLLM take most of a card's memory by default, whatever they need, so lower that; --copies tries copies all the same"),
        (ways.contains(&Way::Mig), "mig is imitated under MPS, which does not divide the memory bandwidth and the cache, so a real slice can be slower"),
    ];
    let notes = notes.into_iter().filter(|&(holds, _)| holds);
    lines.extend(notes.map(|(_, note)| note.into()));
    lines
}
