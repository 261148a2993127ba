//! Each reading as it came, with `effective` added.

use std::time::Duration;

use gputools_core::cli::Common;
use gputools_core::record::{Value, Writer};
use gputools_core::{Error, Result, os};
use gputools_log::{Pause, Reading, Role};

/// Fewer than this are held back rather than printed with a misspelt field.
const FEW_RECORDS: u64 = 20;

/// Where a key's value comes from.
#[derive(Clone, Copy)]
enum Source {
    Reading(Role),
    Column(usize),
    Nowhere,
}

pub struct Filter<'a> {
    common: &'a Common,
    writer: Writer,
    /// One for each key of the output, and the kind of reading that they are for.
    sources: Vec<Source>,
    kind: Option<(u64, [bool; 3])>,
    /// Names from `-o` that are not ours, and that no record has had yet.
    unseen: Vec<&'a str>,
    records: u64,
    warned: bool,
}

/// A record's keys, and ours where it lacks them: before the column that they were read from, or last.
fn keys<'a>(reading: &Reading<'a>) -> Vec<(&'a str, Source)> {
    let (record, own) = (reading.record, |role: Role| {
        (role.name(), Source::Reading(role))
    });
    let is_new = |&role: &Role| {
        let is_known = matches!(
            role,
            Role::Sms | Role::Active | Role::Effective | Role::Uuid | Role::Window
        ) || reading.value(role) != Value::Missing;
        is_known
            && record
                .columns()
                .all(|(_, column)| column.key() != Some(role))
    };
    let mut keys = Vec::new();
    for (index, column) in record.columns() {
        let is_active = record.column_of(Role::Active) == Some(index);
        let is_here = |role: &Role| {
            record
                .column_of(*role)
                .map_or(is_active && *role == Role::Sms, |place| place == index)
        };
        let roles = [
            Role::Time,
            Role::Host,
            Role::Gpu,
            Role::Uuid,
            Role::Window,
            Role::Sms,
            Role::Active,
        ];
        keys.extend(roles.into_iter().filter(is_here).filter(is_new).map(own));
        match column.key() {
            Some(role) => keys.push(own(role)),
            None if is_active => {}
            None => keys.push((column.name(), Source::Column(index))),
        }
    }
    let last = [Role::Time, Role::Host, Role::Effective].into_iter();
    keys.extend(
        last.filter(|&role| record.column_of(role).is_none())
            .filter(is_new)
            .map(own),
    );
    keys
}

impl<'a> Filter<'a> {
    pub fn new(common: &'a Common, writer: Writer) -> Self {
        let names = common.named_fields().iter().map(String::as_str);
        Self {
            unseen: names.filter(|name| Role::of_key(name).is_none()).collect(),
            sources: Vec::new(),
            kind: None,
            records: 0,
            warned: false,
            common,
            writer,
        }
    }

    pub fn fork(&self) -> Option<Self> {
        let writer = self.writer.fork().filter(|_| self.unseen.is_empty())?;
        Some(Self::new(self.common, writer))
    }

    pub fn join(&mut self, part: Filter<'_>) -> Result<bool> {
        self.writer.join(part.writer)
    }

    /// `-o` may name any key of the input, so only its end shows that one is misspelt.
    fn unknown_field(&self) -> Option<Error> {
        let name = self.unseen.first().filter(|_| self.records > 0)?;
        Some(Error::usage(format!(
            "--fields '{name}': no such field, nor such a key in the input; see --list-fields"
        )))
    }

    #[cold]
    fn plan(&mut self, reading: &Reading<'_>) -> Result<()> {
        let all = keys(reading);
        let mut chosen = if self.common.only_named_fields() {
            Vec::new()
        } else {
            all.clone()
        };
        for name in self.common.named_fields() {
            let key = Role::of_key(name).map_or(name.as_str(), |role| role.name());
            let found = all.iter().find(|(own, _)| *own == key);
            self.unseen
                .retain(|unseen| found.is_none() || unseen != name);
            if chosen.iter().all(|(own, _)| *own != key) {
                chosen.push(found.copied().unwrap_or((name, Source::Nowhere)));
            }
        }
        self.sources = chosen.iter().map(|&(_, source)| source).collect();
        self.writer.set_keys(chosen.iter().map(|&(key, _)| key))
    }

    #[inline]
    pub fn put(&mut self, reading: &Reading<'_>) -> Result<()> {
        let named = [
            reading.time.is_some(),
            !reading.device.host.is_empty(),
            !reading.device.gpu.is_empty(),
        ];
        let kind = Some((reading.record.version(), named));
        if std::mem::replace(&mut self.kind, kind) != kind {
            self.plan(reading)?;
        }
        self.records += 1;
        self.writer
            .write_values(|place| match self.sources.get(place) {
                Some(&Source::Reading(role)) => reading.value(role),
                Some(&Source::Column(column)) => reading.record.value(column),
                _ => Value::Missing,
            })
    }

    pub fn pause(&mut self, pause: Pause<'_>) -> Result<()> {
        if let Some(error) = self.unknown_field().filter(|_| !self.warned) {
            // The end of the input may be about to settle it.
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
