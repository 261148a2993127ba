//! sm-report: where a fleet's GPU time went.

mod columns;
mod explanation;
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
    let sorts_by_use = options
        .sort
        .is_some_and(|field| field.name.starts_with("unused_"));
    if sorts_by_use && fleet.has_both_measures() {
        notes.push("rows that have only utilization look less wasteful than they are; compare those of one kind of card, as under --by account,name".into());
    }
    notes.iter().for_each(os::warn);
    let (mut output, mut count) = (Output::stdout()?.in_bulk(), 0);
    if common.own_format.is_some() {
        if let Some(page) = html::page(&mut fleet, &options, &notes)? {
            count += 1;
            output.line(&page)?;
        }
        output.flush()?;
    } else if plan.wants_stories {
        let mut rows = Vec::new();
        sorted_rows(&mut fleet, &options, |row| {
            rows.push(row);
            Ok(())
        })?;
        for lines in rows
            .iter()
            .filter_map(|row| explanation::lines(&fleet, row, &options.by))
        {
            let gap = (count > 0).then(String::new);
            gap.iter()
                .chain(&lines)
                .try_for_each(|line| output.line(line))?;
            count += 1;
        }
        output.flush()?;
        if count == 0 && rows.iter().any(|row| fleet.story(&row.key).is_some()) {
            return Err(Error::failed(format!(
                "the readings name no {}; give --by with a key that they have",
                options.by.join(" or ")
            )));
        }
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
