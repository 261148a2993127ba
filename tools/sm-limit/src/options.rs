//! The command line.

use std::process::Command;

use gputools_core::Result;
use gputools_core::cli::{Arg, Args, Common, Tool};
use gputools_core::units::Bytes;
use gputools_run as run;

use crate::limit::{Amount, FIELDS};

const TOOL: Tool = Tool {
    name: "sm-limit",
    usage: "\
Usage: sm-limit [OPTION]... GPU SMS -- COMMAND...
Run COMMAND on at most SMS of one GPU's SMs, with no root and no MIG.
SMS is a number (8 or more from Hopper on), a percentage, or a MIG profile.

      --memory SIZE     also limit its GPU memory; a profile does so too
      --numbers         name the GPU to COMMAND by number, not by UUID
",
    example: "sm-limit 0 1g.10gb -- python3 serve.py",
    own_formats: &[],
    gpu_option: false,
};

pub struct Options {
    pub amount: Amount,
    pub memory: Option<Bytes>,
    pub by_number: bool,
    pub command: Command,
    pub common: Common,
}

impl Options {
    pub fn read() -> Result<Self> {
        let mut args = Args::new(&TOOL, FIELDS);
        let (mut operands, mut words, mut memory) = (Vec::new(), Vec::new(), None);
        let mut by_number = false;
        while let Some(arg) = args.read()? {
            match arg {
                Arg::Option(option) if option == "--memory" => {
                    memory = Some(args.value(str::parse)?)
                }
                Arg::Option(option) if option == "--numbers" => by_number = true,
                Arg::Option(_) => return Err(args.unknown_option()),
                Arg::Operand(operand) if operands.len() < 2 => operands.push(operand),
                Arg::Operand(_) => return Err(args.misuse("put -- before the command")),
                Arg::Rest(rest) => words = rest,
            }
        }
        let [gpu, sms] = args.exactly(["GPU", "SMS"], operands)?;
        let amount = Args::parse("SMS", &sms, str::parse)?;
        let command = run::command(&words).ok_or_else(|| args.misuse("COMMAND is missing"))?;
        let mut common = args.finish();
        common.gpus = Args::parse("GPU", &gpu, str::parse)?;
        Ok(Self {
            amount,
            memory,
            by_number,
            command,
            common,
        })
    }
}
