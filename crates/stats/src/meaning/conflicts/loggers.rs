//! Compares loggers of one GPU whose readings are not of the same moments.

use super::claim::{Claim, are_close};
use crate::meaning::cover::{SLACK, Span};

/// No more loggers of one GPU than this are compared with each other.
const MOST_LOGGERS: usize = 8;
/// Fewer readings with no window tell too little of the load between them.
const LEAST_SAMPLES: usize = 8;

/// Sorts readings into the unbroken sequences that loggers have written, and counts those that another sequence rules out.
pub fn count_offset_conflicts(mut claims: Vec<Claim>) -> usize {
    claims.sort_by_key(Claim::start);
    let mut sequences: Vec<Vec<Claim>> = Vec::new();
    for claim in claims {
        let goes_on =
            |last: &Claim| last.end.abs_diff(claim.start()) <= SLACK && last.kind == claim.kind;
        let recent = sequences.len().saturating_sub(MOST_LOGGERS);
        match sequences
            .iter_mut()
            .skip(recent)
            .find(|sequence| sequence.last().is_some_and(goes_on))
        {
            Some(sequence) => sequence.push(claim),
            None => sequences.push(vec![claim]),
        }
    }
    let conflicts = |(index, later): (usize, &Vec<Claim>)| {
        let earlier = sequences.iter().take(index).rev().take(MOST_LOGGERS);
        earlier
            .filter_map(|earlier| count_conflicts(earlier, later))
            .max()
    };
    sequences.iter().enumerate().filter_map(conflicts).sum()
}

/// The windows of a sequence that reach into `span`.
fn within(sequence: &[Claim], (start, end): Span) -> &[Claim] {
    let from = sequence.partition_point(|claim| claim.end <= start);
    sequence
        .get(from..sequence.partition_point(|claim| claim.start() < end))
        .unwrap_or_default()
}

/// The least and the most work that a sequence allows within `span`. A window does not tell when in it the work was done.
fn work(sequence: &[Claim], (start, end): Span) -> (f64, f64) {
    within(sequence, (start, end))
        .iter()
        .fold((0.0, 0.0), |(least, most), claim| {
            let (length, peak) = (f64::from(claim.length), claim.ratio().max(1.0));
            let all = claim.ratio() * length;
            let inside = (claim.end.min(end) - claim.start().max(start)) as f64;
            (
                least + (all - peak * (length - inside)).max(0.0),
                most + all.min(peak * inside),
            )
        })
}

/// How many readings of `later` cannot be true beside `earlier`. `None` if the two cannot be compared.
fn count_conflicts(earlier: &[Claim], later: &[Claim]) -> Option<usize> {
    let (one, other) = (earlier.first()?, later.first()?);
    let common = (other.start(), earlier.last()?.end.min(later.last()?.end));
    let (one, other) = (one.kind, other.kind);
    (common.0 + SLACK < common.1 && !(one.has_uuid() && other.has_uuid())).then_some(())?;
    let (earlier, later) = (within(earlier, common), within(later, common));
    if one.is_of_another_size(other)
        && (one.has_window() && other.has_window() || later.len().min(earlier.len()) > 1)
    {
        return Some(later.len());
    }
    (one.is_utilization() == other.is_utilization()).then_some(())?;
    if !(one.has_window() && other.has_window()) {
        return have_other_means(earlier, later).then_some(later.len());
    }
    // A logger sees a change up to 200 ms late, and utilization lags by up to a second. A span has two ends.
    let lag = if one.is_utilization() { 2000.0 } else { 400.0 };
    let disagree = |span: Span| {
        let exceeds = |(least, _): (f64, f64), (_, most): (f64, f64)| {
            least > most + lag && !are_close(least, most + lag, (span.1 - span.0) as f64)
        };
        let (first, second) = (work(earlier, span), work(later, span));
        exceeds(first, second) || exceeds(second, first)
    };
    if disagree(common) {
        return Some(later.len());
    }
    let longer = if earlier.len() < later.len() {
        earlier
    } else {
        later
    };
    let spans = longer
        .iter()
        .map(|claim| (claim.start().max(common.0), claim.end.min(common.1)));
    Some(
        spans
            .filter(|&span| disagree(span))
            .map(|span| within(later, span).len())
            .sum(),
    )
}

/// Readings with no window may be samples of moments, so only their mean can be compared. Two means
/// differ if they are over five standard errors apart, and more than one reading could move them.
fn have_other_means(one: &[Claim], other: &[Claim]) -> bool {
    let [(first, first_error), (second, second_error)] = [one, other].map(|claims| {
        let (ratios, count) = (claims.iter().map(Claim::ratio), claims.len() as f64);
        let mean = ratios.clone().sum::<f64>() / count;
        let squares: f64 = ratios.map(|ratio| (ratio - mean).powi(2)).sum();
        (mean, squares.sqrt() / count)
    });
    let least = one.len().min(other.len());
    let chance = 5.0 * first_error.hypot(second_error) + 1.0 / least as f64;
    least >= LEAST_SAMPLES && (first - second).abs() > chance && !are_close(first, second, 1.0)
}
