//! What the parser keeps from line to line, and how it complains.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashSet;
use gputools_core::{Error, Key, Reading, Result, os};

use super::counting::{Counting, Tally};
use super::mixing::Mixing;
use super::width::Width;
use crate::cells::Names;
use crate::input::Line;
use crate::layout::{Context, Headers};
use crate::problems::{Problem, Problems};
use crate::record::Doubt;
use crate::series::{Joined, Misfit, Scrape, Scrapes, Store};
use crate::sink::Sink;
use crate::text::clock::{Clock, RepeatedHour};

/// The bytes in which points of series may wait: a month of five metrics of 350 GPUs, at one sample a minute.
const ROOM: u64 = 300 << 20;

pub(crate) struct Parser<'a> {
    pub state: State,
    pub(super) context: Context,
    /// The name of the file that is being read.
    pub(super) input: Arc<str>,
    pub(super) clock: Clock,
    /// The reading that is being delivered.
    pub(super) reading: Reading,
    /// The figures that it lacks because their numbers are in doubt.
    pub(super) doubts: Vec<(Key, Doubt)>,
    pub(super) joined: Joined,
    /// The scrape that is being delivered. Its memory is used again.
    pub(super) ended: Scrape,
    /// `None` where readings need no SM count.
    pub(super) counting: Option<&'a Counting<'a>>,
    pub found: Findings,
}

/// What a parser gathers from its inputs, beside the readings that it delivers.
#[derive(Default)]
pub(crate) struct Findings {
    pub(super) waiting: Waiting,
    pub tally: Tally,
    pub problems: Problems,
}

/// The points of series that wait to be joined. They outlast an input.
#[derive(Default)]
pub(super) struct Waiting {
    pub store: Store,
    /// The bytes that `store` may take.
    pub room: usize,
    /// On a thread, a lack of room is a failure, and the input is then read in order.
    pub is_on_thread: bool,
    /// The GPUs and hours that have been delivered early, for lack of room.
    pub delivered: HashSet<(u64, u64)>,
    /// The machines whose utilization may have been a ratio, and has shown itself to be in percent.
    pub in_percent: HashSet<u64>,
}

/// All that the meaning of a line can depend on.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct State {
    pub(super) headers: Headers,
    /// These two are copies of the context's, where the state is compared.
    in_document: bool,
    scrapes: Scrapes,
    /// Whether the input is a regular file, which may come from another machine.
    pub(super) is_regular: bool,
    /// Complaints about lines that may be titles, which are dropped if a header comes next. Each has its
    /// line's number, unless many lines share it.
    pub(super) titles: Vec<(Option<u64>, String)>,
    pub(super) unclosed: Option<Unclosed>,
    pub(super) width: Width,
    pub(super) repeated_hour: RepeatedHour,
    pub(super) mixing: Mixing,
    /// What to tell the user if the input turns out to have no reading.
    pub(super) hint: Option<Cow<'static, str>>,
    /// The same, where a metric's name suggests an option. It goes before the hint.
    pub(super) advice: Option<String>,
    warned: Vec<String>,
}

/// The lines since one that opened a quote and did not close it.
#[derive(Clone, PartialEq)]
pub(super) struct Unclosed {
    pub number: u64,
    pub text: String,
    pub since: Instant,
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

impl State {
    /// The state in which another input begins. Only the warnings and hints outlast an input.
    pub fn for_input(&self, name: &str, is_regular: bool) -> Self {
        let mut mixing = self.mixing.clone();
        mixing.begin(name);
        Self {
            hint: self.hint.clone(),
            warned: self.warned.clone(),
            advice: self.advice.clone(),
            mixing,
            is_regular,
            ..Self::default()
        }
    }

    /// Whether nothing waits for later lines, and so nothing in it has the number of a line since `earlier`.
    pub fn is_settled_since(&self, earlier: &Self) -> bool {
        self.titles.is_empty()
            && self.unclosed.is_none()
            && self.mixing.section == earlier.mixing.section
    }
}

impl<'a> Parser<'a> {
    /// `wanted` is the key that a line must have.
    pub fn new(wanted: Key, names: Arc<Names>, counting: Option<&'a Counting<'a>>) -> Self {
        let mut found = Findings::default();
        found.waiting.room =
            os::address_space().map_or(ROOM, |limit| ROOM.min(limit.0 / 4)) as usize;
        Self {
            state: State::default(),
            joined: Joined::new(names.clone()),
            context: Context::new(wanted, names),
            ended: Scrape::default(),
            input: "".into(),
            clock: Clock::default(),
            reading: Reading::default(),
            doubts: Vec::new(),
            counting,
            found,
        }
    }

