//! gpu-idle: who holds GPUs, and has done no work for some time.

mod fields;
mod once;
mod options;

use gputools_core::card::GpuList;
use gputools_core::record::{Output, record};
use gputools_core::units::Time;
use gputools_core::{Error, Key, Result, Status, os};
use gputools_stats::idleness::Idleness;

use once::Printed;
use options::Options;

pub fn run() -> Result<()> {
    let Options {
        logs,
        question,
        once,
        figures,
        fields,
        common,
    } = Options::read()?;
    let mut printed = once.map(Printed::load).transpose()?;
    let (mut idleness, gpus) = (Idleness::of(&question), GpuList::default());
    let tally = logs.read(&gpus, figures, &|_| Ok(1), &mut idleness)?;
    // The part that was not read may show work.
    if os::signalled() {
        return Err(Error::quiet(Status::Failed));
    }
    idleness.finish()?;
    tally.judge(&gpus)?;
    let now = question.at.or_else(Time::now).map_or(0, Time::millis);
    if !idleness.is_fresh(now) {
        if os::has_reported() {
            return Err(Error::quiet(Status::Failed));
        }
        return Err(Error::failed(match question.at {
            Some(_) => "no reading lies in the five minutes before --at",
            None => {
                "no reading is of the last five minutes; check the logger, or give --at to replay a log"
            }
        }));
    }
    if !idleness.consumer.knows_busy {
        return Err(Error::failed(
            "the readings have no utilization, which is the field busy; sm-active -o all records it",
        ));
    }
    if !idleness.knows_holders() {
        return Err(Error::failed(
            "the readings name no job, pod or user; sm-active -o all records them",
        ));
    }
    if let count @ 1.. = idleness.unnamed(now) {
        let gpus = if count == 1 {
            "1 GPU is".into()
        } else {
            format!("{count} GPUs are")
        };
        os::warn(format_args!(
            "{gpus} held idle by processes that the logger cannot see, as from a container or under hidepid"
        ));
    }
    let mut spells = idleness.spells(now);
    // An exception with a misspelt key would protect nobody.
    let is_asked = |key: &&str| {
        question
            .conditions
            .iter()
            .chain(&question.exceptions)
            .any(|(own, _)| own == key)
    };
    if let Some(key) = idleness
        .unseen()
        .find(is_asked)
        .filter(|&key| !spells.is_empty() || Key::named(key).is_none())
    {
        return Err(Error::usage(format!("no key '{key}' in the input")));
    }
    if let Some(printed) = &mut printed {
        spells.retain(|spell| printed.is_news(spell, now));
    }
    let mut writer = common.writer(Output::stdout()?);
    writer.print(spells.iter().map(|spell| record(&fields, spell)))?;
    printed.map_or(Ok(()), |printed| printed.save(now))
}
