//! Records to lines, in each format.

use super::table::Table;
use super::{Output, Pair, Unit, Value};
use crate::{Error, Result, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Logfmt,
    Table,
    Csv,
    Json,
    /// Values between tabs, which is what `-o a,b` alone asks for.
    Bare,
}

impl Format {
    pub(crate) const NAMED: [(&str, Self); 4] = [
        ("logfmt", Self::Logfmt),
        ("table", Self::Table),
        ("csv", Self::Csv),
        ("json", Self::Json),
    ];
}

/// The keys that a table shows in readable units, each with its unit.
pub(crate) type Units = Vec<(&'static str, Unit)>;

pub struct Writer {
    format: Format,
    header: bool,
    output: Output,
    /// The keys of the next record, each with the text that is written before its value.
    keys: Vec<(String, String)>,
    /// For CSV and tables: every key seen so far, and its index in `keys`.
    columns: Vec<(String, Option<usize>)>,
    table: Table,
    units: Units,
}

impl Writer {
    const MOST_COLUMNS: usize = 1000;

    pub(crate) fn new(format: Format, header: bool, units: Units, output: Output) -> Self {
        Self {
            format,
            header,
            output,
            keys: Vec::new(),
            columns: Vec::new(),
            table: Table::default(),
            units,
        }
    }

    pub fn logfmt(output: Output) -> Self {
        Self::new(Format::Logfmt, false, Vec::new(), output)
    }

    /// Gives a table's columns these least widths, so that rows which come one by one line up. It must
    /// be called before the first row.
    pub fn reserve(&mut self, widths: impl Iterator<Item = usize>) {
        self.table.reserve(widths);
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// The output itself, for writing a line that is already in the format.
    pub fn output(&mut self) -> &mut Output {
        &mut self.output
    }

    pub fn write(&mut self, record: &[Pair<'_>]) -> Result<()> {
        let keys = record.iter().map(|(key, _)| *key);
        if !keys.clone().eq(self.keys.iter().map(|(key, _)| key)) {
            self.set_keys(keys)?;
        }
        self.write_values(|place| {
            record
                .get(place)
                .map_or(Value::Missing, |(_, value)| value.borrowed())
        })
    }

    /// Writes these records, and flushes them.
    pub fn print<'a>(&mut self, records: impl IntoIterator<Item = Vec<Pair<'a>>>) -> Result<()> {
        for record in records {
            self.write(&record)?;
        }
        self.flush()
    }

    /// Names the values of the records that follow. A key that is new gets a new
    /// column, and the header is printed again.
    pub fn set_keys<'a>(&mut self, keys: impl Iterator<Item = &'a str>) -> Result<()> {
        self.keys = keys
            .map(|key| (key.into(), label(key, self.format)))
            .collect();
        if !matches!(self.format, Format::Csv | Format::Table) {
            return Ok(());
        }
        let known = self.columns.len();
        self.columns.iter_mut().for_each(|(_, place)| *place = None);
        for (place, (key, _)) in self.keys.iter().enumerate() {
            match self.columns.iter_mut().find(|(name, _)| name == key) {
                Some((_, slot)) => *slot = slot.or(Some(place)),
                None => self.columns.push((key.clone(), Some(place))),
            }
        }
        if self.columns.len() > Self::MOST_COLUMNS {
            let most = Self::MOST_COLUMNS;
            return Err(Error::failed(format!(
                "more than {most} different keys; choose columns with -o"
            )));
        }
        let names = self.columns.iter().map(|(name, _)| heading(name));
        match self.format {
            _ if !self.header || self.columns.len() == known => Ok(()),
            Format::Table => self.table.push(names, &mut self.output),
            _ => self.output.line_with(|out| join(out, names, ',', csv)),
        }
    }

    /// Writes a record. `value` is called with the index of each key, and gives that key's value.
    #[inline]
    pub fn write_values<'a>(&mut self, value: impl Fn(usize) -> Value<'a>) -> Result<()> {
        let Self {
            keys,
            output,
            columns,
            table,
            units,
            ..
        } = self;
        let cells = columns
            .iter()
            .map(|(_, place)| place.map_or(Value::Missing, &value));
        let values = (0..keys.len()).map(&value);
        match self.format {
            Format::Logfmt => output.line_with(|out| labelled(out, keys, values, ' ', logfmt)),
            Format::Json => output.line_with(|out| {
                out.push('{');
                labelled(out, keys, values, ',', json);
                out.push('}');
            }),
            Format::Bare => output.line_with(|out| join(out, values, '\t', bare)),
            Format::Csv => output.line_with(|out| join(out, cells, ',', csv)),
            Format::Table if units.is_empty() => table.push(cells, output),
            Format::Table => {
                let readable = |(cell, (key, _)): (Value<'a>, &(String, _))| {
                    let unit = units.iter().find(|(name, _)| name == key);
                    unit.map_or(Unit::Text, |&(_, unit)| unit).for_people(&cell)
                };
                table.push(cells.zip(&*columns).map(readable), output)
            }
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.table.drain(&mut self.output)?;
        self.output.flush()
    }

    /// A writer for another thread, whose lines wait for a [`join`](Self::join).
    pub fn fork(&self) -> Self {
        Self {
            columns: self.columns.clone(),
            table: self.table.fork(),
            ..Self::new(
                self.format,
                self.header,
                self.units.clone(),
                self.output.fork(),
            )
        }
    }

    /// Prints a fork's lines. False, with nothing printed, if either has gained or widened columns.
    pub fn join(&mut self, fork: &mut Self) -> Result<bool> {
        let fits = fork.columns.len() == self.columns.len() && fork.table.fits(&self.table);
        if fits {
            self.table.drain(&mut self.output)?;
            fork.table.drain(&mut fork.output)?;
            self.output.append(&mut fork.output)?;
        }
        Ok(fits)
    }
}

/// A column's name as it is printed. An odd name is quoted, or the header could be mistaken for a prompt or a row.
fn heading(name: &str) -> Value<'_> {
    match name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    {
        true => name.into(),
        false => Value::Quoted(name),
    }
}

