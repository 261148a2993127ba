//! Finds each line's layout, and hands on its reading.

mod quotes;
mod times;

use std::sync::Arc;

use gputools_core::{Error, Result};

use self::quotes::Unclosed;
use crate::clock::{Clock, Repeated};
use crate::layout::{self, Context, Memory, Verdict, prose};
use crate::lines::Line;
use crate::mixing::Mixing;
use crate::number::{self, is_digits};
use crate::prefix::Prefix;
use crate::sink::excerpt;
use crate::streams::Streams;
use crate::width::Width;
use crate::{Names, Problem, Reading, Rejection, Role, Sink, document, reading};

pub(crate) struct Parser {
    pub state: State,
    pub context: Context,
    input: Arc<str>,
    clock: Clock,
}

/// All that the meaning of a line can depend on.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct State {
    streams: Streams,
    pub memory: Memory,
    /// Complaints that are dropped if a header comes next. Those of no line are shared.
    titles: Vec<(Option<u64>, String)>,
    unclosed: Option<Unclosed>,
    width: Width,
    repeated: Repeated,
    mixing: Mixing,
    hint: Option<&'static str>,
    warned: Vec<&'static str>,
}

impl State {
    /// Whether nothing waits for later lines.
    pub fn is_settled(&self) -> bool {
        self.titles.is_empty() && self.unclosed.is_none()
    }
}

impl Parser {
    pub fn new(wanted: Role, names: Names) -> Self {
        Self {
            state: State::default(),
            context: Context::new(wanted, names.into()),
            input: "".into(),
            clock: Clock::default(),
        }
    }

    pub fn fork(&self) -> Self {
        Self {
            state: self.state.clone(),
            context: Context::new(self.context.wanted, self.context.record.names.clone()),
            input: self.input.clone(),
            clock: Clock::default(),
        }
    }

