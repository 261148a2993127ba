//! gpu-allocate: holds GPU memory for a time, or while a command runs.

mod amount;
mod countdown;
mod fields;
mod hold;
mod options;
mod request;

use std::io::{self, IsTerminal};

use gputools_core::Result;
use gputools_core::os::{self, Wake};
use gputools_core::record::{Field, Output, Writer, record};
use gputools_core::units::Time;
use gputools_gpu::{self as gpu, Faults, Needs};
use gputools_run as run;

use fields::{EventRecord, FIELDS, Get};
use hold::Hold;
use options::{Options, Term};
use request::Holding;

pub fn run() -> Result<()> {
    let Options {
        amount,
        term,
        wait,
        common,
    } = Options::read()?;
    // Standard output belongs to the command, if there is one.
    let output = match term {
        Term::Time(_) => Some(Output::stdout()?),
        Term::Command(_) if io::stderr().is_terminal() => Some(Output::stderr()?),
        Term::Command(_) => None,
    };
    let mut log = Log {
        fields: common.fields(FIELDS, &[])?,
        writer: output.map(|output| common.writer(output)),
    };
    let mut faults = Faults::default();
    let gpus = gpu::select(&common.gpus, Needs::default(), common.timeout, &mut faults)?;
    faults.refuse()?;
    gpu::confine(&gpus)?;
    let hold = Hold::take(&gpus, amount, wait, common.timeout)?;
    match term {
        Term::Time(duration) => {
            os::catch_signals()?;
            let until = Time::now().and_then(|now| now.after(duration));
            log.print(&hold.holdings, until, None)?;
            let was_signalled = countdown::wait(duration)? == Wake::Signal;
            log.release(hold, if was_signalled { "signal" } else { "time" })
        }
        Term::Command(command) => {
            log.print(&hold.holdings, None, None)?;
            let status = run::run_command(command, run::Group::Ours);
            // The command's status counts, even if the terminal has gone.
            drop(os::catch_signals().and_then(|()| log.release(hold, "command")));
            os::exit_like(status)
        }
    }
}

struct Log {
    fields: Vec<&'static Field<Get>>,
    writer: Option<Writer>,
}

impl Log {
    fn print(
        &mut self,
        holdings: &[Holding],
        until: Option<Time>,
        reason: Option<&'static str>,
    ) -> Result<()> {
        let Some(writer) = &mut self.writer else {
            return Ok(());
        };
        for holding in holdings.iter().cloned() {
            let row = EventRecord {
                holding,
                until,
                reason,
            };
            writer.write(&record(&self.fields, &row))?;
        }
        writer.flush()
    }

    fn release(&mut self, hold: Hold, reason: &'static str) -> Result<()> {
        let (holdings, mut faults) = (hold.holdings.clone(), Faults::default());
        hold.release(&mut faults);
        faults.refuse()?;
        self.print(&holdings, None, Some(reason))
    }
}
