//! The logs that a command line names, and the options with which any tool reads them.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use gputools_core::card::GpuList;
use gputools_core::cli::{Arg, Args};
use gputools_core::{Error, Key, Keys, Result, Status, os};

use super::parallel::ReadAhead;
use crate::cells::Names;
use crate::input::Input;
use crate::parser::{Counting, Counts, LocalCount, Parser, Tally};
use crate::problems::{Problem, Problems};
use crate::record::parse_sms;
use crate::sink::Split;

#[derive(Default)]
pub struct Logs {
    files: Vec<OsString>,
    sms: Option<u32>,
    counts: Option<OsString>,
    /// Whether the tool has no use for SM counts, and so no options for them.
    needs_no_counts: bool,
    names: Names,
    /// Files that the tool writes.
    outputs: Vec<Metadata>,
}

impl Logs {
    /// For a tool that has no use for SM counts. Each reading is taken to be of one SM, and no driver is asked.
    pub fn without_counts() -> Self {
        Self {
            needs_no_counts: true,
            ..Self::default()
        }
    }

    /// The next option that is the tool's own. It takes the files, `--sms`, `--counts` and `--map`.
    pub fn read_option(&mut self, args: &mut Args) -> Result<Option<String>> {
        while let Some(arg) = args.read()? {
            match arg {
                Arg::Operand(file) => self.files.push(file),
                Arg::Rest(rest) => self.files.extend(rest),
                Arg::Option(option) => match option.as_str() {
                    "--sms" | "--counts" if self.needs_no_counts => return Ok(Some(option)),
                    "--sms" => self.sms = Some(args.value(|text| Ok(parse_sms(text)?))?),
                    "--counts" => self.counts = Some(args.raw_value()?),
                    "--map" => self.names = args.value(|text| self.names.clone().with(text))?,
                    _ => return Ok(Some(option)),
                },
            }
        }
        if self.sms.is_some() && self.counts.is_some() {
            return Err(Error::usage("--sms does not go with --counts"));
        }
        Ok(None)
    }

    /// Lets logs that have only utilization be read.
    pub fn accept_utilization(&mut self) {
        self.names.accepts_utilization = true;
    }

    /// Whether any file is named, if only `-`.
    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Refuses this file as an input, as it does standard output: replacing it would lose it.
    pub fn protect(&mut self, output: &Path) {
        self.outputs.extend(output.metadata());
    }

    /// Gives `sink` the readings of `gpus`, each with its SM count and those of `figures` that it has.
    /// `local` knows this machine's counts. Large files and many files are read on all cores.
    pub fn read(
        &self,
        gpus: &GpuList,
        figures: Keys,
        local: LocalCount<'_>,
        sink: &mut impl Split,
    ) -> Result<Tally> {
        if !gpus.suits_records() {
            return Err(Error::usage(
                "--gpu: a log names GPUs by number or UUID only",
            ));
        }
        let counting = Counting {
            saved: self.counts.as_deref().map(read_counts).transpose()?,
            given: self.sms.or(self.needs_no_counts.then_some(1)),
            accepts_utilization: self.names.accepts_utilization,
            gpus,
            local,
        };
        os::catch_signals()?;
        let stdout = io::stdout().as_fd().try_clone_to_owned();
        let stdout = stdout.and_then(|fd| File::from(fd).metadata());
        let outputs = Vec::from_iter(self.outputs.iter().cloned().chain(stdout));
        let is_output = |input: &Input| outputs.iter().any(|output| input.is(output));
        let mut names = self.names.clone();
        names.figures = figures.without(Keys::of(&[Key::Active])) & Keys::FIGURES;
        if figures.has(Key::Busy) {
            names.figures = names.figures | Keys::BUSY | Keys::VIDEO;
        }
        let mut parser = Parser::new(Key::Active, names.into(), Some(&counting));

        let stdin = (!self.has_files()).then_some(OsStr::new("-"));
        let paths = Vec::from_iter(self.files.iter().map(OsString::as_os_str).chain(stdin));
        let (mut rest, mut files) = (&paths[..], ReadAhead::new());
        while !os::signalled() {
            let count = files.files(rest, &is_output, &mut parser, sink)?;
            let Some([path, later @ ..]) = rest.get(count..).filter(|_| !os::signalled()) else {
                break;
            };
            match Input::open(path) {
                Ok(input) if is_output(&input) => {
                    return Err(Error::usage("the input is also the output").about(path.display()));
                }
                Ok(input) => {
                    let mut ranges = ReadAhead::new();
                    parser.read(&input, sink, |parser, lines, sink| {
                        ranges.ranges(&input, lines, parser, sink)
                    })?;
                }
                Err(error) => parser.found.problems.add(Problem::Refused(error)),
            }
            rest = later;
        }
        parser.finish(sink)
    }
}

/// Any fault in the file is an error, as a wrong count would spoil every figure.
fn read_counts(path: &OsStr) -> Result<Counts> {
    let (input, mut counts) = (Input::open(path)?, Counts::default());
    let mut parser = Parser::new(Key::Sms, Default::default(), None);
    parser.found.problems = Problems::keeping();
    parser.read(&input, &mut counts, |_, _, _| Ok(()))?;
    let mut faults = parser.found.problems.kept.unwrap_or_default();
    faults.retain(|problem| !matches!(problem, Problem::Warning(_)));
    if !faults.is_empty() {
        let mut problems = Problems::default();
        faults.into_iter().for_each(|fault| problems.add(fault));
        return Err(Error::quiet(Status::Failed));
    }
    let why = "no SM count in it; save sm-count -o +host,uuid";
    (!counts.is_empty())
        .then_some(counts)
        .ok_or_else(|| Error::failed(why).about(input.name()))
}
