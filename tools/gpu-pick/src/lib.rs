//! gpu-pick: a free GPU for a script.

mod fields;
mod options;

use std::process::ExitStatus;
use std::thread;
use std::time::{Duration, Instant};

use gputools_core::record::{Output, record};
use gputools_core::{Result, os};
use gputools_gpu::{self as gpu, Faults};
use gputools_run::{self as run, Offer};

use fields::FIELDS;
use options::Options;

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// How often a waiting picker looks for new MIG devices, and for failed GPUs that have come back.
const SURVEY_EVERY: Duration = Duration::from_secs(10);
/// A GPU that takes this long to answer is taken to hang.
const HUNG: Duration = Duration::from_secs(5);

/// Leaves out the MIG devices, and refuses if there is nothing else.
fn with_numbers(offers: Vec<Offer>) -> Result<Vec<Offer>> {
    let (numbered, others): (Vec<_>, Vec<_>) = offers
        .into_iter()
        .partition(|offer| run::shown([&offer.gpu], true).is_ok());
    if numbered.is_empty() {
        run::shown(others.iter().map(|offer| &offer.gpu), true)?;
    }
    Ok(numbered)
}

pub fn run() -> Result<()> {
    let Options {
        wish,
        wait,
        by_number,
        command,
        common,
    } = Options::read()?;
    let (fields, mut faults) = (common.fields(FIELDS, &[])?, Faults::default());
    let (start, offer) = (Instant::now(), move |gpu| Offer::of(gpu, wish));
    let (mut gpus, _) = gpu::select_healthy(&common.gpus, common.timeout, &mut faults)?;
    let (until, mut surveyed, mut round) = (start.checked_add(wait), Some(start), start);
    let (chosen, claims) = loop {
        let found = faults.on_healthy(&gpus, common.timeout, offer);
        faults.settle(!found.is_empty())?;
        // A GPU that has failed is not asked again before the next survey.
        let mut offers: Vec<Offer>;
        (gpus, offers) = found.into_iter().unzip();
        if by_number {
            offers = with_numbers(offers)?;
        }
        if common.gpus.is_all() {
            offers.sort_by_key(Offer::has_memory_in_use);
        }
        wish.check_possible(&offers)?;
        // Each call to a GPU that hangs would leave a thread behind.
        surveyed.take_if(|_| round.elapsed() >= common.timeout.min(HUNG));
        match wish.choose(offers, command.is_some(), !wait.is_zero()) {
            Err(_) if until.is_none_or(|until| Instant::now() < until) => thread::sleep(LOOK_EVERY),
            result => break result?,
        }
        round = Instant::now();
        if surveyed.is_some_and(|time| round - time >= SURVEY_EVERY) {
            let mut told = Faults::default();
            let (all, _) =
                gpu::select_healthy(&common.gpus, common.timeout, &mut told).unwrap_or_default();
            let healthy = told.on_healthy(&all, common.timeout, offer);
            if !healthy.is_empty() {
                gpus = healthy.into_iter().map(|(gpu, _)| gpu).collect();
            }
            surveyed = Some(round);
        }
    };
    let uuids: Vec<&str> = chosen.iter().map(|offer| &*offer.uuid).collect();
    let mut output = if command.is_some() {
        Output::stderr()?
    } else {
        Output::stdout()?
    };
    if common.asks_for_records() {
        let records = chosen.iter().map(|offer| record(&fields, offer));
        common.writer(output).print(records)?;
    } else if command.is_none() {
        output.line(&uuids.join(","))?;
        output.flush()?;
    }
    // A GPU that has failed has had its message, and is no reason to do without the others.
    let variables = run::shown(chosen.iter().map(|offer| &offer.gpu), by_number)?;
    let status = command.map_or(ExitStatus::default(), |mut command| {
        command.envs(variables);
        run::run_command(command, run::Group::Ours)
    });
    drop(claims);
    os::exit_like(status)
}
