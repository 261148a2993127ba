//! JSON that is more than a record a line: the results of Prometheus' queries,
//! VictoriaMetrics' export, and records that are indented or in an array.
//!
//! A document may be of any length, so it is cut into small values as it comes. Its records and
//! its labels are then read as a line of JSON is.

use std::io;

use gputools_core::text::{Scanner, shortened};
use gputools_core::{Key, Result};
use serde_json::value::RawValue;

use super::samples::{figure, labels, sample};
use super::state::Parser;
use crate::input::{LONGEST_LINE, Lines};
use crate::layout::{Verdict, json};
use crate::prefix::Prefix;
use crate::sink::{Sink, Trouble};
use crate::text::excerpt;

const DEEPEST: usize = 32;
/// Samples are handed on whenever there are so many, if their times and their labels are known by then.
const MANY_SAMPLES: usize = 8192;
/// Otherwise a series can have no more than so many.
const MOST_SAMPLES: usize = 1 << 23;

/// Why the rest of a document is not read.
enum Fault {
    Syntax(String),
    Trouble(Trouble),
}

impl<T: Into<Trouble>> From<T> for Fault {
    fn from(trouble: T) -> Self {
        Self::Trouble(trouble.into())
    }
}

fn syntax<T>(why: &str) -> Result<T, Fault> {
    Err(Fault::Syntax(why.into()))
}

/// Such input may never end, so no more of it is read.
fn too_large<T>(what: &str) -> Result<T, Fault> {
    Err(io::Error::other(format!("{what}, so the rest is not read")).into())
}

/// Reads the document that begins behind `prefix` in the next line.
pub(super) fn read(
    lines: &mut Lines<'_>,
    prefix: &str,
    parser: &mut Parser<'_>,
    sink: &mut impl Sink,
) -> Result<(), Trouble> {
    lines.consume(prefix.len());
    let mut document = Document {
        prefix: Prefix::of(prefix.trim_start_matches('\u{feff}')),
        number: lines.count.lines + 1,
        outer: Vec::new(),
        is_partial: false,
        is_at_line_start: false,
        lines,
        parser,
        sink,
    };
    match document.container(0) {
        Ok(()) => {}
        Err(Fault::Trouble(trouble)) => return Err(trouble),
        Err(Fault::Syntax(why)) => {
            let why = format!(
                "the rest of this JSON document is not understood: {}",
                shortened(&why, 100)
            );
            document.parser.bad(document.lines.count.lines + 1, why);
            document.parser.context.in_document = true;
            // If the start of a new line was wrong, the one before had been cut short, and this one is kept.
            if !document.is_at_line_start {
                document.lines.skip_line();
            }
        }
    }
    Ok(())
}

/// A member's name, and its value as JSON.
type Member = (String, String);

struct Document<'a, 'b, 'c, S> {
    lines: &'a mut Lines<'b>,
    parser: &'a mut Parser<'c>,
    sink: &'a mut S,
    prefix: Prefix<'a>,
    number: u64,
    /// What the objects around this one say of its host, GPU and time.
    outer: Vec<Member>,
    /// Whether the user has been told that the result may be partial.
    is_partial: bool,
    is_at_line_start: bool,
}

#[derive(Default)]
struct Object {
    members: Vec<Member>,
    /// The bytes of the members.
    length: usize,
    labels: Option<Vec<(String, String)>>,
    times: Vec<f64>,
    /// NaN stands for no value.
    values: Vec<f64>,
    has_results: bool,
}

