//! `key=value` pairs.

use gputools_core::text::{Pairs, Scanner};

use super::prose;
use super::verdict::{Context, Verdict};
use crate::cells::{Cells, Form, marks_readings};
use crate::prefix::least_length;
use crate::text::excerpt;

/// Where the first key begins.
#[inline(always)]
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
    let mut pairs = Pairs::new(text);
    let verdict = loop {
        let rest = pairs.rest();
        if rest.is_empty() && pairs.is_canonical {
            context.cells.mark_canonical(text);
        }
        if rest.is_empty() || pair(&mut pairs, &mut context.cells).is_none() {
            let rest = rest.trim_start();
            if rest.is_empty() || rest.starts_with('#') {
                break context.keyed();
            }
            context.cells.finish();
            break Verdict::Bad(format!("{}: not key=value", excerpt(rest)));
        }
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

/// `None` at a comment, and at anything else that is no pair.
#[inline(always)]
fn pair(pairs: &mut Pairs<'_>, cells: &mut Cells) -> Option<()> {
    let is_expected = cells.expected_key().is_some_and(|key| pairs.skip_key(key));
    let key = match is_expected {
        true => None,
        false if pairs.rest().trim_start().starts_with('#') => return None,
        false => Some(pairs.key()?),
    };
    let (value, is_quoted) = pairs.value()?;
    let form = if is_quoted { Form::Quoted } else { Form::Plain };
    match key {
        None => cells.push_expected(&value, form, pairs.is_canonical),
        Some(key) => cells.push(&key, &value, form),
    }
    Some(())
}
