//! The command line.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use gputools_core::cli::{Args, Common, Tool};
use gputools_core::record::{Field, Getter};
use gputools_core::units::Time;
use gputools_core::{Keys, Result};
use gputools_gpu::activity::{Plan, parse_window};
use gputools_run as run;

use crate::fields::{CAUSES, FIELDS, LOGGED, UsageRecord};
use crate::follower::Settings;

const TOOL: Tool = Tool {
    name: "sm-time",
    usage: "\
Usage: sm-time [OPTION]... [--] COMMAND...
Run COMMAND, and then print on standard error what it used of each GPU.

  -d, --interval TIME   the length of a reading (default 1s)
      --log FILE        append the readings to FILE, for sm-fit
      --report FILE     append the result to FILE instead
      --explain         say in words what is likely to limit the command
      --dcgm ADDRESS    the DCGM engine: HOST:PORT or a unix socket
",
    example: "sm-time --log job.log -- python3 serve.py",
    own_formats: &[],
    gpu_option: true,
};

pub struct Options {
    pub settings: Settings,
    pub log: Option<PathBuf>,
    pub report: Option<PathBuf>,
    pub explains: bool,
    pub fields: Vec<&'static Field<Getter<UsageRecord>>>,
    pub command: Command,
    pub common: Common,
}

impl Options {
    pub fn read() -> Result<Self> {
        let (mut args, mut words) = (Args::new(&TOOL, FIELDS), Vec::new());
        let (mut interval, mut dcgm) = (Duration::from_secs(1), Default::default());
        let (mut log, mut report, mut explains) = (None, None, false);
        while let Some(option) = args.read_before(&mut words)? {
            match option.as_str() {
                "-d" | "--interval" => interval = args.value(parse_window)?,
                "--log" => log = Some(args.raw_value()?.into()),
                "--report" => report = Some(args.raw_value()?.into()),
                "--explain" => explains = true,
                "--dcgm" => dcgm = args.value(str::parse)?,
                _ => return Err(args.unknown_option()),
            }
        }
        let command = run::command(&words).ok_or_else(|| args.misuse("COMMAND is missing"))?;
        let common = args.finish();
        let fields = common.fields(FIELDS, &[])?;
        let mut keys = Keys::of(LOGGED).without(Keys::OF_HOLDERS);
        if explains || fields.iter().any(|field| field.name == "bottleneck") {
            keys = keys | CAUSES;
        }
        Ok(Self {
            settings: Settings {
                gpus: common.gpus.clone(),
                plan: Plan::new(keys, dcgm, common.timeout),
                interval,
                run: Time::now(),
            },
            fields,
            explains,
            log,
            report,
            command,
            common,
        })
    }
}
