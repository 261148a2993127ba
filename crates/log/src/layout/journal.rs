//! The lines that journalctl and systemd put between those of a service.

use super::verdict::{Context, Verdict};

/// The endings of the names of units.
const UNITS: [&str; 3] = [".service", ".timer", ".scope"];
/// How systemd begins a line about a unit. `journalctl -o cat` prints these with no prefix.
const VERBS: [&str; 7] = [
    "Started ",
    "Starting ",
    "Stopped ",
    "Stopping ",
    "Finished ",
    "Reloaded ",
    "Failed to start ",
];

/// A line of metrics, which comes by the million, is spared the search.
pub fn start(line: &str) -> Option<usize> {
    memchr::memchr(b'{', line.as_bytes()).is_none().then_some(0)
}

pub fn read(line: &str, _: &mut Context) -> Option<Verdict> {
    let line = line.trim();
    // Such as "-- Boot 0123abcd --" and "-- No entries --".
    let is_marker = line.starts_with("-- ") && line.ends_with(" --");
    let tag = line
        .split_once(": ")
        .and_then(|(before, _)| before.rsplit(' ').next());
    let is_systemds = tag.is_some_and(|tag| tag.split('[').next() == Some("systemd"));
    let unit = match VERBS.iter().find_map(|verb| line.strip_prefix(verb)) {
        Some(rest) => rest
            .split(' ')
            .next()
            .map(|word| word.trim_end_matches('.')),
        None => line
            .split_once(": ")
            .map(|(first, _)| first)
            .filter(|first| !first.contains(' ')),
    };
    let is_of_unit = unit.is_some_and(|unit| UNITS.iter().any(|ending| unit.ends_with(ending)));
    // Behind a unit's name, a service may have its own readings. systemd writes sentences.
    let is_sentence = line.ends_with('.') || line.contains("exited, code=");
    let is_own = is_systemds || is_of_unit && is_sentence;
    (is_marker || is_own).then_some(Verdict::Skip)
}
