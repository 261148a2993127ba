//! Writes the stage's entries into the tables and the timeline of a report.

use std::collections::BTreeSet;
use std::sync::Arc;

use gputools_core::text::shortened;
use gputools_core::units::Time;
use gputools_core::{Reading, Result};
use la_arena::ArenaMap;

use super::census::Census;
use super::plan::Plan;
use super::prices::price_of;
use super::sharing::Divider;
use super::story::Stories;
use super::table::{Row, Table};
use super::timeline::{GpuHistory, Timeline};
use crate::account::Account;
use crate::gpu_time::{GpuTime, Terms};
use crate::groups::{Groups, Names};
use crate::meaning::{Consumer, Entry, Extent, GpuId, Gpus, Labels, Span, Stage, WHOLE};
use crate::runs::{MOST_ROWS, Run, Runs};

pub type Fleet<'a> = Stage<Ledger<'a>>;

pub struct Ledger<'a> {
    pub(super) plan: &'a Plan,
    pub(super) stories: Option<Stories>,
    runs: Runs,
    pub(super) books: Books,
    timeline: Option<Timeline>,
    /// For each GPU that has had a chosen reading, the labels of the latest, and the terms that follow from them.
    terms: ArenaMap<GpuId, (Arc<Labels>, Terms)>,
    /// With prices: the names of all cards, chosen or not, and the GPUs whose names are among them.
    pub(super) cards: BTreeSet<String>,
    named: ArenaMap<GpuId, ()>,
    /// The names of the cards that have no price.
    pub(super) unpriced: BTreeSet<String>,
    /// Whether any idle reading has not told of holders: one of an exporter, and any other.
    pub(super) has_idle_unlabelled: bool,
    pub(super) has_idle_unknown: bool,
}

/// What a GPU's use is judged by. Utilization makes the same job look better than its SM activity does.
#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Sms,
    Utilization,
}

type Ranking = Groups<Box<GpuTime>>;

/// All that gets the runs.
pub(super) struct Books {
    divider: Divider,
    pub tables: Vec<Table>,
    /// Each has the positions of its keys among the selection's, and its groups for each [`Measure`].
    rankings: Vec<(Vec<usize>, [Ranking; 2])>,
    pub total: Account,
    /// Whether any chosen reading lies between `--since` and `--until`.
    has_entries: bool,
    /// Whether `--where` has chosen only some of the holders of a reading.
    pub has_narrowed: bool,
}

impl Books {
    fn add(&mut self, run: Run) -> Result<()> {
        self.has_entries |= run.period.is_some();
        self.has_narrowed |= !run.account.is_empty() && self.divider.is_narrowed(&run.labels);
        self.total.merge(&run.account);
        let is_repeat = run.period.is_some() && run.account.is_empty();
        for (columns, [by_sms, by_utilization]) in self.rankings.iter_mut().filter(|_| !is_repeat) {
            let groups = if run.has_sms { by_sms } else { by_utilization };
            self.divider
                .divide((&run.labels, &run.account), columns, |names, account| {
                    groups
                        .entry(names, None)
                        .map(|time| time.merge(&account.time))
                })?;
        }
        self.tables
            .iter_mut()
            .try_for_each(|table| table.add(&run, &self.divider))
    }
}

impl Consumer for Ledger<'_> {
    #[inline]
    fn arrive(&mut self, _: &Reading, labels: &Arc<Labels>, _: &mut Gpus) {
        if !self.plan.prices.is_empty() && self.named.insert(labels.gpu, ()).is_none() {
            self.cards.insert(card_name(labels).into());
        }
    }

    #[inline]
    fn take(&mut self, entry: &Entry<'_>) -> Result<()> {
        let Entry {
            reading,
            labels,
            extent,
            ..
        } = *entry;
        let terms = match self.terms.get(labels.gpu) {
            _ if extent == Extent::Repeat => Terms::default(),
            Some((latest, terms)) if Arc::ptr_eq(latest, labels) => *terms,
            _ => self.new_terms(labels),
        };
        if extent.millis().is_some() {
            if reading.is_held().is_none() && reading.is_idle(terms.idle_sms) == Some(true) {
                self.has_idle_unlabelled |= reading.is_exported;
                self.has_idle_unknown |= !reading.is_exported;
            }
            if terms.price.is_none() && !self.plan.prices.is_empty() && labels.has_known_share() {
                self.unpriced.insert(shortened(card_name(labels), 60));
            }
        }
        if let (Some(timeline), Extent::Dated(span)) = (&mut self.timeline, extent) {
            timeline.add(labels.gpu, span, reading, terms.idle_sms);
        }
        if let Some(stories) = &mut self.stories {
            stories.add(entry, &terms, &self.books.divider)?;
        }
        self.runs.add(entry, &terms, |run| self.books.add(run))
    }
}

/// Empty if it is not known. The labels have it only if the plan has prices.
fn card_name(labels: &Labels) -> &str {
    labels
        .values()
        .last()
        .filter(|&name| name != "NA")
        .unwrap_or_default()
}

