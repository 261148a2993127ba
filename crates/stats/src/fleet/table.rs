//! An account for each group and period.

use std::collections::BTreeMap;
use std::sync::Arc;

use gputools_core::Result;
use gputools_core::units::Period;
use la_arena::{Arena, Idx};

use super::census::Census;
use super::sharing::Divider;
use crate::account::Account;
use crate::groups::{Groups, Names};
use crate::meaning::{GpuId, Span};
use crate::runs::{MOST_ROWS, Run, too_many_rows};

/// One group over one period.
pub struct Row {
    pub key: Arc<Names>,
    /// The period; or else the report's span, if that is known.
    pub span: Option<Span>,
    /// NaN where each job numbers its own GPUs, so that they cannot be counted.
    pub gpus: f64,
    pub coverage: Option<f64>,
    pub account: Account,
    pub joules: Option<f64>,
}

struct Group {
    key: Arc<Names>,
    members: Vec<GpuId>,
    /// The group's cells, by the start of their periods.
    cells: BTreeMap<u64, Idx<Cell>>,
}

#[derive(Default)]
struct Cell {
    account: Account,
    /// The GPUs that are in the account, if the table is of holders.
    members: Vec<GpuId>,
}

pub(super) struct Table {
    /// The positions of its keys among the selection's.
    columns: Vec<usize>,
    every: Option<Period>,
    /// Whether the groups are of holders, which come and go, and so have no rows for the periods without them.
    is_of_holders: bool,
    /// Whether the MIG devices of a card are all in one group, which then has the card's energy.
    has_whole_cards: bool,
    by_key: Groups<Option<Idx<Group>>>,
    groups: Arena<Group>,
    cells: Arena<Cell>,
}

/// The GPUs of a row, and the GPUs whose readings make its coverage.
struct Members {
    gpus: Option<f64>,
    covering: Vec<GpuId>,
    covering_gpus: Option<f64>,
}

/// Adds a GPU to a sorted list, unless it is in that.
fn enlist(members: &mut Vec<GpuId>, gpu: GpuId) {
    if let Err(position) = members.binary_search(&gpu) {
        members.insert(position, gpu);
    }
}

impl Table {
    pub fn new(
        columns: Vec<usize>,
        every: Option<Period>,
        is_of_holders: bool,
        has_whole_cards: bool,
    ) -> Self {
        Self {
            columns,
            every,
            is_of_holders,
            has_whole_cards,
            by_key: Groups::up_to(MOST_ROWS),
            groups: Arena::new(),
            cells: Arena::new(),
        }
    }

    pub fn add(&mut self, run: &Run, divider: &Divider) -> Result<()> {
        if run.period.is_none() && self.is_of_holders {
            return Ok(());
        }
        let columns = std::mem::take(&mut self.columns);
        let add = |names: &[&str], account: &Account| self.add_part(run, names, account);
        let result = divider.divide((&run.labels, &run.account), &columns, add);
        self.columns = columns;
        result
    }

    fn add_part(&mut self, run: &Run, names: &[&str], account: &Account) -> Result<()> {
        let (key, group) = self.by_key.keyed_entry(names, None)?;
        let start = run
            .period
            .map(|(start, _)| if self.every.is_some() { start } else { 0 });
        // Repeats make no row of their own.
        if let Some(start) = start.filter(|_| account.is_empty()) {
            let cell = group.and_then(|group| self.groups[group].cells.get(&start));
            cell.inspect(|&&cell| self.cells[cell].account.merge(account));
            return Ok(());
        }
        let new = || {
            self.groups.alloc(Group {
                key: key.clone(),
                members: Vec::new(),
                cells: BTreeMap::new(),
            })
        };
        let group = *group.get_or_insert_with(new);
        // A GPU with no reading that counts is still part of the fleet, and has had an outage.
        enlist(&mut self.groups[group].members, run.labels.gpu);
        let Some(start) = start.filter(|_| account.seconds() > 0.0) else {
            return Ok(());
        };
        let cell = self.groups[group].cells.entry(start);
        let cell = *cell.or_insert_with(|| self.cells.alloc(Cell::default()));
        if self.is_of_holders && self.every.is_some() {
            enlist(&mut self.cells[cell].members, run.labels.gpu);
        }
        self.cells[cell].account.merge(account);
        (self.cells.len() <= MOST_ROWS)
            .then_some(())
            .ok_or_else(too_many_rows)
    }

