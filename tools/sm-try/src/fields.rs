//! The fields of a record.

use gputools_core::record::{Field, Getter, Unit, Value};
use gputools_core::units::Ratio;

use crate::trial::Trial;

#[rustfmt::skip]
pub const FIELDS: &[Field<Getter<Trial>>] = &[
    Field::shown("share", Unit::Text, "the way of sharing: alone, timeslice, mps, mps-open or mig", |trial| trial.setup.way.name().into()),
    Field::shown("profile", Unit::Text, "the MIG profile, the MPS percentage, the fraction of turns, or the neighbour's cap", |trial| trial.setup.profile.as_str().into()),
    Field::shown("copies", Unit::Count, "how many copies ran at once", |trial| trial.setup.copies.into()),
    Field::shown("sms", Unit::Sms, "the SMs that a copy got", |trial| trial.setup.sms.into()),
    Field::shown("slowdown", Unit::Factor, "how many times longer a copy took than alone", |trial| factor(trial.figures().map(|figures| figures.slowdown))),
    Field::on_request("value", Unit::Count, "the latency or the rate that the slowest copy printed", |trial| trial.figures().and_then(|figures| figures.value).map(number).into()),
    Field::on_request("beside_slowdown", Unit::Factor, "how many times longer the neighbour took than alone", |trial| factor(trial.neighbours_slowdown())),
    Field::shown("throughput", Unit::Factor, "the work of all copies together, where one alone does 1", |trial| factor(trial.figures().and_then(|figures| figures.throughput))),
    Field::shown("busy", Unit::Ratio, "the fraction of time in which any kernel ran", |trial| trial.figures().and_then(|figures| Ratio::new(figures.busy?)).into()),
    Field::shown("fits", Unit::Flag, "whether all copies ran, and met --slowdown or --target", |trial| trial.fits().into()),
    Field::shown("limit", Unit::Text, "why they do not fit: slowdown, memory, failed or none", |trial| trial.limit().into()),
    Field::shown("by", Unit::Text, "how speed was measured: counters, rate, latency or time", |trial| trial.method.into()),
];

/// A number of any size, with at least four significant digits.
pub fn number(value: f64) -> Value<'static> {
    Value::Decimal(value, (3.0 - value.log10().floor()).clamp(0.0, 9.0) as u8)
}

fn factor(factor: Option<f64>) -> Value<'static> {
    factor.map(|factor| Value::Decimal(factor, 2)).into()
}

/// The width of a field's longest value, where that exceeds its name and its value in the first record.
pub fn widest(field: &str) -> usize {
    match field {
        "share" => "timeslice".len(),
        "limit" => "slowdown".len(),
        "busy" => "100.0%".len(),
        _ => 0,
    }
}
