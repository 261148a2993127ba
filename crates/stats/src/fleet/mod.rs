//! Where a fleet's GPU time went. Each moment of a GPU counts once, whatever the order of the input.

mod account;
mod cover;
mod devices;
mod plan;
mod sample;
mod spacing;
mod table;
mod timeline;

use std::sync::Arc;

use gputools_core::Result;
use gputools_core::units::Time;
use gputools_log::{Reading, Rejection};

pub use self::account::Account;
use self::account::Entry;
pub use self::cover::{Cover, Span};
use self::devices::Devices;
pub use self::plan::Plan;
pub use self::sample::Batch;
use self::sample::{Sample, Stream};
use self::spacing::Waiting;
pub use self::table::Row;
use self::table::Table;
pub use self::timeline::Bin;
use self::timeline::Timeline;
use crate::Key;
use crate::series::widen;

/// Where the samples of a stream go.
struct Route {
    device: usize,
    sms: Option<u32>,
    share: f64,
    /// For each table: its group, and the period and the place of its latest account. Empty if it is not chosen.
    groups: Vec<(usize, Option<(u64, usize)>)>,
}

/// One GPU over time.
pub struct Lane {
    pub host: String,
    pub gpu: String,
    /// Of its card.
    pub share: f64,
    pub bins: Vec<Bin>,
}

/// What a reader of the figures should know.
#[derive(Clone, Copy, Default)]
pub struct Doubts {
    pub unknown_card: bool,
    pub two_levels: bool,
    /// Some readings tell of holders, and some idle ones do not.
    pub some_holders_unknown: bool,
    /// Readings that tell of holders have been left out for earlier ones that do not.
    pub holders_hidden: bool,
}

pub struct Fleet<'a> {
    plan: &'a Plan,
    batch: Batch,
    routes: Vec<Route>,
    devices: Devices,
    waiting: Waiting,
    tables: Vec<Table>,
    timeline: Option<Timeline>,
    /// The latest that was needed.
    period: Span,
    seen: Option<Span>,
    has_any: bool,
    doubts: Doubts,
    /// Whether any reading has told of holders, and any idle one has not.
    holders: (bool, bool),
}

