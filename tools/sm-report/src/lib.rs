//! sm-report: where a fleet's GPU time went.

mod columns;
mod fields;
mod html;
mod options;

use gputools_core::os::{self, Complaints};
use gputools_core::record::{Format, Output};
use gputools_core::{Error, Result};
use gputools_gpu::LocalCounts;
use gputools_log::{Problem, Reading, Rejection, Sink, Split};
use gputools_stats::fleet::{Batch, Fleet};

use columns::{Columns, sorted_rows};
use options::Options;

pub fn run() -> Result<()> {
    let options = Options::read()?;
    let (common, plan) = (&options.common, &options.plan);
    let local = LocalCounts::new(&common.gpus, common.timeout);
    let mut reader = Reader {
        fleet: Fleet::with_prices(plan, &options.prices),
        complaints: Complaints::default(),
    };
    let tally =
        options
            .logs
            .read_in_parts(&common.gpus, &|device| local.find(device), &mut reader)?;
    let Reader {
        mut fleet,
        complaints,
    } = reader;
    complaints.finish();
    fleet.finish()?;
    let (mut notes, is_read) = (fleet.notes(), tally.judge(&common.gpus));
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

struct Reader<'a> {
    fleet: Fleet<'a>,
    complaints: Complaints,
}

impl Sink for Reader<'_> {
    fn reading(&mut self, reading: &mut Reading<'_>) -> Result<(), Rejection> {
        self.fleet.add(reading)
    }

    fn problem(&mut self, problem: Problem) {
        problem.tell(&mut self.complaints);
    }
}

impl Split for Reader<'_> {
    type Part = Batch;

    fn part_size(&self) -> Option<u64> {
        Some(2 << 20)
    }

    /// Each reading that waits takes 64 bytes.
    fn most_readings(&self) -> Option<u64> {
        Some(1_200_000)
    }

    fn part(&self) -> Option<Batch> {
        Some(self.fleet.batch())
    }

    #[inline]
    fn add(&self, part: &mut Batch, reading: &mut Reading<'_>) -> bool {
        part.add(reading).is_ok()
    }

    fn join(&mut self, part: Batch) -> Result<bool> {
        self.fleet.join(part).map(|()| true)
    }
}
