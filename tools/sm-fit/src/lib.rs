//! sm-fit: which share of the card would do.

mod card;
mod estimate;
mod fields;
mod history;
mod options;
mod runs;
mod workloads;

use gputools_core::record::{Output, record};
use gputools_core::{Error, Result, os};
use gputools_gpu::LocalCounts;

use card::Notes;
use estimate::Way;
use fields::FIELDS;
use options::Options;
use workloads::Workloads;

pub fn run() -> Result<()> {
    let options = Options::read(FIELDS)?;
    let (common, mut workloads) = (&options.common, Workloads::new(&options)?);
    let keys = if options.splits_runs {
        vec!["run".into()]
    } else {
        options.by.clone()
    };
    let fields = common.fields_beside(FIELDS, &keys)?;
    let local = LocalCounts::new(&common.gpus, common.timeout);
    let tally = options.logs.read(
        &common.gpus,
        workloads::FIGURES,
        &|device| local.find(device),
        &mut workloads.stage,
    )?;
    tally.judge(&common.gpus)?;
    let workloads = workloads.finish(tally.has_readings())?;
    let (mut writer, mut notes) = (common.writer(Output::stdout()?), Notes::default());
    let has_runs = workloads
        .windows(2)
        .any(|pair| matches!(pair, [one, next] if one.run() != next.run()));
    let shows_keys = !options.splits_runs || has_runs || common.names("run");
    for workload in &workloads {
        let card = card::identify(workload, options.card.as_deref(), &local, &mut notes)?;
        for way in [Way::Mig, Way::Mps, Way::Timeslice] {
            for candidate in estimate::candidates(way, &workload.needs, &card, &options.goal) {
                if options.all || candidate.is_best {
                    let row = (
                        workload.clone(),
                        if options.all {
                            candidate
                        } else {
                            candidate.into_advice()
                        },
                    );
                    let keys = keys
                        .iter()
                        .map(String::as_str)
                        .zip(workload.values())
                        .filter(|_| shows_keys);
                    writer.write(&common.arrange(keys.chain(record(&fields, &row)).collect()))?;
                }
            }
        }
    }
    writer.flush()?;
    match workloads.is_empty() && !os::has_reported() {
        true => Err(Error::failed(if options.filter.is_set() {
            "no workload among the readings that --where, --since and --until choose"
        } else {
            "no workload in the input: its GPUs were idle"
        })),
        false => Ok(()),
    }
}
