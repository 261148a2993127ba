//! Finds hosts whose times lie far from all the others'. Their clocks may be wrong, and they spoil the coverage.

use std::collections::BTreeSet;

use gputools_core::text::shortened;

use crate::meaning::{Gpu, Span};

const DAY: u64 = 86_400_000;
/// A GPU that is silent for up to this long has had an outage, and not a jump of its clock.
const LONGEST_OUTAGE: u64 = 100 * DAY;
/// More hosts than this are a fleet that changes, and not a fault.
const MOST_STRAYS: usize = 5;

type Era<'a> = (Span, BTreeSet<&'a str>);

/// Joins the eras that lie no more than `gap` apart.
fn joined(mut eras: Vec<Era<'_>>, gap: u64) -> Vec<Era<'_>> {
    eras.sort_unstable_by_key(|(span, _)| *span);
    eras.dedup_by(|((start, end), hosts), ((_, latest), all)| {
        let is_near = *start <= *latest + gap;
        if is_near {
            *latest = (*latest).max(*end);
            all.extend(hosts.iter());
        }
        is_near
    });
    eras
}

pub(super) fn note<'a>(gpus: impl Iterator<Item = &'a Gpu>, span: Span) -> Option<String> {
    let eras_of = |gpu: &'a Gpu| {
        let ends = gpu.life.into_iter().flat_map(|(first, last)| [first, last]);
        let ends = ends
            .filter(|time| (span.0..=span.1).contains(time))
            .map(|time| (time, time));
        let stretches = gpu.cover.within(span).chain(ends);
        let eras = joined(
            stretches.map(|span| (span, BTreeSet::new())).collect(),
            LONGEST_OUTAGE,
        );
        eras.into_iter()
            .map(|(span, _)| (span, BTreeSet::from([gpu.device().host])))
    };
    let mut eras = joined(gpus.flat_map(eras_of).collect(), DAY);
    eras.sort_by_key(|((start, end), hosts)| (hosts.len(), end - start));
    eras.pop();
    let strays: BTreeSet<&str> = eras.into_iter().flat_map(|(_, hosts)| hosts).collect();
    let names: Vec<_> = strays
        .iter()
        .filter(|host| !host.is_empty())
        .map(|host| shortened(host, 60))
        .collect();
    let subject = match &names[..] {
        [] => "some readings".into(),
        [name] => format!("readings of host {name}"),
        names => format!("readings of the hosts {}", names.join(", ")),
    };
    (1..=MOST_STRAYS).contains(&strays.len()).then(|| {
        format!("{subject} lie far in time from all others, which lowers the coverage; check the clock, or give --since and --until")
    })
}
