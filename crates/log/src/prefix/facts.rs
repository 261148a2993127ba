//! The time and the host that a prefix states.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use gputools_core::text::Scanner;

use super::words::{Word, bare, classify, is_level};
use crate::text::number::is_digits;

/// What a prefix says. What it does not is empty.
#[derive(Clone, Default)]
pub(crate) struct Prefix<'a> {
    pub time: &'a str,
    pub host: Cow<'a, str>,
    /// syslog's name of the program.
    pub tag: &'a str,
    /// A hash of its words of no known meaning, which may yet tell machines apart; or 0.
    pub other: u64,
}

/// From the start of `first` to the end of `last`, both of which are parts of `text`.
fn spanning<'a>(text: &'a str, first: &str, last: &str) -> &'a str {
    let offset = |part: &str| part.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
    text.get(offset(first)..offset(last) + last.len())
        .unwrap_or_default()
}

impl<'a> Prefix<'a> {
    #[inline]
    pub fn of(text: &'a str) -> Self {
        match text {
            "" => Self::default(),
            _ => Self::read(text),
        }
    }

    fn read(text: &'a str) -> Self {
        let mut prefix = Self::default();
        let mut words = Scanner::new(text);
        // RFC 5424: <13>1 TIME HOST TAG ...
        if text.starts_with('<')
            && Scanner::new(text)
                .next()
                .is_some_and(|first| first.ends_with(">1"))
        {
            let mut next = words
                .skip(1)
                .map(|word| if word == "-" { "" } else { word });
            prefix.time = next.next().unwrap_or_default();
            prefix.host = next.next().unwrap_or_default().into();
            prefix.tag = next.next().unwrap_or_default();
            return prefix;
        }
        let (mut before, mut after_time, mut after_level) = ((Word::Other, ""), None, false);
        while let Some(whole) = words.next() {
            let (mut word, mut kind) = (bare(whole), classify(bare(whole)));
            // grep's FILE: or FILE:LINE:, or a logger's INFO:root:, may have anything behind it.
            if kind == Word::Other
                && let Some((first, _)) = word.split_once(':')
            {
                let colons = word
                    .match_indices(':')
                    .filter_map(|(at, _)| word.get(at + 1..));
                let inner = colons
                    .map(bare)
                    .find(|rest| matches!(classify(rest), Word::Date | Word::Moment));
                after_level |= classify(first) == Word::Level;
                if classify(first) != Word::Level && !is_digits(first) && prefix.host.is_empty() {
                    prefix.host = first.into();
                }
                let logger = word.get(first.len() + 1..).filter(|_| is_level(first));
                (word, kind) = inner
                    .or(logger)
                    .map_or((word, kind), |inner| (inner, classify(inner)));
            }
            let is_timed = matches!(before.0, Word::Moment | Word::TimeOfDay);
            if kind == Word::Calendar && !is_timed && whole.ends_with(':') {
                kind = Word::Name;
            }
            // Levels are in capitals. pdsh may have a host that is called `debug`.
            if kind == Word::Level
                && before.1.is_empty()
                && whole.strip_suffix(':') == Some(word)
                && word.bytes().all(|byte| byte.is_ascii_lowercase())
            {
                kind = Word::Name;
            }
            // Of two names, one with a digit is the likelier host.
            let is_likelier = |new: &str| {
                prefix.host.is_empty()
                    || !prefix.host.contains(char::is_numeric) && new.contains(char::is_numeric)
            };
            match kind {
                Word::Moment if prefix.time.is_empty() => prefix.time = word,
                Word::TimeOfDay if before.0 == Word::Date && prefix.time.is_empty() => {
                    prefix.time = spanning(text, before.1, word);
                }
                Word::Calendar
                    if is_timed
                        && prefix.time.ends_with(before.1)
                        && !word.ends_with(char::is_lowercase) =>
                {
                    prefix.time = spanning(text, prefix.time, word);
                }
                Word::Level => after_level = true,
                // srun's TASK: and mpirun's [RANK]
                Word::Number
                    if (whole.ends_with(':') || whole.starts_with('['))
                        && !words.rest().is_empty()
                        && prefix.host.is_empty() =>
                {
                    prefix.host = format!("task{word}").into();
                }
                // syslog's TIME HOST TAG: tells better than what came before it.
                Word::Name | Word::Other
                    if whole.ends_with(':')
                        && after_time == Some(before.1)
                        && (prefix.host == before.1
                            || before.1.contains(char::is_numeric)
                            || whole.ends_with("]:")) =>
                {
                    (prefix.host, prefix.tag) =
                        (before.1.into(), word.split('[').next().unwrap_or_default());
                }
                // Behind a level come the names of loggers, which unlike hosts' have no digits.
                Word::Name
                    if is_likelier(word) && (!after_level || word.contains(char::is_numeric)) =>
                {
                    prefix.host = word.into();
                }
                Word::Name | Word::Number
                    if prefix.tag.is_empty()
                        && before.0 != Word::Calendar
                        && !(kind == Word::Number && whole.ends_with(':')) =>
                {
                    prefix.other = FixedState::default().hash_one((prefix.other, word));
                }
                _ => {}
            }
            after_time = (is_timed && kind == Word::Name && !after_level).then_some(word);
            before = (kind, word);
        }
        prefix
    }
}
