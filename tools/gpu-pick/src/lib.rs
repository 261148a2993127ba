//! gpu-pick: a free GPU for a script.

mod choice;
mod claim;
mod options;

use std::process::ExitStatus;
use std::thread;
use std::time::{Duration, Instant};

use gputools_core::gpu::{self, Faults, Needs};
use gputools_core::record::{Output, record};
use gputools_core::{Result, os};

use choice::{FIELDS, Offer};
use options::Options;

const LOOK_EVERY: Duration = Duration::from_millis(200);

pub fn run() -> Result<()> {
    let Options {
        wish,
        wait,
        command,
        common,
    } = Options::read()?;
    let (fields, mut faults) = (common.fields(FIELDS, &[])?, Faults::default());
    let mut gpus = gpu::select(&common.gpus, Needs::default(), common.timeout, &mut faults)?;
    let until = Instant::now().checked_add(wait);
    let (chosen, claims) = loop {
        let found = faults.on_each(&gpus, common.timeout, move |gpu| Offer::of(gpu, wish));
        faults.settle(!found.is_empty())?;
        // One that has failed is not asked again.
        let offers: Vec<Offer>;
        (gpus, offers) = found.into_iter().unzip();
        wish.check_possible(&offers)?;
        match wish.choose(offers, command.is_some()) {
            Err(_) if until.is_none_or(|until| Instant::now() < until) => thread::sleep(LOOK_EVERY),
            result => break result?,
        }
    };
    let uuids: Vec<&str> = chosen.iter().map(|offer| &*offer.uuid).collect();
    let mut output = if command.is_some() {
        Output::stderr()?
    } else {
        Output::stdout()?
    };
    if common.asks_for_records() {
        let mut writer = common.writer(output);
        chosen
            .iter()
            .try_for_each(|offer| writer.write(&record(&fields, offer)))?;
        writer.flush()?;
    } else if command.is_none() {
        output.line(&uuids.join(","))?;
        output.flush()?;
    }
    // A GPU that has failed has had its message, and is no reason to do without the others.
    let status = command.map_or(ExitStatus::default(), |mut command| {
        command.env("CUDA_VISIBLE_DEVICES", uuids.join(","));
        os::wrap_command(command)
    });
    drop(claims);
    os::exit_like(status)
}
