//! Each reading as it came, with `effective` added.

use std::time::Duration;

use gputools_core::cli::Common;
use gputools_core::record::{Format, Writer};
use gputools_core::{Error, Key, Result, os};
use gputools_log::{Pause, Record, Source, rewritten_key};

/// Up to this many records are held back while `-o` may have a misspelt field, so that the error comes
/// before any output.
const FEW_RECORDS: u64 = 20;

pub struct Filter<'a> {
    common: &'a Common,
    writer: Writer,
    /// Where each key of the output comes from, for readings of the current kind.
    sources: Vec<Source>,
    kind: Option<u64>,
    /// Whether the output is just the input's line of logfmt with `effective` appended.
    only_appends: bool,
    /// The names in `-o` that are no known field, and that no record has had yet.
    unseen: Vec<&'a str>,
    records: u64,
    warned: bool,
}

impl<'a> Filter<'a> {
    pub fn new(common: &'a Common, writer: Writer) -> Self {
        let names = common.named_fields().iter().map(String::as_str);
        Self {
            unseen: names.filter(|name| rewritten_key(name).is_none()).collect(),
            sources: Vec::new(),
            kind: None,
            only_appends: false,
            records: 0,
            warned: false,
            common,
            writer,
        }
    }

    pub fn fork(&self) -> Option<Self> {
        self.unseen
            .is_empty()
            .then(|| Self::new(self.common, self.writer.fork()))
    }

    pub fn join(&mut self, part: &mut Filter<'_>) -> Result<bool> {
        self.writer.join(&mut part.writer)
    }

    /// `-o` may name any key of the input, so only its end shows that one is misspelt.
    fn unknown_field(&self) -> Option<Error> {
        let name = self.unseen.first().filter(|_| self.records > 0)?;
        Some(Error::usage(format!(
            "--fields '{name}': no such field, nor such a key in the input; see --list-fields"
        )))
    }

    #[cold]
    fn plan(&mut self, record: &Record<'_>) -> Result<()> {
        let all = record.keys();
        let mut chosen = if self.common.only_named_fields() {
            Vec::new()
        } else {
            all.clone()
        };
        for name in self.common.named_fields() {
            let key = rewritten_key(name).map_or(name.as_str(), |key| key.name());
            let alike = || all.iter().find(|(own, _)| own.eq_ignore_ascii_case(key));
            let found = all.iter().find(|(own, _)| *own == key).or_else(alike);
            let key = found.map_or(key, |&(own, _)| own);
            self.unseen
                .retain(|unseen| found.is_none() || unseen != name);
            if chosen.iter().all(|(own, _)| *own != key) {
                chosen.push(found.copied().unwrap_or((name, Source::Nowhere)));
            }
        }
        self.sources = chosen.iter().map(|&(_, source)| source).collect();
        let keys = chosen.iter().map(|&(key, _)| key);
        self.only_appends = self.writer.format() == Format::Logfmt
            && keys.clone().eq(record.names().chain(["effective"]));
        self.writer.set_keys(keys)
    }

    #[inline]
    pub fn put(&mut self, record: &Record<'_>) -> Result<()> {
        if self.kind.replace(record.kind()) != Some(record.kind()) {
            self.plan(record)?;
        }
        self.records += 1;
        if let Some(line) = self.only_appends.then(|| record.as_logfmt()).flatten() {
            return self.writer.output().line_with(|out| {
                out.push_str(line);
                out.push_str(" effective=");
                record.value(Key::Effective).append_to(out);
            });
        }
        let source = |place: usize| self.sources.get(place).copied().unwrap_or(Source::Nowhere);
        self.writer
            .write_values(|place| record.value_at(source(place)))
    }

    pub fn pause(&mut self, pause: Pause<'_>) -> Result<()> {
        if let Some(error) = self.unknown_field().filter(|_| !self.warned) {
            // The input may be about to end, which would show whether a field is misspelt.
            if self.records < FEW_RECORDS && !pause.lasts(Duration::from_millis(50)) {
                return Ok(());
            }
            os::warn(format_args!("so far, {error}"));
            self.warned = true;
        }
        self.writer.flush()
    }

    pub fn finish(&mut self) -> Result<()> {
        let unknown = self.unknown_field();
        if unknown.is_none() || self.warned || self.records >= FEW_RECORDS {
            self.writer.flush()?;
        }
        unknown.map_or(Ok(()), Err)
    }
}
