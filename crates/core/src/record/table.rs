//! Aligned columns.

use super::{Output, Value, printable};
use crate::Result;

/// Rows wait here until a flush, so that those printed together line up.
/// Columns only ever widen, which keeps a live table steady.
#[derive(Default)]
pub(super) struct Table {
    rows: Vec<Vec<String>>,
    columns: Vec<Column>,
}

#[derive(Clone, Default)]
struct Column {
    width: usize,
    numeric: bool,
}

impl Table {
    const MOST_ROWS: usize = 1000;

    pub(super) fn push<'a>(
        &mut self,
        values: impl Iterator<Item = &'a Value<'a>>,
        output: &mut Output,
    ) -> Result<()> {
        let mut row = Vec::new();
        for (index, value) in values.enumerate() {
            let cell = printable(&value.to_string()).into_owned();
            if self.columns.len() <= index {
                self.columns.push(Column::default());
            }
            if let Some(column) = self.columns.get_mut(index) {
                column.width = column.width.max(cell.chars().count());
                column.numeric |= matches!(
                    value,
                    Value::Count(_) | Value::Decimal(..) | Value::Literal(_)
                );
            }
            row.push(cell);
        }
        self.rows.push(row);
        if self.rows.len() >= Self::MOST_ROWS {
            self.drain(output)?;
        }
        Ok(())
    }

    pub(super) fn drain(&mut self, output: &mut Output) -> Result<()> {
        for row in self.rows.drain(..) {
            let mut line = String::new();
            for (cell, column) in row.iter().zip(&self.columns) {
                let padding = " ".repeat(column.width.saturating_sub(cell.chars().count()));
                match column.numeric {
                    true => line.extend([&padding, cell, "  "]),
                    false => line.extend([cell, &padding, "  "]),
                }
            }
            output.line(line.trim_end())?;
        }
        Ok(())
    }
}
