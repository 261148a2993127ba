//! Which of the numbers that a job has printed tell its speed.

use std::ops::Range;

use crate::trace::Printed;

/// This many steps are a second and a half.
const SLACK: usize = 15;
pub const STOPPED: &str = "the numbers stopped well before the work did, or came only after it, as when tqdm turns from it/s to s/it; print the speed in one form";
pub const OTHER_UNIT: &str =
    "the unit behind the numbers has changed, as from ms to s; print them in one unit";

fn within<'a>(printed: &'a [Printed], steps: &Range<usize>) -> Vec<&'a Printed> {
    printed
        .iter()
        .filter(|number| steps.contains(&number.step))
        .collect()
}

/// Whether a job prints its numbers while it works, and not only as a summary at its end.
pub fn come_meanwhile(printed: &[Printed], steps: &Range<usize>) -> bool {
    within(printed, steps)
        .first()
        .is_some_and(|first| first.step + 10 <= steps.end)
}

/// The median of what a job printed in `steps`. With `takes_summary`, what it printed afterwards will do too.
pub fn typical(
    printed: &[Printed],
    steps: &Range<usize>,
    takes_summary: bool,
) -> Result<Printed, &'static str> {
    let (mut last, mut longest_gap) = (steps.start, 0);
    for number in printed.iter().filter(|number| number.step >= steps.start) {
        (longest_gap, last) = (longest_gap.max(number.step - last), number.step);
    }
    let mut numbers = within(printed, steps);
    if numbers.is_empty() && takes_summary {
        numbers = within(printed, &(steps.end..usize::MAX));
    }
    numbers.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
    let middle = numbers
        .get(numbers.len().saturating_sub(1) / 2)
        .zip(numbers.get(numbers.len() / 2));
    let (&lower, upper) = middle
        .filter(|_| last + SLACK.max(2 * longest_gap) >= steps.end)
        .ok_or(STOPPED)?;
    // A stray slow step in another unit does not move the median.
    match numbers
        .iter()
        .filter(|number| number.unit != lower.unit)
        .count()
        * 10
        > numbers.len()
    {
        true => Err(OTHER_UNIT),
        false => Ok(Printed {
            value: (lower.value + upper.value) / 2.0,
            ..lower.clone()
        }),
    }
}
