//! The command line.

use std::path::PathBuf;

use gputools_core::cli::{Args, Common, Tool};
use gputools_core::units::Period;
use gputools_core::{Error, Result};
use gputools_log::Logs;

use crate::fields;

const TOOL: Tool = Tool {
    name: "sm-effective",
    usage: "\
Usage: sm-effective [OPTION]... [FILE]...
Turn SM activity into busy SMs: add effective, which is active x sms.
It reads sm-active, dcgmi, nvidia-smi dmon, dcgm-exporter, Prometheus' JSON,
other scripts' CSV or JSON, and bare ratios.

      --sms N           every GPU has N SMs
      --counts FILE     take SM counts from saved sm-count output
      --map KEY=COLUMN  read this column as active, gpu, host, time or the like
      --summary         print the mean, percentiles and maximum of each GPU
      --every PERIOD    print them for each period, such as 1h, day or month
      --chart           draw a bar for each reading or period
      --textfile PATH   keep the latest readings there, for node_exporter
",
    example: "sm-active | sm-effective",
    own_formats: &["prometheus"],
    gpu_option: true,
};

pub struct Options {
    pub logs: Logs,
    /// Whether summaries are printed. `--every` sets this too.
    pub summary: bool,
    pub every: Option<Period>,
    pub chart: bool,
    pub textfile: Option<PathBuf>,
    pub common: Common,
}

impl Options {
    pub fn read() -> Result<Self> {
        let mut args = Args::new(&TOOL, fields::READING).also_listing(fields::SUMMARY);
        let (mut logs, mut every, mut textfile) = (Logs::default(), None, None);
        let (mut summary, mut chart) = (false, false);
        while let Some(option) = logs.read_option(&mut args)? {
            match option.as_str() {
                "--summary" => summary = true,
                "--every" => every = Some(args.value(str::parse)?),
                "--chart" => chart = true,
                "--textfile" => logs.protect(textfile.insert(PathBuf::from(args.raw_value()?))),
                _ => return Err(args.unknown_option()),
            }
        }
        let common = args.finish();
        let prometheus = common.own_format.is_some();
        if summary && every.is_some() {
            return Err(Error::usage("--summary does not go with --every"));
        }
        summary |= every.is_some();
        if prometheus && summary {
            return Err(Error::usage(
                "-f prometheus has the latest readings, not a summary",
            ));
        }
        if chart || prometheus {
            common.refuse_layout_with(if chart { "--chart" } else { "-f prometheus" })?;
        }
        Ok(Self {
            logs,
            summary,
            every,
            chart,
            textfile,
            common,
        })
    }
}
