//! `dcgmi dmon`, from 2.1 to 4.6.

use gputools_core::text::Scanner;
use gputools_core::{Key, Keys};

use super::verdict::{Context, Rows, Unusable, Verdict, under_header};
use crate::cells::{Form, is_lesser};
use crate::text::number::{self, is_digits, untypeset};

const KINDS: [&str; 11] = [
    "GPU", "GPU-I", "GPU-CI", "VGPU", "SWITCH", "SW", "LINK", "CPU", "CORE", "CONNECTX", "NIC",
];

struct Columns {
    /// The columns after the entity: where each begins, its name and its key.
    names: Vec<(usize, String, Option<Key>)>,
    /// From 2.4 on, a cell begins under its name.
    left_aligned: bool,
    /// The column of SM activity, or else of utilization where that will do.
    active: Option<usize>,
    /// The column of the device's name, whose cells have spaces.
    name: Option<usize>,
}

/// The rest of the words of `line`, each with its offset.
#[inline]
fn placed<'a>(line: &'a str, words: Scanner<'a>) -> impl Iterator<Item = (usize, &'a str)> {
    words.map(|word| (word.as_ptr().addr() - line.as_ptr().addr(), word))
}

pub fn header(text: &str, context: &mut Context) -> Option<Verdict> {
    let line = untypeset(text).to_ascii_uppercase();
    let mut words = Scanner::new(&line);
    let left_aligned = match words.next()? {
        "#ENTITY" => true,
        "#" if words.next()? == "ENTITY" => false,
        _ => return None,
    };
    let key = |name| context.cells.names.meaning(name).map(|meaning| meaning.key);
    let names: Vec<_> = placed(&line, words)
        .map(|(start, name)| (start, name.to_owned(), key(name)))
        .collect();
    let is_active = |(.., key): &(_, _, Option<Key>)| *key == Some(Key::Active);
    if names.iter().filter(|name| is_active(name)).count() > 1 {
        return under_header(Unusable(
            "it has two SMACT columns; join captures with cat, not side by side",
        ));
    }
    let is_busy = |(.., key): &(_, _, Option<Key>)| {
        key.is_some_and(|key| Keys::BUSY.has(key)) && context.cells.names.accepts_utilization
    };
    let active = names
        .iter()
        .position(is_active)
        .or(names.iter().position(is_busy));
    let name = names.iter().position(|(_, name, _)| name == "DVNAM");
    under_header(Columns {
        names,
        left_aligned,
        active,
        name,
    })
}

/// Takes an entity, such as `GPU-I 21`, from the start of `words`.
#[inline]
fn entity<'a>(words: &mut Scanner<'a>) -> Option<(&'static str, &'a str)> {
    let mut ahead = Scanner::new(words.rest());
    let kind = ahead
        .next()
        .filter(|kind| !kind.starts_with(|c: char| c.is_ascii_digit()))?;
    let kind = KINDS
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(kind))?;
    let id = ahead.next().filter(|id| is_digits(id))?;
    *words = ahead;
    Some((kind, id))
}

impl Rows for Columns {
    fn read(&self, line: &str, _: bool, context: &mut Context) -> Option<Verdict> {
        let line = untypeset(line.trim());
        let mut words = Scanner::new(&line);
        let (kind, id) = match (entity(&mut words), entity(&mut words)) {
            (Some((kind @ ("GPU" | "GPU-I" | "GPU-CI"), id)), None) => (kind, id),
            // The header's second line, which has the units.
            (None, _) => {
                return words
                    .next()?
                    .eq_ignore_ascii_case("ID")
                    .then_some(Verdict::Skip);
            }
            _ => return Some(Verdict::Skip),
        };
        let Some(column) = self.active else {
            return Some(Verdict::Refused(
                "no SMACT column; run dcgmi dmon -e 1002".into(),
            ));
        };
        let rest = words.rest();
        let Some(row) = self
            .by_position(&line, words)
            .or_else(|| self.by_count(rest, column))
        else {
            return Some(Verdict::Bad(
                "its cells do not fit the header, so SMACT cannot be found".into(),
            ));
        };
        let cells = &mut context.cells;
        match kind {
            "GPU" => cells.set(Key::Gpu, id),
            _ => cells.set(Key::Gpu, &format!("{kind}:{id}")),
        }
        let columns = || self.names.iter().zip(&row);
        // Older versions cut it short.
        let is_whole =
            |uuid: &str| uuid.len() == 40 && (uuid.starts_with("GPU-") || uuid.starts_with("MIG-"));
        if let Some((_, uuid)) =
            columns().find(|((.., key), cell)| *key == Some(Key::Uuid) && is_whole(cell))
        {
            cells.set(Key::Uuid, uuid);
        }
        if self.names.get(column)?.2 == Some(Key::Active) {
            cells.set(Key::Active, row.get(column)?);
        }
        for ((_, name, _), cell) in columns().filter(|((.., key), _)| key.is_some_and(is_lesser)) {
            cells.add(name, cell, Form::Plain, false);
        }
        Some(Verdict::Record)
    }
}

fn is_figure(cell: &str) -> bool {
    number::any(cell).is_some() || number::is_missing(cell)
}

impl Columns {
    /// The one way to read a row with a blank cell. `None` if the row is not aligned.
    /// A cell with several words is cut to its first.
    #[inline]
    fn by_position<'a>(&self, line: &'a str, words: Scanner<'a>) -> Option<Vec<&'a str>> {
        let (mut row, mut column) = (self.left_aligned.then(|| vec![""; self.names.len()])?, 0);
        let start_of = |column: usize| {
            self.names
                .get(column)
                .map_or(usize::MAX, |&(start, ..)| start)
        };
        for (start, word) in placed(line, words) {
            while start_of(column + 1) <= start {
                column += 1;
            }
            match row
                .get_mut(column)
                .filter(|_| start + word.len() < start_of(column + 1))?
            {
                cell @ &mut "" if start == start_of(column) => *cell = word,
                // Only text has several words.
                cell if !is_figure(cell) && Some(column) != self.active => {}
                _ => return None,
            }
        }
        Some(row)
    }

    /// For a row that is right-aligned, or has lost its spacing: one word for each
    /// column, and any that are left over for the device's name.
    fn by_count<'a>(&self, cells: &'a str, active: usize) -> Option<Vec<&'a str>> {
        let mut row: Vec<&str> = Scanner::new(cells).collect();
        let spare = row.len().checked_sub(self.names.len())?;
        let Some(name) = self.name else {
            return (spare == 0).then_some(row);
        };
        row.drain(name + 1..name + 1 + spare);
        // The name's words could make up for a blank cell, and shift the others.
        let mut between = row
            .iter()
            .take(name.max(active + 1))
            .skip(active.min(name + 1));
        between.all(|cell| is_figure(cell)).then_some(row)
    }
}
