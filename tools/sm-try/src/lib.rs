//! sm-try: how many copies of a command fit a GPU, by running them.

mod answer;
mod baseline;
mod fields;
mod holding;
mod options;
mod output;
mod progress;
mod recorder;
mod rig;
mod run;
mod search;
mod setup;
mod speed;
mod stretch;
mod trace;
mod trial;

use gputools_core::record::{Output, record};
use gputools_core::{Result, os};

use fields::FIELDS;
use options::Options;
use rig::Rig;
use trial::Trial;

pub fn run() -> Result<()> {
    let options = Options::read(FIELDS)?;
    let fields = options.common.fields(FIELDS, &[])?;
    let mut writer = options.common.writer(Output::stdout()?);
    writer.reserve(fields.iter().map(|field| fields::widest(field.name)));
    let mut print = |trial: &Trial| writer.print([record(&fields, trial)]);
    gputools_run::adopt_orphans();
    os::catch_signals()?;
    let mut rig = Rig::open(&options)?;
    let ways = rig.possible_ways()?;
    let baseline = baseline::measure(&mut rig)?;
    print(&Trial::alone(&rig, &baseline))?;
    let mut trials = Vec::new();
    for &way in &ways {
        search::search(rig.setups(way)?, options.copies.is_some(), |setup| {
            let trial = Trial::run(setup, &mut rig, &baseline)?;
            print(&trial)?;
            let fits = trial.fits();
            trials.push(trial);
            Ok(fits)
        })?;
    }
    answer::lines(&ways, &trials, &baseline)
        .iter()
        .for_each(os::warn);
    Ok(())
}
