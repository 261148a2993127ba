//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use gputools_core::cli::{Arg, Args, Common, Tool};
use gputools_core::units::{FOREVER, parse_duration};
use gputools_core::{Error, Result};
use gputools_log::{Names, parse_sms};

use crate::fields;

const TOOL: Tool = Tool {
    name: "sm-effective",
    usage: "\
Usage: sm-effective [OPTION]... [FILE]...
Turn SM activity into busy SMs: add effective, which is active x sms.
It reads sm-active, dcgmi dmon, nvidia-smi dmon, dcgm-exporter and bare ratios.

      --sms N           every GPU has N SMs
      --counts FILE     take SM counts from saved sm-count output
      --map KEY=COLUMN  read this column as active, gpu, host, time or the like
      --summary         print the mean, percentiles and maximum of each GPU
      --every PERIOD    print them for each period of UTC time, such as 1h
      --chart           draw a bar for each reading or period
      --textfile PATH   keep the latest readings there, for node_exporter
",
    example: "sm-active | sm-effective",
    own_formats: &["prometheus"],
    gpu_option: true,
};

#[derive(Clone, Copy)]
pub enum Mode {
    Filter,
    Summary { every: Option<Duration> },
    Prometheus,
}

pub struct Options {
    pub sms: Option<u32>,
    pub counts: Option<OsString>,
    pub names: Names,
    pub mode: Mode,
    pub chart: bool,
    pub textfile: Option<PathBuf>,
    pub files: Vec<OsString>,
    pub common: Common,
}

fn parse_period(text: &str) -> Result<Duration, String> {
    let whole =
        |period: &Duration| *period != FOREVER && period.subsec_nanos().is_multiple_of(1_000_000);
    let period = Some(parse_duration(text)?).filter(whole);
    period.ok_or_else(|| "not a whole number of milliseconds".into())
}

impl Options {
    pub fn read() -> Result<Self> {
        let mut args = Args::new(&TOOL, fields::READING).also_listing(fields::SUMMARY);
        let mut names = Names::default();
        let (mut sms, mut counts, mut every, mut textfile) = (None, None, None, None);
        let (mut summary, mut chart, mut files) = (false, false, Vec::new());
        while let Some(arg) = args.read()? {
            match arg {
                Arg::Operand(file) => files.push(file),
                Arg::Rest(rest) => files.extend(rest),
                Arg::Option(option) => match option.as_str() {
                    "--sms" => sms = Some(args.value(|text| Ok(parse_sms(text)?))?),
                    "--counts" => counts = Some(args.raw_value()?),
                    "--map" => names = args.value(|text| names.clone().with(text))?,
                    "--summary" => summary = true,
                    "--every" => every = Some(args.value(parse_period)?),
                    "--chart" => chart = true,
                    "--textfile" => textfile = Some(args.raw_value()?.into()),
                    _ => return Err(args.unknown_option()),
                },
            }
        }
        let common = args.finish();
        let prometheus = common.own_format.is_some();
        let clashes = [
            (
                sms.is_some() && counts.is_some(),
                "--sms does not go with --counts",
            ),
            (
                summary && every.is_some(),
                "--summary does not go with --every",
            ),
            (
                prometheus && (summary || every.is_some()),
                "-f prometheus has the latest readings, not a summary",
            ),
            (
                !common.gpus.suits_records(),
                "--gpu: a log names GPUs by number or UUID only",
            ),
        ];
        if let Some((_, why)) = clashes.into_iter().find(|&(clash, _)| clash) {
            return Err(Error::usage(why));
        }
        if chart || prometheus {
            common.refuse_layout_with(if chart { "--chart" } else { "-f prometheus" })?;
        }
        if files.is_empty() {
            files.push("-".into());
        }
        let mode = match summary || every.is_some() {
            true => Mode::Summary { every },
            false if prometheus => Mode::Prometheus,
            false => Mode::Filter,
        };
        Ok(Self {
            sms,
            counts,
            names,
            mode,
            chart,
            textfile,
            files,
            common,
        })
    }
}
