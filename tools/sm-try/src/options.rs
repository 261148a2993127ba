//! The command line.

use std::collections::BTreeSet;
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
Measure how many copies of COMMAND fit a GPU, or how it fares beside a job.
Your files stay as they are; uploads, srun and docker run are not guarded.

      --share LIST      ways to try: timeslice,mps,mps-open (the default), mig
      --copies LIST     try these numbers of copies, and do not search
      --slowdown X      accept X times the run time (default 1.25)
      --target N        accept a --latency of up to N, or a --rate of at least N
      --rate REGEX      speed is the number that this captures in the output
      --latency REGEX   the same, where a lower number is better
      --time            the command does a fixed amount of work, so time it
      --beside LINE     run this shell line beside COMMAND, in place of copies
      --beside-rate REGEX     as --rate, for that neighbour
      --beside-latency REGEX  as --latency, for that neighbour
      --beside-cap LIST       try these percentages of the SMs for it, under mps
      --writable PATH   let the commands really write here; / ends the guard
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
    /// A neighbour's speed need not be known.
    Unmeasured,
}

impl Method {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Counters => "counters",
            Self::Time => "time",
            Self::Rate(_) => "rate",
            Self::Latency(_) => "latency",
            Self::Unmeasured => "none",
        }
    }

    pub fn regex(&self) -> Option<&Regex> {
        match self {
            Self::Rate(regex) | Self::Latency(regex) => Some(regex),
            _ => None,
        }
    }
}

/// A command, and how its speed is measured.
pub struct Job {
    pub words: Vec<OsString>,
    pub method: Method,
    /// Whether it is the line of `--beside`.
    pub is_neighbour: bool,
}

impl Job {
    pub fn noun(&self) -> &'static str {
        if self.is_neighbour {
            "the neighbour"
        } else {
            "the command"
        }
    }

    /// The option that has chosen its method.
    pub fn option(&self) -> String {
        format!(
            "--{}{}",
            if self.is_neighbour { "beside-" } else { "" },
            self.method.name()
        )
    }
}

/// When a trial fits.
#[derive(Clone, Copy)]
pub enum Goal {
    Slowdown(Slowdown),
    /// The greatest latency, or the least rate.
    Target(f64),
}

pub struct Options {
    pub job: Job,
    pub neighbour: Option<Job>,
    pub ways: Option<Vec<Way>>,
    /// The numbers of `--copies`, in ascending order.
    pub copies: Option<Vec<u32>>,
    /// The percentages of `--beside-cap`, in descending order.
    pub caps: Option<Vec<u32>>,
    pub goal: Goal,
    /// `--for`
    pub length: Option<Duration>,
    pub by_number: bool,
    pub output: Option<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub dcgm: Address,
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

/// Whole numbers from 1 to `most`, in ascending order.
fn parse_counts(text: &str, most: u32) -> Result<Vec<u32>, String> {
    let count = |text: &str| parse_count(text.trim()).ok().filter(|&count| count <= most);
    let counts: Option<BTreeSet<u32>> = text.split(',').map(count).collect();
    counts
        .map(Vec::from_iter)
        .ok_or(format!("not whole numbers from 1 to {most} between commas"))
}

fn parse_caps(text: &str) -> Result<Vec<u32>, String> {
    Ok(parse_counts(&text.replace('%', ""), 100)?
        .into_iter()
        .rev()
        .collect())
}

fn parse_target(text: &str) -> Result<Goal, String> {
    let target = text
        .parse()
        .ok()
        .filter(|target: &f64| target.is_normal() && *target > 0.0);
    target
        .map(Goal::Target)
        .ok_or_else(|| "not a number above 0; give it in the unit that the command prints".into())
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
        let (mut args, mut words, mut writable) =
            (Args::new(&TOOL, fields), Vec::new(), Vec::new());
        let (mut ways, mut copies, mut caps, mut length, mut output) =
            (None, None, None, None, None);
        let (mut slowdown, mut target, mut dcgm, mut by_number) =
            (None, None, Address::default(), false);
        let (mut methods, mut neighbours, mut neighbours_methods) =
            (Vec::new(), Vec::new(), Vec::new());
        while let Some(option) = args.read_before(&mut words)? {
            match option.as_str() {
                "--share" => ways = Some(args.value(parse_ways)?),
                "--copies" => copies = Some(args.value(|text| parse_counts(text, MOST_COPIES))?),
                "--slowdown" => slowdown = Some(args.value(str::parse)?),
                "--target" => target = Some(args.value(parse_target)?),
                "--rate" => methods.push(Method::Rate(args.value(parse_regex)?)),
                "--latency" => methods.push(Method::Latency(args.value(parse_regex)?)),
                "--time" => methods.push(Method::Time),
                "--beside" => neighbours.push(args.raw_value()?),
                "--beside-rate" => neighbours_methods.push(Method::Rate(args.value(parse_regex)?)),
                "--beside-latency" => {
                    neighbours_methods.push(Method::Latency(args.value(parse_regex)?))
                }
                "--beside-cap" => caps = Some(args.value(parse_caps)?),
                "--writable" => writable.push(args.raw_value()?.into()),
                "--for" => length = Some(args.value(parse_length)?),
                "--numbers" => by_number = true,
                "--output" => output = Some(args.raw_value()?.into()),
                "--dcgm" => dcgm = args.value(str::parse)?,
                _ => return Err(args.unknown_option()),
            }
        }
        let (method, is_beside) = (
            methods.pop().unwrap_or(Method::Counters),
            !neighbours.is_empty(),
        );
        let names = |way| ways.as_ref().map(|ways| ways.contains(&way));
        #[rustfmt::skip]
        let misuses = [
            (words.is_empty(), "COMMAND is missing"),
            (!methods.is_empty(), "give only one of --rate, --latency and --time"),
            (matches!(method, Method::Time) && length.is_some(), "--time needs the whole run, and so does not go with --for"),
            (target.is_some() && slowdown.is_some(), "give only one of --slowdown and --target"),
            (target.is_some() && method.regex().is_none(), "--target needs --rate or --latency"),
            (neighbours.len() > 1, "give --beside only once"),
            (neighbours_methods.len() > 1, "give only one of --beside-rate and --beside-latency"),
            (!is_beside && (caps.is_some() || !neighbours_methods.is_empty()), "--beside-rate, --beside-latency and --beside-cap need --beside"),
            (is_beside && matches!(method, Method::Counters), "the counters cannot tell whose work is whose, so --beside needs --rate, --latency or --time"),
            (is_beside && copies.is_some(), "--copies does not go with --beside"),
            (is_beside && names(Way::Mig) == Some(true), "--share mig does not go with --beside; try each job on its slice with sm-limit"),
            (caps.is_some() && names(Way::Mps) == Some(false), "--beside-cap needs mps in --share"),
        ];
        if let Some((_, why)) = misuses.iter().find(|(holds, _)| *holds) {
            return Err(args.misuse(why));
        }
        Ok(Self {
            job: Job {
                words,
                method,
                is_neighbour: false,
            },
            neighbour: neighbours.pop().map(|line| Job {
                words: vec!["sh".into(), "-c".into(), line],
                method: neighbours_methods.pop().unwrap_or(Method::Unmeasured),
                is_neighbour: true,
            }),
            goal: target.unwrap_or(Goal::Slowdown(slowdown.unwrap_or_default())),
            ways,
            copies,
            caps,
            length,
            by_number,
            output,
            writable,
            dcgm,
            common: args.finish(),
        })
    }
}
