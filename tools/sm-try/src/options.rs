//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use gputools_core::Result;
use gputools_core::cli::{Args, Common, Tool, one_of};
use gputools_core::record::Field;
use gputools_core::units::{parse_count, parse_duration};
use gputools_gpu::activity::Address;
use gputools_run::Slowdown;
use regex_lite::Regex;

use crate::setup::Way;
use crate::stretch::LEAST_STRETCH;

const TOOL: Tool = Tool {
    name: "sm-try",
    usage: "\
Usage: sm-try [OPTION]... -- COMMAND...
Run COMMAND many times, several copies at once, to measure how many fit a GPU.
Copies that write checkpoints overwrite them: have them write in $SM_TRY_DIR.

      --share LIST      ways to try: timeslice,mps,mps-open (the default), mig
      --copies LIST     try these numbers of copies, and do not search
      --slowdown X      accept X times the run time (default 1.25)
      --rate REGEX      speed is the number that this captures in the output
      --latency REGEX   the same, where a lower number is better
      --time            the command does a fixed amount of work, so time it
      --for TIME        end the copies after so much time has been measured
      --numbers         name the GPU to the copies by number, not by UUID
      --output DIR      keep each copy's output in this folder
      --dcgm ADDRESS    the DCGM engine: HOST:PORT or a unix socket
",
    example: "sm-try -- python3 train.py --steps 200",
    own_formats: &[],
    gpu_option: true,
};

/// A larger number of copies is taken for a typing mistake.
const MOST_COPIES: u32 = 256;

/// How speed is measured.
pub enum Method {
    Counters,
    Time,
    Rate(Regex),
    Latency(Regex),
}

impl Method {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Counters => "counters",
            Self::Time => "time",
            Self::Rate(_) => "rate",
            Self::Latency(_) => "latency",
        }
    }

    pub fn regex(&self) -> Option<&Regex> {
        match self {
            Self::Rate(regex) | Self::Latency(regex) => Some(regex),
            Self::Counters | Self::Time => None,
        }
    }
}

pub struct Options {
    pub ways: Option<Vec<Way>>,
    /// The numbers of `--copies`, in ascending order.
    pub copies: Option<Vec<u32>>,
    pub slowdown: Slowdown,
    pub method: Method,
    /// `--for`
    pub length: Option<Duration>,
    pub by_number: bool,
    pub output: Option<PathBuf>,
    pub dcgm: Address,
    pub words: Vec<OsString>,
    pub common: Common,
}

fn parse_ways(text: &str) -> Result<Vec<Way>, String> {
    let (named, mut ways) = (Way::SHARED.map(|way| (way.name(), way)), Vec::new());
    for name in text.split(',') {
        let way = one_of(&named)(name.trim())?;
        if !ways.contains(&way) {
            ways.push(way);
        }
    }
    Ok(ways)
}

fn parse_copies(text: &str) -> Result<Vec<u32>, String> {
    let count = |text: &str| {
        parse_count(text.trim())
            .ok()
            .filter(|&count| count <= MOST_COPIES)
    };
    let counts: Option<Vec<u32>> = text.split(',').map(count).collect();
    let mut counts = counts.ok_or(format!(
        "not numbers from 1 to {MOST_COPIES} between commas"
    ))?;
    counts.sort_unstable();
    counts.dedup();
    Ok(counts)
}

fn parse_regex(text: &str) -> Result<Regex, String> {
    let regex = Regex::new(text).map_err(|error| error.to_string())?;
    let has_group = regex.captures_len() > 1;
    has_group
        .then_some(regex)
        .ok_or_else(|| "put the number in parentheses, as in '([0-9.]+)it/s'".into())
}

fn parse_length(text: &str) -> Result<Duration, String> {
    let length = Some(parse_duration(text)?).filter(|&length| length >= LEAST_STRETCH);
    length.ok_or_else(|| "the least that can be measured is 2s".into())
}

impl Options {
    pub fn read<G>(fields: &[Field<G>]) -> Result<Self> {
        let (mut args, mut words) = (Args::new(&TOOL, fields), Vec::new());
        let (mut ways, mut copies, mut length, mut output) = (None, None, None, None);
        let (mut slowdown, mut dcgm) = Default::default();
        let (mut methods, mut by_number) = (Vec::new(), false);
        while let Some(option) = args.read_before(&mut words)? {
            match option.as_str() {
                "--share" => ways = Some(args.value(parse_ways)?),
                "--copies" => copies = Some(args.value(parse_copies)?),
                "--slowdown" => slowdown = args.value(str::parse)?,
                "--rate" => methods.push(Method::Rate(args.value(parse_regex)?)),
                "--latency" => methods.push(Method::Latency(args.value(parse_regex)?)),
                "--time" => methods.push(Method::Time),
                "--for" => length = Some(args.value(parse_length)?),
                "--numbers" => by_number = true,
                "--output" => output = Some(args.raw_value()?.into()),
                "--dcgm" => dcgm = args.value(str::parse)?,
                _ => return Err(args.unknown_option()),
            }
        }
        let method = methods.pop().unwrap_or(Method::Counters);
        let misuse = match method {
            _ if words.is_empty() => Some("COMMAND is missing"),
            _ if !methods.is_empty() => Some("give only one of --rate, --latency and --time"),
            Method::Time if length.is_some() => {
                Some("--time needs the whole run, and so does not go with --for")
            }
            _ => None,
        };
        if let Some(why) = misuse {
            return Err(args.misuse(why));
        }
        Ok(Self {
            ways,
            copies,
            slowdown,
            method,
            length,
            by_number,
            output,
            dcgm,
            words,
            common: args.finish(),
        })
    }
}
