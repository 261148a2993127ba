//! Finds each line's layout, and hands on its reading.

use std::time::Duration;

use gputools_core::Result;

use super::state::{Parser, Unclosed};
use crate::input::{Count, LONGEST_LINE, Line, Pause};
use crate::layout::{self, Verdict, json, prose};
use crate::prefix::Prefix;
use crate::sink::Sink;
use crate::text::{excerpt, number};

impl Parser<'_> {
    pub(super) fn end_input(&mut self, sink: &mut impl Sink) -> Result<()> {
        while let Some(unclosed) = self.state.unclosed.take() {
            self.give_up(&unclosed, sink)?;
        }
        self.reject_titles();
        if self.state.repeated_hour.is_in_doubt() {
            return Err(self.which_hour());
        }
        self.deliver_scrapes(sink)
    }

    /// True if the line begins a JSON document, and so has not been read.
    #[inline]
    pub fn line(&mut self, line: Line<'_>, sink: &mut impl Sink) -> Result<bool> {
        if let Some(unclosed) = self.state.unclosed.take() {
            return self.go_on(unclosed, line, sink).map(|()| false);
        }
        // A crash or a log rotation can leave NULs in front of a line.
        let text = line.text.trim_start_matches(['\u{feff}', '\0']);
        if !text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text
                .chars()
                .all(|c| c.is_whitespace() || matches!(c, ',' | ';' | '\u{1a}'))
        {
            return Ok(false);
        }
        match self.judge(text) {
            Some((Verdict::Record, prefix)) => self.record(Line { text, ..line }, &prefix, sink)?,
            Some((Verdict::Skip, _)) => {}
            Some((Verdict::Points, prefix)) => self.points(line.number, &prefix, sink)?,
            Some((Verdict::Bare(warning), prefix)) => {
                self.state.headers.end_plain();
                warning.inspect(|warning| self.warn(warning));
                self.record(Line { text, ..line }, &prefix, sink)?;
            }
            _ if json::document_prefix(line.text).is_some() => return Ok(true),
            verdict => self.no_record(Line { text, ..line }, verdict, sink)?,
        }
        Ok(false)
    }

    /// Reads the line as a row under a header, or else in one of the layouts.
    #[inline(always)]
    fn judge<'a>(&mut self, line: &'a str) -> Option<(Verdict, Prefix<'a>)> {
        let headers = &mut self.state.headers;
        self.context.cells.begin(line);
        let as_row = match headers.is_empty() || prose::is_comment(line) {
            true => None,
            false => headers.read(line, &mut self.context),
        };
        if matches!(
            as_row,
            Some((Verdict::Record | Verdict::Points | Verdict::Skip, _))
        ) {
            return as_row;
        }
        let is_open = matches!(as_row, Some((Verdict::Unclosed, _)));
        match layout::read(line, as_row.is_some(), &mut self.context) {
            Some((Verdict::Record, prefix)) => Some((Verdict::Record, prefix)),
            _ if is_open => as_row,
            other => other.or(as_row),
        }
    }

    #[inline]
    fn record(&mut self, line: Line<'_>, prefix: &Prefix<'_>, sink: &mut impl Sink) -> Result<()> {
        self.context.cells.finish();
        if self.state.width.is_cut(line, &self.context.cells) {
            self.bad(
                line.number,
                "the last line has no end, and its figure seems cut short".into(),
            );
            return Ok(());
        }
        self.deliver_line(line.number, prefix, sink)
    }

    #[cold]
    fn no_record(
        &mut self,
        line: Line<'_>,
        verdict: Option<(Verdict, Prefix<'_>)>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let Some((verdict, prefix)) = verdict else {
            self.unknown(line);
            return Ok(());
        };
        match verdict {
            Verdict::Record | Verdict::Bare(_) => return self.record(line, &prefix, sink),
            Verdict::Points => return self.points(line.number, &prefix, sink),
            Verdict::Skip => {}
            Verdict::Misfit(misfit) => return self.misfit(line.number, misfit, sink.sums_up()),
            Verdict::Unwanted(hint, advice) => {
                self.state.advice = self.state.advice.take().or(advice);
                self.state.hint = Some(hint.into());
                self.forgive_titles();
            }
            Verdict::Header(start, rows) => {
                self.forgive_titles();
                self.state.headers.begin(line.text, start, rows);
            }
            Verdict::Unclosed => self.state.unclosed = Some(Unclosed::new(line)),
            Verdict::Title(why) => self.title(None, why.into(), true),
            Verdict::Bad(why) | Verdict::Error(why) => self.bad(line.number, why),
            Verdict::Refused(why) => self.refuse(&why),
        }
        Ok(())
    }

    fn unknown(&mut self, line: Line<'_>) {
        let text = line.text.trim();
        if text.contains('\0') {
            return self.bad(
                line.number,
                "not text: binary, or UTF-16 joined to another encoding".into(),
            );
        }
        let figures = text
            .split([' ', '\t', ',', ';'])
            .filter(|word| number::any(word).is_some());
        let why = match figures.count() > 1 {
            true => {
                "columns need their header, behind the same prefix; from sm-active, write -f csv or -f logfmt"
            }
            false => "not a reading in any known layout; see sm-effective(1)",
        };
        self.title(
            Some(line.number),
            format!("{}: {why}", excerpt(text)),
            prose::may_be_title(text),
        );
    }

    pub fn pause(&mut self, pause: Pause<'_>, sink: &mut impl Sink) -> Result<()> {
        /// A stray quote must not hold up a live pipeline.
        const PATIENCE: Duration = Duration::from_secs(2);
        /// The lines of one scrape come without such a pause.
        const END_OF_SCRAPE: Duration = Duration::from_millis(100);
        if self.has_points() && sink.is_live() && pause.lasts(END_OF_SCRAPE) {
            self.deliver_points(sink)?;
        }
        sink.pause(pause)?;
        let overdue = |unclosed: &mut Unclosed| {
            pause.lasts(PATIENCE.saturating_sub(unclosed.since.elapsed()))
        };
        match self.state.unclosed.take_if(overdue) {
            Some(unclosed) => self
                .give_up(&unclosed, sink)
                .and_then(|()| self.pause(pause, sink)),
            None => Ok(()),
        }
    }

    /// Adds a line to a row whose quote is still open.
    #[cold]
    fn go_on(
        &mut self,
        mut unclosed: Unclosed,
        line: Line<'_>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        unclosed.text.push_str(line.text);
        let closes = line.text.matches('"').count() % 2 == 1;
        if closes {
            let whole = Line {
                number: unclosed.number,
                text: &unclosed.text,
                ..line
            };
            self.context.cells.begin(whole.text);
            let row = self.state.headers.read(whole.text, &mut self.context);
            let row =
                row.filter(|(verdict, _)| matches!(verdict, Verdict::Record | Verdict::Points));
            let verdict = row.or_else(|| {
                Some((
                    layout::header_of_lines(whole.text, &mut self.context)?,
                    Prefix::default(),
                ))
            });
            if verdict.is_some() {
                return self.no_record(whole, verdict, sink);
            }
        }
        unclosed.text.extend(line.end);
        if closes || unclosed.text.len() > LONGEST_LINE {
            return self.give_up(&unclosed, sink);
        }
        self.state.unclosed = Some(unclosed);
        Ok(())
    }

    /// The quote was a stray one: its line is bad, and the others are read again.
    fn give_up(&mut self, unclosed: &Unclosed, sink: &mut impl Sink) -> Result<()> {
        const WHY: &str = "a quote is not closed";
        self.bad(unclosed.number, WHY.into());
        let mut count = Count::before(unclosed.number);
        for whole in unclosed.text.split_inclusive(['\n', '\r']) {
            // Only the last has an odd number of quotes, so no other can begin a cell that ends.
            if let Some(stray) = self.state.unclosed.take() {
                self.bad(stray.number, WHY.into());
            }
            let text = whole.trim_end_matches(['\n', '\r']);
            let line = count.line(text, whole.chars().next_back().filter(|_| text != whole));
            if line.number > unclosed.number && self.line(line, sink)? {
                self.context.in_document = true;
                self.bad(line.number, "a JSON document behind a stray quote".into());
            }
        }
        Ok(())
    }
}
