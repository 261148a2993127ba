//! The logs that a command line names, and the options with which any tool reads them.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use gputools_core::card::GpuList;
use gputools_core::cli::{Arg, Args};
use gputools_core::{Error, Result, os};

use super::counted::{Counted, Counting, LocalCount, Tally};
use super::counts::Counts;
use super::reader::Reader;
use super::rounds::Rounds;
use crate::input::Input;
use crate::reading::{Problem, Sink, Split, parse_sms};
use crate::record::Names;

#[derive(Default)]
pub struct Logs {
    files: Vec<OsString>,
    sms: Option<u32>,
    counts: Option<OsString>,
    names: Names,
    /// Files that the tool writes.
    outputs: Vec<Metadata>,
}

impl Logs {
    /// The next option that is the tool's own. It takes the files, `--sms`, `--counts` and `--map`.
    pub fn read_option(&mut self, args: &mut Args) -> Result<Option<String>> {
        while let Some(arg) = args.read()? {
            match arg {
                Arg::Operand(file) => self.files.push(file),
                Arg::Rest(rest) => self.files.extend(rest),
                Arg::Option(option) => match option.as_str() {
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

    /// Lets logs that have only utilization be read, and joins the series of each GPU and time into one reading.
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

    /// Gives `sink` the readings of `gpus`, each with its SM count. `local` knows this machine's.
    pub fn read<S: Sink>(
        &self,
        gpus: &GpuList,
        local: LocalCount<'_>,
        sink: &mut S,
    ) -> Result<Tally> {
        let (mut run, mut sink) = self.start(gpus, local, sink)?;
        for path in self.paths().into_iter().take_while(|_| !os::signalled()) {
            if let Some(input) = run.open(path, &mut sink)? {
                run.reader.read(&input, &mut sink)?;
            }
        }
        run.finish(sink)
    }

    /// Gives the result of [`read`](Self::read), and uses all cores for large files and for many files.
    pub fn read_in_parts<S: Split>(
        &self,
        gpus: &GpuList,
        local: LocalCount<'_>,
        sink: &mut S,
    ) -> Result<Tally> {
        let (mut run, mut sink) = self.start(gpus, local, sink)?;
        let (paths, mut outcomes) = (self.paths(), Vec::new().into_iter());
        let mut rounds = (paths.len() > 1).then(Rounds::new).flatten();
        for (index, path) in paths.iter().enumerate().take_while(|_| !os::signalled()) {
            if let Some(rounds) = rounds.as_mut().filter(|_| outcomes.len() == 0) {
                sink.begin_round();
                let open =
                    |path: &OsStr| Input::open(path).ok().filter(|input| !run.is_output(input));
                outcomes = rounds
                    .read(
                        paths.get(index..).unwrap_or_default(),
                        open,
                        &run.reader,
                        &sink,
                    )
                    .into_iter();
            }
            let is_read = outcomes.next().map_or(Ok(false), |outcome| {
                outcome.join(&mut run.reader, &mut sink)
            })?;
            if !is_read && let Some(input) = run.open(path, &mut sink)? {
                run.reader.read_in_parts(&input, &mut sink)?;
            }
        }
        run.finish(sink)
    }

    fn paths(&self) -> Vec<&OsStr> {
        let stdin = (!self.has_files()).then_some(OsStr::new("-"));
        self.files
            .iter()
            .map(OsString::as_os_str)
            .chain(stdin)
            .collect()
    }

    fn start<'a, S: Sink>(
        &self,
        gpus: &'a GpuList,
        local: LocalCount<'a>,
        sink: &'a mut S,
    ) -> Result<(Run, Counted<'a, S>)> {
        if !gpus.suits_records() {
            return Err(Error::usage(
                "--gpu: a log names GPUs by number or UUID only",
            ));
        }
        let load = |path| Counts::read(path, |problem| sink.problem(problem));
        let counting = Counting {
            saved: self.counts.as_deref().map(load).transpose()?,
            given: self.sms,
            accepts_utilization: self.names.accepts_utilization,
            gpus,
            local,
        };
        os::catch_signals()?;
        let stdout = io::stdout().as_fd().try_clone_to_owned();
        let stdout = stdout.and_then(|fd| File::from(fd).metadata());
        let run = Run {
            reader: Reader::new(self.names.clone()),
            outputs: self.outputs.iter().cloned().chain(stdout).collect(),
        };
        Ok((run, Counted::new(counting, sink)))
    }
}

/// One pass over the files.
struct Run {
    reader: Reader,
    outputs: Vec<Metadata>,
}

impl Run {
    fn finish<S: Sink>(mut self, mut sink: Counted<'_, S>) -> Result<Tally> {
        self.reader.finish(&mut sink)?;
        Ok(sink.finish(self.reader.hint()))
    }

    fn is_output(&self, input: &Input) -> bool {
        self.outputs.iter().any(|output| input.is(output))
    }

    /// `None` if the file cannot be opened, which the sink is told.
    fn open<S: Sink>(&self, path: &OsStr, sink: &mut Counted<'_, S>) -> Result<Option<Input>> {
        match Input::open(path) {
            Ok(input) if self.is_output(&input) => {
                Err(Error::usage("the input is also the output").about(path.display()))
            }
            Ok(input) => {
                sink.begin(&input);
                Ok(Some(input))
            }
            Err(error) => {
                sink.problem(Problem::Refused(error));
                Ok(None)
            }
        }
    }
}
