//! Compares a trial with the runs alone, and refuses a figure that would flatter it.

use std::ops::Range;

use crate::baseline::Baseline;
use crate::gauge::Speed;
use crate::numbers::OTHER_UNIT;
use crate::options::Method;
use crate::stretch::Stretch;
use crate::trace::{Failure, Member, Printed, Trace};

/// A job whose pace the CPU sets has run up to 1.4 times as fast in one process as in another.
const LEAST_SLOWDOWN: f64 = 2.0 / 3.0;
/// A copy that holds the GPU for so much less than its speed explains has ended early.
const MOST_SHORTFALL: f64 = 0.15;
/// The whole run's slowdown counts if it exceeds the stretch's by this factor.
const PHASE_MATTERS: f64 = 1.1;
/// The holders are listed with some delay, so the ends of two holds are compared to within so many steps.
const SLACK: usize = 3;

pub struct Figures {
    pub slowdown: f64,
    pub throughput: Option<f64>,
    /// The latency or the rate of the slowest copy.
    pub value: Option<f64>,
    pub busy: Option<f64>,
    /// An error says why a neighbour with a regex has no figure.
    pub neighbours_slowdown: Result<Option<f64>, &'static str>,
    /// Whether the slowdown is of the whole run, as a phase outside the stretch has suffered more.
    pub is_of_whole_run: bool,
}

impl Figures {
    pub fn of(speed: &Speed, alone: &Speed) -> Self {
        Self {
            slowdown: alone.slowest / speed.slowest,
            throughput: speed.all.zip(alone.all).map(|(all, alone)| all / alone),
            value: speed.number.as_ref().map(|number| number.value),
            busy: speed.busy,
            neighbours_slowdown: Ok(None),
            is_of_whole_run: false,
        }
    }
}

/// Why a job cannot have this speed, given the one that it has alone.
fn check_plausible(
    speed: f64,
    number: Option<&Printed>,
    alone: &Speed,
) -> Result<(), &'static str> {
    match number.zip(alone.number.as_ref()) {
        Some((number, alone)) if number.unit != alone.unit => Err(OTHER_UNIT),
        _ if alone.slowest / speed < LEAST_SLOWDOWN => Err(
            "a job seems much faster in company than alone, which cannot be; its numbers may be of another unit or another bar, so see --output",
        ),
        _ => Ok(()),
    }
}

/// A member that has ended with an error in its last lines, where it has none alone. A pipe may have hidden its status.
pub fn hidden_failure(
    trace: &Trace,
    command: &Baseline<'_>,
    neighbour: Option<&Baseline<'_>>,
) -> Option<Failure> {
    const SIGNS: [&str; 8] = [
        "Traceback (",
        "Error:",
        "error:",
        "out of memory",
        "Killed",
        "Segmentation fault",
        "Aborted",
        "panicked at",
    ];
    let has =
        |member: &Member, sign: &str| member.last_lines.iter().any(|line| line.contains(sign));
    let baselines = neighbour.into_iter().chain(std::iter::repeat(command));
    trace.members.iter().zip(baselines).enumerate().find_map(|(index, (member, baseline))| {
        let is_new = |sign: &&str| has(member, sign) && !baseline.trace.members.iter().any(|alone| has(alone, sign));
        let name = if trace.copies().len() > 1 { format!("copy {index}") } else { baseline.job.noun().into() };
        (member.has_ended && SIGNS.iter().any(is_new)).then(|| Failure {
            what: format!("{name} ended with an error that it does not print alone, although its status was 0"),
            last_lines: member.last_lines.clone(),
        })
    })
}

/// Whether a copy has ended sooner than its speed explains, without doing all of its work.
fn has_ended_early(trace: &Trace, speed: Option<&Speed>, baseline: &Baseline<'_>) -> bool {
    let held_alone = baseline
        .trace
        .members
        .first()
        .map_or(0, |alone| alone.held.len()) as f64;
    let expected = held_alone
        * speed.map_or(1.0, |speed| {
            (baseline.speed.slowest / speed.fastest).min(1.0)
        });
    let ended = trace.copies().iter().filter(|copy| copy.has_ended);
    let shortfall = ended
        .map(|copy| 1.0 - (copy.held.len() + SLACK) as f64 / expected)
        .fold(0.0, f64::max);
    let [all, alone] = [trace, &baseline.trace].map(|trace| baseline.gauge.all_arithmetic(trace));
    let missing_copies = all
        .zip(alone)
        .map(|(all, alone)| trace.copies().len() as f64 - all / alone);
    // Under --for, the run alone may have been ended, and would have gone on.
    let most = if baseline.trace.is_whole() {
        MOST_SHORTFALL
    } else {
        0.0
    };
    shortfall > most && missing_copies.is_none_or(|missing| missing > shortfall / 2.0)
}

