//! Aligned columns.

use unicode_width::UnicodeWidthStr;

use super::{Output, Value};
use crate::{Result, text};

/// Rows wait here until a flush, so that those printed together line up.
/// Columns only ever widen, which keeps a live table steady.
#[derive(Default)]
pub(super) struct Table {
    /// All cells, one after another.
    text: String,
    /// Each cell's length in bytes, and in columns of a terminal.
    cells: Vec<(usize, usize)>,
    /// How many cells each row has.
    rows: Vec<usize>,
    columns: Vec<Column>,
}

#[derive(Clone, Default, PartialEq)]
struct Column {
    width: usize,
    numeric: bool,
}

impl Table {
    const MOST_ROWS: usize = 1000;

    pub(super) fn fork(&self) -> Self {
        Self {
            columns: self.columns.clone(),
            ..Self::default()
        }
    }

    pub(super) fn reserve(&mut self, widths: impl Iterator<Item = usize>) {
        let numeric = false;
        self.columns = widths.map(|width| Column { width, numeric }).collect();
    }

    pub(super) fn fits(&self, other: &Self) -> bool {
        self.columns == other.columns
    }

    #[inline]
    pub(super) fn push<'a>(
        &mut self,
        values: impl ExactSizeIterator<Item = Value<'a>>,
        output: &mut Output,
    ) -> Result<()> {
        self.rows.push(values.len());
        self.columns
            .resize(self.columns.len().max(values.len()), Column::default());
        for (value, column) in values.zip(&mut self.columns) {
            let start = self.text.len();
            match &value {
                Value::Text(cell) => text::append_printable(&mut self.text, cell),
                Value::Quoted(cell) | Value::Literal(cell) => {
                    text::append_printable(&mut self.text, cell)
                }
                _ => value.append_to(&mut self.text),
            }
            // An empty cell would shift the columns for a program that splits the line at spaces.
            if self.text.len() == start {
                self.text.push('-');
            }
            let cell = self.text.get(start..).unwrap_or_default();
            let width = if cell.is_ascii() {
                cell.len()
            } else {
                cell.width()
            };
            self.cells.push((cell.len(), width));
            column.width = column.width.max(width);
            column.numeric |= matches!(
                value,
                Value::Count(_) | Value::Decimal(..) | Value::Literal(_) | Value::Measure(_)
            );
        }
        if self.rows.len() >= Self::MOST_ROWS {
            self.drain(output)?;
        }
        Ok(())
    }

    pub(super) fn drain(&mut self, output: &mut Output) -> Result<()> {
        let (text, mut cells) = (self.text.drain(..), self.cells.drain(..));
        let mut rest = text.as_str();
        for count in self.rows.drain(..) {
            output.line_with(|out| {
                let start = out.len();
                for ((length, width), column) in cells.by_ref().take(count).zip(&self.columns) {
                    let cell;
                    (cell, rest) = rest.split_at_checked(length).unwrap_or_default();
                    let padding = column.width.saturating_sub(width);
                    let before = if column.numeric { padding } else { 0 };
                    (0..before).for_each(|_| out.push(' '));
                    out.push_str(cell);
                    (before..padding).for_each(|_| out.push(' '));
                    out.push_str("  ");
                }
                out.truncate(start + out.get(start..).map_or(0, |line| line.trim_end().len()));
            })?;
        }
        Ok(())
    }
}
