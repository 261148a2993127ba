//! sm-effective: active × SMs.
//!
//! A log's readings get their SM counts in [`flow`], and go to a [`sink`].

mod fields;
mod flow;
mod options;
mod sink;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use gputools_core::{Error, Result, Status, os};
use gputools_log::{Input, Reader};

use flow::{Flow, Tally};
use options::Options;

pub fn run() -> Result<()> {
    let options = Options::read()?;
    let mut flow = Flow::new(&options)?;
    os::catch_signals()?;
    let mut reader = Reader::new(options.names.clone());
    for path in options.files.iter().take_while(|_| !os::signalled()) {
        let input = match Input::open(path) {
            Ok(input) => input,
            Err(error) => {
                os::report(&error);
                continue;
            }
        };
        refuse_as_output(&input, path, &options)?;
        flow.begin(&input);
        reader.read_in_parts(&input, &mut flow)?;
    }
    flow.finish()?;
    judge(&flow.tally, reader.hint(), &options)
}

/// Reading what it appends would fill the disk, and replacing it would lose it.
fn refuse_as_output(input: &Input, path: &OsStr, options: &Options) -> Result<()> {
    let stdout = io::stdout().as_fd().try_clone_to_owned();
    let stdout = stdout.and_then(|fd| File::from(fd).metadata());
    let textfile = options.textfile.iter().flat_map(|path| path.metadata());
    match textfile.chain(stdout).any(|output| input.is(&output)) {
        true => Err(Error::usage(format!(
            "{}: the input is also the output",
            path.display()
        ))),
        false => Ok(()),
    }
}

/// Input with no reading at all is a failure, which is explained once.
fn judge(tally: &Tally, hint: Option<&str>, options: &Options) -> Result<()> {
    let why = match tally {
        Tally { valued: 1.., .. } => return Ok(()),
        Tally {
            uncounted: 1..,
            missing: 0,
            ..
        } => return Err(Error::quiet(Status::Unavailable)),
        _ if os::has_reported() || os::signalled() => return Ok(()),
        Tally { missing: 1.., .. } => "every one is NA".into(),
        Tally { unlisted: 1.., .. } => format!("none has a gpu or uuid of {}", options.common.gpus),
        _ => hint
            .unwrap_or("see sm-effective(1) for what it reads")
            .into(),
    };
    Err(Error::failed(format!("no reading in the input: {why}")))
}