impl<'a> Fleet<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self {
            batch: Batch::new(plan),
            routes: Vec::new(),
            devices: Devices::default(),
            waiting: Waiting::default(),
            tables: plan.tables(),
            timeline: plan.wants_lanes.then(Timeline::new),
            period: (0, if plan.every.is_some() { 0 } else { u64::MAX }),
            seen: None,
            has_any: false,
            doubts: Doubts::default(),
            holders: (false, false),
            plan,
        }
    }

    #[inline]
    pub fn add(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        self.batch.add(reading)?;
        Ok(self.drain()?)
    }

    /// Batches come in the order of the input.
    pub fn join(&mut self, batch: Batch) -> Result<()> {
        self.batch.append(batch)?;
        self.drain()
    }

    fn drain(&mut self) -> Result<()> {
        while let Some(key) = self.batch.streams.get(self.routes.len()).cloned() {
            let route = self.route(&key)?;
            self.routes.push(route);
        }
        let mut samples = std::mem::take(&mut self.batch.samples);
        for sample in samples.drain(..) {
            match self.routes.get(sample.stream as usize) {
                Some(route) if sample.millis == 0 && sample.time.is_some() => {
                    self.add_loose(route.device, sample)?
                }
                _ => self.count(&sample)?,
            }
        }
        self.batch.samples = samples;
        Ok(())
    }

    fn route(&mut self, key: &Arc<Key>) -> Result<Route> {
        let (stream, (device, share)) = (Stream(key), self.devices.find(key));
        let group = |table: &mut Table| {
            let names: Vec<_> = table
                .places
                .iter()
                .map(|&place| stream.value(place))
                .collect();
            Ok((table.group(&names)?, None))
        };
        let tables = self
            .tables
            .iter_mut()
            .filter(|_| self.plan.chooses(&stream));
        Ok(Route {
            groups: tables.map(group).collect::<Result<_>>()?,
            sms: key.sms,
            share,
            device,
        })
    }

    /// Counts what is new of a sample.
    #[inline]
    fn count(&mut self, sample: &Sample) -> Result<()> {
        let (since, until) = (
            self.plan.since.map_or(0, Time::millis),
            self.plan.until.map_or(u64::MAX, Time::millis),
        );
        let Some(route) = self.routes.get(sample.stream as usize) else {
            return Ok(());
        };
        let (number, has_value) = (route.device, !sample.active.is_nan() && route.sms.is_some());
        let span = sample
            .time
            .map(|time| (time.saturating_sub(sample.millis), time));
        widen(&mut self.seen, span);
        self.devices
            .all
            .get_mut(number)
            .into_iter()
            .for_each(|device| widen(&mut device.life, span));
        // A GPU that has no reading in the span is still part of the fleet, and an outage.
        let span = span.map(|(start, end)| (start.max(since), end.min(until)));
        let is_within =
            span.is_none_or(|(start, end)| start < end || sample.millis == 0 && start == end);
        self.has_any |= is_within && !route.groups.is_empty();
        if !has_value || !is_within {
            self.enlist(sample.stream, is_within);
            return Ok(());
        }
        let Some(device) = self.devices.all.get_mut(number) else {
            return Ok(());
        };
        let is_alone = device.above.is_empty() && device.below.is_empty();
        match span.filter(|_| sample.millis > 0) {
            Some(span) if is_alone && device.cover.extend(span) => self.enter(sample, Some(span)),
            Some(span) => self.count_gaps(sample, number, span),
            None if device.above.clone().iter().any(|&other| {
                self.devices
                    .all
                    .get(other)
                    .is_some_and(|other| other.has_counted)
            }) =>
            {
                self.doubts.two_levels = true;
                Ok(())
            }
            None => self.enter(sample, None),
        }
    }

    /// Makes a GPU part of its groups, although nothing is counted. A holder is part of the report only with its time.
    #[cold]
    fn enlist(&mut self, stream: u32, is_within: bool) {
        let Some(route) = self.routes.get(stream as usize) else {
            return;
        };
        for (table, (group, _)) in self.tables.iter_mut().zip(&route.groups) {
            if is_within || !table.is_of_holders {
                table.enlist(*group, route.device);
            }
        }
    }

    fn count_gaps(&mut self, sample: &Sample, number: usize, span: Span) -> Result<()> {
        let Some(device) = self.devices.all.get(number) else {
            return Ok(());
        };
        let mut gaps = device.cover.gaps(span);
        self.doubts.holders_hidden |=
            gaps.is_empty() && device.lacks_holders && sample.is_held == Some(true);
        for other in device
            .above
            .iter()
            .chain(&device.below)
            .filter_map(|&other| self.devices.all.get(other))
        {
            let left: Vec<Span> = gaps.iter().flat_map(|&gap| other.cover.gaps(gap)).collect();
            self.doubts.two_levels |= left != std::mem::replace(&mut gaps, left.clone());
        }
        for gap in gaps {
            self.devices
                .all
                .get_mut(number)
                .into_iter()
                .for_each(|device| device.cover.add(gap));
            self.enter(sample, Some(gap))?;
        }
        Ok(())
    }

    /// Writes a sample into its accounts, period by period.
    #[inline]
    fn enter(&mut self, sample: &Sample, span: Option<Span>) -> Result<()> {
        let Some(route) = self.routes.get_mut(sample.stream as usize) else {
            return Ok(());
        };
        let Some(device) = self.devices.all.get_mut(route.device) else {
            return Ok(());
        };
        let sms = f64::from(route.sms.unwrap_or(0));
        let entry = Entry {
            share: route.share,
            is_idle: sample.active * sms < self.plan.idle,
            sample,
            sms,
        };
        device.has_counted = true;
        device.lacks_holders |= sample.is_held.is_none();
        self.holders.0 |= sample.is_held.is_some();
        self.holders.1 |= sample.is_held.is_none() && entry.is_idle && !route.groups.is_empty();
        if let Some((timeline, span)) = self.timeline.as_mut().zip(span) {
            timeline.add(route.device, span, entry, !route.groups.is_empty());
        }
        let mut at = span.map(|(start, _)| start).or(sample.time).unwrap_or(0);
        loop {
            if let Some(every) = self
                .plan
                .every
                .filter(|_| !(self.period.0..self.period.1).contains(&at))
            {
                self.period = every.around(at);
            }
            let millis = match span {
                Some((_, end)) => Some(end.min(self.period.1) - at),
                None => Some(sample.millis).filter(|&millis| millis > 0),
            };
            if let Some(millis) = millis.filter(|_| span.is_some()) {
                *device.covered.entry(self.period.0).or_default() += millis as f64 * route.share;
            }
            for (table, (group, latest)) in self.tables.iter_mut().zip(&mut route.groups) {
                let period = if table.every.is_some() {
                    self.period.0
                } else {
                    0
                };
                let place = match *latest {
                    Some((known, place)) if known == period => place,
                    _ => {
                        latest
                            .insert((period, table.account(*group, period, route.device)?))
                            .1
                    }
                };
                table
                    .accounts
                    .get_mut(place)
                    .into_iter()
                    .for_each(|(account, _)| account.add(entry, millis));
            }
            at = self.period.1;
            if span.is_none_or(|(_, end)| at >= end) {
                return Ok(());
            }
        }
    }

    /// It comes after the last reading, and before what follows.
    pub fn finish(&mut self) -> Result<Doubts> {
        self.finish_loose()?;
        if let Some((span, timeline)) = self.span().zip(self.timeline.as_mut()) {
            timeline.reach(span);
        }
        Ok(Doubts {
            unknown_card: self.devices.has_unknown_card,
            some_holders_unknown: self.holders == (true, true),
            ..self.doubts
        })
    }

    /// The plan's keys that no reading has had.
    pub fn unseen(&self) -> impl Iterator<Item = &str> {
        self.batch.unseen()
    }

    /// That of the input, unless the plan has its own. What is still to come is no outage.
    pub fn span(&self) -> Option<Span> {
        let (first, last) = self.seen?;
        let latest = Time::now().map_or(last, |now| now.millis().max(last));
        let end = self
            .plan
            .until
            .map_or(last, |until| until.millis().min(latest));
        Some((self.plan.since.map_or(first, Time::millis), end)).filter(|(start, end)| start <= end)
    }

    /// Hands over the rows of the next of the plan's groupings.
    pub fn rows(&mut self, take: impl FnMut(Row) -> Result<()>) -> Result<()> {
        match self.tables.is_empty() || !self.has_any {
            true => Ok(()),
            false => self
                .tables
                .remove(0)
                .into_rows(&self.devices, self.span(), take),
        }
    }

    /// The width of a bin in milliseconds, and the chosen GPUs in order.
    pub fn lanes(&self) -> Option<(u64, Vec<Lane>)> {
        let (timeline, span) = self.timeline.as_ref().zip(self.span())?;
        let chosen = self
            .routes
            .iter()
            .filter(|route| !route.groups.is_empty())
            .map(|route| route.device);
        let mut devices: Vec<_> = chosen
            .filter(|&number| self.devices.is_listed(number))
            .filter_map(|number| Some((self.devices.all.get(number)?, number)))
            .collect();
        devices.sort_by_key(|&(device, number)| (&device.key, number));
        devices.dedup_by_key(|&mut (_, number)| number);
        let lane = |(device, number): (&devices::Device, usize)| {
            let names = device.names();
            let gpu = if names.gpu.is_empty() {
                names.uuid
            } else {
                names.gpu
            };
            Lane {
                host: names.host.into(),
                gpu: gpu.into(),
                share: device.share(),
                bins: timeline.bins(number, span),
            }
        };
        Some((timeline.width, devices.into_iter().map(lane).collect()))
    }
}