impl Ledger<'_> {
    fn new_terms(&mut self, labels: &Arc<Labels>) -> Terms {
        let terms = Terms {
            idle_sms: self.plan.idle,
            share: labels.share.unwrap_or(WHOLE),
            price: self
                .plan
                .prices
                .first()
                .filter(|_| labels.has_known_share())
                .and_then(|_| price_of(&self.plan.prices, card_name(labels))),
        };
        if terms.price.is_some() && !self.cards.contains(card_name(labels)) {
            self.cards.insert(card_name(labels).into());
        }
        self.terms.insert(labels.gpu, (labels.clone(), terms));
        terms
    }
}

impl<'a> Fleet<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let selection = plan.selection();
        let columns = |keys: &[String]| {
            Vec::from_iter(
                keys.iter()
                    .filter_map(|key| selection.keys.iter().position(|own| own == key)),
            )
        };
        let books = Books {
            divider: Divider::new(plan.sharing, &selection),
            tables: plan
                .groupings
                .iter()
                .enumerate()
                .map(|(index, keys)| plan.table(index, keys, columns(keys)))
                .collect(),
            rankings: plan
                .rankings
                .iter()
                .map(|keys| (columns(keys), [(); 2].map(|()| Groups::up_to(MOST_ROWS))))
                .collect(),
            total: Account::default(),
            has_entries: false,
            has_narrowed: false,
        };
        let told = plan.groupings.first().filter(|_| plan.wants_stories);
        let ledger = Ledger {
            stories: told.map(|keys| Stories::new(plan, &selection, columns(keys))),
            cards: BTreeSet::new(),
            named: ArenaMap::new(),
            runs: Runs::new(plan.every),
            timeline: plan.wants_histories.then(Timeline::new),
            terms: ArenaMap::new(),
            unpriced: BTreeSet::new(),
            has_idle_unlabelled: false,
            has_idle_unknown: false,
            books,
            plan,
        };
        Self::new(selection, ledger)
    }

    /// Must be called after the last reading, and before any result is asked for. Gives all that a reader of the figures should be told.
    pub fn close(&mut self) -> Result<Vec<String>> {
        let of_time = self.finish()?;
        self.consumer
            .runs
            .close()
            .try_for_each(|run| self.consumer.books.add(run))?;
        if let Some((span, timeline)) = self.span().zip(self.consumer.timeline.as_mut()) {
            timeline.reach(span);
        }
        Ok(self.notes(of_time))
    }

    /// The report's span: the input's, where the plan sets no bound. Time that is still to come is no part of it.
    pub fn span(&self) -> Option<Span> {
        let plan = self.consumer.plan;
        if plan.wants_histories && plan.is_of_jobs() {
            return self.consumer.books.total.span();
        }
        let (first, last) = self.found.span?;
        let latest = Time::now().map_or(last, |now| now.millis().max(last));
        let end = plan.until.map_or(last, |until| until.millis().min(latest));
        Some((plan.since.map_or(first, Time::millis), end)).filter(|(start, end)| start <= end)
    }

    /// The part of the report's span that lies between the input's first reading and its last.
    pub fn recorded_span(&self) -> Option<Span> {
        let ((start, end), (first, last)) = self.span().zip(self.found.span)?;
        Some((start.max(first), end.min(last))).filter(|(start, end)| start <= end)
    }

    /// Hands over the rows of the plan's first grouping; when it is called again, those of the next.
    pub fn rows(&mut self, mut take: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let books = &mut self.consumer.books;
        if !books.has_entries || books.tables.is_empty() {
            return Ok(());
        }
        books
            .tables
            .remove(0)
            .into_rows(&mut Census::new(&self.gpus), self.span(), |mut row| {
                if self.found.has_holder_labels {
                    row.account.time.take_unlabelled_as_free();
                }
                take(row)
            })
    }

    /// Whether some of the time is judged by each [`Measure`].
    pub fn has_both_measures(&self) -> bool {
        self.consumer
            .books
            .total
            .sm_coverage()
            .is_some_and(|share| share > 0.0 && share < 1.0)
    }

    /// The groups of one of the plan's rankings, in no order, with their time that was judged by `measure`.
    pub fn ranking(
        &self,
        index: usize,
        measure: Measure,
    ) -> impl Iterator<Item = (&Names, &GpuTime)> {
        let groups = self
            .consumer
            .books
            .rankings
            .get(index)
            .into_iter()
            .filter_map(move |(_, groups)| groups.get(measure as usize))
            .flat_map(Groups::iter);
        groups.map(|(names, time)| (&**names, &**time))
    }

    /// The width of a bin in milliseconds, and the chosen GPUs in order. `None` if they cannot be counted.
    pub fn histories(&self) -> Option<(u64, Vec<GpuHistory>)> {
        let (timeline, span) = self.consumer.timeline.as_ref().zip(self.span())?;
        let (gpus, census) = (&self.gpus, Census::new(&self.gpus));
        let chosen = self.consumer.terms.iter().map(|(id, _)| id);
        let chosen: Vec<_> = chosen.filter(|&id| gpus.is_listed(id)).collect();
        census.count(&chosen)?;
        let mut slots = census.slots(&chosen);
        slots.sort_by_key(|slot| slot.first().map(|&id| &gpus[id].names));
        let histories = slots
            .into_iter()
            .filter_map(|slot| timeline.history(&census, slot, span));
        Some((timeline.width, histories.collect()))
    }
}
