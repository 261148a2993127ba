//! An account for each group and period.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gputools_core::units::Period;
use gputools_core::{Error, Result};
use la_arena::{Arena, Idx};

use super::census::Census;
use crate::account::Account;
use crate::groups::{Groups, Key};
use crate::meaning::{Entry, Extent, PlacementId, Sample, Span};

const MOST_ROWS: usize = 2_000_000;
/// The one period of a table that has no others.
const ALL_TIME: Span = (0, u64::MAX);

fn too_many() -> Error {
    Error::failed(format!(
        "more than {MOST_ROWS} rows; choose a longer period, fewer keys or a shorter span"
    ))
}

/// One group over one period.
pub struct Row {
    pub key: Arc<Key>,
    /// The period; or else the report's span, if that is known.
    pub span: Option<Span>,
    /// NaN where each job numbers its own GPUs, so that they cannot be counted.
    pub gpus: f64,
    pub coverage: Option<f64>,
    pub account: Account,
}

struct Group {
    key: Arc<Key>,
    members: BTreeSet<PlacementId>,
    /// The group's cells, by the start of their periods.
    cells: BTreeMap<u64, Idx<Cell>>,
}

#[derive(Default)]
struct Cell {
    account: Account,
    /// The placements that are in the account, if the table is of holders.
    members: Vec<PlacementId>,
}

/// Where the entries of one stream go.
struct Route {
    group: Idx<Group>,
    /// The period and the cell of the stream's latest entry.
    latest: Option<(Span, Idx<Cell>)>,
}

pub(super) struct Table {
    /// The positions of its keys among the selection's.
    columns: Vec<usize>,
    every: Option<Period>,
    /// Whether the groups are of holders, which come and go, and so have no rows for the periods without them.
    is_of_holders: bool,
    /// Whether the MIG devices of a card are all in one group, which then has the card's energy.
    pub has_whole_cards: bool,
    by_key: Groups<Option<Idx<Group>>>,
    groups: Arena<Group>,
    cells: Arena<Cell>,
    /// The route of each stream, by its number.
    routes: Vec<Option<Route>>,
    /// The period that was last looked up, as the calendar is slow.
    period: Span,
}

/// The GPUs of a row, and the placements whose readings make its coverage.
struct Members {
    gpus: Option<f64>,
    covering: Vec<PlacementId>,
    covering_gpus: Option<f64>,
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
            routes: Vec::new(),
            period: if every.is_some() { (0, 0) } else { ALL_TIME },
        }
    }

    #[inline]
    pub fn add(&mut self, entry: &Entry<'_>, sample: &Sample) -> Result<()> {
        match entry.extent {
            Extent::Dated((mut start, end)) => {
                while start < end {
                    let (period, cell) = self.cell(entry, start)?;
                    let part = (start, end.min(period.1));
                    self.cells[cell].account.add(sample, Extent::Dated(part));
                    start = part.1;
                }
            }
            Extent::Repeat => {}
            Extent::Outside if self.is_of_holders => {}
            // A GPU with no reading in the span is still part of the fleet, and has had an outage.
            Extent::Outage | Extent::Outside => drop(self.group(entry)?),
            extent => {
                let (_, cell) = self.cell(entry, extent.span().map_or(0, |(time, _)| time))?;
                self.cells[cell].account.add(sample, extent);
            }
        }
        Ok(())
    }

    pub fn has_periods(&self) -> bool {
        self.every.is_some()
    }

    /// Adds the sum of further entries of a stream to the cell that got the stream's latest entry.
    pub fn add_sum(&mut self, stream: usize, sum: &Account) {
        if let Some(Some(Route {
            latest: Some((_, cell)),
            ..
        })) = self.routes.get(stream)
        {
            self.cells[*cell].account.merge(sum);
        }
    }

    /// The entry's group, of which its placement is now a member.
    fn group(&mut self, entry: &Entry<'_>) -> Result<Idx<Group>> {
        if let Some(Some(route)) = self.routes.get(entry.stream_number) {
            return Ok(route.group);
        }
        let names: Vec<_> = self
            .columns
            .iter()
            .filter_map(|&column| entry.values().nth(column))
            .collect();
        let (key, group) = self.by_key.keyed_entry(&names, None)?;
        let group = *group.get_or_insert_with(|| {
            self.groups.alloc(Group {
                key: key.clone(),
                members: BTreeSet::new(),
                cells: BTreeMap::new(),
            })
        });
        self.groups[group].members.insert(entry.placement);
        self.set_route(
            entry,
            Route {
                group,
                latest: None,
            },
        );
        Ok(group)
    }

    fn set_route(&mut self, entry: &Entry<'_>, route: Route) {
        self.routes
            .resize_with(self.routes.len().max(entry.stream_number + 1), || None);
        if let Some(slot) = self.routes.get_mut(entry.stream_number) {
            *slot = Some(route);
        }
    }

    /// The period that holds `time`, and the cell of the entry's group for it.
    #[inline]
    fn cell(&mut self, entry: &Entry<'_>, time: u64) -> Result<(Span, Idx<Cell>)> {
        let route = self
            .routes
            .get(entry.stream_number)
            .and_then(Option::as_ref);
        match route.and_then(|route| route.latest) {
            Some((period, cell)) if (period.0..period.1).contains(&time) => Ok((period, cell)),
            _ => self.other_cell(entry, time),
        }
    }

    fn other_cell(&mut self, entry: &Entry<'_>, time: u64) -> Result<(Span, Idx<Cell>)> {
        if let Some(every) = self
            .every
            .filter(|_| !(self.period.0..self.period.1).contains(&time))
        {
            self.period = every.around(time);
        }
        let group = self.group(entry)?;
        let cell = self.groups[group].cells.entry(self.period.0);
        let cell = *cell.or_insert_with(|| self.cells.alloc(Cell::default()));
        if self.cells.len() > MOST_ROWS {
            return Err(too_many());
        }
        let members = &mut self.cells[cell].members;
        if self.is_of_holders
            && let Err(position) = members.binary_search(&entry.placement)
        {
            members.insert(position, entry.placement);
        }
        self.set_route(
            entry,
            Route {
                group,
                latest: Some((self.period, cell)),
            },
        );
        Ok((self.period, cell))
    }

    /// `None` if no placement stands for itself. A holder's coverage is that of the seats, whatever cards were in them.
    fn members<'a>(
        &self,
        census: &Census<'_>,
        ids: impl IntoIterator<Item = &'a PlacementId>,
    ) -> Option<Members> {
        let is_listed = |id: &PlacementId| census.gpus.is_listed(*id);
        let own: Vec<_> = ids.into_iter().copied().filter(is_listed).collect();
        let gpus = census.count(&own);
        let covering = match self.is_of_holders {
            true => census
                .seats(&own)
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
            .ok_or_else(too_many)
    }
}
