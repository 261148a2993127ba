//! CSV, TSV and our tables, under a header that names the columns.

use gputools_core::text::{Scanner, csv_text, trim};
use gputools_core::{Key, Keys};

use super::spelling::{AMOUNTS, Separator, is_as_it_stands, plain_amount, respelt};
use super::verdict::{Context, Rows, Verdict, under_header};
use super::wide::Wide;
use crate::cells::{Form, Names, marks_readings};
use crate::text::csv::{Csv, Misquote};
use crate::text::excerpt;
use crate::text::number::{self, is_digits, untypeset};

const SEPARATORS: [Separator; 5] = [
    Separator::Byte(b','),
    Separator::Byte(b'\t'),
    Separator::Byte(b';'),
    Separator::Gap,
    Separator::Space,
];

struct Columns {
    separator: Separator,
    /// Up to the last that has a name. Spreadsheets pad rows and headers to the widest of them.
    names: Vec<(String, Option<Key>)>,
    /// The key that its rows are read for; `None` if it has no column of use.
    wanted: Option<Key>,
}

/// Behind any prefix, a header is known by having no space, and a name of ours first.
pub fn last_word(line: &str) -> Option<usize> {
    let (before, header) = line.trim_end().rsplit_once([' ', '\t'])?;
    let first = header.split_once([',', ';'])?.0;
    let is_prefix = line.contains('\t')
        || before.contains(|c: char| c.is_ascii_digit() || c == ':' || c == ']');
    let is_cells = before.contains(['"', ';']) || before.contains(',') && !before.contains(':');
    (is_prefix && !is_cells && Names::default().meaning(first).is_some())
        .then_some(before.len() + 1)
}

pub fn header(text: &str, context: &mut Context) -> Option<Verdict> {
    const MOST_NAMES: usize = 1001;
    const MOST_WIDE: usize = 20_000;
    let Context {
        cells, csv, wanted, ..
    } = context;
    for separator in SEPARATORS {
        let (mut names, mut is_data) = (Vec::new(), false);
        let result = split(text, separator, csv, |name, form| {
            is_data |= form == Form::Plain
                && (name.contains('=') && !name.ends_with('}') || number::share(name).is_some());
            names.push(if form == Form::Plain {
                untypeset(name).into()
            } else {
                name.to_owned()
            });
        });
        match result {
            Err(Verdict::Unclosed) if separator == Separator::Byte(b',') => {
                return Some(Verdict::Unclosed);
            }
            Ok(()) if !is_data => {}
            _ => continue,
        }
        let width = names.len();
        names.truncate(
            names
                .iter()
                .rposition(|name| !name.is_empty())
                .map_or(0, |last| last + 1),
        );
        let meanings: Vec<_> = names
            .iter()
            .take(MOST_NAMES)
            .map(|name| cells.names.meaning(name))
            .collect();
        let of_wanted = meanings.iter().enumerate().filter_map(|(column, meaning)| {
            meaning
                .filter(|meaning| meaning.key == *wanted)
                .map(|meaning| (meaning.rank, column))
        });
        let best = of_wanted.min();
        let known = meanings
            .iter()
            .flatten()
            .filter(|meaning| marks_readings(meaning.key))
            .count();
        // A title could be "GPU active report", or "SM activity".
        let is_prose = separator == Separator::Space
            && meanings.iter().flatten().count() < names.len()
            || names.len() == 1
                && text.trim().contains(' ')
                && best.is_none_or(|(rank, _)| rank > 1);
        let is_table =
            names.len() <= MOST_WIDE && matches!(separator, Separator::Byte(_)) && names.len() > 1;
        if let Some(wide) = (best.is_none() && is_table && *wanted == Key::Active)
            .then(|| Wide::of(&names, width, &cells.names))
            .flatten()
        {
            return under_header(WideRows(separator, wide));
        }
        let keys = meanings.iter().flatten().map(|meaning| meaning.key);
        let busy = keys
            .filter(|&key| Keys::BUSY.has(key))
            .min_by_key(|&key| key != Key::Busy);
        let takes_busy = busy.is_some() && cells.names.takes_busy(names.iter().map(String::as_str));
        let is_smis = text.contains("[%]");
        if (!is_prose || is_smis && takes_busy) && (known > 1 || takes_busy || best.is_some()) {
            let keys = meanings
                .iter()
                .map(|meaning| meaning.map(|meaning| meaning.key))
                .chain(std::iter::repeat(None));
            return under_header(Columns {
                separator,
                names: names.into_iter().zip(keys).collect(),
                wanted: best.map(|_| *wanted).or(busy.filter(|_| takes_busy)),
            });
        }
    }
    None
}

/// Whether the first row under a header has units or dashes, and so is no reading.
fn is_row_of_units(line: &str) -> bool {
    !line.contains(char::is_numeric) && !line.contains("NA")
}

/// The rows of a table that has a column for each GPU.
struct WideRows(Separator, Wide);

impl Rows for WideRows {
    fn may_have_units(&self) -> bool {
        true
    }

    fn read(&self, line: &str, is_first: bool, context: &mut Context) -> Option<Verdict> {
        let mut cells = Vec::new();
        match split(line, self.0, &mut context.csv, |cell, _| {
            cells.push(respelt(cell, None, self.0).unwrap_or_else(|| cell.to_owned()))
        }) {
            Ok(()) if cells.len() > 1 && is_first && is_row_of_units(line) => Some(Verdict::Skip),
            Ok(()) if cells.len() > 1 => self.1.read(&cells, context),
            Ok(()) => None,
            Err(verdict) => Some(verdict),
        }
    }
}

