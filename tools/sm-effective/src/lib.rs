//! sm-effective: active × SMs.

mod fields;
mod options;
mod sink;

use gputools_core::Result;
use gputools_gpu::LocalCounts;

use options::Options;
use sink::Outputs;

pub fn run() -> Result<()> {
    let options = Options::read()?;
    let (gpus, mut outputs) = (&options.common.gpus, Outputs::new(&options)?);
    let local = LocalCounts::new(gpus, options.common.timeout);
    let figures = outputs.figures;
    let tally = options
        .logs
        .read(gpus, figures, &|device| local.find(device), &mut outputs)?;
    outputs.finish()?;
    tally.judge(gpus)
}
