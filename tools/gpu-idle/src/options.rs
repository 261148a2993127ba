//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use gputools_core::cli::{Args, Common, Tool};
use gputools_core::record::{Field, Getter};
use gputools_core::units::{parse_duration, parse_moment};
use gputools_core::{Key, Keys, Result};
use gputools_log::Logs;
use gputools_stats::idleness::{Question, Spell};
use gputools_stats::parse_condition;

use crate::fields::FIELDS;

const TOOL: Tool = Tool {
    name: "gpu-idle",
    usage: "\
Usage: gpu-idle [OPTION]... [FILE]...
List from logs who still holds GPUs, and has done no work on them for some time.

      --for TIME        the time without work (default 1h)
      --where KEY=VALUE only holders with this value, such as partition=gpu
      --except KEY=VALUE  no holder with this value, such as user=root
      --asleep          also those who sleep on a GPU where another works
      --at TIME         judge at this time and not now, to replay a log
      --once FILE       print a holder once for each spell; FILE remembers them
      --map KEY=COLUMN  read this column as busy, gpu, host, time or the like
",
    example: "gpu-idle --for 2h /var/log/gputools/gpu.log{.1,}",
    own_formats: &[],
    gpu_option: false,
};

/// The figures that tell of work, and of a GPU that is not opened.
const FIGURES: Keys = Keys::of(&[
    Key::Busy,
    Key::Stalled,
    Key::PcieTx,
    Key::PcieRx,
    Key::Processes,
    Key::Allocated,
]);

pub struct Options {
    pub logs: Logs,
    pub question: Question,
    pub once: Option<PathBuf>,
    /// The figures that have to be read.
    pub figures: Keys,
    pub fields: Vec<&'static Field<Getter<Spell>>>,
    pub common: Common,
}

impl Options {
    pub fn read() -> Result<Self> {
        let (mut args, mut logs) = (Args::new(&TOOL, FIELDS), Logs::without_counts());
        let (mut least, mut at, mut once, mut takes_sleep) =
            (Duration::from_secs(3600), None, None, false);
        let (mut conditions, mut exceptions) = (Vec::new(), Vec::new());
        while let Some(option) = logs.read_option(&mut args)? {
            match option.as_str() {
                "--for" => least = args.value(parse_duration)?,
                "--where" => conditions.push(args.value(parse_condition)?),
                "--except" => exceptions.push(args.value(parse_condition)?),
                "--asleep" => takes_sleep = true,
                "--at" => at = Some(args.value(parse_moment)?),
                "--once" => once = Some(args.raw_value()?.into()),
                _ => return Err(args.unknown_option()),
            }
        }
        logs.accept_utilization();
        let common = args.finish();
        let fields = common.fields(FIELDS, &[])?;
        let asked: Keys = fields
            .iter()
            .filter_map(|field| Key::named(field.name))
            .collect();
        let question = Question {
            least: least.as_millis().try_into().unwrap_or(u64::MAX),
            details: asked & Keys::OF_HOLDERS,
            at,
            takes_sleep,
            conditions,
            exceptions,
        };
        Ok(Self {
            figures: FIGURES | asked,
            logs,
            question,
            once,
            fields,
            common,
        })
    }
}
