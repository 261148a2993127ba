//! sm-load: a known load, to check a monitor against.

mod fields;
mod options;
mod pace;

use std::time::Duration;

use gputools_core::os::{self, Wake};
use gputools_core::record::{Output, record};
use gputools_core::units::Time;
use gputools_core::{Error, Result};
use gputools_gpu::{self as gpu, Gpu, Spinner, task};

use fields::{EventRecord, FIELDS};
use options::{Options, Sms};
use pace::Pace;

pub fn run() -> Result<()> {
    let Options {
        sms,
        duty,
        stalls,
        duration,
        common,
    } = Options::read()?;
    let fields = common.fields(FIELDS, &[])?;
    let mut writer = common.writer(Output::stdout()?);
    let mut print = |row: &EventRecord| writer.print([record(&fields, row)]);

    let gpu = gpu::select_one(&common.gpus, common.timeout, "sm-load")?;
    gpu::confine(std::slice::from_ref(&gpu))?;
    let name = format!("GPU {}", gpu.label());
    let about = |error: Error| error.about(&name);

    let chosen = gpu.clone();
    let (sms, spinner) =
        task::within(common.timeout, move || prepare(&chosen, sms, stalls)).map_err(about)?;
    if !spinner.is_exact {
        os::warn(format_args!(
            "{name}: two blocks may share an SM here, so fewer SMs may be busy"
        ));
    }
    os::catch_signals()?;
    let pace = Pace::start(spinner, duty, duration, common.timeout).map_err(about)?;
    let mut row = EventRecord {
        gpu,
        sms,
        duty,
        until: Time::now().and_then(|now| now.after(duration)),
        reason: None,
    };
    print(&row)?;
    let was_signalled = pace.run().map_err(about)? == Wake::Signal;
    row.reason = Some(if was_signalled { "signal" } else { "time" });
    print(&row)
}

fn prepare(gpu: &Gpu, sms: Sms, stalls: bool) -> Result<(u32, Spinner)> {
    if stalls && gpu.capability()?.is_some_and(|own| own.major() < 7) {
        return Err(Error::unavailable("--stall needs a V100 or a newer card"));
    }
    let all = gpu.sms()?;
    let sms = sms.out_of(all)?;
    let context = gpu.open_context()?;
    let share = context.sms()?;
    if share < sms {
        return Err(Error::unavailable(format!(
            "MPS limits this process to {share} of its {all} SMs; ask for {share} or fewer"
        )));
    }
    let mut spinner = Spinner::new(context, sms, stalls)?;
    // The first launch is slow, and shows whether the kernel runs at all.
    spinner.queue(Duration::ZERO)?;
    spinner.drain()?;
    Ok((sms, spinner))
}
