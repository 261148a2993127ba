//! `key=value` pairs.

use gputools_core::text::{Scanner, take_pair};

use super::prose;
use super::verdict::{Context, Verdict};
use crate::cells::{Form, marks_readings};
use crate::prefix::least_length;
use crate::text::excerpt;

/// Where the first key begins.
#[inline]
pub fn start(line: &str) -> Option<usize> {
    if line.bytes().find(|byte| !byte.is_ascii_lowercase()) == Some(b'=') {
        return Some(0);
    }
    behind_prefix(line)
}

fn behind_prefix(line: &str) -> Option<usize> {
    let mut scanner = Scanner::new(line);
    scanner.skip_spaces();
    match scanner.peek()? {
        b'"' => return Some(0),
        b'#' | b'{' => return None,
        _ => {}
    }
    let skipped = least_length(line);
    let before = Scanner::new(line.get(skipped..)?).until(b'=');
    let key = before
        .rsplit(|c: char| c.is_whitespace() || c == ':')
        .next()?;
    let prefix = before.get(..before.len() - key.len())?;
    // Metrics with labels, cells of CSV and comments may have an equals sign too.
    let is_metric = key.contains('{') && key.contains('_');
    let is_other =
        is_metric || !prefix.is_empty() && (prefix.contains('"') || prose::ends_in_comment(prefix));
    (skipped + before.len() < line.len() && !is_other).then_some(skipped + prefix.len())
}

pub fn read(text: &str, context: &mut Context) -> Option<Verdict> {
    let mut scanner = Scanner::new(context.cells.take_usual_pairs(text));
    scanner.skip_spaces();
    let verdict = loop {
        let rest = scanner.rest();
        if matches!(scanner.peek(), None | Some(b'#')) {
            break context.keyed();
        }
        let Some(pair) = take_pair(&mut scanner) else {
            context.cells.finish();
            break Verdict::Bad(format!("{}: not key=value", excerpt(rest)));
        };
        let form = if pair.is_quoted {
            Form::Quoted
        } else {
            Form::Plain
        };
        context.cells.push(&pair.key, &pair.value, form);
    };
    // A line with no key that we know is left to the other layouts.
    let any_known = || {
        context
            .cells
            .columns()
            .any(|(_, column)| column.key().is_some_and(marks_readings))
    };
    let is_ours = matches!(verdict, Verdict::Record)
        || any_known()
        || text.contains("active=") && !text.starts_with('"');
    is_ours.then_some(verdict)
}
