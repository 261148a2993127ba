//! Writes the stage's entries into the tables and the timeline of a report.

use std::collections::BTreeSet;

use gputools_core::Result;
use gputools_core::text::shortened;
use gputools_core::units::Time;
use gputools_log::{Reading, Rejection};
use la_arena::ArenaMap;

use super::census::Census;
use super::plan::Plan;
use super::prices::{Price, price_of};
use super::strays;
use super::table::Row;
use super::tables::Tables;
use super::timeline::{Lane, Timeline};
use crate::groups::Groups;
use crate::meaning::{
    Batch, Cover, Doubts, Entry, Extent, PlacementId, Sample, Span, Stage, WHOLE,
};
use crate::series::widen;

pub struct Fleet<'a> {
    plan: &'a Plan,
    stage: Stage,
    ledger: Ledger,
}

#[derive(Default)]
struct Ledger {
    tables: Tables,
    timeline: Option<Timeline>,
    /// With any, the selection's last key is the card's name.
    prices: Vec<Price>,
    /// For each stream that has had an entry, its price if it has one.
    stream_prices: Vec<Option<Option<u64>>>,
    /// The names of the cards that have no price.
    unpriced: BTreeSet<String>,
    /// From the start of the first chosen reading to the end of the last.
    chosen_span: Option<Span>,
    /// For each card in MIG mode, the time for which its power has counted.
    powered: Groups<Cover>,
    /// The placements that have had a chosen reading.
    chosen: ArenaMap<PlacementId, ()>,
    /// Whether any chosen reading lies between `--since` and `--until`.
    has_entries: bool,
    /// Whether any reading has told of holders, any idle one has not, and any idle one is an exporter's with no label.
    knows_holders: bool,
    has_idle_unknown: bool,
    has_idle_unlabelled: bool,
    /// The milliseconds of the readings that have counted, with SM activity and without.
    with_sms: f64,
    without_sms: f64,
}

impl Ledger {
    #[inline]
    fn enter(&mut self, entry: &Entry<'_>) -> Result<()> {
        let sample = &Sample {
            price: self.price(entry),
            ..*entry.sample
        };
        widen(&mut self.chosen_span, entry.extent.span());
        self.has_entries |= entry.extent != Extent::Outside;
        if entry.extent != Extent::Repeat {
            self.chosen.insert(entry.placement, ());
        }
        if let Some(millis) = entry.extent.millis() {
            let is_idle_unknown = sample.is_idle == Some(true) && sample.is_held.is_none();
            self.knows_holders |= sample.is_held.is_some();
            self.has_idle_unknown |= is_idle_unknown && !sample.is_unlabelled;
            self.has_idle_unlabelled |= is_idle_unknown && sample.is_unlabelled;
            let time = if sample.active.is_some() {
                &mut self.with_sms
            } else {
                &mut self.without_sms
            };
            *time += millis as f64 * f64::from(sample.share.unwrap_or(WHOLE));
        }
        if let (Some(timeline), Extent::Dated(span)) = (&mut self.timeline, entry.extent) {
            timeline.add(entry.placement, span, sample);
        }
        let with_card = self.with_card_power(entry, sample)?;
        self.tables.add(entry, sample, with_card.as_ref())
    }

    #[inline]
    fn price(&mut self, entry: &Entry<'_>) -> Option<u64> {
        if self.prices.is_empty() || entry.extent.millis().is_none() {
            return None;
        }
        let count = self.stream_prices.len().max(entry.stream_number + 1);
        self.stream_prices.resize(count, None);
        *self
            .stream_prices
            .get_mut(entry.stream_number)?
            .get_or_insert_with(|| {
                let name = entry
                    .values()
                    .last()
                    .filter(|&name| name != "NA")
                    .unwrap_or_default();
                let price = price_of(&self.prices, name);
                self.unpriced
                    .extend(price.is_none().then(|| shortened(name, 60)));
                price
            })
    }

    /// The sample with its card's power as its own, if it is the first of that card's MIG devices to tell it for this time.
    #[inline]
    fn with_card_power(&mut self, entry: &Entry<'_>, sample: &Sample) -> Result<Option<Sample>> {
        let (Some(watts), Extent::Dated(span)) = (sample.card_power, entry.extent) else {
            return Ok(None);
        };
        let device = entry.device();
        let card = [
            device.host,
            device.gpu.split(':').next().unwrap_or_default(),
        ];
        let is_first = self.powered.entry(&card, None)?.take(span);
        Ok(is_first.then_some(Sample {
            power: Some(watts),
            ..*sample
        }))
    }
}

