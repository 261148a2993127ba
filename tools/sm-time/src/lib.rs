//! sm-time: what a command used, as time(1) tells it.

mod bottleneck;
mod explanation;
mod fields;
mod follower;
mod measure;
mod options;
mod usage;

use std::time::Instant;

use gputools_core::record::{LogFile, Output, Writer, record};
use gputools_core::{Result, os};
use gputools_run as run;

use explanation::explain;
use fields::UsageRecord;
use measure::Measurement;
use options::Options;

pub fn run() -> Result<()> {
    let Options {
        settings,
        log,
        report,
        explains,
        fields,
        command,
        common,
    } = Options::read()?;
    let output = report.map_or_else(Output::stderr, LogFile::output)?;
    let log = log.map(LogFile::output).transpose()?;
    run::adopt_orphans();
    let start = Instant::now();
    let measurement = Measurement::start(settings, log.map(Writer::logfmt));
    let status = run::run_command(command, run::Group::Ours);
    let elapsed = start.elapsed();
    let cpu = run::children_cpu().as_secs_f64() / elapsed.as_secs_f64();
    let mut writer = common.writer(output);
    let line = |usage| UsageRecord {
        usage,
        elapsed,
        cpu,
    };
    let lines: Vec<_> = measurement.finish().into_iter().map(line).collect();
    if let Err(error) = writer.print(lines.iter().map(|line| record(&fields, line))) {
        os::warn(error);
    }
    if explains {
        lines.iter().filter_map(explain).for_each(os::warn);
    }
    os::exit_like(status)
}
