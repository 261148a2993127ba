//! Makes one reading of the points that the series of a GPU have for one time.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::FixedState;
use gputools_core::units::Time;
use gputools_core::{Key, Keys, Reading, Result};

use super::state::Parser;
use crate::cells::{Cells, Form, Names};
use crate::prefix::Prefix;
use crate::record::OWN_POD;
use crate::series::{Labels, Quantity, SCRAPE_JOB, Series};
use crate::sink::{Rejection, Sink};

const STUCK: &str = "a GPU has no SM activity while its utilization is 100%; DCGM's counters \
                     can stick at 0, as after an Xid error, until its engine is restarted";

/// A series and its value, borrowed.
pub(super) type Member<'a> = (&'a Series, Option<f64>);

/// What the readings of one GPU's series have in common.
pub(super) struct Origin<'a> {
    /// It has the host that a line's prefix or a row's cell has given.
    pub prefix: Prefix<'a>,
    /// Whether any of the series is of SM activity.
    pub has_activity: bool,
}

/// The labels of the latest joined reading, which most readings share with the one before.
pub(super) struct Joined {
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
        let spelt = |(key, number)| {
            (
                key,
                if number > 0 {
                    format!("{number}").into()
                } else {
                    "".into()
                },
            )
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
    fn label(&mut self, origin: &Origin<'_>, has_time: bool, members: &[Member<'_>]) {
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
        let figure = (
            if origin.has_activity {
                Key::Active
            } else {
                Key::Busy
            },
            Some("NA"),
        );
        self.cells.begin("");
        self.cells.is_exported = true;
        for (key, text) in [
            (Key::Time, has_time.then_some("NA")),
            host,
            gpu,
            figure,
            uuid,
        ] {
            let form = if matches!(key, Key::Active | Key::Busy) {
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

impl Parser<'_> {
    /// Delivers the reading that `members` make. `carried` are earlier points, whose figures still hold.
    pub(super) fn deliver_joined(
        &mut self,
        origin: &Origin<'_>,
        time: Option<Time>,
        (members, carried): (&[Member<'_>], &[Member<'_>]),
        sink: &mut impl Sink,
    ) -> Result<()> {
        let (mut figures, mut rivals, mut is_full) = (Reading::default(), vec![], false);
        // Of several metrics for one key, the best that has a value counts.
        let mut sources: [Option<(usize, &Series)>; Key::ALL.len()] = [None; Key::ALL.len()];
        for &(series, value) in members.iter().chain(carried) {
            if series.quantity == Quantity::Held && figures.get(Key::Processes).is_none() {
                figures.set(Key::Processes, Some(1.0));
            }
            let Some((meaning, mut value)) = series.quantity.meaning().zip(value) else {
                continue;
            };
            if matches!(series.quantity, Quantity::PercentOrRatio(_)) && self.state.has_percent {
                value /= 100.0;
            }
            is_full |= series.is_dcgm_utilization && value >= 1.0;
            let (key, known) = (meaning.key, figures.get(meaning.key));
            match sources.get_mut(key as usize) {
                Some(Some((rank, _)))
                    if *rank < meaning.rank || *rank == meaning.rank && known == Some(value) => {}
                Some(Some((rank, other))) if *rank == meaning.rank => match key {
                    Key::Active => rivals.push((key, value)),
                    Key::Busy if other.holders == series.holders && !origin.has_activity => {
                        rivals.push((key, value))
                    }
                    // Newer exporters give each pod its own utilization and memory. The GPU's is at least the greatest.
                    _ => figures.set(key, known.map(|known| known.max(value))),
                },
                Some(source) => {
                    *source = Some((meaning.rank, series));
                    figures.set(key, Some(value));
                }
                None => {}
            }
        }
        if is_full && figures.get(Key::Active) == Some(0.0) {
            self.warn(STUCK);
        }
        figures.sms = figures
            .get(Key::Sms)
            .map(|count| count as u32)
            .filter(|&count| count > 0);
        figures.set(Key::Sms, None);
        self.joined.label(origin, time.is_some(), members);
        // Series that disagree give two readings of one time, as two logs would.
        for other in [None].into_iter().chain(rivals.into_iter().map(Some)) {
            figures.is_rival = other.is_some();
            other.inspect(|&(key, value)| figures.set(key, Some(value)));
            match self.deliver(time, &origin.prefix, Some(&figures), sink) {
                // The labels of a series stand in many lines, so no line is named.
                Err(Rejection::Line(why)) => self.refuse(&why),
                result => self.settle(0, result)?,
            }
        }
        Ok(())
    }
}
