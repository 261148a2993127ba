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
    match words[..] {
        // RFC 5424: <13>1 TIME HOST TAG ...
        [version, _, host, ..] if version.starts_with('<') && version.ends_with(">1") => {
            Some(host.into())
        }
        // syslog: TIME HOST TAG:
        [.., _, host, tag] if tag.ends_with(':') && is_name(host) => Some(host.into()),
        // The outermost of pdsh's HOST:, srun's TASK:, grep's FILE:, and [HOST] or HOST alone.
        _ => words.iter().find_map(|word| match word.split_once(':') {
            Some((task, "")) if is_digits(task) => {
                prefix.ends_with(' ').then(|| format!("task{task}"))
            }
            Some((name, _)) if word.ends_with(':') && !is_digits(name) => Some(name.into()),
            _ => is_name(word).then(|| word.trim_matches(['[', ']']).into()),
        }),
    }
}

/// Not a part of a time.
fn is_name(word: &str) -> bool {
    const CALENDAR: &str =
        "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec Mon Tue Wed Thu Fri Sat Sun AM PM UTC";
    !word.contains(':')
        && word.contains(char::is_alphabetic)
        && !CALENDAR.split(' ').any(|part| part == word)
}
