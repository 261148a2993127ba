//! sm-report: where a fleet's GPU time went.

mod columns;
mod fields;
mod html;
mod options;

use gputools_core::record::{Format, Output};
use gputools_core::{Error, Result, os};
use gputools_gpu::LocalCounts;
use gputools_stats::fleet::Fleet;

use columns::{Columns, sorted_rows};
use options::Options;

pub fn run() -> Result<()> {
    let options = Options::read()?;
    let (common, plan) = (&options.common, &options.plan);
    let local = LocalCounts::new(&common.gpus, common.timeout);
    let mut fleet = Fleet::of(plan);
    let tally = options.logs.read(
        &common.gpus,
        options.figures,
        &|device| local.find(device),
        &mut fleet,
    )?;
    let (mut notes, is_read) = (fleet.close()?, tally.judge(&common.gpus));
    let is_asked = |key: &&str| {
        options
            .by
            .iter()
            .chain(plan.conditions.iter().map(|(key, _)| key))
            .any(|own| own == key)
    };
    for key in fleet
        .unseen()
        .filter(is_asked)
        .filter(|_| tally.has_readings())
    {
        match key {
            "user" | "job" => notes.push(format!(
                "the input has no key {key}; sm-active -o all records it"
            )),
            _ => return Err(Error::usage(format!("no key '{key}' in the input"))),
        }
    }
    notes.iter().for_each(os::warn);
    let (mut output, mut count) = (Output::stdout()?.in_bulk(), 0);
    if common.own_format.is_some() {
        if let Some(page) = html::page(&mut fleet, &options, &notes)? {
            count += 1;
            output.line(&page)?;
        }
        output.flush()?;
    } else {
        let columns = Columns::new(&options, &fleet, common.format() == Some(Format::Table));
        let mut writer = common.writer(output);
        sorted_rows(&mut fleet, &options, |row| {
            count += 1;
            writer.write(&columns.record(&row))
        })?;
        writer.flush()?;
    }
    is_read?;
    match count == 0 && !os::has_reported() {
        true => Err(Error::failed(
            "no reading in the input fits --since, --until and --where",
        )),
        false => Ok(()),
    }
}
