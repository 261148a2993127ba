//! sm-try: how many copies of a command fit a GPU, or how it fares beside another job, by running them.

mod answer;
mod baseline;
mod comparison;
mod fields;
mod gauge;
mod holding;
mod numbers;
mod options;
mod output;
mod progress;
mod recorder;
mod rig;
mod run;
mod search;
mod setup;
mod stretch;
mod trace;
mod trial;

use std::io::{self, Write};

use gputools_core::record::{Output, record};
use gputools_core::{Result, os};

use fields::FIELDS;
use options::{Goal, Options};
use rig::Rig;
use trial::Trial;

pub fn run() -> Result<()> {
    let options = Options::read(FIELDS)?;
    let value = matches!(options.goal, Goal::Target(_)).then_some("value");
    let implied = Vec::from_iter(
        value
            .into_iter()
            .chain(options.neighbour.as_ref().map(|_| "beside_slowdown")),
    );
    let fields = options.common.fields(FIELDS, &implied)?;
    let mut writer = options.common.writer(Output::stdout()?);
    writer.reserve(fields.iter().map(|field| fields::widest(field.name)));
    let mut print = |trial: &Trial| writer.print([record(&fields, trial)]);
    gputools_run::adopt_orphans();
    os::catch_signals()?;
    let mut rig = Rig::open(&options)?;
    let ways = rig.possible_ways()?;
    let command = baseline::measure(&mut rig, &options.job)?;
    let neighbour = options
        .neighbour
        .as_ref()
        .map(|job| baseline::measure(&mut rig, job))
        .transpose()?;
    print(&Trial::alone(&rig, &command, neighbour.as_ref()))?;
    let (mut trials, tries_all) = (
        Vec::new(),
        options.copies.is_some() || options.caps.is_some(),
    );
    for &way in &ways {
        search::search(rig.setups(way)?, tries_all, |setup| {
            let trial = Trial::run(setup, &mut rig, &command, neighbour.as_ref())?;
            print(&trial)?;
            let fits = trial.fits();
            trials.push(trial);
            Ok(fits)
        })?;
    }
    answer::lines(&ways, &trials, &command, &options)
        .iter()
        .for_each(os::warn);
    if let Some(trial) = neighbour.and_then(|_| answer::chosen(&trials)) {
        os::warn("these lines run the two that way in a shell, with no guard of your files:");
        let shown = gputools_run::shown([&rig.gpu], options.by_number)?;
        // They have no prefix, so that they can be pasted.
        for line in answer::shell_lines(trial, &options, &shown) {
            drop(writeln!(io::stderr(), "    {line}"));
        }
    }
    Ok(())
}
