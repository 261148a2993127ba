//! The command line.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::time::Duration;

use gputools_core::cli::{Args, Common, Tool};
use gputools_core::{Error, Result};
use gputools_gpu::activity::{Address, parse_window};
use gputools_log::Logs;

use crate::columns::COLUMNS;

const TOOL: Tool = Tool {
    name: "sm-top",
    usage: "\
Usage: sm-top [OPTION]... [FILE]...
Show which GPUs work, which only look busy, and which are held idle and by whom.
It samples this machine, unless it has a pipe or a FILE of readings.

  -d, --interval TIME   sample every TIME (default 1s)
      --jobs DIR        read a scheduler's allocations from the files in DIR
      --dcgm ADDRESS    the DCGM engine: HOST:PORT or a unix socket
      --sms N           every GPU of the input has N SMs
      --counts FILE     take SM counts from saved sm-count output
      --map KEY=COLUMN  read this column as active, gpu, host, time or the like
",
    example: "pdsh -w 'node[1-8]' sm-active -d 1s -o all | sm-top",
    own_formats: &[],
    gpu_option: true,
};

pub enum Source {
    Machine {
        interval: Duration,
        dcgm: Address,
        jobs: Option<PathBuf>,
    },
    Input(Logs),
}

pub struct Options {
    pub source: Source,
    pub common: Common,
}

impl Options {
    pub fn read() -> Result<Self> {
        let (mut args, mut logs) = (Args::new(&TOOL, COLUMNS).only_tables(), Logs::default());
        let (mut interval, mut dcgm, mut jobs) = (None, Address::default(), None);
        while let Some(option) = logs.read_option(&mut args)? {
            match option.as_str() {
                "-d" | "--interval" => interval = Some(args.value(parse_window)?),
                "--jobs" => jobs = Some(args.raw_value()?.into()),
                "--dcgm" => dcgm = args.value(str::parse)?,
                _ => return Err(args.unknown_option()),
            }
        }
        let common = args.finish();
        logs.accept_utilization();
        let stdin = fs::metadata("/proc/self/fd/0").map(|stdin| stdin.file_type());
        let has_input = logs.has_files()
            || stdin.is_ok_and(|kind| kind.is_fifo() || kind.is_file() || kind.is_socket());
        let sampling = interval
            .map(|_| "--interval")
            .or(jobs.as_ref().map(|_| "--jobs"));
        let source = match sampling {
            Some(option) if has_input => {
                return Err(Error::usage(format!(
                    "{option} is for sampling; give it to the sm-active that writes the input"
                )));
            }
            _ if has_input => Source::Input(logs),
            _ => Source::Machine {
                interval: interval.unwrap_or(Duration::from_secs(1)),
                dcgm,
                jobs,
            },
        };
        Ok(Self { source, common })
    }
}
