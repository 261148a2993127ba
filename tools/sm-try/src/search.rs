//! Which trials to run.

use gputools_core::Result;

use crate::setup::Setup;

/// Finds the last of `setups` that fits. They are ordered from the fewest copies up, and `fits` runs one of them.
///
/// The copies double until they do not fit, and the gap is then halved. A trial with no figure ends the
/// search, because more copies would overlap in time even less. A neighbour's caps are tried until one fits.
pub fn search(
    setups: Vec<Setup>,
    tries_all: bool,
    mut fits: impl FnMut(Setup) -> Result<Option<bool>>,
) -> Result<()> {
    if tries_all {
        return setups
            .into_iter()
            .try_for_each(|setup| fits(setup).map(drop));
    }
    if setups.iter().any(|setup| setup.neighbour.is_some()) {
        let last = setups
            .into_iter()
            .map(fits)
            .find(|fits| *fits != Ok(Some(false)));
        return last.transpose().map(drop);
    }
    let (mut open, mut wanted, mut has_failed) = (&setups[..], 2, false);
    loop {
        let place = match has_failed {
            true => open.len().saturating_sub(1) / 2,
            false => open
                .iter()
                .rposition(|setup| setup.copies <= wanted)
                .unwrap_or(0),
        };
        let Some((fewer, [setup, more @ ..])) = open.split_at_checked(place) else {
            return Ok(());
        };
        match fits(setup.clone())? {
            Some(true) => (open, wanted) = (more, setup.copies * 2),
            Some(false) => (open, has_failed) = (fewer, true),
            None => return Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::setup::{Sms, Way};

    fn tried(most: u32, fitting: u32) -> Vec<u32> {
        let setups = (2..=most)
            .map(|copies| Setup::even(Way::Timeslice, copies, Sms { all: 132, least: 8 }));
        let mut tried = Vec::new();
        let fits = |setup: Setup| {
            tried.push(setup.copies);
            Ok(Some(setup.copies <= fitting))
        };
        search(setups.collect(), false, fits).unwrap();
        tried
    }

    #[test]
    fn the_copies_double_and_the_gap_is_then_halved() {
        assert_eq!(tried(16, 1), [2]);
        assert_eq!(tried(16, 3), [2, 4, 3]);
        assert_eq!(tried(16, 11), [2, 4, 8, 16, 12, 10, 11]);
        assert_eq!(tried(5, 16), [2, 4, 5]);
        assert_eq!(tried(1, 16), [0; 0]);
    }

    #[test]
    fn the_most_that_fit_and_one_more_are_both_tried() {
        for fitting in 2..16 {
            let tried = tried(16, fitting);
            assert!(tried.contains(&fitting) && tried.contains(&(fitting + 1)) && tried.len() <= 7);
        }
    }
}