    /// A parser in the same state, for a thread. `room` is the bytes in which points of series may wait there.
    pub fn fork(&self, room: usize) -> Self {
        let mut fork = Self::new(
            self.context.wanted,
            self.context.cells.names.clone(),
            self.counting,
        );
        fork.resume(self.snapshot());
        (fork.input, fork.found.problems) = (self.input.clone(), Problems::keeping());
        let waiting = &mut fork.found.waiting;
        (waiting.room, waiting.is_on_thread) = (room, true);
        fork
    }

    pub fn snapshot(&self) -> State {
        State {
            in_document: self.context.in_document,
            scrapes: self.context.scrapes.clone(),
            ..self.state.clone()
        }
    }

    pub fn resume(&mut self, mut state: State) {
        self.context.in_document = std::mem::take(&mut state.in_document);
        self.context.scrapes = std::mem::take(&mut state.scrapes);
        self.state = state;
    }

    /// Whether a fork's findings can be taken in. Once points have been delivered early, later ones have to be checked against those.
    pub fn can_adopt(&self, found: &Findings) -> bool {
        self.found.waiting.delivered.is_empty() || found.waiting.store.bytes == 0
    }

    /// Takes in what a fork has found in the next piece of the input, whose lines it has counted from after `lines`.
    pub fn adopt(&mut self, found: Findings, lines: u64, sink: &mut impl Sink) -> Result<()> {
        self.found.tally.add(&found.tally);
        for problem in found.problems.kept.into_iter().flatten() {
            self.found.problems.add(match problem {
                Problem::BadLine(input, number, why) => {
                    Problem::BadLine(input, lines + number, why)
                }
                other => other,
            });
        }
        self.found.waiting.store.append(found.waiting.store);
        self.found
            .waiting
            .in_percent
            .extend(found.waiting.in_percent);
        self.make_room(sink)
    }

    /// Must be called after the last input, to deliver the series that still wait.
    pub fn finish(mut self, sink: &mut impl Sink) -> Result<Tally> {
        self.deliver_points(sink)?;
        self.found.problems.finish();
        self.found.tally.hint = self.state.advice.or(self.state.hint.map(String::from));
        self.found.tally.takes_utilization = self.context.cells.names.accepts_utilization;
        Ok(self.found.tally)
    }

    /// Whether a warning has not been given yet. From now on it has.
    pub(super) fn is_news(&mut self, warning: &str) -> bool {
        const MOST: usize = 30;
        let warned = &mut self.state.warned;
        let is_news = warned.len() < MOST && warned.iter().all(|given| given != warning);
        warned.extend(is_news.then(|| warning.into()));
        is_news
    }

    /// Gives a warning about the input, unless it has been given.
    pub(super) fn warn(&mut self, warning: &str) {
        if self.is_news(warning) {
            self.tell(warning);
        }
    }

    pub(super) fn tell(&mut self, warning: &str) {
        let warning = format!("{}: {warning}", self.input);
        self.found.problems.add(Problem::Warning(warning));
    }

    /// A number in doubt ends the run of a tool that `sums_up`. For a filter, it only makes a bad line.
    #[cold]
    pub(super) fn misfit(&mut self, number: u64, misfit: Misfit, sums_up: bool) -> Result<()> {
        match misfit {
            Misfit::InDoubt(why) if sums_up => return Err(Error::failed(why).about(&self.input)),
            Misfit::InDoubt(why) | Misfit::Wrong(why) => self.bad(number, why),
            Misfit::Unread(why) => self.warn(&why),
        }
        Ok(())
    }

    pub(super) fn title(&mut self, number: Option<u64>, why: String, may_wait: bool) {
        const MOST_TITLES: usize = 20;
        self.state.titles.push((number, why));
        if !may_wait || self.state.titles.len() > MOST_TITLES {
            self.reject_titles();
        }
    }

    /// What follows a title may be another machine's capture.
    pub(super) fn forgive_titles(&mut self) {
        if let Some(number) = self.state.titles.drain(..).find_map(|(number, _)| number) {
            self.state.mixing.section = format!("{}:{number}", self.input);
        }
    }

    pub(super) fn reject_titles(&mut self) {
        for (number, why) in std::mem::take(&mut self.state.titles) {
            match number {
                Some(number) => self.bad(number, why),
                None => self.refuse(&why),
            }
        }
    }

    #[cold]
    pub(super) fn bad(&mut self, number: u64, why: String) {
        self.reject_titles();
        self.found
            .problems
            .add(Problem::BadLine(self.input.clone(), number, why));
    }

    pub(super) fn refuse(&mut self, why: &str) {
        self.found
            .problems
            .add(Problem::Refused(Error::failed(why).about(&self.input)));
    }
}
