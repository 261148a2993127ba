//! The command line.

use std::process::Command;
use std::time::Duration;

use gputools_core::Result;
use gputools_core::cli::{Args, Common, Tool};
use gputools_core::units::{parse_count, parse_duration_or_zero};
use gputools_run::{self as run, Wish};

use crate::fields::FIELDS;

const TOOL: Tool = Tool {
    name: "gpu-pick",
    usage: "\
Usage: gpu-pick [OPTION]... [-- COMMAND...]
Run COMMAND on a GPU that has no holder, and keep other gpu-picks from that GPU.
With no COMMAND, only print its UUID.

      --count N         take N GPUs
      --memory SIZE     each must have this much free
      --shared          if too few are free, take the least busy of the others
      --wait TIME       wait this long for them, or inf
      --numbers         name the GPUs to COMMAND by number, not by UUID
",
    example: "gpu-pick --wait 1h -- python3 train.py",
    own_formats: &[],
    gpu_option: true,
};

pub struct Options {
    pub wish: Wish,
    pub wait: Duration,
    pub by_number: bool,
    pub command: Option<Command>,
    pub common: Common,
}

impl Options {
    pub fn read() -> Result<Self> {
        let (mut args, mut words) = (Args::new(&TOOL, FIELDS), Vec::new());
        let (mut wish, mut wait, mut by_number) = (Wish::ONE, Duration::ZERO, false);
        while let Some(option) = args.read_before(&mut words)? {
            match option.as_str() {
                "--count" => wish.count = args.value(parse_count)? as usize,
                "--memory" => wish.memory = Some(args.value(str::parse)?),
                "--shared" => wish.shared = true,
                "--wait" => wait = args.value(parse_duration_or_zero)?,
                "--numbers" => by_number = true,
                _ => return Err(args.unknown_option()),
            }
        }
        if by_number && words.is_empty() {
            return Err(args.misuse("--numbers needs a COMMAND, as it also sets CUDA_DEVICE_ORDER"));
        }
        Ok(Self {
            by_number,
            wish,
            wait,
            command: run::command(&words),
            common: args.finish(),
        })
    }
}
