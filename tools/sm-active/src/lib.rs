//! sm-active: what share of the SMs' time had work.

mod fields;
mod options;
mod schedule;

use std::time::{Duration, Instant};

use gputools_core::activity::{Reading, Round, Sampler};
use gputools_core::gpu::{self, Faults, Needs};
use gputools_core::os::{self, Wake, Watch};
use gputools_core::record::{Output, Writer, record};
use gputools_core::{Error, Result, task};

use fields::Row;
use options::Options;
use schedule::Schedule;

pub fn run() -> Result<()> {
    let options = Options::read()?;
    let mut faults = Faults::default();
    let rows = describe(&options, &mut faults)?;
    let gpus: Vec<_> = rows.iter().map(|(row, _)| row.gpu.clone()).collect();
    let sampler = Sampler::open(&gpus, &options.plan, &mut faults);
    let mut log = Log {
        writer: options.common.writer(Output::stdout()?),
        rows: Vec::new(),
        options: &options,
    };
    for ((mut row, sms), &source) in rows.into_iter().zip(sampler.sources()) {
        row.source = source;
        if source.is_some() {
            row.sms = faults.check(row.gpu.label(), sms).flatten();
        }
        log.rows.push((row, Health::Good));
    }
    faults.settle(sampler.sources().iter().any(Option::is_some))?;
    os::catch_signals()?;
    sample(sampler, &mut log)
}

/// The fixed facts of each chosen GPU. The SM count may have to start CUDA, so
/// it is asked for only if it is printed, and may fail without ending the run.
fn describe(options: &Options, faults: &mut Faults) -> Result<Vec<(Row, Result<Option<u32>>)>> {
    let timeout = options.common.timeout;
    let gpus = gpu::select(&options.common.gpus, Needs::default(), timeout, faults)?;
    let wanted = |name| options.fields.iter().any(|field| field.name == name);
    let (name, sms) = (wanted("name"), wanted("sms"));
    let named = faults.on_each(
        &gpus,
        timeout,
        move |gpu| if name { gpu.name() } else { Ok(None) },
    );
    let gpus = named.iter().map(|(gpu, _)| gpu.clone());
    let counts = task::each(gpus, timeout, move |gpu| sms.then(|| gpu.sms()).transpose());
    let row = |(gpu, name)| Row {
        gpu,
        name,
        sms: None,
        source: None,
        time: None,
        window: Duration::ZERO,
        reading: Reading::default(),
    };
    Ok(named.into_iter().map(row).zip(counts).collect())
}

fn sample(mut sampler: Sampler, log: &mut Log<'_>) -> Result<()> {
    let options = log.options;
    let schedule = Schedule::new(sampler.mark(), options.interval, options.total);
    let mut watches = vec![Watch::OutputClosed];
    watches.extend(options.process.as_ref().map(Watch::Ended));
    let mut rounds = 0u64;
    while !schedule.is_over(sampler.mark()) && options.count.is_none_or(|most| rounds < most.into())
    {
        let wake = sleep(schedule.due(sampler.mark()), &watches, &mut sampler)?;
        let earliest = schedule::earliest(sampler.mark());
        // A job that ends at once still gets one record.
        if wake == Wake::Event && rounds == 0 {
            os::wait(Some(earliest), &[])?;
        }
        if Instant::now() >= earliest {
            log.print(sampler.read())?;
        }
        if wake != Wake::Time {
            break;
        }
        rounds += 1;
    }
    Ok(())
}

fn sleep(due: Option<Instant>, watches: &[Watch<'_>], sampler: &mut Sampler) -> Result<Wake> {
    loop {
        let chore = sampler.tend_every().map(|span| Instant::now() + span);
        let Some(chore) = chore.filter(|&chore| due.is_none_or(|due| chore < due)) else {
            return os::wait(due, watches);
        };
        match os::wait(Some(chore), watches)? {
            Wake::Time => sampler.tend(),
            wake => return Ok(wake),
        }
    }
}

/// A fault is reported when it makes this worse, so an outage gets one message.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Health {
    Good,
    /// There is an `active`, but something failed.
    Faulty,
    Down,
}

struct Log<'a> {
    options: &'a Options,
    /// In the sampler's order.
    rows: Vec<(Row, Health)>,
    writer: Writer,
}

impl Log<'_> {
    fn print(&mut self, round: Round) -> Result<()> {
        let mut faults = Faults::default();
        for ((row, health), (reading, fault)) in self.rows.iter_mut().zip(round.readings) {
            if row.source.is_none() {
                continue;
            }
            let now = match (reading.active, &fault) {
                (None, _) => Health::Down,
                (_, Some(_)) => Health::Faulty,
                _ => Health::Good,
            };
            if now > std::mem::replace(health, now) {
                let unexplained =
                    || Error::failed("the driver failed at the start of a window; see dmesg");
                faults.add(row.gpu.label(), fault.unwrap_or_else(unexplained));
            }
            (row.time, row.window, row.reading) = (round.time, round.window, reading);
            self.writer.write(&record(&self.options.fields, row))?;
        }
        faults.report();
        self.writer.flush()
    }
}
