//! Where a story took place, and how much of it the readings tell.

use super::ledger::Fleet;
use super::story::{EDGE, Story};
use crate::groups::Names;
use crate::meaning::Span;
use crate::series::widen;

/// How much of a row's life has readings.
pub struct Knowledge {
    /// Its readings, and those gaps at their edges in which it is known to have run.
    pub span: Span,
    /// The fraction of its life that has no readings, with all gaps at its edges. It is 0 if no GPU lacks more than a second.
    pub missing: f64,
    /// Whether a gap at its start or end may be of other jobs' time.
    pub may_miss_less: bool,
    /// Whether it may have begun before the report's span, or may go on after it.
    pub is_open: bool,
}

impl Fleet<'_> {
    /// The story of a row of the first grouping, if the plan asks for stories.
    pub fn story(&self, key: &Names) -> Option<&Story> {
        self.consumer.stories.as_ref()?.get(key)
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
        let (mut may_miss_less, mut is_open) = (false, false);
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
            span: if may_miss_less { (first, last) } else { span? },
            missing,
            may_miss_less,
            is_open,
        })
    }
}