    pub fn hint(&self) -> Option<&'static str> {
        self.state.hint
    }

    pub fn begin(&mut self, input: &str) {
        let State {
            mut mixing,
            hint,
            warned,
            ..
        } = std::mem::take(&mut self.state);
        mixing.begin(input);
        (self.input, self.state) = (
            input.into(),
            State {
                mixing,
                hint,
                warned,
                ..State::default()
            },
        );
    }

    pub fn finish(&mut self, sink: &mut impl Sink) -> Result<()> {
        while let Some(unclosed) = self.state.unclosed.take() {
            self.give_up(&unclosed, sink)?;
        }
        self.reject_titles(sink);
        Ok(())
    }

    /// True if the line begins a [`document`], and so has not been read.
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
            Some((Verdict::Bare(warning), prefix)) => {
                self.state.streams.end_plain();
                warning.inspect(|warning| self.warn(warning, sink));
                self.record(Line { text, ..line }, &prefix, sink)?;
            }
            _ if document::begins(line.text).is_some() => return Ok(true),
            verdict => self.no_record(Line { text, ..line }, verdict, sink)?,
        }
        Ok(false)
    }

    #[inline(always)]
    fn judge<'a>(&mut self, line: &'a str) -> Option<(Verdict, Prefix<'a>)> {
        let State {
            streams, memory, ..
        } = &mut self.state;
        self.context.record.begin(line);
        let as_row = match streams.is_empty() || prose::is_comment(line) {
            true => None,
            false => streams.read(line, &mut self.context),
        };
        if matches!(as_row, Some((Verdict::Record | Verdict::Skip, _))) {
            return as_row;
        }
        let is_open = matches!(as_row, Some((Verdict::Unclosed, _)));
        match layout::read(line, as_row.is_some(), memory, &mut self.context) {
            Some((Verdict::Record, prefix)) => Some((Verdict::Record, prefix)),
            _ if is_open => as_row,
            other => other.or(as_row),
        }
    }

    #[inline]
    fn record(&mut self, line: Line<'_>, prefix: &Prefix<'_>, sink: &mut impl Sink) -> Result<()> {
        self.context.record.finish();
        if self.state.width.is_cut(line, &self.context.record) {
            self.bad(
                line.number,
                "the last line has no end, and its figure seems cut short".into(),
                sink,
            );
            return Ok(());
        }
        self.deliver(line.number, prefix, sink, |sink, reading| {
            sink.reading(reading)
        })
    }

    #[cold]
    fn no_record(
        &mut self,
        line: Line<'_>,
        verdict: Option<(Verdict, Prefix<'_>)>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let Some((verdict, prefix)) = verdict else {
            self.unknown(line, sink);
            return Ok(());
        };
        match verdict {
            Verdict::Record | Verdict::Bare(_) => return self.record(line, &prefix, sink),
            Verdict::Skip => {}
            Verdict::Doubtful(warning, has_record) => {
                self.warn(warning, sink);
                return if has_record {
                    self.record(line, &prefix, sink)
                } else {
                    Ok(())
                };
            }
            Verdict::Unwanted(hint) => {
                self.state.hint = Some(hint);
                self.forgive_titles();
            }
            Verdict::Header(start, rows) => {
                self.forgive_titles();
                self.state.streams.begin(line.text, start, rows);
            }
            Verdict::Unclosed => self.state.unclosed = Some(Unclosed::new(line)),
            Verdict::Title(why) => self.title(None, why.into(), true, sink),
            Verdict::Bad(why) | Verdict::Error(why) => self.bad(line.number, why, sink),
            Verdict::Refused(why) => self.refuse(why, sink),
        }
        Ok(())
    }

    /// Makes a reading of the record, for `give` to hand to the sink.
    #[inline]
    pub fn deliver<S: Sink>(
        &mut self,
        number: u64,
        prefix: &Prefix<'_>,
        sink: &mut S,
        give: impl FnOnce(&mut S, &mut Reading<'_>) -> Result<(), Rejection>,
    ) -> Result<()> {
        if !self.state.titles.is_empty() {
            self.reject_titles(sink);
        }
        let record = &self.context.record;
        // gpu-allocate and sm-load may share a log with sm-active.
        let is_event =
            record.given(Role::Event).is_some() && record.given(self.context.wanted).is_none();
        if is_event || !record.has(self.context.wanted) {
            return Ok(());
        }
        if let Some(name) = record.given(Role::Metric)
            && !record.names.is_activity(name)
        {
            self.refuse(&document::not_activity(name), sink);
            return Ok(());
        }
        self.name_instance();
        let result = self.time(prefix, sink).and_then(|time| {
            let record = &self.context.record;
            record
                .fault()
                .map_or(Ok(()), |why| Err(Rejection::Line(why.into())))?;
            let mut reading = Reading::of(record, &prefix.host, time).map_err(Rejection::Line)?;
            if let Some(doubt) = self.state.mixing.check(&reading, prefix) {
                sink.problem(Problem::Mixing(doubt));
            }
            give(sink, &mut reading)
        });
        self.settle(number, result, sink)
    }

    #[inline]
    pub fn settle(
        &mut self,
        number: u64,
        result: Result<(), Rejection>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        match result {
            Ok(()) => {}
            Err(Rejection::Line(why)) => self.bad(number, why, sink),
            Err(Rejection::Shared(error)) => sink.problem(Problem::Refused(error)),
            Err(Rejection::Fatal(error)) => return Err(error),
        }
        Ok(())
    }

    /// GPU instance 3 of GPU 0 is `0:gi3`.
    #[inline]
    fn name_instance(&mut self) {
        let record = &mut self.context.record;
        let id = |role| record.given(role).filter(|id| is_digits(id));
        if let Some(instance) = id(Role::GpuInstance)
            && let Some(gpu) = reading::gpu(record).filter(|gpu| !gpu.contains(':'))
        {
            let compute = id(Role::ComputeInstance)
                .map(|id| format!(":ci{id}"))
                .unwrap_or_default();
            record.replace(Role::Gpu, &format!("{gpu}:gi{instance}{compute}"));
        }
    }

    fn is_news(&mut self, warning: &'static str) -> bool {
        let is_news = !self.state.warned.contains(&warning);
        self.state.warned.extend(is_news.then_some(warning));
        is_news
    }

    fn warn(&mut self, warning: &'static str, sink: &mut impl Sink) {
        if self.is_news(warning) {
            sink.problem(Problem::Warning(format!("{}: {warning}", self.input)));
        }
    }

    fn unknown(&mut self, line: Line<'_>, sink: &mut impl Sink) {
        let text = line.text.trim();
        if text.contains('\0') {
            return self.bad(
                line.number,
                "not text: binary, or UTF-16 joined to another encoding".into(),
                sink,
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
            sink,
        );
    }

    fn title(&mut self, number: Option<u64>, why: String, may_wait: bool, sink: &mut impl Sink) {
        const MOST_TITLES: usize = 20;
        self.state.titles.push((number, why));
        if !may_wait || self.state.titles.len() > MOST_TITLES {
            self.reject_titles(sink);
        }
    }

    /// What follows a title may be another machine's capture.
    fn forgive_titles(&mut self) {
        if let Some(number) = self.state.titles.drain(..).find_map(|(number, _)| number) {
            self.state.mixing.section = format!("{}:{number}", self.input);
        }
    }

    fn reject_titles(&mut self, sink: &mut impl Sink) {
        for (number, why) in std::mem::take(&mut self.state.titles) {
            match number {
                Some(number) => self.bad(number, why, sink),
                None => self.refuse(&why, sink),
            }
        }
    }

    #[cold]
    pub fn bad(&mut self, number: u64, why: String, sink: &mut impl Sink) {
        self.reject_titles(sink);
        sink.problem(Problem::BadLine {
            place: format!("{}:{number}", self.input),
            why,
        });
    }

    pub fn refuse(&self, why: &str, sink: &mut impl Sink) {
        sink.problem(Problem::Refused(Error::failed(why).about(&self.input)));
    }
}
