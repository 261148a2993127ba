//! A ratio alone on its line.

use gputools_core::Key;
use gputools_core::text::{Scanner, trim};

use super::verdict::{Context, Verdict};
use crate::prefix::{Prefix, is_level, marked_length};
use crate::text::{excerpt, number};

const UTILIZATION: &str = "a figure such as '97 %' is how nvidia-smi writes utilization, which is not \
                           SM activity; it is read as that all the same";

pub fn read<'a>(line: &'a str, context: &mut Context) -> Option<(Verdict, Prefix<'a>)> {
    let (before, text) = line.split_at_checked(marked_length(line))?;
    let (prefix, mut scanner) = (Prefix::of(before), Scanner::new(text));
    let text = trim(scanner.until(b'#')).trim_matches('"');
    // A figure behind a `#` with no space before it is the rest of a damaged row, and no comment.
    if scanner.peek().is_some()
        && scanner
            .rest()
            .rsplit(' ')
            .next()
            .and_then(number::share)
            .is_some()
        && !line.contains(" #")
    {
        return None;
    }
    // A prefix that is only a word labels some other figure, as in "loss: 0.35".
    let is_word = |text: &str| !text.is_empty() && !text.contains(char::is_numeric);
    let last = before.split_whitespace().next_back().unwrap_or_default();
    let is_syslog = !prefix.tag.is_empty() && last.starts_with(prefix.tag);
    let is_label =
        is_word(&prefix.host) && !is_level(&prefix.host) && !(is_syslog && last.ends_with("]:"))
            || last
                .strip_suffix(':')
                .is_some_and(|word| is_word(word) && !is_level(word))
                && !is_syslog
            || !before.is_empty() && (text.is_empty() || before.contains(" :"));
    if context.wanted != Key::Active || is_label {
        return None;
    }
    context.cells.undo();
    let verdict = match number::share(text) {
        Some(share) if share > 1.0 && !text.ends_with('%') => Verdict::Bad(format!(
            "{} is ambiguous: write a ratio such as 0.25, or a percentage such as 25%",
            excerpt(text)
        )),
        // nan and inf are taken too, so that they are refused by name.
        None if !number::is_missing(text) && text.parse::<f64>().is_err() => return None,
        _ => {
            let is_utilization = text.strip_suffix(" %").is_some_and(number::is_digits);
            let is_taken = is_utilization && context.cells.names.accepts_utilization;
            context.cells.set(
                if is_taken {
                    Key::Utilization
                } else {
                    Key::Active
                },
                text,
            );
            Verdict::Bare((is_utilization && !is_taken).then_some(UTILIZATION))
        }
    };
    Some((verdict, prefix))
}
