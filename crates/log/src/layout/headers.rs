//! The header that is in force, for each of the hosts and programs whose lines share an input.

use std::sync::Arc;

use foldhash::HashMap;

use super::verdict::{Context, Rows, Verdict};
use crate::prefix::{Prefix, Shape};

const MOST_SHAPES: usize = 4;
const MOST_STREAMS: usize = 100_000;

#[derive(Clone)]
struct Header {
    header: Arc<str>,
    rows: Arc<dyn Rows>,
    /// Whether no row has come yet, so that the next may be a row of units.
    fresh: bool,
}

impl PartialEq for Header {
    fn eq(&self, other: &Self) -> bool {
        (&self.header, self.fresh) == (&other.header, other.fresh)
    }
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Headers {
    /// The header of the lines that have no prefix.
    plain: Option<Header>,
    /// The shapes of the prefixes that headers have had, the latest first.
    shapes: Vec<Shape>,
    /// The headers behind a prefix, by the [`key`] of that prefix.
    prefixed: HashMap<String, Header>,
}

/// What a prefix has in common with the others of the same writer.
fn key<'a>(prefix: &Prefix<'_>, key: &'a mut String) -> &'a str {
    key.clear();
    key.extend([
        &*prefix.host,
        if prefix.time.is_empty() { " " } else { "\t" },
        prefix.tag,
    ]);
    key
}

impl Header {
    #[inline]
    fn read(&mut self, row: &str, context: &mut Context) -> Option<Verdict> {
        context.cells.undo();
        let verdict = self.rows.read(row, self.fresh, context);
        self.fresh &= !matches!(
            verdict,
            Some(Verdict::Record | Verdict::Points | Verdict::Skip)
        );
        verdict
    }
}

impl Headers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.plain.is_none() && self.shapes.is_empty()
    }

    /// `line` is a header from `start` on.
    pub fn begin(&mut self, line: &str, start: usize, rows: Arc<dyn Rows>) {
        let (prefix, header) = line.split_at_checked(start).unwrap_or(("", line));
        let header = Header {
            header: header.into(),
            fresh: rows.may_have_units(),
            rows,
        };
        let Some(shape) = Shape::of(line, start) else {
            self.plain = Some(header);
            return;
        };
        self.shapes.retain(|&other| other != shape);
        self.shapes.insert(0, shape);
        self.shapes.truncate(MOST_SHAPES);
        if self.prefixed.len() >= MOST_STREAMS {
            self.prefixed.clear();
        }
        let prefix = shape.cut(line).map_or(prefix, |(prefix, _)| prefix);
        self.prefixed
            .insert(key(&Prefix::of(prefix), &mut String::new()).into(), header);
    }

    pub fn end_plain(&mut self) {
        self.plain = None;
    }

    /// Reads `line` as a row under the header of its prefix.
    #[inline]
    pub fn read<'a>(
        &mut self,
        line: &'a str,
        context: &mut Context,
    ) -> Option<(Verdict, Prefix<'a>)> {
        let mut doubt = None;
        for (prefix, row) in self.shapes.iter().filter_map(|shape| shape.cut(line)) {
            let prefix = Prefix::of(prefix);
            let header = self.prefixed.get_mut(key(&prefix, &mut context.scratch));
            match header.and_then(|header| header.read(row, context)) {
                Some(verdict @ (Verdict::Record | Verdict::Points | Verdict::Skip)) => {
                    return Some((verdict, prefix));
                }
                // A quoted cell cannot go on here: the next line has a prefix too, or is another host's.
                Some(Verdict::Unclosed) => {
                    doubt = Some(Verdict::Bad("a quote is not closed".into()))
                }
                verdict => doubt = doubt.or(verdict),
            }
        }
        let verdict = match self
            .plain
            .as_mut()
            .and_then(|header| header.read(line, context))
        {
            Some(verdict @ (Verdict::Record | Verdict::Points | Verdict::Skip)) => verdict,
            verdict => doubt.or(verdict)?,
        };
        Some((verdict, Prefix::default()))
    }
}
