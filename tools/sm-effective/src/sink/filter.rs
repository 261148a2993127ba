//! Each reading as it came, with `effective` added.

use std::time::Duration;

use gputools_core::cli::Common;
use gputools_core::record::{Format, Output, Pair, Value, Writer};
use gputools_core::{Error, Result, os};

use super::Sink;
use crate::input::Lull;
use crate::layout::Rejection;
use crate::reading::Reading;
use crate::record::Key;

/// Fewer than this are held back rather than printed with a misspelt field.
const FEW_RECORDS: u64 = 20;

pub struct Filter<'a> {
    common: &'a Common,
    writer: Writer,
    /// Whether a tidy line can be printed as it came.
    copies: bool,
    /// Names from `-o` that are not ours, and that no record has had yet.
    unseen: Vec<&'a str>,
    records: u64,
    warned: bool,
}

impl<'a> Filter<'a> {
    pub fn new(common: &'a Common, output: Output) -> Self {
        let writer = common.writer(output);
        let names = common.named_fields().iter().map(String::as_str);
        Self {
            copies: writer.format() == Format::Logfmt && common.named_fields().is_empty(),
            unseen: names.filter(|name| Key::named(name).is_none()).collect(),
            records: 0,
            warned: false,
            common,
            writer,
        }
    }

    /// `-o` may name any key of the input, so only its end shows that one is misspelt.
    fn unknown_field(&self) -> Option<Error> {
        let name = self.unseen.first().filter(|_| self.records > 0)?;
        Some(Error::usage(format!(
            "--fields '{name}': no such field, nor such a key in the input; see --list-fields"
        )))
    }

    fn write(&mut self, reading: &Reading<'_>) -> Result<()> {
        let own = |key: Key| (key.name(), reading.value(key));
        let mut pairs: Vec<Pair<'_>> = Vec::new();
        for (name, key, cell) in reading.record.pairs() {
            if key == Some(Key::Active) && !reading.record.has(Key::Sms) {
                pairs.push(own(Key::Sms));
            }
            pairs.push(key.map_or_else(|| (name, cell.value()), own));
        }
        if !reading.record.has(Key::Effective) {
            pairs.push(own(Key::Effective));
        }
        self.records += 1;
        let find = |name: &str| {
            let name = Key::named(name).map_or(name, |key| key.name());
            pairs.iter().find(|(own, _)| *own == name).cloned()
        };
        self.unseen.retain(|name| find(name).is_none());
        let only = self.common.only_named_fields();
        let mut named: Vec<Pair<'_>> = Vec::new();
        for name in self.common.named_fields() {
            let found = find(name);
            let pair = found.clone().unwrap_or((name, Value::Missing));
            if (only || found.is_none()) && named.iter().all(|(own, _)| *own != pair.0) {
                named.push(pair);
            }
        }
        if only {
            pairs.clear();
        }
        pairs.append(&mut named);
        self.writer.write(&pairs)
    }
}

impl Sink for Filter<'_> {
    fn put(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        let record = reading.record;
        let copies =
            self.copies && reading.tidy && record.has(Key::Sms) && !record.has(Key::Effective);
        let result = match record.tidy_line().filter(|_| copies) {
            Some(line) => self.writer.output().line_with(|out| {
                out.push_str(line);
                out.push_str(" effective=");
                reading
                    .effective()
                    .map_or(Value::Missing, Value::sms)
                    .append_to(out);
            }),
            None => self.write(reading),
        };
        result.map_err(Rejection::Fatal)
    }

    fn pause(&mut self, lull: Lull<'_>) -> Result<()> {
        if let Some(error) = self.unknown_field().filter(|_| !self.warned) {
            // The end of the input may be about to settle it.
            if self.records < FEW_RECORDS && !lull(Duration::from_millis(50)) {
                return Ok(());
            }
            os::warn(format_args!("so far, {error}"));
            self.warned = true;
        }
        self.writer.flush()
    }

    fn finish(&mut self) -> Result<()> {
        let unknown = self.unknown_field();
        if unknown.is_none() || self.warned || self.records >= FEW_RECORDS {
            self.writer.flush()?;
        }
        unknown.map_or(Ok(()), Err)
    }
}