impl<'a> Fleet<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self::with_prices(plan, &[])
    }

    pub fn with_prices(plan: &'a Plan, prices: &[Price]) -> Self {
        let mut selection = plan.selection();
        selection.keys.extend(prices.first().map(|_| "name".into()));
        let ledger = Ledger {
            tables: Tables::new(plan.tables(&selection.keys)),
            timeline: plan.wants_lanes.then(Timeline::new),
            prices: prices.into(),
            ..Ledger::default()
        };
        Self {
            plan,
            stage: Stage::new(selection),
            ledger,
        }
    }

    /// An empty batch, for another thread to fill.
    pub fn batch(&self) -> Batch {
        self.stage.batch()
    }

    #[inline]
    pub fn add(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        self.stage
            .add(reading, &mut |entry| self.ledger.enter(entry))
    }

    /// Batches must come in the order of the input.
    pub fn join(&mut self, batch: Batch) -> Result<()> {
        self.stage.adopt(batch, |stage, packed| {
            stage.put(packed, &mut |entry| self.ledger.enter(entry))
        })
    }

    /// Must be called after the last reading, and before any result is asked for.
    pub fn finish(&mut self) -> Result<Doubts> {
        self.stage.finish(&mut |entry| self.ledger.enter(entry))?;
        if let Some((span, timeline)) = self.span().zip(self.ledger.timeline.as_mut()) {
            timeline.reach(span);
        }
        Ok(self.doubts())
    }

    fn doubts(&self) -> Doubts {
        let (ledger, mut doubts) = (&self.ledger, self.stage.doubts());
        let has_unknown =
            ledger.has_idle_unknown || ledger.has_idle_unlabelled && !self.stage.has_holder_labels;
        doubts.some_holders_unknown = ledger.knows_holders && has_unknown;
        doubts
    }

    /// All that a reader of the figures should be told.
    pub fn notes(&self) -> Vec<String> {
        let (gpus, mut notes) = (&self.stage.gpus, self.doubts().notes_on_sums());
        notes.extend(self.stage.notes());
        notes.extend(self.stage.beyond_horizon.map(|(count, first)| {
            let (subject, object) = if count == 1 { ("reading is", "it") } else { ("readings are", "them") };
            let host = match gpus[first].device().host {
                "" => "the clock".into(),
                host => format!("the clock of host {}", shortened(host, 60)),
            };
            format!("{count} {subject} over a day in the future, and left out; check {host}, or give an --until that reaches {object}")
        }));
        notes.extend(
            self.span()
                .and_then(|span| strays::note(gpus.all.values(), span)),
        );
        let Ledger {
            with_sms,
            without_sms,
            ..
        } = self.ledger;
        notes.extend((without_sms > 0.0).then(|| {
            let subject = match with_sms / (with_sms + without_sms) {
                0.0 => "the input has no SM activity".into(),
                share => format!(
                    "only {:.1}% of the GPU time has SM activity, and the SM figures are of that",
                    (share * 1e3).floor() / 10.0
                ),
            };
            format!("{subject}; a GPU without it counts as idle under 1% utilization, which the field busy shows")
        }));
        let unpriced = self.ledger.unpriced.iter().take(10);
        notes.extend(unpriced.map(|name| match &**name {
            "" => "some readings name no card, so their costs are NA; give a --price with no model".into(),
            name => format!("no --price fits the card {name}, so its costs are NA"),
        }));
        notes
    }

    /// The plan's keys that no reading has had.
    pub fn unseen(&self) -> impl Iterator<Item = &str> {
        self.stage.unseen()
    }

    /// The report's span: the input's, where the plan sets no bound. Time that is still to come is no part of it.
    pub fn span(&self) -> Option<Span> {
        if self.plan.wants_lanes && self.plan.is_of_jobs() {
            return self.ledger.chosen_span;
        }
        let (first, last) = self.stage.span?;
        let latest = Time::now().map_or(last, |now| now.millis().max(last));
        let end = self
            .plan
            .until
            .map_or(last, |until| until.millis().min(latest));
        Some((self.plan.since.map_or(first, Time::millis), end)).filter(|(start, end)| start <= end)
    }

    /// Hands over the rows of the plan's first grouping; when it is called again, those of the next.
    pub fn rows(&mut self, mut take: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let Some(table) = self
            .ledger
            .tables
            .take_first()
            .filter(|_| self.ledger.has_entries)
        else {
            return Ok(());
        };
        table.into_rows(
            &mut Census::new(&self.stage.gpus),
            self.span(),
            |mut row| {
                if self.stage.has_holder_labels {
                    row.account.take_unlabelled_as_free();
                }
                take(row)
            },
        )
    }

    /// The width of a bin in milliseconds, and the chosen GPUs in order. `None` if they cannot be counted.
    pub fn lanes(&self) -> Option<(u64, Vec<Lane>)> {
        let (timeline, span) = self.ledger.timeline.as_ref().zip(self.span())?;
        let (gpus, census) = (&self.stage.gpus, Census::new(&self.stage.gpus));
        let chosen = self.ledger.chosen.iter().map(|(id, ())| id);
        let chosen: Vec<_> = chosen.filter(|&id| gpus.is_listed(id)).collect();
        census.count(&chosen)?;
        let mut seats = census.seats(&chosen);
        seats.sort_by_key(|seat| seat.first().map(|&id| &gpus[id].key));
        let lanes = seats
            .into_iter()
            .filter_map(|seat| timeline.lane(&census, seat, span));
        Some((timeline.width, lanes.collect()))
    }
}
