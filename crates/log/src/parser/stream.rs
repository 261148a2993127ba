//! Reads one input to its end.

use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;

use gputools_core::{Error, Result, Status};

use super::document;
use super::state::Parser;
use crate::input::{Input, Lines, SIGNALLED, Stop};
use crate::layout::json;
use crate::problems::Problem;
use crate::sink::{Sink, Trouble};

impl Parser<'_> {
    /// Trouble with the input becomes a message. An error is the sink's, or a closed standard output.
    /// Whenever the text is the file's own bytes, `leap` may read ahead by other means.
    pub fn read<'i, S: Sink>(
        &mut self,
        input: &'i Input,
        sink: &mut S,
        leap: impl FnMut(&mut Self, &mut Lines<'i>, &mut S) -> Result<()>,
    ) -> Result<()> {
        self.resume(self.state.for_input(input.name(), input.is_regular()));
        self.input = input.name().into();
        match self.pump(input, sink, leap) {
            Err(Trouble::Sink(error)) => return Err(error),
            Err(Trouble::Input(error)) if error.kind() == ErrorKind::BrokenPipe => {
                return Err(Error::quiet(Status::Done));
            }
            // What is left is part of a line, and could pass for another number.
            Err(Trouble::Input(error)) if error.kind() != SIGNALLED => {
                self.found
                    .problems
                    .add(Problem::Refused(Error::io(input.name(), &error)));
            }
            _ => {}
        }
        self.end_input(sink)
    }

    fn pump<'i, S: Sink>(
        &mut self,
        input: &'i Input,
        sink: &mut S,
        mut leap: impl FnMut(&mut Self, &mut Lines<'i>, &mut S) -> Result<()>,
    ) -> Result<(), Trouble> {
        input.pause().map_or(Ok(()), |pause| sink.pause(pause))?;
        let (stream, is_raw) = input.text()?;
        let mut lines = Lines::new(stream);
        lines.fill()?;
        loop {
            match lines.each(|line| self.line(line, sink))? {
                Stop::Empty if lines.ended => return Ok(()),
                Stop::Empty => {
                    if is_raw {
                        leap(self, &mut lines, sink)?;
                    }
                    input
                        .pause()
                        .map_or(Ok(()), |pause| self.pause(pause, sink))?;
                    lines.fill()?;
                }
                stop => {
                    let start = lines.pending().get(..1000).unwrap_or(lines.pending());
                    let start = String::from_utf8_lossy(start);
                    let line = start.split(['\n', '\r']).next().unwrap_or_default();
                    if let Some(prefix) = json::document_prefix(line).map(String::from) {
                        document::read(&mut lines, &prefix, self, sink)?;
                        continue;
                    }
                    let why = match stop {
                        Stop::TooLong => "a line of more than 1 MiB",
                        _ => "not a JSON document",
                    };
                    self.bad(lines.count.lines + 1, why.into());
                    // Such as /dev/zero, whose line never ends.
                    if input.metadata.file_type().is_char_device() && stop == Stop::TooLong {
                        return Ok(());
                    }
                    lines.skip_line();
                }
            }
        }
    }
}
