//! Rows of CSV that go on in the next line, and quotes that only seem to begin one.

use std::time::{Duration, Instant};

use gputools_core::Result;

use super::Parser;
use crate::layout::{self, Verdict};
use crate::lines::{Count, LONGEST_LINE, Line};
use crate::prefix::Prefix;
use crate::{Pause, Sink};

/// Lines since one that opened a quote.
#[derive(Clone, PartialEq)]
pub(super) struct Unclosed {
    number: u64,
    text: String,
    since: Instant,
}

impl Unclosed {
    pub fn new(line: Line<'_>) -> Self {
        Self {
            number: line.number,
            text: line.text.chars().chain(line.end).collect(),
            since: Instant::now(),
        }
    }
}

impl Parser {
    pub fn pause(&mut self, pause: Pause<'_>, sink: &mut impl Sink) -> Result<()> {
        /// A stray quote must not hold up a live pipeline.
        const PATIENCE: Duration = Duration::from_secs(2);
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
    pub(super) fn go_on(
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
            self.context.record.begin(whole.text);
            let row = self.state.streams.read(whole.text, &mut self.context);
            let row = row.filter(|(verdict, _)| matches!(verdict, Verdict::Record));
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
    pub(super) fn give_up(&mut self, unclosed: &Unclosed, sink: &mut impl Sink) -> Result<()> {
        const WHY: &str = "a quote is not closed";
        self.bad(unclosed.number, WHY.into(), sink);
        let mut count = Count::before(unclosed.number);
        for whole in unclosed.text.split_inclusive(['\n', '\r']) {
            // Only the last has an odd number of quotes, so no other can begin a cell that ends.
            if let Some(stray) = self.state.unclosed.take() {
                self.bad(stray.number, WHY.into(), sink);
            }
            let text = whole.trim_end_matches(['\n', '\r']);
            let line = count.line(text, whole.chars().next_back().filter(|_| text != whole));
            if line.number > unclosed.number && self.line(line, sink)? {
                self.state.memory.in_document = true;
                self.bad(
                    line.number,
                    "a JSON document behind a stray quote".into(),
                    sink,
                );
            }
        }
        Ok(())
    }
}
