//! The labels of a reading that several series make.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::FixedState;
use gputools_core::{Key, Keys};

use super::identity::{Labels, Quantity, SCRAPE_JOB, Series};
use crate::cells::{Cells, Form, Names};
use crate::prefix::Prefix;
use crate::record::OWN_POD;

/// A series and its value, borrowed.
pub type Member<'a> = (&'a Series, Option<f64>);

/// What the readings of one GPU's series have in common.
pub struct Origin<'a> {
    /// It has the host that a line's prefix or a row's cell has given.
    pub prefix: Prefix<'a>,
    /// Whether any of the series is of SM activity.
    pub has_activity: bool,
}

/// The labels of the latest joined reading, which most readings share with the one before.
pub struct Joined {
    pub cells: Cells,
    /// A hash of all that `cells` was made from.
    labelling: u64,
    /// The SM count that a reading with these labels has had.
    pub sms: Option<u32>,
}

/// A holder's number, as a label has it. 0 stands for none.
fn holder_number(series: &Series, value: Option<f64>) -> Option<(&'static str, u64)> {
    match series.quantity {
        Quantity::Number(key) => Some((key, value? as u64)),
        _ => None,
    }
}

/// The labels of all members. Holders that share the GPU are listed between commas.
fn merged_labels<'a>(members: &[Member<'a>]) -> Labels<'a> {
    let mut labels = Labels::new();
    for &(series, value) in members {
        let own = series
            .labels()
            .into_iter()
            .map(|(name, value)| (name, Cow::from(value)));
        let spelt = |(key, number): (_, u64)| match number {
            0 => (key, Cow::from("")),
            _ => (key, number.to_string().into()),
        };
        for (name, value) in own.chain(holder_number(series, value).map(spelt)) {
            match labels.iter_mut().find(|(known, _)| *known == name) {
                None => labels.push((name, value)),
                Some((_, list))
                    if *list != value && name != SCRAPE_JOB && Keys::OF_HOLDERS.fit(name) =>
                {
                    let mut holders = Vec::from_iter(list.split(',').chain(value.split(',')));
                    holders.retain(|holder| !holder.contains(OWN_POD) && !holder.is_empty());
                    holders.sort_unstable();
                    holders.dedup();
                    *list = holders.join(",").into();
                }
                Some(_) => {}
            }
        }
    }
    labels
}

impl Joined {
    pub fn new(names: Arc<Names>) -> Self {
        Self {
            cells: Cells::new(names),
            labelling: 0,
            sms: None,
        }
    }

    /// Fills the cells with the names and labels of `members`, unless it has those.
    pub fn label(&mut self, origin: &Origin<'_>, has_time: bool, members: &[Member<'_>]) {
        let mut hasher = FixedState::default().build_hasher();
        (&origin.prefix.host, origin.has_activity, has_time).hash(&mut hasher);
        for &(series, value) in members {
            (series.gpu, series.labels_hash, holder_number(series, value)).hash(&mut hasher);
        }
        let labelling = hasher.finish();
        let Some((first, _)) = members.first().filter(|_| labelling != self.labelling) else {
            return;
        };
        (self.labelling, self.sms) = (labelling, None);
        let [host, gpu, uuid] = first
            .names
            .each_ref()
            .map(|(key, name)| (*key, name.as_deref()));
        // The time and the figure only hold their places among the keys.
        let figure = if origin.has_activity {
            Key::Active
        } else {
            Key::Busy
        };
        let (time, figure) = ((Key::Time, has_time.then_some("NA")), (figure, Some("NA")));
        self.cells.begin("");
        self.cells.is_exported = true;
        for (key, text) in [time, host, gpu, figure, uuid] {
            let form = if key == figure.0 {
                Form::Plain
            } else {
                Form::Quoted
            };
            text.inspect(|text| self.cells.push(key.name(), text, form));
        }
        for (name, value) in merged_labels(members) {
            self.cells.push(name, &value, Form::Quoted);
        }
        self.cells.finish();
    }
}
