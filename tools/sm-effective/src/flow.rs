//! From records to sinks: picks the readings, and finds each one's SM count.

use gputools_core::{Result, os};

use crate::clock::Clock;
use crate::counts::{Local, Saved};
use crate::input::{Input, Lull};
use crate::layout::{Consumer, Rejection};
use crate::options::{Mode, Options};
use crate::reading::{Place, Reading};
use crate::record::{Key, Record};
use crate::sink::{self, Sink};

/// How many readings met each fate.
#[derive(Default)]
pub struct Tally {
    pub valued: u64,
    pub missing: u64,
    pub uncounted: u64,
    pub unlisted: u64,
}

/// Remarks that are made once, and do not change the exit status.
#[derive(Default)]
struct Said {
    above_one: bool,
    local_counts: bool,
    one_machine: bool,
}

fn once(said: &mut bool, remark: impl FnOnce() -> String) {
    if !std::mem::replace(said, true) {
        os::warn(remark());
    }
}

pub struct Flow<'a> {
    options: &'a Options,
    all_gpus: bool,
    sinks: Vec<Box<dyn Sink + 'a>>,
    saved: Option<Saved>,
    local: Local<'a>,
    clock: Clock,
    /// The current input's name, and whether it is a regular file.
    input: (String, bool),
    /// The input's name, or the place of the latest title in it.
    section: String,
    /// The first section that had a reading of no host and no UUID.
    nameless: Option<String>,
    said: Said,
    pub tally: Tally,
}

impl<'a> Flow<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        Ok(Self {
            options,
            all_gpus: options.common.gpus.is_all(),
            sinks: sink::open(options)?,
            saved: options.counts.as_deref().map(Saved::read).transpose()?,
            local: Local::new(&options.common),
            clock: Clock::default(),
            input: Default::default(),
            section: String::new(),
            nameless: None,
            said: Said::default(),
            tally: Tally::default(),
        })
    }

    pub fn begin(&mut self, input: &Input) {
        self.input = (input.name.clone(), input.is_regular());
        self.section(input.name.clone());
    }

    pub fn finish(&mut self) -> Result<()> {
        self.sinks.iter_mut().try_for_each(|sink| sink.finish())
    }

    /// For a reading that names no GPU, `-i` only says whose count to use.
    fn is_listed(&self, place: &Place<'_>) -> bool {
        let [gpu, uuid] =
            [place.gpu, place.uuid].map(|name| Some(name).filter(|name| !name.is_empty()));
        gpu.or(uuid).is_none() || self.options.common.gpus.matches(gpu, uuid)
    }

    fn count(&mut self, place: &Place<'_>) -> Result<u32> {
        if let Some(saved) = &self.saved
            && let Some(sms) = saved.find(place, &self.options.common.gpus)?
        {
            return Ok(sms);
        }
        let sms = self.local.find(place)?;
        if let ((name, true), None) = (&self.input, place.own_uuid()) {
            once(&mut self.said.local_counts, || {
                format!(
                    "{name} has no SM counts, so this machine's are used where --sms or --counts gives none"
                )
            });
        }
        Ok(sms)
    }

    #[cold]
    fn note_nameless(&mut self) {
        let name = &self.section;
        let first = self.nameless.get_or_insert_with(|| name.clone());
        if first != name && !matches!(self.options.mode, Mode::Filter) {
            once(&mut self.said.one_machine, || {
                format!("{first} and {name} name no host, and are taken to be of one machine")
            });
        }
    }
}

impl Consumer for Flow<'_> {
    fn wanted(&self) -> Key {
        Key::Active
    }

    #[inline]
    fn record(&mut self, record: &Record) -> Result<(), Rejection> {
        // gpu-allocate and sm-load may share a log with sm-active.
        let given = |key| record.given(key).is_some();
        if record.has(Key::Event)
            && (!record.has(Key::Active) || given(Key::Event) && !given(Key::Active))
        {
            return Ok(());
        }
        let mut reading = Reading::of(record, &mut self.clock).map_err(Rejection::Line)?;
        if !self.all_gpus && !self.is_listed(&reading.place) {
            self.tally.unlisted += 1;
            return Ok(());
        }
        let stated = reading.sms;
        reading.sms = match self.options.sms.or(stated) {
            None => match self.count(&reading.place) {
                Ok(sms) => Some(sms),
                // sm-active's record of a GPU that was down.
                Err(_) if reading.active.is_none() && reading.record.has(Key::Sms) => None,
                Err(error) => {
                    self.tally.uncounted += 1;
                    return Err(Rejection::Shared(error));
                }
            },
            sms => sms,
        };
        reading.tidy &= reading.sms == stated;
        if let Some(ratio) = reading.active.filter(|&ratio| ratio > 1.0) {
            once(&mut self.said.above_one, || {
                format!(
                    "{}: a ratio of {ratio:.3} is above 1, and is kept; DCGM reports such on MIG",
                    self.input.0
                )
            });
        }
        if reading.place.host.is_empty() && reading.place.uuid.is_empty() {
            self.note_nameless();
        }
        for sink in &mut self.sinks {
            sink.put(&reading)?;
        }
        match reading.active {
            Some(_) => self.tally.valued += 1,
            None => self.tally.missing += 1,
        }
        Ok(())
    }

    fn section(&mut self, place: String) {
        self.section = place;
    }

    fn pause(&mut self, lull: Lull<'_>) -> Result<()> {
        self.sinks
            .iter_mut()
            .rev()
            .try_for_each(|sink| sink.pause(lull))
    }
}
