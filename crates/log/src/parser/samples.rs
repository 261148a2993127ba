//! The samples and labels of a series, as the JSON of a query's result spells them.

use gputools_core::text::Scanner;
use gputools_core::{Key, Result};

use super::delivery::not_activity;
use super::state::Parser;
use crate::cells::map_advice;
use crate::layout::{exporter, json};
use crate::series::{Misfit, Quantity, Series};
use crate::sink::Sink;
use crate::text::{clock, excerpt, number};

/// So many bad samples of one series are reported.
const MOST_REJECTIONS: usize = 20;

/// A number, in quotes or not; NaN for null.
#[inline]
pub(super) fn figure(json: &str) -> Option<f64> {
    let text = json.trim_ascii().trim_matches('"');
    number::any(text)
        .or_else(|| text.parse().ok())
        .or((json == "null").then_some(f64::NAN))
}

/// Prometheus' `[time, "value"]`, or a value alone.
#[inline]
pub(super) fn sample(json: &str) -> Option<(Option<f64>, f64)> {
    match json.strip_prefix('[') {
        Some(pair) => {
            let (time, value) = pair.strip_suffix(']')?.split_once(',')?;
            Some((Some(figure(time)?), figure(value.trim_ascii())?))
        }
        None => Some((None, figure(json)?)),
    }
}

pub(super) fn labels(json: &str) -> Option<Vec<(String, String)>> {
    let mut labels = Vec::new();
    json::members(&mut Scanner::new(json), |name, value, _| {
        labels.push((name.into(), value.into()))
    })?;
    Some(labels)
}

impl Parser<'_> {
    /// Has the samples of a series wait for the others of its GPU. Its document began in line `number`, behind a prefix of `host`.
    pub(super) fn take_series(
        &mut self,
        labels: &[(String, String)],
        (times, values): (&[f64], &[f64]),
        (number, host): (u64, &str),
        sink: &mut impl Sink,
    ) -> Result<()> {
        let (own, labels): (Vec<_>, Vec<_>) = labels
            .iter()
            .partition(|label| label.0 == Key::Metric.name());
        let name = own.first().map(|label| &*label.1);
        let names = self.context.cells.names.clone();
        let metric = name.unwrap_or("value");
        let quantity = Quantity::of(metric, &names);
        match name {
            None if quantity.is_none() => self.refuse(&format!(
                "a series with no name may be of anything; {}",
                map_advice(Key::Active, metric, &names)
            )),
            _ if quantity.is_none() => {
                let state = &mut self.state;
                state.advice = state
                    .advice
                    .take()
                    .or_else(|| exporter::advice(metric, &names));
                state.hint = Some(match names.accepts_utilization {
                    true if metric.starts_with("DCGM_") => {
                        format!("{} is neither SM activity nor utilization", excerpt(metric)).into()
                    }
                    true => format!(
                        "none of its metrics is known; {}",
                        map_advice(Key::Active, metric, &names)
                    )
                    .into(),
                    false => not_activity(metric).into(),
                });
            }
            _ if names.accepts_utilization
                || quantity.and_then(Quantity::key) == Some(Key::Active) => {}
            _ => self.state.hint = Some(not_activity(metric).into()),
        }
        let Some(quantity) = quantity.filter(|quantity| quantity.is_wanted(&names)) else {
            return Ok(());
        };
        if times.len() != values.len() {
            self.refuse("a series whose values and timestamps differ in number");
            return Ok(());
        }
        let (mut samples, mut rejections) = (Vec::with_capacity(times.len()), 0);
        for (time, value) in times.iter().copied().zip(values.iter().copied()) {
            let time = clock::from_count(time)
                .ok_or_else(|| Misfit::Wrong("a sample's time is no count since 1970".into()));
            match time.and_then(|time| Ok((time.millis(), quantity.convert(value, metric)?))) {
                Ok(sample) => samples.push(sample),
                Err(_) if rejections == MOST_REJECTIONS => {}
                Err(misfit) => {
                    self.misfit(number, misfit, sink.sums_up())?;
                    rejections += 1;
                }
            }
        }
        let labels = labels
            .into_iter()
            .map(|(name, text)| (&**name, text.into()));
        let series = Series::new(metric, quantity, labels.collect(), &names);
        self.store(&series, host, &samples, sink)
    }
}