/// The slowdown from the first work to the last. Copies that end by the clock show theirs by doing less.
fn whole_slowdown(trace: &Trace, baseline: &Baseline<'_>) -> Result<f64, &'static str> {
    let gauge = &baseline.gauge;
    let lag = gauge.stretch(trace).map_or(0, |stretch| stretch.lag) as f64;
    let [all, alone] = [trace, &baseline.trace].map(|trace| gauge.all_arithmetic(trace));
    let done = all.zip(alone).map_or(1.0, |(all, alone)| {
        all / alone / trace.copies().len() as f64
    });
    Ok((gauge.working_time(trace)? - lag) / gauge.working_time(&baseline.trace)? / done.min(1.0))
}

/// The neighbour's slowdown while the command worked. It has more of the GPU before and after that.
fn neighbours_slowdown(
    member: &Member,
    steps: &Range<usize>,
    baseline: &Baseline<'_>,
) -> Result<Option<f64>, &'static str> {
    match (baseline.job.method.regex(), baseline.gauge.prints_meanwhile) {
        (None, _) => Ok(None),
        (_, false) => Err(
            "it prints its number only at its end, and that is also of its time alone; have it print while it works",
        ),
        (_, true) => {
            let (speed, number) = baseline.gauge.printed_speed(member, steps)?;
            check_plausible(speed, Some(&number), &baseline.speed)?;
            Ok(Some(baseline.speed.slowest / speed))
        }
    }
}

/// The figures of a trial in which no member has failed, or the reason why there are none.
pub fn compare(
    trace: &Trace,
    command: &Baseline<'_>,
    neighbour: Option<&Baseline<'_>>,
) -> Result<Figures, String> {
    let neighbour = trace.neighbour().zip(neighbour);
    if let Some((member, baseline)) =
        neighbour.filter(|(member, _)| member.has_ended && trace.flaw.is_none())
    {
        let work_end = member.held.end.saturating_sub(baseline.gauge.margins.tail);
        let is_spanned =
            |stretch: Stretch| trace.is_whole() && work_end + SLACK >= stretch.steps.end;
        if !command.gauge.stretch(trace).is_some_and(is_spanned) {
            let needed = 2.0 * command.trace.elapsed.as_secs_f64();
            return Err(format!(
                "the neighbour's work ended before the command's; let it work for {needed:.0} s or more"
            ));
        }
    }
    let speed = command.gauge.speed(trace)?;
    if has_ended_early(trace, speed.as_ref(), command) {
        return Err("a copy ended much sooner than it does alone, as when a pipe hides a crash; see --output".into());
    }
    let speed = speed.ok_or("the copies all worked at once for under 2 s, or under half of their time; give a command that works for longer")?;
    check_plausible(speed.slowest, speed.number.as_ref(), &command.speed)?;
    let mut figures = Figures::of(&speed, &command.speed);
    let counted = command
        .speed
        .counted
        .zip(speed.counted)
        .map(|(alone, each)| alone / each);
    let method = &command.job.method;
    if let Some(counted) = counted
        .filter(|counted| matches!(method, Method::Rate(_)) && figures.slowdown < counted / 2.0)
    {
        return Err(format!(
            "--rate gives a slowdown of {:.2}, and the GPU's counters one of {counted:.2}; its numbers may be of something else, so see --output",
            figures.slowdown
        ));
    }
    if command.has_heavier_phase
        && trace.is_whole()
        && matches!(method, Method::Counters | Method::Rate(_))
    {
        let whole = whole_slowdown(trace, command)?;
        if whole > PHASE_MATTERS * figures.slowdown {
            (figures.slowdown, figures.is_of_whole_run) = (whole, true);
            figures.throughput = Some(trace.copies().len() as f64 / whole);
        }
    }
    if let Some((member, baseline)) = neighbour {
        figures.neighbours_slowdown = neighbours_slowdown(member, &speed.steps, baseline);
        let of_neighbour = figures
            .neighbours_slowdown
            .ok()
            .flatten()
            .filter(|_| baseline.speed.all.is_some());
        figures.throughput = figures
            .throughput
            .zip(of_neighbour)
            .map(|(own, slowdown)| own + slowdown.recip());
    }
    Ok(figures)
}
