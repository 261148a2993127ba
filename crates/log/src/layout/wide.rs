//! Tables with a column for each GPU, as Grafana and Weights & Biases export them. Each such column is a series.

use std::sync::Arc;

use gputools_core::record::Unit;
use gputools_core::{Key, Keys};

use super::exporter;
use super::verdict::{Context, Verdict};
use crate::cells::{Form, Meaning, Names, is_lesser, map_advice};
use crate::record::figure;
use crate::series::{Misfit, Quantity, Series};
use crate::text::{excerpt, number};

const UTILIZATION: &str =
    "its columns have utilization, which is not SM activity; sm-report reads that";

enum Column {
    /// Also its name, with a `*` for any number of a GPU.
    Series(Arc<Series>, String),
    /// A cell of the whole row, such as its time or its host.
    Shared(String),
    Unnamed,
}

pub struct Wide {
    columns: Vec<Column>,
    /// The columns up to the last that has a name.
    named: usize,
    /// Why its rows cannot be read.
    refusal: Option<String>,
}

/// The GPU's number in a name such as `gpu0_util` or `system.gpu.0.smActive`, and the rest of the name.
fn numbered(name: &str) -> Option<(&str, String)> {
    let lower = name.to_ascii_lowercase();
    lower.match_indices("gpu").find_map(|(at, _)| {
        let before = name.get(..at)?;
        let after = name
            .get(at + 3..)?
            .trim_start_matches([' ', '_', '.', '-', '/']);
        let rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = after
            .strip_suffix(rest)
            .filter(|number| !number.is_empty())?;
        Some((number, format!("{before}{rest}")))
    })
}

/// A column's name with a `*` for any GPU's number, as `--map` takes it.
fn starred(name: &str) -> String {
    numbered(name).map_or_else(|| name.into(), |(number, _)| name.replacen(number, "*", 1))
}

fn series(name: &str, names: &Names) -> Option<Arc<Series>> {
    let of_gpu = |meaning: Meaning, number: &str| {
        Series::new(
            "",
            Quantity::Figure(meaning),
            vec![("gpu", number.to_owned().into())],
            names,
        )
    };
    if let Some((meaning, number)) = names.starred(name) {
        return Some(of_gpu(meaning, number));
    }
    if let Some((metric, labels)) = exporter::split_series(name) {
        let quantity = Quantity::of(if metric.is_empty() { "value" } else { &metric }, names)?;
        let labels = labels.iter().map(|(label, value)| (&**label, value.into()));
        return Some(Series::new(&metric, quantity, labels.collect(), names));
    }
    let (number, rest) = numbered(name)?;
    // Weights & Biases has all activity in percent, and calls utilization `gpu`.
    let meaning = match rest
        .strip_prefix("system")
        .map(|rest| rest.trim_start_matches(['.', '/']))
    {
        Some("gpu") => names.meaning("utilization.gpu"),
        Some(metric) => names.meaning(metric).map(|meaning| Meaning {
            scale: if meaning.key.unit() == Unit::Ratio {
                0.01
            } else {
                meaning.scale
            },
            ..meaning
        }),
        None => names
            .meaning(&rest)
            .or_else(|| names.meaning(&format!("gpu{rest}"))),
    };
    meaning
        .filter(|meaning| meaning.key == Key::Active || is_lesser(meaning.key))
        .map(|meaning| of_gpu(meaning, number))
}

