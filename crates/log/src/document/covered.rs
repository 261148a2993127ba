//! A GPU that pods share has a series for each of them, with the same values. Only one may count.

use foldhash::HashMap;
use gputools_core::units::Time;

use crate::clock;

/// For each GPU, the stretches of time that its series have covered, each with a hash of its labels.
pub(crate) type Covered = HashMap<u64, Vec<(Time, Time, u64)>>;

pub fn is_covered(stretches: &[(Time, Time, u64)], time: Time) -> bool {
    let after = stretches.partition_point(|stretch| stretch.0 <= time);
    after
        .checked_sub(1)
        .and_then(|last| stretches.get(last))
        .is_some_and(|stretch| time <= stretch.1)
}

/// Adds a series' stretches, which end where it skips a step. They stay sorted, and apart.
pub fn cover(stretches: &mut Vec<(Time, Time, u64)>, times: &[f64], labels: u64) {
    const MOST: usize = 10_000;
    let steps = times
        .iter()
        .zip(times.iter().skip(1))
        .map(|(time, next)| next - time);
    let step = steps.filter(|&step| step > 0.0).fold(f64::MAX, f64::min);
    let runs = times.chunk_by(|time, next| (0.0..=1.5).contains(&((next - time) / step)));
    let stretch = |run: &[f64]| {
        Some((
            clock::from_count(*run.first()?)?,
            clock::from_count(*run.last()?)?,
            labels,
        ))
    };
    stretches.extend(
        runs.filter_map(stretch)
            .take(MOST.saturating_sub(stretches.len())),
    );
    stretches.sort();
    stretches.dedup_by(|later, earlier| {
        later.1 <= earlier.1 || {
            later.0 = later.0.max(earlier.1);
            false
        }
    });
}
