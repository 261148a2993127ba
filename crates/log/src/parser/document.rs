//! JSON that is more than a record a line: the results of Prometheus' queries,
//! VictoriaMetrics' export, and records that are indented or in an array.
//!
//! It is read as a stream, and at most one series is in memory at a time.

use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use gputools_core::text::shortened;
use gputools_core::units::Time;
use gputools_core::{Error, Result};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::delivery::not_activity;
use super::json_values::{Filler, Item, Members, Samples, add};
use super::state::Parser;
use crate::input::Lines;
use crate::layout::{Verdict, exporter};
use crate::prefix::Prefix;
use crate::reading::{Problem, Reading, Rejection, Sink, Trouble};
use crate::record::{Form, Role};
use crate::series::{Labels, Quantity, Series};
use crate::text::{clock, excerpt};

/// So many bad samples of one series are reported.
const MOST_REJECTIONS: usize = 20;

pub(crate) fn read(
    lines: &mut Lines<'_>,
    prefix: &str,
    number: u64,
    parser: &mut Parser,
    sink: &mut impl Sink,
) -> Result<(), Trouble> {
    let prefix = Prefix::of(prefix.trim_start_matches('\u{feff}'));
    let mut document = Document {
        parser,
        sink,
        prefix,
        number,
        outer: Vec::new(),
        fatal: None,
        is_partial: false,
    };
    let result =
        (&mut document).deserialize(&mut serde_json::Deserializer::from_reader(&mut *lines));
    let Document {
        parser,
        sink,
        fatal,
        ..
    } = document;
    match (fatal, result) {
        (Some(error), _) => Err(error.into()),
        (None, Ok(())) => Ok(()),
        (None, Err(error)) if error.is_io() => Err(Trouble::Input(error.into())),
        (None, Err(error)) => {
            let (line, why) = (
                number + error.line().saturating_sub(1) as u64,
                error.to_string(),
            );
            let why = shortened(why.split(" at line ").next().unwrap_or_default(), 100);
            parser.bad(
                line,
                format!("the rest of this JSON document is not understood: {why}"),
                sink,
            );
            parser.state.memory.in_document = true;
            lines.recover();
            Ok(())
        }
    }
}

struct Document<'a, S> {
    parser: &'a mut Parser,
    sink: &'a mut S,
    prefix: Prefix<'a>,
    number: u64,
    /// What the objects around this one say of its host, GPU and time.
    outer: Vec<(String, String, Form)>,
    fatal: Option<Error>,
    /// Whether the user has been told that the result may be partial.
    is_partial: bool,
}

#[derive(Default)]
struct Object {
    members: Vec<(String, String, Form)>,
    labels: Option<Vec<(String, String, Form)>>,
    samples: Samples,
    has_results: bool,
}

