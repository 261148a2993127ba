//! Finds each line's layout, and hands on the records.

use std::time::{Duration, Instant};

use gputools_core::{Error, Result};

use super::width::Width;
use super::{LAYOUTS, PREFIXED, Rows, Verdict, bare, delimited, logfmt, prose};
use crate::complaints::{Complaints, excerpt};
use crate::input::{Input, LONGEST_LINE, Line, Lines, Lull};
use crate::number;
use crate::record::{Key, Record};

pub enum Rejection {
    /// This line is bad.
    Line(String),
    /// This line is left out, for a reason that others will share.
    Shared(Error),
    Fatal(Error),
}

pub trait Consumer {
    /// The key that a record must have.
    fn wanted(&self) -> Key;
    fn record(&mut self, record: &Record) -> Result<(), Rejection>;
    fn pause(&mut self, lull: Lull<'_>) -> Result<()>;
    /// A title at this place begins what may be another machine's capture.
    fn section(&mut self, _place: String) {}
}

/// Reads a whole input. Returns a hint if it held readings of the wrong kind.
pub fn read(
    input: &mut Input,
    consumer: &mut dyn Consumer,
    complaints: &mut Complaints,
) -> Result<Option<&'static str>> {
    let mut reader = Reader {
        name: input.name.clone(),
        wanted: consumer.wanted(),
        consumer,
        complaints,
        record: Record::default(),
        rows: None,
        titles: Vec::new(),
        unclosed: None,
        hint: None,
        width: Width::default(),
    };
    input.read(&mut reader)?;
    while let Some(unclosed) = reader.unclosed.take() {
        reader.give_up(&unclosed)?;
    }
    reader.reject_titles();
    Ok(reader.hint)
}

struct Reader<'a> {
    name: String,
    consumer: &'a mut dyn Consumer,
    wanted: Key,
    complaints: &'a mut Complaints,
    record: Record,
    /// What reads the rows under the latest header.
    rows: Option<Box<dyn Rows>>,
    /// Complaints that are dropped if a header comes next.
    titles: Vec<(u64, String)>,
    unclosed: Option<Unclosed>,
    hint: Option<&'static str>,
    width: Width,
}

/// Lines since one that opened a quote.
struct Unclosed {
    number: u64,
    text: String,
    since: Instant,
}

impl Lines for Reader<'_> {
    #[inline]
    fn line(&mut self, line: Line<'_>) -> Result<()> {
        if let Some(unclosed) = self.unclosed.take() {
            return self.go_on(unclosed, line);
        }
        if logfmt::read_tidy(line.text, &mut self.record) && self.record.has(self.wanted) {
            return self.act(line, Some(Verdict::Record));
        }
        // A crash or a log rotation can leave NULs in front of a line.
        let text = line.text.trim_start_matches(['\u{feff}', '\0']);
        let line = Line { text, ..line };
        let verdict = self.judge(text);
        self.act(line, verdict)
    }

    fn unfinished(&mut self) {
        self.width.suspect_next();
    }

    fn pause(&mut self, lull: Lull<'_>) -> Result<()> {
        /// A stray quote must not hold up a live pipeline.
        const PATIENCE: Duration = Duration::from_secs(2);
        self.consumer.pause(lull)?;
        let overdue =
            |unclosed: &mut Unclosed| lull(PATIENCE.saturating_sub(unclosed.since.elapsed()));
        match self.unclosed.take_if(overdue) {
            Some(unclosed) => self.give_up(&unclosed).and_then(|()| self.pause(lull)),
            None => Ok(()),
        }
    }
}

