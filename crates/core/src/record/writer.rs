//! Records to lines, in each format.

use super::table::Table;
use super::{Output, Pair, Value, text};
use crate::{Error, Result};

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

pub struct Writer {
    format: Format,
    header: bool,
    output: Output,
    /// Of CSV and tables: every key seen so far.
    columns: Vec<String>,
    table: Table,
}

impl Writer {
    const MOST_COLUMNS: usize = 1000;

    pub(crate) fn new(format: Format, header: bool, output: Output) -> Self {
        Self {
            format,
            header,
            output,
            columns: Vec::new(),
            table: Table::default(),
        }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// For a line that is in the format already.
    pub fn output(&mut self) -> &mut Output {
        &mut self.output
    }

    pub fn write(&mut self, record: &[Pair<'_>]) -> Result<()> {
        let present = record.iter().filter(|(_, value)| *value != Value::Absent);
        match self.format {
            Format::Logfmt => self.output.line_with(|out| join(out, present, ' ', logfmt)),
            Format::Json => self.output.line_with(|out| {
                out.push('{');
                join(out, present, ',', json);
                out.push('}');
            }),
            Format::Bare => self.output.line_with(|out| join(out, record, '\t', bare)),
            Format::Csv | Format::Table => self.write_in_columns(record),
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.table.drain(&mut self.output)?;
        self.output.flush()
    }

    /// A key that is new gets a new column, and the header is printed again.
    fn write_in_columns(&mut self, record: &[Pair<'_>]) -> Result<()> {
        if record.iter().map(|(key, _)| key).eq(&self.columns) {
            return self.row(record.iter().map(|(_, value)| value));
        }
        let mut columns = std::mem::take(&mut self.columns);
        let known = columns.len();
        for (key, _) in record {
            if !columns.iter().any(|column| column == key) {
                columns.push((*key).into());
            }
        }
        if columns.len() > Self::MOST_COLUMNS {
            let most = Self::MOST_COLUMNS;
            return Err(Error::failed(format!(
                "more than {most} different keys; choose columns with -o"
            )));
        }
        if self.header && columns.len() > known {
            let names: Vec<Value<'_>> = columns.iter().map(|name| heading(name)).collect();
            self.row(names.iter())?;
        }
        let result = self.row(columns.iter().map(|column| {
            let pair = record.iter().find(|(key, _)| key == column);
            pair.map_or(&Value::Missing, |(_, value)| value)
        }));
        self.columns = columns;
        result
    }

    fn row<'a>(&mut self, values: impl Iterator<Item = &'a Value<'a>>) -> Result<()> {
        match self.format {
            Format::Table => self.table.push(values, &mut self.output),
            _ => self.output.line_with(|out| join(out, values, ',', csv)),
        }
    }
}

/// Unquoted, an odd name could make a header pass for a prompt or a row.
fn heading(name: &str) -> Value<'_> {
    match name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    {
        true => name.into(),
        false => Value::Quoted(name),
    }
}

fn join<T>(
    out: &mut String,
    items: impl IntoIterator<Item = T>,
    separator: char,
    append: impl Fn(&mut String, T),
) {
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(separator);
        }
        append(out, item);
    }
}

fn logfmt(out: &mut String, (key, value): &Pair<'_>) {
    // Bare, a key like these would pass for a comment, JSON or a prefix.
    match key.starts_with(['#', '{']) || key.contains(':') {
        true => text::append_quoted(out, key),
        false => text::append_logfmt(out, key),
    }
    out.push('=');
    match value {
        Value::Text(text) => text::append_logfmt(out, text),
        Value::Literal(text) => text::append_logfmt(out, text),
        Value::Quoted(text) => text::append_quoted(out, text),
        _ => value.append_to(out),
    }
}

fn json(out: &mut String, (key, value): &Pair<'_>) {
    text::append_quoted(out, key);
    out.push(':');
    match (value, value.as_text()) {
        (_, Some(text)) => text::append_quoted(out, text),
        (Value::Absent | Value::Missing, _) => out.push_str("null"),
        (Value::Flag(flag), _) => out.push_str(if *flag { "true" } else { "false" }),
        (Value::Time(time), _) => text::append_quoted(out, &time.to_string()),
        _ => value.append_to(out),
    }
}

fn bare(out: &mut String, (_, value): &Pair<'_>) {
    match value {
        Value::Text(text) => text::append_bare(out, text),
        Value::Quoted(text) | Value::Literal(text) => text::append_bare(out, text),
        _ => value.append_to(out),
    }
}

fn csv(out: &mut String, value: &Value<'_>) {
    match value {
        Value::Text(text) => text::append_csv(out, text, false),
        Value::Quoted(text) => text::append_csv(out, text, true),
        Value::Literal(text) if !text::is_literal(text) => text::append_csv(out, text, false),
        _ => value.append_to(out),
    }
}