impl<S: Sink> Document<'_, S> {
    fn places(&self, name: &str) -> bool {
        let role = self
            .parser
            .context
            .record
            .names
            .meaning(name)
            .map(|meaning| meaning.role);
        matches!(role, Some(Role::Host | Role::Gpu | Role::Uuid | Role::Time))
    }

    /// Prometheus and Thanos give a list of `warnings`, and VictoriaMetrics `isPartial`, when data may be missing.
    fn doubt(&mut self, value: &serde_json::Value) {
        const WARNING: &str = "the server warns that its result may be partial";
        let first = value.get(0).and_then(|warning| warning.as_str());
        if (first.is_some() || *value == true) && !std::mem::replace(&mut self.is_partial, true) {
            let words = first
                .map(|text| format!(": {}", excerpt(text)))
                .unwrap_or_default();
            self.sink.problem(Problem::Warning(format!(
                "{}: {WARNING}{words}",
                self.parser.input
            )));
        }
    }

    fn end(&mut self, object: Object) -> Result<()> {
        let member = |name: &str| {
            object
                .members
                .iter()
                .find(|member| member.0 == name)
                .map(|member| &*member.1)
        };
        if let Some(labels) = &object.labels {
            return self.series(labels, &object.samples);
        }
        let why = match (member("status"), member("error")) {
            (Some("error"), Some(why)) => format!("the input says: {}", shortened(why, 200)),
            _ if object.has_results => return Ok(()),
            _ => {
                let context = &mut self.parser.context;
                context.record.begin("");
                let outer = self.outer.iter().filter(|outer| member(&outer.0).is_none());
                outer
                    .chain(&object.members)
                    .for_each(|(name, text, form)| context.record.push(name, text, *form));
                if let Verdict::Record = context.keyed() {
                    return self.parser.deliver(
                        self.number,
                        &self.prefix,
                        self.sink,
                        |sink, reading| sink.reading(reading),
                    );
                }
                "JSON that has neither a record of SM activity nor a series from Prometheus".into()
            }
        };
        self.parser.refuse(&why, self.sink);
        Ok(())
    }

    fn series(&mut self, labels: &[(String, String, Form)], samples: &Samples) -> Result<()> {
        let name = labels
            .iter()
            .find(|label| label.0 == "__name__")
            .map(|label| &*label.1);
        let names = self.parser.context.record.names.clone();
        let quantity = Quantity::of(name.unwrap_or("value"), &names);
        let is_wanted = |quantity: &Quantity| {
            names.accepts_utilization || quantity.role() == Some(Role::Active)
        };
        let (Some(quantity), true) = (
            quantity.filter(is_wanted),
            samples.times.len() == samples.values.len(),
        ) else {
            match name {
                _ if quantity.is_some_and(|quantity| is_wanted(&quantity)) => self.parser.refuse("a series whose values and timestamps differ in number", self.sink),
                Some(name) if names.accepts_utilization => self.parser.state.hint = Some(format!("{} is neither SM activity nor utilization; if it is, give --map active=NAME or busy=NAME", excerpt(name)).into()),
                Some(name) => self.parser.state.hint = Some(not_activity(name).into()),
                None => self.parser.refuse("a series with no name may be of anything; if it is SM activity, give --map active=value", self.sink),
            }
            return Ok(());
        };
        let labels = labels.iter().filter(|label| label.0 != "__name__");
        let labels: Labels<'_> = labels
            .map(|(name, text, _)| (&**name, Cow::from(&**text)))
            .collect();
        let mut rejections = Vec::new();
        let sample = |(&time, &value): (&f64, &f64)| {
            let time = clock::from_count(time)
                .ok_or_else(|| "a sample's time is no count since 1970".to_owned());
            let sample = time.and_then(|time| Ok((time.millis(), quantity.convert(value)?)));
            sample
                .map_err(|why| {
                    rejections.extend((rejections.len() < MOST_REJECTIONS).then_some(why))
                })
                .ok()
        };
        let valid: Vec<_> = samples
            .times
            .iter()
            .zip(&samples.values)
            .filter_map(sample)
            .collect();
        if names.accepts_utilization {
            let series = Series::new(name.unwrap_or_default(), quantity, labels, &names);
            self.parser
                .store(&series, &self.prefix.host, self.number, &valid, self.sink)?;
        } else {
            self.deliver(labels, &samples.times, &valid)?;
        }
        rejections
            .into_iter()
            .for_each(|why| self.parser.bad(self.number, why, self.sink));
        Ok(())
    }

    /// Gives each sample of SM activity to the sink at once, as a reading of its own.
    fn deliver(
        &mut self,
        mut labels: Labels<'_>,
        times: &[f64],
        samples: &[(u64, Option<f64>)],
    ) -> Result<()> {
        let context = &mut self.parser.context;
        let own = FixedState::default().hash_one(&labels);
        context.record.begin("");
        let gpu = exporter::fill(&mut labels, "NA", Some("NA"), &mut context.record);
        context.record.finish();
        let covered = &mut self.parser.state.memory.series;
        let others = covered.entry(gpu).or_default().add(times, own);
        let mut rejections = Vec::new();
        let give = |sink: &mut S, reading: &mut Reading<'_>| {
            let sms = reading.sms;
            for &(time, active) in samples {
                (reading.time, reading.sms, reading.active) =
                    (Time::from_millis(time), sms, active);
                if reading.time.is_some_and(|time| others.has(time)) {
                    continue;
                }
                match sink.reading(reading) {
                    Err(Rejection::Fatal(error)) => return Err(error.into()),
                    Err(rejection) if rejections.len() < MOST_REJECTIONS => {
                        rejections.push(rejection)
                    }
                    _ => {}
                }
            }
            Ok(())
        };
        self.parser
            .deliver(self.number, &self.prefix, self.sink, give)?;

        rejections
            .into_iter()
            .try_for_each(|rejection| self.parser.settle(self.number, Err(rejection), self.sink))
    }
}

/// An object, or an array of them.
impl<'de, S: Sink> DeserializeSeed<'de> for &mut Document<'_, S> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de, S: Sink> Visitor<'de> for &mut Document<'_, S> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("records, or series with their labels")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut object = Object::default();
        while let Some(name) = members.next_key::<String>()? {
            let samples = &mut object.samples;
            match name.as_str() {
                "data" | "result" => {
                    let depth = self.outer.len();
                    let placing: Vec<_> = object
                        .members
                        .iter()
                        .filter(|member| self.places(&member.0))
                        .cloned()
                        .collect();
                    self.outer.extend(placing);
                    object.has_results = true;
                    members.next_value_seed(&mut *self)?;
                    self.outer.truncate(depth);
                }
                "warnings" | "isPartial" => {
                    let value: serde_json::Value = members.next_value()?;
                    self.doubt(&value);
                }
                "metric" => object.labels = Some(members.next_value::<Members>()?.0),
                "timestamps" => {
                    let mut times = Samples::default();
                    members.next_value_seed(Filler(&mut times, |_: &mut Samples| Ok(())))?;
                    samples.times = times.values;
                }
                "values" => {
                    let take = |samples: &mut Samples| match &object.labels {
                        Some(labels) => self
                            .series(labels, &std::mem::take(samples))
                            .map_err(|error| self.fatal.insert(error).to_string()),
                        None => Ok(()),
                    };
                    members.next_value_seed(Filler(samples, take))?;
                }
                "value" => {
                    let Item(time, value) = members.next_value()?;
                    samples.times.extend(time);
                    samples.values.push(value);
                }
                _ if object.has_results && self.places(&name) => {
                    return Err(de::Error::custom(format!(
                        "{} comes after the records that it is about",
                        excerpt(&name)
                    )));
                }
                _ => add(&mut object.members, name, members.next_value()?),
            }
        }
        self.end(object)
            .map_err(|error| de::Error::custom(self.fatal.insert(error)))
    }
}