impl Reader<'_> {
    fn judge(&mut self, text: &str) -> Option<Verdict> {
        if text
            .chars()
            .all(|c| c.is_whitespace() || matches!(c, ',' | ';' | '\u{1a}'))
        {
            return Some(Verdict::Skip);
        }
        let record = &mut self.record;
        record.clear();
        let rows = self.rows.as_mut().filter(|_| !prose::is_comment(text));
        let as_row = rows.and_then(|rows| rows.read(text, record));
        if matches!(as_row, Some(Verdict::Record | Verdict::Skip)) {
            return as_row;
        }
        let mut other = None;
        for layout in LAYOUTS {
            record.clear();
            match layout(text, self.wanted, record) {
                None => {}
                // A later layout may yet make sense of it.
                doubt @ Some(Verdict::Bad(_) | Verdict::Unclosed) => other = other.or(doubt),
                Some(Verdict::Record) => return Some(Verdict::Record),
                _ if matches!(as_row, Some(Verdict::Unclosed)) => break,
                verdict => return verdict,
            }
        }
        match (other, as_row) {
            (_, Some(Verdict::Unclosed)) => Some(Verdict::Unclosed),
            // A row that is cut short must not pass for a bare number.
            (None, None) => {
                record.clear();
                let verdict = bare::read(text, self.wanted, record)?;
                self.rows.take_if(|_| matches!(verdict, Verdict::Record));
                Some(verdict)
            }
            (other, as_row) => other.or(as_row),
        }
    }

    #[inline]
    fn act(&mut self, line: Line<'_>, verdict: Option<Verdict>) -> Result<()> {
        match verdict {
            Some(Verdict::Record) if self.width.is_cut(line.text, &self.record) => {
                self.bad(
                    line.number,
                    "the last line has no end, and its figure seems cut short",
                );
            }
            Some(Verdict::Record) => return self.deliver(line.number),
            Some(Verdict::Skip) => {}
            Some(Verdict::Unwanted(hint)) => {
                self.titles.clear();
                self.hint = Some(hint);
            }
            Some(Verdict::Header(rows)) => {
                if let Some((number, _)) = self.titles.drain(..).next() {
                    self.consumer.section(format!("{}:{number}", self.name));
                }
                self.rows = Some(rows);
            }
            Some(Verdict::Unclosed) => {
                self.unclosed = Some(Unclosed {
                    number: line.number,
                    text: format!("{}{}", line.text, line.end),
                    since: Instant::now(),
                });
            }
            Some(Verdict::Bad(why)) => self.bad(line.number, &why),
            Some(Verdict::Refused(why)) => {
                self.complaints.once(&Error::failed(why).about(&self.name))
            }
            None => self.unknown(line),
        }
        Ok(())
    }

    #[inline]
    fn deliver(&mut self, number: u64) -> Result<()> {
        self.reject_titles();
        let result = match self.record.fault() {
            Some(why) => Err(Rejection::Line(why.into())),
            None => self.consumer.record(&self.record),
        };
        match result {
            Ok(()) => {}
            Err(Rejection::Line(why)) => self.bad(number, &why),
            Err(Rejection::Shared(error)) => self.complaints.once(&error),
            Err(Rejection::Fatal(error)) => return Err(error),
        }
        Ok(())
    }

    fn unknown(&mut self, line: Line<'_>) {
        const MOST_TITLES: usize = 20;
        let text = line.text.trim();
        if text.contains('\0') {
            return self.bad(
                line.number,
                "not text: binary, or UTF-16 joined to another encoding",
            );
        }
        let figures = text
            .split([' ', '\t', ',', ';'])
            .filter(|word| number::any(word).is_some());
        let why = match figures.count() > 1 && self.rows.is_none() {
            _ if text.contains("DCGM_FI_") || text.contains("smutil") => PREFIXED,
            true => "columns need their header; from sm-active, write -f csv or -f logfmt",
            false => "not a reading in any known layout; see sm-effective(1)",
        };
        self.titles
            .push((line.number, format!("{}: {why}", excerpt(text))));
        if !prose::may_be_title(text) || self.titles.len() > MOST_TITLES {
            self.reject_titles();
        }
    }

    fn bad(&mut self, number: u64, why: &str) {
        self.reject_titles();
        self.complaints.bad_line(&self.name, number, why);
    }

    #[inline]
    fn reject_titles(&mut self) {
        if !self.titles.is_empty() {
            for (number, why) in self.titles.drain(..) {
                self.complaints.bad_line(&self.name, number, why);
            }
        }
    }

    /// Adds a line to a row whose quote is still open.
    fn go_on(&mut self, mut unclosed: Unclosed, line: Line<'_>) -> Result<()> {
        unclosed.text.push_str(line.text);
        let closes = line.text.matches('"').count() % 2 == 1;
        if closes {
            self.record.clear();
            let (text, number) = (unclosed.text.as_str(), unclosed.number);
            let rows = self.rows.as_mut();
            let row = rows.and_then(|rows| rows.read(text, &mut self.record));
            let row = row.filter(|verdict| matches!(verdict, Verdict::Record));
            let verdict = row.or_else(|| delimited::header(text, self.wanted, &mut self.record));
            if matches!(verdict, Some(Verdict::Record | Verdict::Header(_))) {
                return self.act(
                    Line {
                        number,
                        text,
                        ..line
                    },
                    verdict,
                );
            }
        }
        unclosed.text.push(line.end);
        if closes || unclosed.text.len() > LONGEST_LINE {
            return self.give_up(&unclosed);
        }
        self.unclosed = Some(unclosed);
        Ok(())
    }

    /// The quote was a stray one: its line is bad, and the others are read again.
    fn give_up(&mut self, unclosed: &Unclosed) -> Result<()> {
        self.bad(unclosed.number, "a quote is not closed");
        let lines = unclosed.text.split_inclusive(['\n', '\r']);
        let (mut number, mut after_return) = (unclosed.number - 1, false);
        for whole in lines {
            let end = if whole.ends_with('\r') { '\r' } else { '\n' };
            number += u64::from(!(after_return && whole == "\n"));
            after_return = end == '\r';
            if number > unclosed.number {
                let text = whole.trim_end_matches(end);
                self.line(Line { number, text, end })?;
            }
        }
        Ok(())
    }
}
