//! Tables with a column for each GPU, as Grafana and Weights & Biases export them. Each such column is a series.

use std::sync::Arc;

use gputools_core::Key;
use gputools_core::record::Unit;

use super::exporter;
use super::verdict::{Context, Verdict};
use crate::cells::{Form, Meaning, Names, is_lesser};
use crate::record::figure;
use crate::series::{Quantity, Series};
use crate::text::{excerpt, number};

const NO_METRIC: &str = "its columns name GPUs and no metric; if they are SM activity, give --map 'active=GPU *', where * stands for the GPU's number";

enum Column {
    Series(Arc<Series>),
    /// The time or the host of the whole row.
    Shared(String),
    Other,
}

pub struct Wide {
    columns: Vec<Column>,
    /// The columns up to the last that has a name.
    named: usize,
    /// Why its rows cannot be read.
    refusal: Option<&'static str>,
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
        Some("gpu") => names.meaning("busy%"),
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
        let column = |name: &String| match (series(name, names), names.meaning(name)) {
            (Some(series), _) => Column::Series(series),
            (_, Some(meaning)) if matches!(meaning.key, Key::Time | Key::Host) => {
                Column::Shared(name.clone())
            }
            _ => Column::Other,
        };
        let mut columns: Vec<_> = header.iter().map(column).collect();
        columns.resize_with(width, || Column::Other);
        let has = |key| {
            columns.iter().any(|column| matches!(column, Column::Series(series) if series.quantity.key() == Some(key)))
        };
        let is_bare = |name: &String| {
            numbered(name).is_some_and(|(_, rest)| !rest.contains(char::is_alphanumeric))
        };
        // One such cell alone may be in a row of another table.
        let has_shared = columns
            .iter()
            .any(|column| matches!(column, Column::Shared(_)));
        let names_gpus =
            header.iter().filter(|name| is_bare(name)).count() > usize::from(!has_shared);
        let refusal = match (has(Key::Active), has(Key::Busy)) {
            (true, _) => None,
            (_, true) => (!names.accepts_utilization).then_some(
                "its columns have utilization, which is not SM activity; sm-report reads that",
            ),
            _ => Some(names_gpus.then_some(NO_METRIC)?),
        };
        Some(Self {
            columns,
            named: header.len(),
            refusal,
        })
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
        if let Some(why) = self.refusal {
            return Some(Verdict::Refused(why));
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
                Column::Series(series) => match value(cell, series.quantity) {
                    Ok(value) => context.points.push((series.clone(), value)),
                    Err(why) => return Some(Verdict::Bad(why)),
                },
                Column::Other => {}
            }
        }
        // The points of a GPU come together, and the GPUs in the order of their columns.
        let order = |gpu| {
            self.columns
                .iter()
                .position(|column| matches!(column, Column::Series(series) if series.gpu == gpu))
        };
        context
            .points
            .sort_by_cached_key(|(series, _)| order(series.gpu));
        Some(Verdict::Points)
    }
}

/// A cell may have its unit, as Grafana's formatted data do.
fn value(cell: &str, quantity: Quantity) -> Result<Option<f64>, String> {
    if number::is_missing(cell) || cell.eq_ignore_ascii_case("nan") {
        return Ok(None);
    }
    match (number::any(cell), quantity.meaning()) {
        (Some(number), _) => quantity
            .convert(number)
            .map_err(|why| format!("{why}; a percentage needs its % sign")),
        (None, Some(meaning)) => match figure(cell, meaning.key, meaning.scale) {
            None if meaning.key == Key::Active => {
                Err(format!("{}: not a ratio from 0 to 1", excerpt(cell)))
            }
            value => Ok(value),
        },
        (None, None) => Ok(None),
    }
}
