//! Makes one reading of the points that the series of a GPU have for one time.

use gputools_core::units::Time;
use gputools_core::{Key, Reading, Result};

use super::state::Parser;
use crate::prefix::Prefix;
use crate::series::{Member, Origin, Quantity, Sample, Series, Stored};
use crate::sink::{Rejection, Sink};

pub(super) const HOUR: u64 = 3_600_000;
/// Separate queries may have begun at different times, so the points of a reading may lie so many milliseconds apart.
const MOST_SKEW: u64 = 300_000;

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

    /// The points of one time join those just before, if they bring only other metrics. A metric
    /// that is sampled less often than the others keeps its value until its next sample is due.
    pub(super) fn deliver_gpu(
        &mut self,
        gpu: &Stored,
        is_kept: impl Fn(u64) -> bool,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let mut samples = gpu
            .samples()
            .filter(|sample| !is_kept(sample.time))
            .peekable();
        let origin = origin(&gpu.host, gpu.series());
        let (mut members, mut carried) = (Vec::<Member<'_>>::new(), Vec::<Member<'_>>::new());
        // The samples of the next time, and the latest sample of each metric.
        let (mut next, mut latest) = (Vec::<Sample<'_>>::new(), Vec::<Sample<'_>>::new());
        let (mut start, mut anchor) = (0, None);
        loop {
            let time = samples.peek().map(|sample| sample.time);
            next.extend(std::iter::from_fn(|| {
                samples.next_if(|sample| Some(sample.time) == time)
            }));
            let has = |quantity| members.iter().any(|(old, _)| old.quantity == quantity);
            let is_known = |new: &Sample<'_>| has(new.series.quantity);
            if time.is_none_or(|time| time - start > MOST_SKEW) || next.iter().any(is_known) {
                if let Some(anchor) = anchor.take() {
                    let is_due = |old: &Sample<'_>| {
                        old.time + old.usual_step.unwrap_or(0).min(HOUR) <= anchor
                    };
                    let holding = latest.iter().filter(|old| old.time < start && !is_due(old));
                    carried.clear();
                    carried.extend(holding.map(|old| (&**old.series, old.value)));
                    let time = Time::from_millis(anchor);
                    self.deliver_joined(&origin, time, (&members, &carried), sink)?;
                }
                members.clear();
            }
            let Some(time) = time else {
                return Ok(());
            };
            start = if members.is_empty() { time } else { start };
            for sample in next.drain(..) {
                anchor = anchor.or(self.is_anchor(sample.series).then_some(time));
                members.push((sample.series, sample.value));
                let quantity = sample.series.quantity;
                match latest
                    .iter_mut()
                    .find(|old| old.series.quantity == quantity)
                {
                    Some(old) => *old = sample,
                    None => latest.extend(quantity.meaning().map(|_| sample)),
                }
            }
        }
    }
}

pub(super) fn origin<'a>(host: &'a str, mut all: impl Iterator<Item = &'a Series>) -> Origin<'a> {
    Origin {
        prefix: Prefix {
            host: host.into(),
            ..Prefix::default()
        },
        has_activity: all.any(|series| series.quantity.key() == Some(Key::Active)),
    }
}
