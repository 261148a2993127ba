//! Quoted cells of CSV.

use csv_core::{ReadFieldResult, ReaderBuilder, Terminator};
use gputools_core::text::Scanner;

/// Why a quoted cell is none.
pub(crate) enum Misquote {
    Unclosed,
    TextAfter,
}

/// What unquotes the cells between one kind of separator.
pub(crate) struct Csv {
    reader: csv_core::Reader,
    cell: Vec<u8>,
}

impl Csv {
    pub fn new(separator: u8) -> Self {
        // Lines have been cut already, and no text holds this byte.
        let reader = ReaderBuilder::new()
            .delimiter(separator)
            .terminator(Terminator::Any(0xff))
            .build();
        Self {
            reader,
            cell: Vec::new(),
        }
    }

    /// A quoted cell of CSV, up to the separator.
    pub fn cell(&mut self, scanner: &mut Scanner<'_>) -> Result<&str, Misquote> {
        self.reader.reset();
        self.cell
            .resize(self.cell.len().max(scanner.rest().len()), 0);
        let (result, read, written) = self
            .reader
            .read_field(scanner.rest().as_bytes(), &mut self.cell);
        let spelt =
            scanner.take(read - usize::from(matches!(result, ReadFieldResult::Field { .. })));
        // csv-core forgives what would hide a line that is cut short.
        let padding = spelt.len() - spelt.trim_end().len();
        match spelt.bytes().filter(|&byte| byte == b'"').count() % 2 {
            1 if scanner.rest().is_empty() => Err(Misquote::Unclosed),
            0 if spelt.trim_end().ends_with('"') => {
                let text = self.cell.get(..written.saturating_sub(padding));
                text.and_then(|text| str::from_utf8(text).ok())
                    .ok_or(Misquote::TextAfter)
            }
            _ => Err(Misquote::TextAfter),
        }
    }
}