impl Wide {
    /// `None` unless some of the header's columns are each of one GPU. `width` also counts the unnamed at its end.
    pub fn of(header: &[String], width: usize, names: &Names) -> Option<Self> {
        let column = |name: &String| match series(name, names) {
            Some(series) => Column::Series(series, starred(name)),
            None => Column::Shared(name.clone()),
        };
        let mut columns: Vec<_> = header.iter().map(column).collect();
        columns.resize_with(width, || Column::Unnamed);
        let has = |keys: Keys| {
            let is_it = |series: &Series| series.quantity.key().is_some_and(|key| keys.has(key));
            columns
                .iter()
                .any(|column| matches!(column, Column::Series(series, _) if is_it(series)))
        };
        let is_bare = |name: &String| {
            numbered(name).is_some_and(|(_, rest)| !rest.contains(char::is_alphanumeric))
        };
        // One such cell alone may be in a row of another table.
        let mut meanings = header.iter().filter_map(|name| names.meaning(name));
        let has_shared = meanings.any(|meaning| matches!(meaning.key, Key::Time | Key::Host));
        let names_gpus =
            header.iter().filter(|name| is_bare(name)).count() > usize::from(!has_shared);
        let refusal = match (has(Keys::of(&[Key::Active])), has(Keys::BUSY)) {
            (true, _) => None,
            (_, true) => (!names.accepts_utilization).then(|| UTILIZATION.into()),
            _ => {
                let name = header.iter().find(|name| names_gpus && is_bare(name))?;
                let advice = map_advice(Key::Active, &starred(name), names);
                Some(format!("its columns name GPUs and no metric; {advice}"))
            }
        };
        Some(Self {
            columns,
            named: header.len(),
            refusal,
        })
    }

    /// Reads the keys of a record as such a header, and its values as the row.
    pub fn read_record(context: &mut Context) -> Option<Verdict> {
        let cells = &context.cells;
        let header = Vec::from_iter(cells.names().map(String::from));
        let wide = Self::of(&header, header.len(), &cells.names)?;
        let texts = cells
            .columns()
            .map(|(index, _)| cells.text(index).unwrap_or_default().into());
        let row: Vec<String> = texts.collect();
        context.cells.undo();
        wide.read(&row, context)
    }

    /// Makes points of a row's cells. An empty cell is no point.
    pub fn read(&self, cells: &[String], context: &mut Context) -> Option<Verdict> {
        let is_figure = |cell: &String| cell.starts_with(|c: char| c.is_ascii_digit());
        if !cells.iter().any(is_figure) {
            return None;
        }
        if cells.len() < self.named
            || cells
                .iter()
                .skip(self.columns.len())
                .any(|cell| !cell.is_empty())
        {
            return Some(Verdict::Bad(format!(
                "{} cells under a header of {}",
                cells.len(),
                self.columns.len()
            )));
        }
        if let Some(why) = &self.refusal {
            return Some(Verdict::Refused(why.clone().into()));
        }
        context.points.clear();
        for (column, cell) in self
            .columns
            .iter()
            .zip(cells)
            .filter(|(_, cell)| !cell.is_empty())
        {
            match column {
                Column::Shared(name) => context.cells.push(name, cell, Form::Quoted),
                Column::Series(series, name) => match value(cell, series.quantity, name) {
                    Ok(value) => context.points.push((series.clone(), value)),
                    // A column with no unit must not cost the row its other figures.
                    Err(Misfit::Unread(why)) => context.unread = Some(why),
                    Err(misfit) => return Some(Verdict::Misfit(misfit)),
                },
                Column::Unnamed => {}
            }
        }
        // The points of a GPU come together, and the GPUs in the order of their columns.
        let order = |gpu| {
            self.columns
                .iter()
                .position(|column| matches!(column, Column::Series(series, _) if series.gpu == gpu))
        };
        context
            .points
            .sort_by_cached_key(|(series, _)| order(series.gpu));
        Some(Verdict::Points)
    }
}

/// A cell may have its unit, as Grafana's formatted data do.
fn value(cell: &str, quantity: Quantity, name: &str) -> Result<Option<f64>, Misfit> {
    match (number::any(cell), quantity.meaning()) {
        _ if number::is_missing(cell) || cell.eq_ignore_ascii_case("nan") => Ok(None),
        (Some(number), _) if !number::may_be_grouped(cell) => quantity.convert(number, name),
        (_, Some(meaning)) => match figure(cell, meaning) {
            Ok(None) if meaning.key == Key::Active => Err(Misfit::Wrong(format!(
                "{}: not a ratio from 0 to 1",
                excerpt(cell)
            ))),
            value => value.map_err(|doubt| Misfit::of(doubt, meaning.key, name)),
        },
        (_, None) => Ok(None),
    }
}
