//! The thread that fills the board, from this machine or from the input.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use gputools_core::card::Label;
use gputools_core::cli::Common;
use gputools_core::os::{self, Complaints, Wake};
use gputools_core::{Error, Result};
use gputools_gpu::activity::{Extra, LEAST_INTERVAL, Monitor, Plan, Row, Throttle, WithoutSource};
use gputools_gpu::client::ProcessTable;
use gputools_gpu::{Gpu, LocalCounts, task};
use gputools_log::{Finder, Pause, Problem, Reading, Rejection, Sink};
use gputools_stats::{Latest, Sample, Status};

use crate::board::{Board, Thermals};
use crate::options::Source;

#[rustfmt::skip]
const EXTRAS: &[Extra] = &[
    Extra::Sms, Extra::Busy, Extra::Tensor, Extra::Dram, Extra::MemoryUsed, Extra::MemoryTotal, Extra::Power, Extra::Holders,
    Extra::Name, Extra::Temperature, Extra::Throttle,
];

/// How long a picture waits for the command lines of processes.
const PATIENCE: Duration = Duration::from_millis(2);

type Work = Box<dyn FnOnce(&Feed) -> Result<()> + Send>;

#[derive(Clone)]
pub struct Feed(Arc<Mutex<Board>>);

impl Feed {
    /// A machine with no GPU to show is an error before the screen is taken.
    pub fn start(source: Source, common: &Common) -> Result<Self> {
        let feed = Self(Arc::new(Mutex::new(Board::new())));
        let (own, gpus, timeout) = (feed.clone(), common.gpus.clone(), common.timeout);
        let work: Work = match source {
            Source::Machine {
                interval,
                dcgm,
                jobs,
            } => {
                let mut monitor = Monitor::open_with(
                    &gpus,
                    &Plan::new(EXTRAS, dcgm, timeout),
                    WithoutSource::Accept,
                )?;
                monitor.follow(jobs, false);
                Box::new(move |feed| feed.sample(monitor, interval))
            }
            Source::Input(logs) => Box::new(move |feed| {
                let local = LocalCounts::new(&gpus, timeout);
                let mut reader = Reader {
                    feed,
                    latest: Latest::default(),
                    temperature: Finder::new("temperature"),
                    throttle: Finder::new("throttle"),
                    complaints: Complaints::default(),
                };
                let tally = logs.read(&gpus, &|device| local.find(device), &mut reader)?;
                reader.latest.notes().iter().for_each(os::warn);
                match tally.has_readings() {
                    true => Ok(()),
                    false => tally
                        .judge(&gpus)
                        .and(Err(Error::quiet(gputools_core::Status::Done))),
                }
            }),
        };
        os::catch_signals()?;
        let thread = thread::Builder::new().spawn(move || {
            let result = work(&own);
            own.board().end(result);
        });
        thread
            .map(|_| feed)
            .map_err(|error| Error::io("cannot start a thread", &error))
    }

    pub fn board(&self) -> MutexGuard<'_, Board> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn sample(&self, mut monitor: Monitor, interval: Duration) -> Result<()> {
        // The readings that need no window are shown at once, and the first window is short.
        let mut due = Some(monitor.mark() + LEAST_INTERVAL);
        let (gpus, host) = (monitor.gpus(), os::hostname().unwrap_or_default());
        let glance = |gpu: Gpu| {
            let (memory, busy) = (gpu.memory()?, gpu.utilization()?);
            let [memory_used, memory_total] =
                [memory.used, memory.total].map(|bytes| bytes.map(|bytes| bytes.0 as f64));
            Ok((
                gpu.label(),
                Status {
                    busy,
                    memory_used,
                    memory_total,
                    ..Status::default()
                },
            ))
        };
        for (label, status) in task::each(gpus, LEAST_INTERVAL / 2, glance)
            .into_iter()
            .flatten()
        {
            self.board().announce(&[host, &label.to_string()], status)?;
        }
        let (mut told, mut processes) = (Vec::new(), ProcessTable::new(true));
        while monitor.wait(due, &[])? == Wake::Time {
            let rows = monitor.read(due);
            let clients = rows.iter().flat_map(|row| {
                let clients = row.holders.iter().flat_map(|holders| &holders.clients);
                clients.map(|client| (&row.gpu, client))
            });
            let holders = processes.look(clients, PATIENCE);
            self.board().holders = Some(holders);
            for row in rows {
                if let Some(lack) = row.lack.as_ref().filter(|&lack| !told.contains(lack)) {
                    let label = row.gpu.label();
                    let shown = match label {
                        Label::Whole(_) => "utilization",
                        _ => "memory and processes",
                    };
                    os::warn(format_args!("GPU {label} shows only {shown}: {lack}"));
                    told.push(lack.clone());
                }
                let thermals = Thermals {
                    celsius: row.reading.temperature.map(f64::from),
                    throttle: row.reading.throttle,
                };
                self.board().put(
                    &[host, &row.gpu.label().to_string()],
                    status(row, interval),
                    thermals,
                )?;
            }
            due = monitor
                .mark()
                .checked_add(interval)
                .map(|due| due.max(Instant::now()));
        }
        Ok(())
    }
}

fn status(row: &Row, interval: Duration) -> Status {
    let mut status = Status {
        window: Some(interval.max(Duration::from_secs(1)).as_secs_f64()),
        model: row.name.clone().unwrap_or_default(),
        user: row.users().unwrap_or_default(),
        job: row.jobs().unwrap_or_default(),
        account: row.of_allocations(|job| &job.account).unwrap_or_default(),
        processes: row
            .holders
            .as_ref()
            .map(|holders| holders.clients.len() as f64),
        allocated: row.allocations.as_ref().map(|jobs| jobs.len() as f64),
        ..Status::default()
    };
    status.set(&Sample::of_row(row));
    status
}

struct Reader<'a> {
    feed: &'a Feed,
    latest: Latest,
    temperature: Finder,
    throttle: Finder,
    complaints: Complaints,
}

impl Sink for Reader<'_> {
    fn reading(&mut self, reading: &mut Reading<'_>) -> Result<(), Rejection> {
        if let Some(status) = self.latest.put(reading)? {
            let names: Vec<_> = status
                .first_names
                .iter()
                .flat_map(|key| key.names())
                .collect();
            let thermals = Thermals {
                celsius: self.temperature.number(reading),
                throttle: self.throttle.text(reading).map(Throttle::from_names),
            };
            self.feed.board().put(&names, status.clone(), thermals)?;
        }
        Ok(())
    }

    fn problem(&mut self, problem: Problem) {
        problem.tell(&mut self.complaints);
    }

    fn is_live(&self) -> bool {
        true
    }

    fn pause(&mut self, _: Pause<'_>) -> Result<()> {
        self.latest.flush();
        Ok(())
    }
}
