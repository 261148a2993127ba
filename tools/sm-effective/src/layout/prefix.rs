//! What syslog, ts, pdsh, `srun -l` and grep put in front of a record.

use crate::number::is_digits;
use crate::record::{Key, Record};

/// Gives a record that names no host the one in its prefix, so that hosts are not merged.
pub fn add_host(prefix: &str, record: &mut Record) {
    if !record.has(Key::Host)
        && let Some(host) = host(prefix)
    {
        record.set(Key::Host, &host);
    }
}

/// How much of the line is certainly prefix: RFC 5424 has pairs and quotes of its own, in brackets.
pub fn least_length(line: &str) -> usize {
    line.starts_with('<')
        .then(|| line.find("] "))
        .flatten()
        .unwrap_or(0)
}

fn host(prefix: &str) -> Option<String> {
    let words: Vec<&str> = prefix.split_whitespace().collect();
    let is_name = |word: &str| !word.contains(':') && word.contains(char::is_alphabetic);
    match words[..] {
        // RFC 5424: <13>1 TIME HOST TAG ...
        [version, _, host, ..] if version.starts_with('<') && version.ends_with(">1") => {
            Some(host.into())
        }
        // syslog: TIME HOST TAG:
        [.., _, host, tag] if tag.ends_with(':') && is_name(host) => Some(host.into()),
        // srun: TASK:
        [.., task] if prefix.ends_with(' ') && task.strip_suffix(':').is_some_and(is_digits) => {
            Some(format!("task{}", task.trim_end_matches(':')))
        }
        // pdsh: HOST:, and grep: FILE: or FILE:LINE:
        [.., label] if label.ends_with(':') => label
            .split(':')
            .next()
            .filter(|name| !is_digits(name))
            .map(String::from),
        _ => None,
    }
}
