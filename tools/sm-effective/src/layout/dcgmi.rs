//! `dcgmi dmon`, from 2.1 to 4.6.

use super::{PREFIXED, Rows, Verdict, unusable};
use crate::number::{self, is_digits, untypeset};
use crate::record::{Key, Record};

const KINDS: [&str; 11] = [
    "GPU", "GPU-I", "GPU-CI", "VGPU", "SWITCH", "SW", "LINK", "CPU", "CORE", "CONNECTX", "NIC",
];

struct Columns {
    /// Those after the entity: where each begins, and its name.
    names: Vec<(usize, String)>,
    /// From 2.4 on, a cell begins under its name.
    left_aligned: bool,
}

/// The words of a line, each with its offset.
fn words(line: &str) -> Vec<(usize, &str)> {
    let mut offset = 0;
    let placed = line.split([' ', '\t']).map(|word| {
        offset += word.len() + 1;
        (offset - word.len() - 1, word)
    });
    placed.filter(|(_, word)| !word.is_empty()).collect()
}

pub fn header(line: &str, _: Key, _: &mut Record) -> Option<Verdict> {
    let (before, _) = line.trim().split_once('#')?;
    if !before.is_empty() {
        return unusable(PREFIXED)
            .filter(|_| line.contains("#Entity ") || line.contains("# Entity "));
    }
    let line = untypeset(line.trim()).to_ascii_uppercase();
    let (names, left_aligned) = match &words(&line)[..] {
        [(_, "#ENTITY"), names @ ..] => (names.to_vec(), true),
        [(_, "#"), (_, "ENTITY"), names @ ..] => (names.to_vec(), false),
        _ => return None,
    };
    if names.iter().filter(|(_, name)| *name == "SMACT").count() > 1 {
        return unusable("it has two SMACT columns; join captures with cat, not side by side");
    }
    let names = names
        .into_iter()
        .map(|(start, name)| (start, name.into()))
        .collect();
    Some(Verdict::Header(Box::new(Columns {
        names,
        left_aligned,
    })))
}

impl Rows for Columns {
    fn read(&mut self, line: &str, record: &mut Record) -> Option<Verdict> {
        let line = untypeset(line.trim());
        let words = words(&line);
        let is = |word: &str, kind: &&str| word.eq_ignore_ascii_case(kind);
        let pairs = words.as_chunks().0.iter();
        let entity = pairs
            .take_while(|[(_, kind), (_, id)]| KINDS.iter().any(|k| is(kind, k)) && is_digits(id));
        let (entity, cells) = words.split_at_checked(entity.count() * 2)?;
        let gpu = match entity {
            // The header's second line, which has the units.
            [] => return is(cells.first()?.1, &"ID").then_some(Verdict::Skip),
            [(_, kind), (_, id)] => match kind.to_ascii_uppercase().as_str() {
                "GPU" => (*id).to_owned(),
                kind @ ("GPU-I" | "GPU-CI") => format!("{kind}:{id}"),
                _ => return Some(Verdict::Skip),
            },
            _ => return Some(Verdict::Skip),
        };
        let Some(column) = self.column("SMACT") else {
            return Some(Verdict::Refused("no SMACT column; run dcgmi dmon -e 1002"));
        };
        let Some(row) = self.by_position(cells).or_else(|| self.by_count(cells)) else {
            return Some(Verdict::Bad(
                "its cells do not fit the header, so SMACT cannot be found".into(),
            ));
        };
        let cell = |column: usize| row.get(column).map_or("", String::as_str);
        record.set(Key::Gpu, &gpu);
        // Older versions cut it short.
        let whole = |uuid: &&str| {
            uuid.len() == 40 && (uuid.starts_with("GPU-") || uuid.starts_with("MIG-"))
        };
        if let Some(uuid) = self.column("UUID#").map(cell).filter(whole) {
            record.set(Key::Uuid, uuid);
        }
        record.set(Key::Active, cell(column));
        Some(Verdict::Record)
    }
}

impl Columns {
    fn column(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|(_, own)| own == name)
    }

    /// The one way to read a row with a blank cell. `None` if the row is not aligned.
    fn by_position(&self, words: &[(usize, &str)]) -> Option<Vec<String>> {
        let mut row = vec![String::new(); self.names.len()];
        for &(start, word) in words.iter().filter(|_| self.left_aligned) {
            let column = self
                .names
                .partition_point(|&(own, _)| own <= start)
                .checked_sub(1)?;
            let next = self
                .names
                .get(column + 1)
                .map_or(usize::MAX, |&(next, _)| next);
            let cell = row.get_mut(column)?;
            let fits = match cell.is_empty() {
                true => self.names.get(column)?.0 == start,
                // Only text has several words.
                false => number::any(cell).is_none() && !number::is_missing(cell),
            };
            if !fits || start + word.len() >= next {
                return None;
            }
            cell.extend((!cell.is_empty()).then_some(' '));
            cell.push_str(word);
        }
        self.left_aligned.then_some(row)
    }

    /// For a row that is right-aligned, or has lost its spacing: one word for each
    /// column, and any that are left over for the device's name.
    fn by_count(&self, words: &[(usize, &str)]) -> Option<Vec<String>> {
        let mut row: Vec<String> = words.iter().map(|&(_, word)| word.into()).collect();
        let spare = row.len().checked_sub(self.names.len())?;
        let Some(name) = self.column("DVNAM") else {
            return (spare == 0).then_some(row);
        };
        row.drain(name + 1..name + 1 + spare);
        // The name's words could make up for a blank cell, and shift the others.
        let is_figure = |cell: &String| number::any(cell).is_some() || number::is_missing(cell);
        let column = self.column("SMACT")?;
        let mut between = row
            .iter()
            .take(name.max(column + 1))
            .skip(column.min(name + 1));
        between.all(is_figure).then_some(row)
    }
}
