//! Lines for people: comments, prompts, titles, and other programs' errors.

use super::Verdict;
use crate::complaints::shortened;
use crate::record::{Key, Record};

pub fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

pub fn read(line: &str, _: Key, _: &mut Record) -> Option<Verdict> {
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
    let error = ERRORS.iter().any(begins) && !line.contains("active=");
    error.then(|| Verdict::Bad(format!("the input says: {}", shortened(line, 200))))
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
