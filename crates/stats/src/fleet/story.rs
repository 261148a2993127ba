//! What each row did on each of its GPUs and when, for a report in sentences.

use std::collections::BTreeMap;

use gputools_core::{Key, Result};

use super::plan::Plan;
use super::sharing::Divider;
use crate::account::Account;
use crate::gpu_time::Terms;
use crate::groups::{Groups, Names};
use crate::meaning::{Entry, Extent, GpuId, Selection, Span};
use crate::runs::MOST_ROWS;
use crate::series::widen;

/// A job's allocation and its readings begin and end within so many milliseconds of each other.
pub(super) const EDGE: u64 = 1000;

/// One row's time on one GPU.
#[derive(Default)]
pub struct Stay {
    pub account: Account,
    /// From the start of the first reading that shows any work to the end of the last.
    pub work: Option<Span>,
    /// The milliseconds for which the GPU had other holders too.
    pub shared: u64,
}

#[derive(Default)]
pub struct Story {
    /// Boxed, as the map makes room for eleven at once, and most jobs have one GPU.
    pub(super) stays: BTreeMap<GpuId, Box<Stay>>,
    /// The end of the last reading of a stalled GPU.
    pub last_stall: u64,
    /// Whether the video encoder or decoder has worked.
    pub has_video: bool,
    /// On how many nodes the job ran, or 0.
    pub nodes: usize,
    /// Whether some of its time lies before `--since` or after `--until`.
    pub is_cut: bool,
    /// For each of the stories' tests, whether a reading of it has passed that.
    passed: Vec<bool>,
}

pub(super) struct Stories {
    /// The positions of the rows' keys, and that of `nodes`, among the selection's.
    columns: Vec<usize>,
    nodes: Option<usize>,
    /// The position of each key by which whole stories are chosen, and its wanted values.
    tests: Vec<(usize, Vec<String>)>,
    rows: Groups<Story>,
}

impl Stories {
    pub fn new(plan: &Plan, selection: &Selection, columns: Vec<usize>) -> Self {
        let keys = selection.keys.iter().enumerate();
        let tests = keys
            .filter(|(_, key)| plan.chooses_stories_by(key))
            .map(|(position, key)| {
                let conditions = plan.conditions.iter().filter(|(own, _)| own == key);
                (
                    position,
                    Vec::from_iter(conditions.map(|(_, value)| value.clone())),
                )
            });
        Self {
            rows: Groups::up_to(MOST_ROWS),
            nodes: selection
                .keys
                .iter()
                .position(|key| key == Key::Nodes.name()),
            tests: tests.filter(|(_, wanted)| !wanted.is_empty()).collect(),
            columns,
        }
    }

    /// `None` unless the row is chosen.
    pub fn get(&self, key: &Names) -> Option<&Story> {
        let is_chosen = |story: &&Story| {
            story.passed.iter().filter(|&&passed| passed).count() == self.tests.len()
        };
        self.rows.get(key).filter(is_chosen)
    }

    pub fn add(&mut self, entry: &Entry<'_>, terms: &Terms, divider: &Divider) -> Result<()> {
        let (reading, labels, extent) = (entry.reading, entry.labels, entry.extent);
        let nodes = self
            .nodes
            .and_then(|position| labels.values().nth(position));
        let nodes = nodes.and_then(|count| count.parse().ok()).unwrap_or(0);
        // Between the lists of several holders, a value is one holder's own only if it is that of all.
        let is_of_several = labels
            .values_at(&self.columns)
            .iter()
            .any(|name| name.contains(','));
        let passes = |(position, wanted): &(usize, Vec<String>)| {
            let value = labels.values().nth(*position).unwrap_or_default();
            let mut found = value
                .split(',')
                .map(|name| wanted.iter().any(|own| own == name || own == value));
            if is_of_several {
                found.all(|is_wanted| is_wanted)
            } else {
                found.any(|is_wanted| is_wanted)
            }
        };
        for (names, _) in divider.rows(labels, &self.columns) {
            let story = self.rows.entry(&names, None)?;
            if extent == Extent::Outside {
                story.is_cut |= reading.window.is_none_or(|window| window > EDGE);
                continue;
            }
            story.passed.resize(self.tests.len(), false);
            story
                .passed
                .iter_mut()
                .zip(&self.tests)
                .for_each(|(passed, test)| *passed |= passes(test));
            story.nodes = story.nodes.max(nodes);
            let stay = story.stays.entry(labels.gpu).or_default();
            stay.account.add(reading, extent, terms);
            let Some(millis) = extent.millis() else {
                continue;
            };
            let span = extent.span().unwrap_or_default();
            // The counters lag, so the last work of the job before can show in a window in which no process had the GPU.
            let is_others = reading.is_unopened() == Some(true)
                && reading
                    .get(Key::Busy)
                    .is_some_and(|busy| busy * (millis as f64) < EDGE as f64);
            let works = reading
                .shows_work()
                .unwrap_or(reading.get(Key::Active) > Some(0.0));
            if works && !is_others {
                widen(&mut stay.work, Some(span));
            }
            story.has_video |= reading.get(Key::Video) > Some(0.0);
            if reading.is_stalled() {
                story.last_stall = story.last_stall.max(span.1);
            }
            if divider.is_shared(labels) {
                stay.shared += millis;
            }
        }
        Ok(())
    }
}

impl Story {
    pub fn stays(&self) -> impl Iterator<Item = &Stay> + Clone {
        self.stays.values().map(|stay| &**stay)
    }
}
