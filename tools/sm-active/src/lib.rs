//! sm-active: what share of the SMs' time had work.

mod fields;
mod options;
mod printer;
mod schedule;

use std::time::Instant;

use gputools_core::os::{self, Wake, Watch};
use gputools_core::{Error, Result, Status};
use gputools_gpu::activity::{Monitor, WithoutSource};
use gputools_gpu::client::JobFolder;

use options::Options;
use printer::Printer;
use schedule::Schedule;

pub fn run() -> Result<()> {
    let options = Options::read()?;
    let mut watches = Vec::from_iter(options.process.as_ref().map(Watch::Ended));
    watches.extend(options.log.is_none().then_some(Watch::OutputClosed));
    let mut printer = Printer::open(&options)?;
    let mut monitor = Monitor::open(&options.common.gpus, &options.plan, options.without_source)?;
    monitor.follow(options.jobs.clone().map(JobFolder::new), options.cuts);
    os::catch_signals()?;

    let schedule = Schedule::new(monitor.mark(), options.interval, options.total);
    let mut rounds = 0u64;
    while !schedule.is_over(monitor.mark()) && options.count.is_none_or(|most| rounds < most.into())
    {
        let due = schedule.due(monitor.mark());
        let wake = monitor.wait_and_cut(due, &watches, |rows| printer.print(rows))?;
        let earliest = schedule::earliest(monitor.mark());
        // A job that ends at once still gets one record.
        if wake == Wake::Event && rounds == 0 {
            os::wait(Some(earliest), &[])?;
        }
        if Instant::now() >= earliest {
            printer.print(monitor.read(due.filter(|_| wake == Wake::Time)))?;
        }
        if wake != Wake::Time {
            break;
        }
        rounds += 1;
    }
    match options.without_source == WithoutSource::Report && !monitor.has_source() {
        true => Err(Error::quiet(Status::Unavailable)),
        false => Ok(()),
    }
}
