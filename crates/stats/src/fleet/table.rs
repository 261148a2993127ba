//! An account for each group and period.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gputools_core::os::Period;
use gputools_core::{Error, Result};

use super::account::Account;
use super::cover::Span;
use super::devices::{Device, Devices};
use crate::{Groups, Key};

const MOST_ACCOUNTS: usize = 2_000_000;

fn too_many() -> Error {
    Error::failed(format!(
        "more than {MOST_ACCOUNTS} rows; choose a longer period, fewer keys or a shorter span"
    ))
}

/// One group over one period.
pub struct Row {
    pub key: Arc<Key>,
    /// The period; or else the report's span, if that is known.
    pub span: Option<Span>,
    pub gpus: f64,
    pub coverage: Option<f64>,
    pub account: Account,
}

#[derive(Default)]
struct Group {
    devices: BTreeSet<usize>,
    /// By the start of their periods, the places of its accounts.
    accounts: BTreeMap<u64, usize>,
}

pub(super) struct Table {
    /// The places of its keys among the plan's.
    pub places: Vec<usize>,
    pub every: Option<Period>,
    /// Its groups are of holders, which come and go.
    pub is_of_holders: bool,
    numbers: Groups<Option<usize>>,
    groups: Vec<Group>,
    /// Each with the devices that are in it.
    pub accounts: Vec<(Account, Vec<usize>)>,
}

impl Table {
    pub fn new(places: Vec<usize>, every: Option<Period>, is_of_holders: bool) -> Self {
        Self {
            places,
            every,
            is_of_holders,
            numbers: Groups::up_to(MOST_ACCOUNTS),
            groups: Vec::new(),
            accounts: Vec::new(),
        }
    }

    pub fn group(&mut self, names: &[&str]) -> Result<usize> {
        let number = *self
            .numbers
            .entry(names, None)?
            .get_or_insert(self.groups.len());
        self.groups
            .resize_with(self.groups.len().max(number + 1), Group::default);
        Ok(number)
    }

    pub fn enlist(&mut self, group: usize, device: usize) {
        self.groups
            .get_mut(group)
            .map(|group| group.devices.insert(device));
    }

    /// The place of an account, of which this device is now part.
    pub fn account(&mut self, group: usize, period: u64, device: usize) -> Result<usize> {
        self.enlist(group, device);
        let next = self.accounts.len();
        let place = self
            .groups
            .get_mut(group)
            .map_or(next, |group| *group.accounts.entry(period).or_insert(next));
        if place >= MOST_ACCOUNTS {
            return Err(too_many());
        }
        self.accounts
            .resize_with(next.max(place + 1), Default::default);
        if let Some((_, devices)) = self.accounts.get_mut(place).filter(|_| self.is_of_holders)
            && let Err(at) = devices.binary_search(&device)
        {
            devices.insert(at, device);
        }
        Ok(place)
    }

    /// By period and key. A period with no reading is an outage, and has its rows too.
    pub fn into_rows(
        mut self,
        devices: &Devices,
        span: Option<Span>,
        mut take: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let listed = |numbers: &mut dyn Iterator<Item = &usize>| -> Vec<&Device> {
            numbers
                .filter(|&&number| devices.is_listed(number))
                .filter_map(|&number| devices.all.get(number))
                .collect()
        };
        let groups = self
            .numbers
            .sorted()
            .into_iter()
            .filter_map(|(key, number)| {
                let group = self.groups.get((*number)?)?;
                let members = listed(&mut group.devices.iter());
                Some((key, group, Devices::count(&members), members))
                    .filter(|(.., members)| !members.is_empty())
            });
        let groups: Vec<_> = groups.collect();
        let periods = self.every.zip(span).map(|(every, (start, end))| {
            std::iter::successors(Some(every.around(start)), move |&(_, next)| {
                (next < end).then(|| every.around(next))
            })
        });
        let most = MOST_ACCOUNTS
            / if self.is_of_holders {
                1
            } else {
                groups.len().max(1)
            };
        if periods
            .clone()
            .is_some_and(|mut periods| periods.nth(most).is_some())
        {
            return Err(too_many());
        }
        for period in periods
            .into_iter()
            .flatten()
            .map(Some)
            .chain(self.every.is_none().then_some(None))
        {
            let start = period.map_or(0, |(start, _)| start);
            let within = span.map(|(from, to)| {
                period.map_or(to - from, |(start, end)| {
                    end.min(to).saturating_sub(start.max(from))
                })
            });
            for (key, group, gpus, members) in &groups {
                let found = group
                    .accounts
                    .get(&start)
                    .and_then(|&place| self.accounts.get_mut(place));
                if found.is_none() && self.is_of_holders && period.is_some() {
                    continue;
                }
                let (account, own) = found.map(std::mem::take).unwrap_or_default();
                let own = Some(listed(&mut own.iter()))
                    .filter(|_| self.is_of_holders && period.is_some());
                let (gpus, members) = own
                    .as_ref()
                    .map_or((*gpus, members), |own| (Devices::count(own), own));
                let covered = |device: &&Device| {
                    device
                        .covered
                        .range(start..=period.map_or(u64::MAX, |_| start))
                        .map(|(_, millis)| millis)
                        .sum::<f64>()
                };
                let covered: f64 = members.iter().map(covered).sum();
                let is_known =
                    |&millis: &u64| millis > 0 && (covered > 0.0 || account.active().is_none());
                let coverage = within
                    .filter(is_known)
                    .map(|millis| (covered / gpus / millis as f64).min(1.0));
                take(Row {
                    key: Arc::clone(key),
                    span: period.or(span),
                    gpus,
                    coverage,
                    account,
                })?;
            }
        }
        Ok(())
    }
}
