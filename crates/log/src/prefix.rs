//! What syslog, ts, pdsh, `srun -l`, grep and loggers put in front of a line of any layout.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::net::IpAddr;

use foldhash::fast::FixedState;

use crate::clock;
use crate::number::is_digits;
use crate::scanner::Scanner;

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

#[derive(Clone, Copy, PartialEq)]
enum Word {
    /// `2026-12-25`, which a time of day may follow.
    Date,
    /// A date with its time, or a count since 1970.
    Moment,
    TimeOfDay,
    /// A month, a weekday or a zone.
    Calendar,
    /// `INFO`, `WARN` and the like.
    Level,
    Number,
    Name,
    Other,
}

#[inline]
fn bare(word: &str) -> &str {
    let start = word
        .bytes()
        .take_while(|byte| matches!(byte, b'[' | b'('))
        .count();
    let end = word
        .bytes()
        .rposition(|byte| !matches!(byte, b']' | b')' | b':' | b',' | b'|'));
    word.get(start..end.map_or(0, |last| last + 1))
        .unwrap_or_default()
}

fn classify(word: &str) -> Word {
    const CALENDAR: &str = "JanFebMarAprMayJunJulAugSepOctNovDecMonTueWedThuFriSatSun";
    const LEVELS: [&str; 13] = [
        "info", "warn", "warning", "error", "err", "debug", "trace", "notice", "critical", "fatal",
        "stdout", "stderr", "log",
    ];
    match word.as_bytes() {
        [b'0'..=b'9', _, _, _, b'-' | b'/', _, _, b'-' | b'/', _, _] => Word::Date,
        [
            b'0'..=b'9',
            _,
            _,
            _,
            b'-' | b'/',
            _,
            _,
            b'-' | b'/',
            _,
            _,
            _,
            _,
            _,
            b':',
            ..,
        ] => Word::Moment,
        [b'0'..=b'9', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9', ..]
        | [b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9', b':', ..] => Word::TimeOfDay,
        [b'0'..=b'9', ..] if clock::epoch(word).is_some() => Word::Moment,
        [b'0'..=b'9', ..] if is_digits(word) => Word::Number,
        // Some name their hosts in capitals, but few such names end in T.
        b"AM"
        | b"PM"
        | b"UTC"
        | [b'A'..=b'Z', b'A'..=b'Z', b'T']
        | [b'A'..=b'Z', b'A'..=b'Z', b'S' | b'D', b'T']
        | [b'+' | b'-', b'0' | b'1', ..] => Word::Calendar,
        name @ [b'A'..=b'Z', _, _] if CALENDAR.as_bytes().chunks(3).any(|part| part == name) => {
            Word::Calendar
        }
        _ if LEVELS.iter().any(|level| level.eq_ignore_ascii_case(word)) => Word::Level,
        bytes if bytes.iter().any(u8::is_ascii_alphabetic) && !bytes.contains(&b':') => Word::Name,
        _ if word.parse::<IpAddr>().is_ok() || !word.is_ascii() && !word.contains(':') => {
            Word::Name
        }
        _ => Word::Other,
    }
}

pub(crate) fn is_level(word: &str) -> bool {
    classify(word) == Word::Level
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
            (prefix.time, prefix.host) = (
                next.next().unwrap_or_default(),
                next.next().unwrap_or_default().into(),
            );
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

/// How much of the line is certainly prefix: RFC 5424 has pairs and quotes of its own, in brackets.
#[inline]
pub(crate) fn least_length(line: &str) -> usize {
    line.starts_with('<')
        .then(|| line.find("] "))
        .flatten()
        .map_or(0, |at| at + 2)
}

/// The length of the prefix before text that has no telltale start, such as a header of CSV.
/// It ends with the last word that no column would be named: a time, `host:`, `[host]` or `|`.
pub(crate) fn marked_length(line: &str) -> usize {
    if line
        .bytes()
        .all(|byte| byte.is_ascii_graphic() && byte != b':')
    {
        return 0;
    }
    let mut length = least_length(line);
    let mut words = Scanner::new(line.get(length..).unwrap_or_default());
    let (mut unmarked, mut before) = (0, Word::Other);
    // RFC 5424 with no pairs: <13>1 TIME HOST TAG PID ID -
    if length == 0
        && line.starts_with('<')
        && line
            .split(' ')
            .next()
            .is_some_and(|first| first.ends_with(">1"))
    {
        words.nth(6);
        length = line.len() - words.rest().len();
    }
    while let Some(word) = words.next().filter(|word| !word.starts_with('#')) {
        let kind = classify(bare(word));
        let is_time = matches!(
            kind,
            Word::Date | Word::Moment | Word::TimeOfDay | Word::Calendar
        );
        let is_day = kind == Word::Number && before == Word::Calendar;
        let is_label = word.ends_with(':') || word == "|" && (length > 0 || unmarked == 1);
        let is_first = length > 0 || unmarked == 0;
        let is_bracketed =
            is_first && word.starts_with('[') && word.ends_with(']') && word.len() > 3;
        let is_cells = word.contains([';', '"', '='])
            || word.contains(',')
                && word.contains(|c: char| c.is_alphabetic() && !matches!(c, 'T' | 'Z'));
        let end = line.len() - words.rest().len();
        if !is_cells
            && !words.rest().trim().is_empty()
            && (is_time && is_first
                || is_day
                || is_label
                || is_bracketed
                || kind == Word::Level && is_first)
        {
            (length, unmarked) = (end, 0);
        } else {
            // grep leaves no space behind its colon.
            let head = word
                .split([',', ';', '"', '=', '{', '#'])
                .next()
                .unwrap_or_default();
            if let Some(colon) = head
                .rfind(':')
                .filter(|_| !is_time && is_first && !is_label)
            {
                (length, unmarked) = (end - word.len() + colon + 1, 0);
                if !head.ends_with(':') || head.len() < word.len() {
                    let rest = head.get(colon + 1..).map(classify);
                    if !matches!(rest, Some(Word::Calendar | Word::Date | Word::Number)) || is_cells
                    {
                        break;
                    }
                    before = rest.unwrap_or(Word::Other);
                    continue;
                }
            }
            unmarked += 1;
            // syslog has a host before its tag, and docker a name before its bar.
            if is_cells || unmarked > 1 || words.rest().starts_with('\t') {
                break;
            }
        }
        before = kind;
    }
    length
}

/// How to find the prefix of a header again in its rows, which may themselves begin with a time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Shape {
    words: usize,
    /// In a last word that has no space behind it.
    colons: usize,
}

impl Shape {
    /// Of the prefix that `line` has before `start`. `None` if it has none.
    pub fn of(line: &str, start: usize) -> Option<Self> {
        let (prefix, rest) = line.split_at_checked(start)?;
        let (words, last) = (Scanner::new(prefix).count(), Scanner::new(prefix).last()?);
        Some(
            match prefix.ends_with(':') && !rest.starts_with(char::is_whitespace) {
                true => Self {
                    words: words - 1,
                    colons: last.matches(':').count(),
                },
                false => Self { words, colons: 0 },
            },
        )
    }

    /// A row's prefix, and the row.
    #[inline]
    pub fn cut(self, line: &str) -> Option<(&str, &str)> {
        let mut scanner = Scanner::new(line);
        for _ in 0..self.words {
            scanner.next()?;
        }
        for _ in 0..self.colons {
            scanner.until(b':');
            scanner.eat(b':').then_some(())?;
        }
        // No more than the one separator, as a row of TSV may begin with an empty cell.
        let _ = self.colons > 0 || scanner.eat(b' ') || scanner.eat(b'\t');
        line.split_at_checked(line.len() - scanner.rest().len())
    }
}
