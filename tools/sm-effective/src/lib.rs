//! sm-effective: active × SMs.
//!
//! [`input`] lines → a [`layout`]'s records → readings, counted in [`flow`] → a [`sink`].

mod clock;
mod complaints;
mod counts;
mod flow;
mod input;
mod layout;
mod number;
mod options;
mod reading;
mod record;
mod sink;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use gputools_core::{Error, Result, Status, os};

use complaints::Complaints;
use flow::{Flow, Tally};
use input::Input;
use options::Options;

pub fn run() -> Result<()> {
    let options = Options::read()?;
    let mut flow = Flow::new(&options)?;
    os::catch_signals()?;
    let (mut complaints, mut hint) = (Complaints::default(), None);
    for path in options.files.iter().take_while(|_| !os::signalled()) {
        let mut input = match Input::open(path) {
            Ok(input) => input,
            Err(error) => {
                os::report(&error);
                continue;
            }
        };
        refuse_as_output(&input, path, &options)?;
        flow.begin(&input);
        hint = layout::read(&mut input, &mut flow, &mut complaints)?.or(hint);
    }
    complaints.finish();
    flow.finish()?;
    judge(&flow.tally, hint, &options)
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