impl Rows for Columns {
    fn may_have_units(&self) -> bool {
        true
    }

    fn read(&self, line: &str, is_first: bool, context: &mut Context) -> Option<Verdict> {
        let Context {
            cells, csv, wanted, ..
        } = context;
        let is_csv = self.separator == Separator::Byte(b',');
        let (mut found, mut is_overfull, mut any_figure) = (0, false, false);
        let result = split(
            line,
            self.separator,
            csv,
            #[inline(always)]
            |cell, form| {
                match self.names.get(found) {
                    None => is_overfull |= !cell.is_empty(),
                    Some((name, _)) if name.is_empty() => {}
                    Some((name, key))
                        if is_csv && form == Form::Plain && is_as_it_stands(cell, *key) =>
                    {
                        cells.push(name, cell, form)
                    }
                    Some((name, Some(key)))
                        if AMOUNTS.has(*key) && !is_digits(cell) && !cell.is_empty() =>
                    {
                        match plain_amount(cell, *key, self.separator) {
                            Some(plain) => cells.push(name, &plain, Form::Plain),
                            None => cells.push(name, cell, form),
                        }
                    }
                    Some((name, _)) if form == Form::Quoted => cells.push(name, cell, form),
                    Some((name, _)) if cell.is_empty() => cells.push(name, "NA", form),
                    // Holders are lists, in which a comma is no decimal mark.
                    Some((name, Some(key)))
                        if Keys::OF_HOLDERS.without(Keys::FIGURES).has(*key) =>
                    {
                        match (cell, self.separator) {
                            ("-", Separator::Gap) => cells.push(name, "", Form::Quoted),
                            _ => cells.push(name, cell, form),
                        }
                    }
                    Some((name, key)) => match respelt(cell, *key, self.separator) {
                        Some(cell) => cells.push(name, &cell, form),
                        None => cells.push(name, cell, form),
                    },
                }
                any_figure |= self.wanted.is_none() && number::share(cell).is_some();
                found += 1;
            },
        );
        if let Err(verdict) = result {
            return Some(verdict);
        }
        if found < self.names.len() || is_overfull {
            let why = || {
                Verdict::Bad(format!(
                    "{found} cells under a header of {}",
                    self.names.len()
                ))
            };
            return (found > 1 || is_digits(line.trim())).then(why);
        }
        cells.finish();
        let Some(key) = self.wanted else {
            return any_figure.then(|| {
                match self.names.iter().any(|(_, key)| *key == Some(Key::Event)) {
                    true => Verdict::Skip,
                    false => Verdict::Refused(
                        format!("its header lacks the column {}", cells.lack_of(*wanted)).into(),
                    ),
                }
            });
        };
        match cells.given(key) {
            cell if is_first
                && is_row_of_units(line)
                && cell.is_none_or(|cell| {
                    cell == "-" || cell.is_empty() || !number::is_missing(cell)
                }) =>
            {
                (found > 1).then_some(Verdict::Skip)
            }
            Some(cell)
                if number::share(cell).is_none()
                    && !number::is_missing(cell)
                    && !(Keys::BUSY.has(key) && cell.starts_with('[')) =>
            {
                (found > 1).then(|| Verdict::Bad(format!("{}: not a number", excerpt(cell))))
            }
            _ => Some(Verdict::Record),
        }
    }
}

#[inline(always)]
fn split(
    line: &str,
    separator: Separator,
    readers: &mut Vec<(u8, Csv)>,
    mut cell: impl FnMut(&str, Form),
) -> Result<(), Verdict> {
    let Separator::Byte(byte) = separator else {
        let line = untypeset(line);
        let mut scanner = Scanner::new(trim(&line));
        while scanner.peek().is_some() {
            cell(
                trim(if separator == Separator::Gap {
                    scanner.until_gap()
                } else {
                    scanner.until(b' ')
                }),
                Form::Plain,
            );
            scanner.skip_spaces();
        }
        return Ok(());
    };
    let mut scanner = Scanner::new(line);
    loop {
        let rest = scanner.rest();
        let text = trim(scanner.until(byte));
        match text.as_bytes().first() {
            Some(b'"') => {
                let mut inner = Scanner::new(rest.trim_start());
                cell(&csv_text(quoted(&mut inner, byte, readers)?), Form::Quoted);
                scanner = Scanner::new(inner.rest());
            }
            Some(b'\'') if csv_text(text) != text => cell(&csv_text(text), Form::Quoted),
            _ => cell(text, Form::Plain),
        }
        if !scanner.eat(byte) {
            return Ok(());
        }
    }
}

fn quoted<'a>(
    scanner: &mut Scanner<'_>,
    separator: u8,
    readers: &'a mut Vec<(u8, Csv)>,
) -> Result<&'a str, Verdict> {
    if readers.iter().all(|(known, _)| *known != separator) {
        readers.push((separator, Csv::new(separator)));
    }
    let reader = readers.iter_mut().find(|(known, _)| *known == separator);
    reader
        .map_or(Err(Misquote::TextAfter), |(_, csv)| csv.cell(scanner))
        .map_err(|misquote| match misquote {
            Misquote::Unclosed => Verdict::Unclosed,
            Misquote::TextAfter => Verdict::Bad("text follows a closing quote".into()),
        })
}
