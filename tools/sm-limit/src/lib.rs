//! sm-limit: run a command on fewer SMs.

mod guard;
mod limit;
mod options;

use gputools_core::record::{Output, record};
use gputools_core::{Error, Result, Status, os};
use gputools_gpu::{self as gpu, task};
use gputools_run::{self as run, Daemon};

use guard::Guard;
use limit::Limit;
use options::Options;

pub fn run() -> Result<()> {
    let Options {
        amount,
        memory,
        by_number,
        mut command,
        common,
    } = Options::read()?;
    let fields = common.fields(limit::FIELDS, &[])?;
    let gpu = gpu::select_one(&common.gpus, common.timeout, "sm-limit")?;
    let name = format!("GPU {}", gpu.label());
    let about = |error: Error| error.about(&name);
    let mut limit =
        task::within(common.timeout, move || Limit::new(gpu, &amount, memory)).map_err(about)?;
    let has_company = guard::warn_of_holders(&limit.gpu, common.timeout);
    run::adopt_orphans();
    let daemon = Daemon::start(&limit.cap, common.timeout)?;
    limit.prove(&daemon).map_err(about)?;
    if common.asks_for_records() {
        let mut writer = common.writer(Output::stderr()?);
        writer.print([record(&fields, &limit)])?;
    }
    command.envs(daemon.variables());
    if by_number {
        command.envs(run::shown_by_daemon());
    }
    let guard = Guard::start(&limit.gpu, daemon.control.clone(), has_company)?;
    let status = run::run_command(command, run::Group::Own(&guard));
    let is_unbroken = guard.finish();
    drop(daemon);
    let has_held = guard::is_alone() && is_unbroken;
    match status.success() && !has_held {
        true => Err(Error::quiet(Status::Failed)),
        false => os::exit_like(status),
    }
}
