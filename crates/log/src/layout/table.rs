//! Finds the layout of a line that stands under no header.

use super::verdict::{Context, Verdict};
use super::{bare, dcgmi, delimited, exporter, journal, json, logfmt, prose, smi};
use crate::prefix::{Prefix, marked_length};

struct Layout {
    /// Where it would begin in a line, behind the prefix.
    start: fn(&str) -> Option<usize>,
    /// Takes the line from there on. `None` if it is of another layout.
    read: fn(&str, &mut Context) -> Option<Verdict>,
}

/// In the order in which they are tried.
#[rustfmt::skip]
const LAYOUTS: &[Layout] = &[
    Layout { start: logfmt::start, read: logfmt::read },
    Layout { start: json::start, read: json::read },
    Layout { start: journal::start, read: journal::read },
    Layout { start: exporter::start, read: exporter::read },
    Layout { start: at_hash, read: dcgmi::header },
    Layout { start: at_hash, read: smi::header },
    Layout { start: |_| Some(0), read: prose::read },
    Layout { start: |_| Some(0), read: smi::nvitop },
    Layout { start: marked, read: smi::query },
    Layout { start: marked, read: prose::read },
    Layout { start: delimited::last_word, read: delimited::header },
    Layout { start: marked, read: delimited::header },
];

fn marked(line: &str) -> Option<usize> {
    Some(marked_length(line))
}

fn at_hash(line: &str) -> Option<usize> {
    let before = line.get(..memchr::memchr(b'#', line.as_bytes())?)?;
    Some(before.trim_end_matches('"').len())
}

/// Tries each layout. `is_row` says that the line is a bad row under some header.
#[inline(always)]
pub(crate) fn read<'a>(
    line: &'a str,
    is_row: bool,
    context: &mut Context,
) -> Option<(Verdict, Prefix<'a>)> {
    // No other layout is without words, and all of them would be tried in vain.
    let is_figures = |byte| matches!(byte, b'+'..=b':' | b' ' | b'%' | b'T' | b'Z');
    if line.bytes().all(is_figures)
        && !is_row
        && !context.in_document
        && let Some(bare) = bare::read(line, context)
    {
        return Some(bare);
    }
    let mut doubt = None;
    for layout in LAYOUTS {
        let Some((before, text)) =
            (layout.start)(line).and_then(|start| line.split_at_checked(start))
        else {
            continue;
        };
        context.cells.undo();
        let verdict = match (layout.read)(text, context) {
            None => continue,
            Some(verdict @ (Verdict::Bad(_) | Verdict::Unclosed)) => {
                doubt = doubt.or(Some(verdict));
                continue;
            }
            Some(Verdict::Header(_, rows)) => Verdict::Header(before.len(), rows),
            Some(verdict) => verdict,
        };
        context.in_document &= !matches!(
            verdict,
            Verdict::Record | Verdict::Points | Verdict::Header(..)
        );
        let is_needless =
            before.is_empty() || matches!(verdict, Verdict::Record) && context.cells.is_placed();
        return Some((verdict, Prefix::of(if is_needless { "" } else { before })));
    }
    // A row that is cut short must not pass for a bare number.
    doubt
        .map(|doubt| (doubt, Prefix::default()))
        .or_else(|| bare::read(line, context).filter(|_| !is_row))
}

/// A header of CSV that has a line end in a name.
pub(crate) fn header_of_lines(text: &str, context: &mut Context) -> Option<Verdict> {
    delimited::header(text, context).filter(|verdict| matches!(verdict, Verdict::Header(..)))
}
