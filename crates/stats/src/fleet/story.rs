//! What each row did on each of its GPUs and when, for a report in sentences.

use std::collections::BTreeMap;

use gputools_core::{Key, Result};

use super::ledger::Fleet;
use super::sharing::Divider;
use crate::account::Account;
use crate::gpu_time::Terms;
use crate::groups::{Groups, Names};
use crate::meaning::{Entry, Extent, GpuId, Span};
use crate::runs::MOST_ROWS;
use crate::series::widen;

/// A job's allocation and its readings begin and end within so many milliseconds of each other.
const EDGE: u64 = 1000;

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
    stays: BTreeMap<GpuId, Stay>,
    /// The end of the last reading of a stalled GPU.
    pub last_stall: u64,
    /// Whether the video encoder or decoder has worked.
    pub has_video: bool,
    /// On how many nodes the job ran, or 0.
    pub nodes: usize,
    /// Whether some of its time lies before `--since` or after `--until`.
    is_cut: bool,
}

/// How much of a row's life has readings.
pub struct Knowledge {
    /// Its readings, and the gaps that touch them, in which it may have run too.
    pub span: Span,
    /// The fraction of that which has no readings. It is 0 if no GPU lacks more than a second.
    pub missing: f64,
    /// Whether a gap at its start or end may be of other jobs' time.
    pub may_miss_less: bool,
    /// Whether it may have begun before the report's span, or may go on after it.
    pub is_open: bool,
}

pub(super) struct Stories {
    /// The positions of the rows' keys, and that of `nodes`, among the selection's.
    columns: Vec<usize>,
    nodes: Option<usize>,
    rows: Groups<Story>,
}

impl Stories {
    pub fn new(columns: Vec<usize>, nodes: Option<usize>) -> Self {
        Self {
            rows: Groups::up_to(MOST_ROWS),
            columns,
            nodes,
        }
    }

    pub fn add(&mut self, entry: &Entry<'_>, terms: &Terms, divider: &Divider) -> Result<()> {
        let (reading, labels, extent) = (entry.reading, entry.labels, entry.extent);
        let nodes = self
            .nodes
            .and_then(|position| labels.values().nth(position));
        let nodes = nodes.and_then(|count| count.parse().ok()).unwrap_or(0);
        for (names, _) in divider.rows(labels, &self.columns) {
            let story = self.rows.entry(&names, None)?;
            if extent == Extent::Outside {
                story.is_cut |= reading.window.is_none_or(|window| window > EDGE);
                continue;
            }
            story.nodes = story.nodes.max(nodes);
            let stay = story.stays.entry(labels.gpu).or_default();
            stay.account.add(reading, extent, terms);
            let Some(millis) = extent.millis() else {
                continue;
            };
            let span = extent.span().unwrap_or_default();
            if reading
                .shows_work()
                .unwrap_or(reading.get(Key::Active) > Some(0.0))
            {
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
        self.stays.values()
    }
}

impl Fleet<'_> {
    /// The story of a row of the first grouping, if the plan asks for stories.
    pub fn story(&self, key: &Names) -> Option<&Story> {
        self.consumer.stories.as_ref()?.rows.get(key)
    }

    /// The hosts of its GPUs, in order.
    pub fn hosts(&self, story: &Story) -> Vec<&str> {
        let mut names = Vec::from_iter(story.stays.keys().map(|&id| &self.gpus[id].names));
        names.sort();
        let mut hosts = Vec::from_iter(names.iter().map(|names| names.device().host));
        hosts.dedup();
        hosts.retain(|host| !host.is_empty());
        hosts
    }

    /// `None` if its readings have no time.
    pub fn knowledge(&self, story: &Story) -> Option<Knowledge> {
        let (mut life, (from, to), plan) = (None, self.span()?, self.consumer.plan);
        story
            .stays()
            .for_each(|stay| widen(&mut life, stay.account.span()));
        let (first, last) = life?;
        let (mut span, mut gaps, mut all) = (life, Vec::new(), 0);
        let (mut may_miss_less, mut is_open) = (false, story.is_cut);
        for &id in story.stays.keys() {
            let parts = |span| self.gpus[id].cover.within(span);
            let start = parts((from, first)).map(|(_, end)| end).max();
            let end = parts((last, to)).map(|(start, _)| start).min();
            is_open |=
                start.is_none() && plan.since.is_none() || end.is_none() && plan.until.is_none();
            may_miss_less |= start.map_or(plan.since.is_none() && from + EDGE < first, |start| {
                start + EDGE < first
            }) || end.map_or(plan.until.is_none() && to > last + EDGE, |end| {
                end > last + EDGE
            });
            let own = (
                start.unwrap_or(from).min(first),
                end.unwrap_or(to).max(last),
            );
            let covered: u64 = parts(own).map(|(start, end)| end - start).sum();
            gaps.push((own.1 - own.0).saturating_sub(covered));
            all += own.1 - own.0;
            widen(&mut span, Some(own));
        }
        let missing = match gaps.iter().any(|&gap| gap > EDGE) {
            true => gaps.iter().sum::<u64>() as f64 / all as f64,
            false => 0.0,
        };
        Some(Knowledge {
            span: span?,
            missing,
            may_miss_less,
            is_open,
        })
    }
}
