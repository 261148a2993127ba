//! The command line.

use std::str::FromStr;
use std::time::Duration;

use gputools_core::cli::{Arg, Args, Common, Tool};
use gputools_core::units::{Ratio, parse_count, parse_duration};
use gputools_core::{Error, Result};

use crate::fields::FIELDS;

const TOOL: Tool = Tool {
    name: "sm-load",
    usage: "\
Usage: sm-load [OPTION]... GPU SMS DURATION
Keep exactly SMS of one GPU's SMs busy, to check a monitor against.
SMS is a number, a percentage or all. DURATION is 30, 10s, 5m or inf.

      --duty RATIO      work for this fraction of the time: 0.5 or 50%
      --stall           compute nothing, as a job that hangs, to try an alert
",
    example: "sm-load 0 33 10s",
    own_formats: &[],
    gpu_option: false,
};

/// The SMS operand.
#[derive(Clone, Copy)]
pub enum Sms {
    Count(u32),
    Share(Ratio),
}

impl FromStr for Sms {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("all") {
            Ok(Self::Share(Ratio::WHOLE))
        } else if text.ends_with('%') {
            text.parse().map(Self::Share)
        } else {
            let count = parse_count(text).map(Self::Count);
            count.map_err(|_| "not a number from 1 up, a percentage or all".into())
        }
    }
}

impl Sms {
    pub fn out_of(self, all: u32) -> Result<u32> {
        match self {
            Self::Share(share) => Ok(1.max((share.get() * f64::from(all)).round() as u32)),
            Self::Count(count) if count <= all => Ok(count),
            Self::Count(count) => Err(Error::usage(format!("SMS '{count}': it has only {all}"))),
        }
    }
}

pub struct Options {
    pub sms: Sms,
    pub duty: Ratio,
    pub stalls: bool,
    pub duration: Duration,
    pub common: Common,
}

impl Options {
    pub fn read() -> Result<Self> {
        let mut args = Args::new(&TOOL, FIELDS);
        let (mut operands, mut duty, mut stalls) = (Vec::new(), Ratio::WHOLE, false);
        while let Some(arg) = args.read()? {
            match arg {
                Arg::Option(option) if option == "--duty" => duty = args.value(str::parse)?,
                Arg::Option(option) if option == "--stall" => stalls = true,
                Arg::Option(_) => return Err(args.unknown_option()),
                Arg::Operand(operand) => operands.push(operand),
                Arg::Rest(rest) => operands.extend(rest),
            }
        }
        if stalls && duty != Ratio::WHOLE {
            return Err(args.misuse("a stall has no pauses, so --stall does not go with --duty"));
        }
        let [gpu, sms, duration] = args.exactly(["GPU", "SMS", "DURATION"], operands)?;
        let mut common = args.finish();
        common.gpus = Args::parse("GPU", &gpu, str::parse)?;
        Ok(Self {
            sms: Args::parse("SMS", &sms, str::parse)?,
            duration: Args::parse("DURATION", &duration, parse_duration)?,
            duty,
            stalls,
            common,
        })
    }
}
