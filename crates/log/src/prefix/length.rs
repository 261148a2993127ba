//! Where a prefix ends.

use gputools_core::text::Scanner;

use super::words::{Word, bare, classify};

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
    /// The colons in a last word that has no space behind it, as in grep's `FILE:LINE:`.
    colons: usize,
}

impl Shape {
    /// The shape of the prefix that `line` has before `start`. `None` if it has none.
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
        // Only one separator is taken, as a row of TSV may begin with an empty cell.
        let _ = self.colons > 0 || scanner.eat(b' ') || scanner.eat(b'\t');
        line.split_at_checked(line.len() - scanner.rest().len())
    }
}
