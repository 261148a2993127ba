//! The command line.

use std::process::Command;
use std::time::Duration;

use gputools_core::Result;
use gputools_core::cli::{Arg, Args, Common, Tool};
use gputools_core::units::parse_duration;

use crate::amount::Amount;
use crate::fields::FIELDS;

const TOOL: Tool = Tool {
    name: "gpu-allocate",
    usage: "\
Usage: gpu-allocate [OPTION]... GPUS SIZE DURATION
       gpu-allocate [OPTION]... GPUS SIZE -- COMMAND...
Hold SIZE of memory on each of GPUS, for DURATION or while COMMAND runs.
SIZE is 512M, 2G, 50%, all, or all-24G to leave that much free.
DURATION is 30, 10s, 5m, 1h30m or inf.

      --wait TIME       try for this long, until the memory is free
",
    example: "gpu-allocate 0 512M 10s",
    own_formats: &[],
    gpu_option: false,
};

/// How long the memory is held.
pub enum Term {
    Time(Duration),
    Command(Command),
}

pub struct Options {
    pub amount: Amount,
    pub term: Term,
    pub wait: Duration,
    pub common: Common,
}

/// Unlike other times it may be 0, so that a script can pass a variable.
fn parse_wait(text: &str) -> Result<Duration, String> {
    match text.trim_end_matches('s').parse() {
        Ok(0.0) => Ok(Duration::ZERO),
        _ => parse_duration(text),
    }
}

impl Options {
    pub fn read() -> Result<Self> {
        let mut args = Args::new(&TOOL, FIELDS);
        let (mut operands, mut command, mut wait) = (Vec::new(), None, Duration::ZERO);
        while let Some(arg) = args.read()? {
            match arg {
                Arg::Option(option) if option == "--wait" => wait = args.value(parse_wait)?,
                Arg::Option(_) => return Err(args.unknown_option()),
                Arg::Operand(operand) => operands.push(operand),
                Arg::Rest(rest) => command = Some(rest),
            }
        }
        let (gpus, size, term) = match command {
            Some(words) => {
                let [gpus, size] = args.exactly(["GPUS", "SIZE"], operands)?;
                let command = gputools_run::command(&words);
                let command = command.ok_or_else(|| args.misuse("COMMAND is missing"))?;
                (gpus, size, Term::Command(command))
            }
            None => {
                let [gpus, size, duration] =
                    args.exactly(["GPUS", "SIZE", "DURATION"], operands)?;
                let duration = Args::parse("DURATION", &duration, parse_duration)?;
                (gpus, size, Term::Time(duration))
            }
        };
        let mut common = args.finish();
        common.gpus = Args::parse("GPUS", &gpus, str::parse)?;
        Ok(Self {
            amount: Args::parse("SIZE", &size, str::parse)?,
            term,
            wait,
            common,
        })
    }
}
