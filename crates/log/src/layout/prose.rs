//! Lines for people: comments, prompts, titles, and other programs' errors.

use gputools_core::text::shortened;

use super::verdict::{Context, Verdict};
use crate::text::{clock, number};

const BOXED: &str = "the utilization in the tables of dcgmi stats and nvidia-smi is not SM activity; \
                     run sm-active, or dcgmi dmon -e 1002";
const BOXED_UTILIZATION: &str = "the boxed tables of nvidia-smi and dcgmi stats are not read; run sm-active -o all, or \
                                 nvidia-smi --query-gpu=timestamp,index,utilization.gpu --format=csv -l 60";
const FRAGMENT: &str = "part of a JSON document, which cannot be read without its start";

#[inline]
pub fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

/// Whether a comment has begun behind a line's prefix.
#[inline]
pub fn ends_in_comment(prefix: &str) -> bool {
    prefix.contains('#') && (prefix.starts_with('#') || prefix.contains(" #"))
}

pub fn read(line: &str, context: &mut Context) -> Option<Verdict> {
    /// dcgmi's last words, Excel's note of its separator, a fence and a comment.
    const HARMLESS: [&str; 4] = ["dmon was stopped", "sep=", "```", "// "];
    /// How dcgmi and nvidia-smi begin an error, which they print on standard output.
    const ERRORS: [&str; 7] = [
        "error ",
        "error: ",
        "failed to ",
        "unable to ",
        "nvidia-smi has failed",
        "no devices were found",
        "sm-active: ",
    ];
    let line = line.trim();
    let begins = |start: &&str| {
        line.get(..start.len())
            .is_some_and(|own| own.eq_ignore_ascii_case(start))
    };
    if is_comment(line) || is_prompt(line) || HARMLESS.iter().any(begins) {
        return Some(Verdict::Skip);
    }
    if ERRORS.iter().any(begins) && !line.contains("active=") {
        return Some(Verdict::Error(format!(
            "the input says: {}",
            shortened(line, 200)
        )));
    }
    if ["+--", "+==", "|--", "|==", "| "].iter().any(begins) && line.ends_with(['+', '|']) {
        let takes_utilization = context.cells.names.accepts_utilization;
        return Some(Verdict::Title(if takes_utilization {
            BOXED_UTILIZATION
        } else {
            BOXED
        }));
    }
    if is_date(line) {
        return Some(Verdict::Skip);
    }
    // The values of indented JSON have lines of their own, and must not pass for bare ratios.
    let is_member = line.starts_with('"') && line.contains("\":") && !line.contains("\",\"");
    let is_bracket = matches!(line.trim_end_matches(','), "{" | "}" | "[" | "]");
    let is_time = line.strip_suffix(',').and_then(clock::epoch).is_some();
    let is_value = line.starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit())
        && !line.contains(' ');
    match (is_member || is_bracket || is_time, context.in_document) {
        (true, false) => {
            context.in_document = true;
            Some(Verdict::Refused(FRAGMENT.into()))
        }
        (is_json, true) if is_json || is_value && !line.contains("\",\"") => Some(Verdict::Skip),
        _ => None,
    }
}

/// `Mon Oct  5 09:00:00 2026`, as date(1) and nvidia-smi write it. Its year must not pass for a figure behind a prefix.
fn is_date(line: &str) -> bool {
    let words = Vec::from_iter(line.split_whitespace().take(7));
    let is_year = |word: &str| word.len() == 4 && word.starts_with("20") && number::is_digits(word);
    matches!(words[..], [day, _, _, time, .., year] if day.len() == 3 && time.contains(':') && is_year(year) && words.len() < 7)
}

/// `$ `, `user@host:~$ `, `[root@host ~]# `, `PS C:\> ` and the like.
fn is_prompt(line: &str) -> bool {
    let sign = |&(at, _): &(usize, &str)| {
        line.get(at + 1..)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    let Some((at, _)) = line.match_indices(['$', '#', '%', '>']).find(sign) else {
        return false;
    };
    let (before, after) = line.split_at_checked(at).unwrap_or_default();
    let names_a_place = before.contains(['@', '~']) || before.starts_with("PS ");
    let is_data = before.contains(['=', '"', ',', '\t']) || after.contains("active=");
    (before.is_empty() || names_a_place) && !is_data
}

/// A line that begins like a number is rather a damaged row.
pub fn may_be_title(line: &str) -> bool {
    let has_words = line
        .split(|c: char| !c.is_alphabetic())
        .any(|word| word.len() > 3);
    let is_row = line.starts_with(|c: char| c.is_ascii_digit()) && !has_words;
    !is_row && !line.contains(|c: char| c.is_control() && c != '\t')
}
