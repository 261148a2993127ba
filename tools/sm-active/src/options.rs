//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use gputools_core::activity::{LEAST_INTERVAL, Plan};
use gputools_core::cli::{Args, Common, Tool, one_of};
use gputools_core::os::Process;
use gputools_core::record::Field;
use gputools_core::units::{FOREVER, parse_count, parse_duration};
use gputools_core::{Error, Result};

use crate::fields::{self, FIELDS, Get, SOURCES};

const TOOL: Tool = Tool {
    name: "sm-active",
    usage: "\
Usage: sm-active [OPTION]...
Print what share of the SMs' time had work: once, over 1 s, by default.

  -d, --interval TIME   print a round every TIME, 100ms or more, until stopped
  -c, --count N         stop after N rounds
  -t, --total TIME      stop after TIME
      --pid PID         stop when this process ends
      --log FILE        append to FILE, and follow it when it is rotated
      --source SOURCE   auto|gpm|dcgm
      --dcgm ADDRESS    the DCGM engine: HOST:PORT or a unix socket
",
    example: "sm-active -d 5s | sm-effective",
    own_formats: &[],
    gpu_option: true,
};

pub struct Options {
    pub interval: Duration,
    pub count: Option<u32>,
    pub total: Duration,
    pub process: Option<Process>,
    pub log: Option<PathBuf>,
    pub plan: Plan,
    pub fields: Vec<&'static Field<Get>>,
    pub common: Common,
}

fn parse_window(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|&span| span >= LEAST_INTERVAL)
        .ok_or_else(|| "the least is 100ms; the GPU's counters read 0 over a shorter time".into())
}

impl Options {
    pub fn read() -> Result<Self> {
        let mut args = Args::new(&TOOL, FIELDS);
        let (mut interval, mut count, mut total, mut pid) = (None, None, None, None);
        let (mut source, mut dcgm, mut log) = (None, Default::default(), None);
        while let Some(option) = args.read_option()? {
            match option.as_str() {
                "-d" | "--interval" => interval = Some(args.value(parse_window)?),
                "-c" | "--count" => count = Some(args.value(parse_count)?),
                "-t" | "--total" => total = Some(args.value(parse_window)?),
                "--pid" => pid = Some(args.value(parse_count)?),
                "--log" => log = Some(args.raw_value()?.into()),
                "--source" => source = args.value(one_of(&SOURCES))?,
                "--dcgm" => dcgm = args.value(str::parse)?,
                _ => return Err(args.unknown_option()),
            }
        }
        let common = args.finish();
        let fields = common.fields(FIELDS, &[])?;
        let find = |pid| {
            Process::find(pid).ok_or_else(|| Error::failed(format!("--pid {pid}: no such process")))
        };
        let once = interval.is_none() && total.is_none() && pid.is_none();
        Ok(Self {
            interval: interval.unwrap_or(Duration::from_secs(1)),
            count: count.or(once.then_some(1)),
            total: total.unwrap_or(FOREVER),
            process: pid.map(find).transpose()?,
            log,
            plan: Plan {
                source,
                dcgm,
                extras: fields::extras(&fields),
                timeout: common.timeout,
            },
            fields,
            common,
        })
    }
}