impl<S: Sink> Document<'_, '_, '_, S> {
    /// The next byte that is no space.
    #[inline]
    fn peek(&mut self) -> Result<u8, Fault> {
        loop {
            match self.lines.pending().first() {
                Some(&byte) if !byte.is_ascii_whitespace() => return Ok(byte),
                Some(&space) => self.take(1, space == b'\n'),
                None if self.lines.ended => return syntax("EOF in the middle of it"),
                None => self.lines.fill()?,
            }
        }
    }

    #[inline]
    fn take(&mut self, count: usize, ends_line: bool) {
        self.lines.consume(count);
        self.is_at_line_start = ends_line;
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> Result<bool, Fault> {
        Ok((self.peek()? == byte)
            .then(|| self.take(1, false))
            .is_some())
    }

    /// Takes the next value whole, unless `read` makes nothing of its JSON. `what` names what is expected.
    #[inline]
    fn value<T>(&mut self, what: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<T, Fault> {
        self.peek()?;
        loop {
            let pending = self.lines.pending();
            let mut values = serde_json::Deserializer::from_slice(pending).into_iter::<&RawValue>();
            let may_go_on = !self.lines.ended;
            match values.next() {
                // A number that ends with the bytes so far may have more digits.
                Some(Ok(json)) if json.get().len() < pending.len() || !may_go_on => {
                    let (length, value) = (json.get().len(), read(json.get()));
                    let value = value.ok_or_else(|| Fault::Syntax(format!("expected {what}")))?;
                    self.take(length, false);
                    return Ok(value);
                }
                Some(Err(error)) if !(error.is_eof() && may_go_on) => {
                    return syntax(
                        error
                            .to_string()
                            .split(" at line ")
                            .next()
                            .unwrap_or_default(),
                    );
                }
                _ if pending.len() > LONGEST_LINE => {
                    return too_large("a JSON value of more than 1 MiB");
                }
                _ => self.lines.fill()?,
            }
        }
    }

    /// Calls `item` at each item of the array, or member of the object, that these brackets enclose.
    #[inline]
    fn each(
        &mut self,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        if !self.eat(open)? {
            return syntax("expected records, or series with their labels");
        }
        let mut is_first = true;
        while !self.eat(close)? {
            if !std::mem::take(&mut is_first) && !self.eat(b',')? {
                return syntax("expected a comma or a closing bracket");
            }
            item(self)?;
        }
        Ok(())
    }

    /// An object, or an array of them.
    fn container(&mut self, depth: usize) -> Result<(), Fault> {
        if depth > DEEPEST {
            return syntax("it is nested too deeply");
        }
        if self.peek()? == b'[' {
            return self.each(*b"[]", |document| document.container(depth + 1));
        }
        let mut object = Object::default();
        self.each(*b"{}", |document| document.member(&mut object, depth))?;
        Ok(self.end(object)?)
    }

    fn member(&mut self, object: &mut Object, depth: usize) -> Result<(), Fault> {
        let name = self.value("a name in quotes", |json| {
            Some(Scanner::new(json).string()?.into_owned())
        })?;
        if !self.eat(b':')? {
            return syntax("expected a colon");
        }
        match (name.as_str(), self.peek()?) {
            ("data" | "result", _) => {
                let count = self.outer.len();
                let placing = object.members.iter().filter(|(name, _)| self.places(name));
                self.outer.extend(Vec::from_iter(placing.cloned()));
                object.has_results = true;
                self.container(depth + 1)?;
                self.outer.truncate(count);
            }
            ("warnings" | "isPartial", _) => {
                let doubt = self.value("warnings", |json| serde_json::from_str(json).ok())?;
                self.doubt(&doubt);
            }
            ("metric", b'{') => object.labels = Some(self.value("labels", labels)?),
            ("timestamps", b'[') => self.each(*b"[]", |document| {
                object.times.push(document.value("a time", figure)?);
                object.check_size()
            })?,
            ("values", b'[') => self.each(*b"[]", |document| document.add_sample(object))?,
            ("value", b'[') => self.add_sample(object)?,
            _ if object.has_results && self.places(&name) => {
                return syntax(&format!(
                    "{} comes after the records that it is about",
                    excerpt(&name)
                ));
            }
            _ => {
                let json: String = self.value("a value", |json| {
                    Some(json.lines().map(str::trim).collect())
                })?;
                object.length += name.len() + json.len() + 4;
                object.members.push((name, json));
                object.check_size()?;
            }
        }
        Ok(())
    }

    /// Takes a `[time, "value"]` that ends within the bytes at hand, which is quicker than taking any value.
    #[inline]
    fn short_pair(&mut self) -> Result<Option<(Option<f64>, f64)>, Fault> {
        const LONGEST: usize = 64;
        let start = (self.peek()? == b'[')
            .then(|| self.lines.pending().get(..LONGEST))
            .flatten();
        let json = start
            .and_then(|start| str::from_utf8(start.get(..=memchr::memchr(b']', start)?)?).ok());
        let found = json.and_then(|json| Some((json.len(), sample(json)?)));
        found.inspect(|&(length, _)| self.take(length, false));
        Ok(found.map(|(_, pair)| pair))
    }

    #[inline]
    fn add_sample(&mut self, object: &mut Object) -> Result<(), Fault> {
        let (time, value) = match self.short_pair()? {
            Some(pair) => pair,
            None => self.value("a sample, which is a time and a number", sample)?,
        };
        object.times.extend(time);
        object.values.push(value);
        if time.is_some() && object.times.len() >= MANY_SAMPLES && object.labels.is_some() {
            self.series(object)?;
        }
        object.check_size()
    }

    fn places(&self, name: &str) -> bool {
        let key = self
            .parser
            .context
            .cells
            .names
            .meaning(name)
            .map(|meaning| meaning.key);
        matches!(key, Some(Key::Host | Key::Gpu | Key::Uuid | Key::Time))
    }

    /// Prometheus and Thanos give a list of `warnings`, and VictoriaMetrics `isPartial`, when data may be missing.
    fn doubt(&mut self, value: &serde_json::Value) {
        const WARNING: &str = "the server warns that its result may be partial";
        let first = value.get(0).and_then(|warning| warning.as_str());
        if (first.is_some() || *value == true) && !std::mem::replace(&mut self.is_partial, true) {
            let words = first
                .map(|text| format!(": {}", excerpt(text)))
                .unwrap_or_default();
            self.parser.tell(&format!("{WARNING}{words}"));
        }
    }

    fn end(&mut self, mut object: Object) -> Result<()> {
        if object.labels.is_some() {
            return self.series(&mut object);
        }
        let member = |name: &str| Some(&*object.members.iter().find(|member| member.0 == name)?.1);
        let text = |name| Scanner::new(member(name)?).string();
        let why = match (text("status").as_deref(), text("error")) {
            (Some("error"), Some(why)) => format!("the input says: {}", shortened(&why, 200)),
            _ if object.has_results => return Ok(()),
            _ => {
                let outer = self.outer.iter().filter(|(name, _)| member(name).is_none());
                let spelt =
                    |(name, json): &Member| format!("{}:{json}", serde_json::Value::from(&**name));
                let line = format!(
                    "{{{}}}",
                    Vec::from_iter(outer.chain(&object.members).map(spelt)).join(",")
                );
                self.parser.context.cells.begin(&line);
                let (number, prefix) = (self.number, &self.prefix);
                match json::read(&line, &mut self.parser.context) {
                    Some(Verdict::Record) => {
                        return self.parser.deliver_line(number, prefix, self.sink);
                    }
                    Some(Verdict::Points) => return self.parser.points(number, prefix, self.sink),
                    _ => {}
                }
                "JSON that has neither a record of SM activity nor a series from Prometheus".into()
            }
        };
        self.parser.refuse(&why);
        Ok(())
    }

    /// Takes the samples out of the object, and has them wait for the other series of their GPU.
    fn series(&mut self, object: &mut Object) -> Result<()> {
        let labels = object.labels.as_deref().unwrap_or_default();
        let (samples, place) = (
            (&*object.times, &*object.values),
            (self.number, &*self.prefix.host),
        );
        self.parser.take_series(labels, samples, place, self.sink)?;
        object.times.clear();
        object.values.clear();
        Ok(())
    }
}

impl Object {
    #[inline]
    fn check_size(&self) -> Result<(), Fault> {
        match self.times.len().max(self.values.len()) {
            _ if self.length > LONGEST_LINE => too_large("a JSON record of more than 1 MiB"),
            ..=MOST_SAMPLES => Ok(()),
            _ => too_large("a series of over 8 million samples that must all be kept"),
        }
    }
}
