//! CSV, TSV and our tables, under a header that names the keys.

use std::borrow::Cow;

use gputools_core::record::is_formula;

use super::{PREFIXED, Rows, Verdict, unusable};
use crate::number::{self, is_digits, untypeset};
use crate::record::{Form, Key, Record};

/// Two spaces are a table's.
const SEPARATORS: [&str; 5] = [",", "\t", ";", "  ", " "];

struct Columns {
    separator: &'static str,
    names: Vec<String>,
    /// The column of the key that is wanted.
    wanted: Option<usize>,
    any_row: bool,
}

pub fn header(line: &str, wanted: Key, _: &mut Record) -> Option<Verdict> {
    if let Err(Verdict::Unclosed) = split(line, ",") {
        return Some(Verdict::Unclosed);
    }
    let columns = SEPARATORS.into_iter().find_map(|separator| {
        let cells = split(line, separator).ok()?;
        let is_data = |(name, form): &(Cow<'_, str>, Form)| {
            *form == Form::Plain && (name.contains('=') || number::share(name).is_some())
        };
        if cells.iter().any(is_data) {
            return None;
        }
        let names: Vec<String> = cells.into_iter().map(|(name, _)| name.into()).collect();
        let keys = names
            .iter()
            .filter(|name| Key::named(name).is_some())
            .count();
        let wanted = names
            .iter()
            .position(|name| Key::named(name) == Some(wanted));
        // A title could be "GPU active report".
        let is_prose = separator == " " && keys < names.len();
        (!is_prose && (keys > 1 || wanted.is_some())).then_some(Columns {
            separator,
            names,
            wanted,
            any_row: false,
        })
    })?;
    // The first column would be lost in the prefix, and with it perhaps the GPU.
    let first = line.trim_start().split(columns.separator).next()?;
    if first.contains(':') && !first.starts_with('"') {
        return unusable(PREFIXED);
    }
    Some(Verdict::Header(Box::new(columns)))
}

impl Rows for Columns {
    fn read(&mut self, line: &str, record: &mut Record) -> Option<Verdict> {
        let mut cells = match split(line, self.separator) {
            Ok(cells) => cells,
            Err(verdict) => return Some(verdict),
        };
        let (found, expected) = (cells.len(), self.names.len());
        // Spreadsheets pad rows and headers to the widest of them.
        let least = self
            .names
            .iter()
            .rposition(|name| !name.is_empty())
            .map_or(0, |last| last + 1);
        if found < least || cells.iter().skip(least).any(|(cell, _)| !cell.is_empty()) {
            let is_row = found > 1 || is_digits(line.trim());
            let why = || Verdict::Bad(format!("{found} cells under a header of {expected}"));
            return is_row.then(why);
        }
        let Some(wanted) = self.wanted.and_then(|column| cells.get(column)) else {
            let is_row = cells.iter().any(|(cell, _)| number::share(cell).is_some());
            return is_row.then(|| match self.names.iter().any(|name| name == "event") {
                true => Verdict::Skip,
                false => Verdict::Refused(
                    "its header lacks the column that is needed: active in a log, sms in a file of counts",
                ),
            });
        };
        if number::share(&wanted.0).is_none() && !number::is_missing(&wanted.0) {
            let why = format!("{}: not a number", crate::complaints::excerpt(&wanted.0));
            return (found > 1).then_some(Verdict::Bad(why));
        }
        // A row of units comes first, and has none for a ratio.
        let is_first = !std::mem::replace(&mut self.any_row, true);
        if is_first
            && matches!(&*wanted.0, "" | "-")
            && !line.contains(|c: char| c.is_ascii_digit())
        {
            return (found > 1).then_some(Verdict::Skip);
        }
        for (name, (cell, form)) in self.names.iter().zip(&mut cells) {
            let parts = cell.split_once([',', '.']);
            let parts =
                parts.filter(|&(a, b)| *form == Form::Plain && is_digits(a) && is_digits(b));
            // A spreadsheet's decimal comma, and its 0.0 for GPU 0.
            match (Key::named(name), parts) {
                (None, Some((whole, fraction))) => *cell = format!("{whole}.{fraction}").into(),
                (Some(Key::Gpu), Some((whole, "0" | "00"))) => *cell = whole.to_owned().into(),
                _ => {}
            }
            match (name.as_str(), cell.as_ref(), *form) {
                ("", ..) => {}
                (_, "", Form::Plain) => record.push(name, "NA", Form::Plain),
                (_, text, form) => record.push(name, text, form),
            }
        }
        Some(Verdict::Record)
    }
}

type Cells<'a> = Vec<(Cow<'a, str>, Form)>;

/// The `csv` crate does not tell whether a cell was quoted, and that is what
/// keeps the text "NA" apart from a missing value.
fn split<'a>(line: &'a str, separator: &str) -> Result<Cells<'a>, Verdict> {
    let padding = |c: char| c.is_whitespace() && (c != '\t' || separator != "\t");
    let is_table = separator.starts_with(' ');
    let mut rest = line.trim_end_matches(padding);
    let mut cells = Vec::new();
    loop {
        rest = rest.trim_start_matches(padding);
        let (text, form, after) = match rest.strip_prefix('"').filter(|_| !is_table) {
            Some(quoted) => {
                let (text, after) = unquote(quoted).ok_or(Verdict::Unclosed)?;
                (text, Form::Quoted, after.trim_start_matches(padding))
            }
            None => {
                let end = rest.find(separator).unwrap_or(rest.len());
                let (text, after) = rest.split_at_checked(end).unwrap_or_default();
                let text = text.trim();
                let dashed = text.contains(gputools_core::record::is_typeset_dash);
                (
                    if dashed { untypeset(text) } else { text.into() },
                    Form::Plain,
                    after,
                )
            }
        };
        cells.push(
            match text
                .strip_prefix('\'')
                .filter(|text| is_formula(text) && !is_table)
            {
                Some(guarded) => (guarded.to_owned().into(), Form::Quoted),
                None => (text, form),
            },
        );
        match after.strip_prefix(separator) {
            Some(next) => rest = next,
            None if after.is_empty() => return Ok(cells),
            None => return Err(Verdict::Bad("text follows a closing quote".into())),
        }
    }
}

/// The text up to the closing quote, and the rest.
fn unquote(mut rest: &str) -> Option<(Cow<'_, str>, &str)> {
    let mut text = String::new();
    loop {
        let (part, after) = rest.split_once('"')?;
        text.push_str(part);
        match after.strip_prefix('"') {
            Some(more) => rest = more,
            None => return Some((text.into(), after)),
        }
        text.push('"');
    }
}