#[inline(always)]
fn join<'a>(
    out: &mut String,
    values: impl Iterator<Item = Value<'a>>,
    separator: char,
    append: impl Fn(&mut String, &Value<'_>),
) {
    for (index, value) in values.enumerate() {
        if index > 0 {
            out.push(separator);
        }
        append(out, &value);
    }
}

#[inline(always)]
fn labelled<'a>(
    out: &mut String,
    keys: &[(String, String)],
    values: impl Iterator<Item = Value<'a>>,
    separator: char,
    append: impl Fn(&mut String, &Value<'_>),
) {
    let start = out.len();
    for ((_, label), value) in keys.iter().zip(values) {
        if !matches!(value, Value::Absent) {
            if out.len() > start {
                out.push(separator);
            }
            out.push_str(label);
            append(out, &value);
        }
    }
}

fn label(key: &str, format: Format) -> String {
    let mut out = String::new();
    // Without quotes, such a key would be mistaken for a comment, JSON or a prefix.
    match format == Format::Json || key.starts_with(['#', '{']) || key.contains(':') {
        true => text::append_quoted(&mut out, key),
        false => text::append_logfmt(&mut out, key),
    }
    out + if format == Format::Json { ":" } else { "=" }
}

#[inline]
fn logfmt(out: &mut String, value: &Value<'_>) {
    match value {
        Value::Text(text) => text::append_logfmt(out, text),
        Value::Literal(text) => text::append_logfmt(out, text),
        Value::Quoted(text) => text::append_quoted(out, text),
        _ => value.append_to(out),
    }
}

#[inline]
fn json(out: &mut String, value: &Value<'_>) {
    match value {
        Value::Text(text) => text::append_quoted(out, text),
        Value::Quoted(text) => text::append_quoted(out, text),
        Value::Absent | Value::Missing => out.push_str("null"),
        Value::Flag(flag) => out.push_str(if *flag { "true" } else { "false" }),
        Value::Time(_) => {
            out.push('"');
            value.append_to(out);
            out.push('"');
        }
        _ => value.append_to(out),
    }
}

#[inline]
fn bare(out: &mut String, value: &Value<'_>) {
    match value {
        Value::Text(text) => text::append_bare(out, text),
        Value::Quoted(text) | Value::Literal(text) => text::append_bare(out, text),
        _ => value.append_to(out),
    }
}

#[inline]
fn csv(out: &mut String, value: &Value<'_>) {
    match value {
        Value::Text(text) => text::append_csv(out, text, false),
        Value::Quoted(text) => text::append_csv(out, text, true),
        Value::Literal(text) if !text::is_literal(text) => text::append_csv(out, text, false),
        _ => value.append_to(out),
    }
}
