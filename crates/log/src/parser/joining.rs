//! Makes one reading of the points that the series of a GPU have for one time.

use gputools_core::units::Time;
use gputools_core::{Key, Reading, Result};

use super::state::Parser;
use crate::series::{Member, Origin, Quantity, Series};
use crate::sink::{Rejection, Sink};

impl Parser<'_> {
    /// Delivers the reading that `members` make. `carried` are earlier points, whose figures still hold.
    pub(super) fn deliver_joined(
        &mut self,
        origin: &Origin<'_>,
        time: Option<Time>,
        (members, carried): (&[Member<'_>], &[Member<'_>]),
        sink: &mut impl Sink,
    ) -> Result<()> {
        let (mut figures, mut rivals) = (Reading::default(), vec![]);
        // Of several metrics for one key, the best that has a value counts.
        let mut sources: [Option<(usize, &Series)>; Key::ALL.len()] = [None; Key::ALL.len()];
        for &(series, value) in members.iter().chain(carried) {
            if series.quantity == Quantity::Held && figures.get(Key::Processes).is_none() {
                figures.set(Key::Processes, Some(1.0));
            }
            let Some((meaning, mut value)) = series.quantity.meaning().zip(value) else {
                continue;
            };
            if matches!(series.quantity, Quantity::PercentOrRatio(_))
                && self
                    .found
                    .waiting
                    .in_percent
                    .contains(&series.machine(&origin.prefix.host))
            {
                value /= 100.0;
            }
            let (key, known) = (meaning.key, figures.get(meaning.key));
            match sources.get_mut(key as usize) {
                Some(Some((rank, _)))
                    if *rank < meaning.rank || *rank == meaning.rank && known == Some(value) => {}
                Some(Some((rank, other))) if *rank == meaning.rank => match key {
                    Key::Active => rivals.push((key, value)),
                    Key::Busy | Key::Utilization
                        if other.holders == series.holders && !origin.has_activity =>
                    {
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
