//! Whose the time of a shared GPU is. Its reading lists several holders between commas, and the lists of two keys are
//! not paired.

use gputools_core::{Keys, Result};

use crate::account::Account;
use crate::meaning::{Labels, Selection};
use crate::series::Part;

/// How the rows of a report take a shared reading.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// The list has a row of its own.
    Listed,
    /// Each name has a row, with an even part of all sums.
    Split,
    /// Each name has a row, with the whole reading and an even part of its cost.
    Repeated,
}

/// One of the selection's keys whose values may be lists.
struct ListKey {
    position: usize,
    /// The values that `--where` gives for it.
    wanted: Vec<String>,
}

/// The chosen names in one list, and how many it has in all.
struct List<'a> {
    position: usize,
    chosen: Vec<&'a str>,
    all: usize,
}

impl List<'_> {
    fn part(&self, names: usize) -> Part {
        Part(names as u64, self.all as u64)
    }

    fn is_narrowed(&self) -> bool {
        self.chosen.len() < self.all
    }
}

pub(super) struct Divider {
    sharing: Sharing,
    keys: Vec<ListKey>,
}

impl Divider {
    pub fn new(sharing: Sharing, selection: &Selection) -> Self {
        let keys = selection.keys.iter().enumerate();
        let keys = keys.filter(|(_, key)| Keys::OF_HOLDERS.fit(key));
        let keys = keys.map(|(position, key)| {
            let conditions = selection.conditions.iter().filter(|(own, _)| own == key);
            let wanted = conditions.map(|(_, value)| value.clone()).collect();
            ListKey { position, wanted }
        });
        Self {
            keys: keys.collect(),
            sharing,
        }
    }

    fn lists<'a>(&self, labels: &'a Labels) -> Vec<List<'a>> {
        let list = |&ListKey {
                        position,
                        ref wanted,
                    }| {
            let value = labels
                .values()
                .nth(position)
                .filter(|value| value.contains(','))?;
            let is_wanted = |name: &&str| {
                wanted.is_empty() || wanted.iter().any(|own| own == name || own == value)
            };
            Some(List {
                chosen: value.split(',').filter(is_wanted).collect(),
                all: value.split(',').count(),
                position,
            })
        };
        self.keys.iter().filter_map(list).collect()
    }

    /// Whether any key of the labels lists several holders.
    pub fn is_shared(&self, labels: &Labels) -> bool {
        !self.lists(labels).is_empty()
    }

    /// Whether `--where` has chosen only some of its holders.
    pub fn is_narrowed(&self, labels: &Labels) -> bool {
        self.lists(labels).iter().any(List::is_narrowed)
    }

    /// The names of each row that gets a part of a reading, and that part. `columns` are the positions of the rows' keys.
    pub fn rows<'a>(&self, labels: &'a Labels, columns: &[usize]) -> Vec<(Vec<&'a str>, Part)> {
        let (mut names, lists) = (labels.values_at(columns), self.lists(labels));
        let fraction = |list: &&List<'_>| list.chosen.len() as f64 / list.all as f64;
        let narrowest = lists.iter().filter(|list| list.is_narrowed());
        let narrowest = narrowest.min_by(|a, b| fraction(a).total_cmp(&fraction(b)));
        // Only one list is taken apart, and none that may have names which `--where` has left out by another key.
        let divided = columns.iter().enumerate().find_map(|(column, &position)| {
            let list = lists.iter().find(|list| list.position == position)?;
            let is_free = narrowest.is_none_or(|other| fraction(&list) <= fraction(&other));
            (is_free && self.sharing != Sharing::Listed).then_some((column, list))
        });
        // A bill for one account must not name the users of another.
        for (name, position) in names
            .iter_mut()
            .zip(columns)
            .filter(|_| narrowest.is_some() && self.sharing != Sharing::Listed)
        {
            *name = if lists.iter().any(|list| list.position == *position) {
                "NA"
            } else {
                name
            };
        }
        let Some((column, list)) = divided else {
            let part = narrowest.map_or(Part::WHOLE, |list| list.part(list.chosen.len()));
            return vec![(names, part)];
        };
        let row = |&name: &&'a str| {
            let pick = |(index, &own): (usize, &&'a str)| if index == column { name } else { own };
            (names.iter().enumerate().map(pick).collect(), list.part(1))
        };
        list.chosen.iter().map(row).collect()
    }

    /// Hands over the names of each row that gets a part of `account`, with that part.
    pub fn divide(
        &self,
        (labels, account): (&Labels, &Account),
        columns: &[usize],
        mut take: impl FnMut(&[&str], &Account) -> Result<()>,
    ) -> Result<()> {
        let mut rows = self.rows(labels, columns).into_iter();
        rows.try_for_each(|(names, part)| {
            if part == Part::WHOLE {
                return take(&names, account);
            }
            let mut own = account.clone();
            own.time.divide_costs(part);
            if self.sharing == Sharing::Split {
                own.divide_time(part);
            }
            take(&names, &own)
        })
    }
}