    /// Whether any row has power for some of its time, but for too little to tell its energy.
    pub fn has_too_little_power(&self) -> bool {
        self.cells
            .values()
            .any(|cell| cell.account.has_too_little_power(self.has_whole_cards))
    }

    /// `None` if no GPU stands for itself. A holder's coverage is that of the slots, whatever cards were in them.
    fn members<'a>(
        &self,
        census: &Census<'_>,
        ids: impl IntoIterator<Item = &'a GpuId>,
    ) -> Option<Members> {
        let is_listed = |id: &GpuId| census.gpus.is_listed(*id);
        let own: Vec<_> = ids.into_iter().copied().filter(is_listed).collect();
        let gpus = census.count(&own);
        let covering = match self.is_of_holders {
            true => census
                .slots(&own)
                .concat()
                .into_iter()
                .filter(is_listed)
                .collect(),
            false => own.clone(),
        };
        let covering_gpus = if covering.len() == own.len() {
            gpus
        } else {
            census.count(&covering)
        };
        (!own.is_empty()).then_some(Members {
            gpus,
            covering,
            covering_gpus,
        })
    }

    /// Hands over the rows by period and key. A period with no reading is an outage, and has its rows too.
    pub fn into_rows(
        mut self,
        census: &mut Census<'_>,
        span: Option<Span>,
        mut take: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let mut cells = std::mem::take(&mut self.cells);
        let mut groups: Vec<&Group> = self.groups.values().collect();
        groups.sort_unstable_by_key(|group| &group.key);
        let mut emit = |census: &mut Census<'_>,
                        group: &Group,
                        period: Option<Span>,
                        members: &Members,
                        account: Account| {
            let within = span.map(|(from, to)| {
                period.map_or((from, to), |(start, end)| (start.max(from), end.min(to)))
            });
            let coverage = within
                .filter(|(start, end)| start < end)
                .and_then(|(start, end)| {
                    let covered = census.covered(&members.covering, (start, end));
                    let coverage = covered / members.covering_gpus? / (end - start) as f64;
                    // Readings with no time have counted, and cover no known part of the span.
                    (covered > 0.0 || account.seconds() == 0.0).then_some(coverage.min(1.0))
                });
            take(Row {
                key: group.key.clone(),
                span: period.or(span),
                gpus: members.gpus.unwrap_or(f64::NAN),
                joules: account.joules(self.has_whole_cards),
                coverage,
                account,
            })
        };
        if let Some(every) = self.every.filter(|_| self.is_of_holders) {
            let rows = groups.iter().flat_map(|&group| {
                group
                    .cells
                    .iter()
                    .map(move |(&start, &cell)| (start, group, cell))
            });
            let mut rows: Vec<_> = rows.collect();
            rows.sort_by_key(|&(start, ..)| start);
            for (start, group, cell) in rows {
                let Cell { account, members } = std::mem::take(&mut cells[cell]);
                if let Some(members) = self.members(census, &members) {
                    emit(census, group, Some(every.around(start)), &members, account)?;
                }
            }
            return Ok(());
        }
        let groups = groups
            .into_iter()
            .filter_map(|group| Some((group, self.members(census, &group.members)?)));
        let groups: Vec<_> = groups.collect();
        for period in self.periods(span, MOST_ROWS / groups.len().max(1))? {
            for (group, members) in &groups {
                let cell = group.cells.get(&period.map_or(0, |(start, _)| start));
                let account = cell.map(|&cell| std::mem::take(&mut cells[cell].account));
                emit(census, group, period, members, account.unwrap_or_default())?;
            }
        }
        Ok(())
    }

    /// The periods of the span; or one `None`, if the table has no periods.
    fn periods(&self, span: Option<Span>, most: usize) -> Result<Vec<Option<Span>>> {
        let Some((every, (start, end))) = self.every.zip(span) else {
            return Ok(vec![None]);
        };
        let next = |&(_, next): &Span| (next < end).then(|| every.around(next));
        let periods = std::iter::successors(Some(every.around(start)), next);
        let periods: Vec<_> = periods.take(most + 1).map(Some).collect();
        (periods.len() <= most)
            .then_some(periods)
            .ok_or_else(too_many_rows)
    }
}
