//! The thread that fills the board, from this machine or from the input.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gputools_core::card::Label;
use gputools_core::cli::Common;
use gputools_core::os::{self, Wake};
use gputools_core::record::Value;
use gputools_core::{Error, Key, Keys, Result};
use gputools_gpu::activity::{LEAST_INTERVAL, Monitor, Plan, Row, WithoutSource};
use gputools_gpu::client::{JobFolder, ProcessTable};
use gputools_gpu::{Gpu, LocalCounts, task};
use gputools_log::{Pause, Record, Rejection, Sink, Split};
use gputools_stats::{Batch, Latest, Status};

use crate::board::Board;
use crate::options::Source;

#[rustfmt::skip]
const KEYS: Keys = Keys::of(&[
    Key::Sms, Key::Name, Key::Busy, Key::Tensor, Key::Dram, Key::MemoryUsed, Key::MemoryTotal, Key::MemoryFree, Key::Power,
    Key::Temperature, Key::Throttle, Key::Processes, Key::Stalled, Key::Video, Key::AsleepUsers,
]);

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
                let plan = Plan::new(KEYS, dcgm, timeout);
                let mut monitor = Monitor::open(&gpus, &plan, WithoutSource::Accept)?;
                monitor.follow(jobs.map(JobFolder::new).or_else(JobFolder::usual), false);
                Box::new(move |feed| feed.sample(monitor, interval))
            }
            Source::Input(logs) => Box::new(move |feed| {
                let local = LocalCounts::new(&gpus, timeout);
                let (keys, latest) = (KEYS | Latest::FIGURES, Latest::default());
                let mut reader = Reader { feed, latest };
                let tally = logs.read(&gpus, keys, &|device| local.find(device), &mut reader)?;
                // The screen shows single readings, which are true even if their sums would not be.
                match reader.latest.finish() {
                    Ok(notes) => notes.iter().for_each(os::warn),
                    Err(error) => os::warn(error),
                }
                match tally.has_readings() {
                    true => Ok(()),
                    false => tally
                        .judge(&gpus)
                        .and(Err(Error::quiet(gputools_core::Status::Done))),
                }
            }),
        };
        os::catch_signals()?;
        task::start(move || {
            let result = work(&own);
            own.board().end(result);
        })?;
        Ok(feed)
    }

    pub fn board(&self) -> MutexGuard<'_, Board> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn sample(&self, mut monitor: Monitor, interval: Duration) -> Result<()> {
        // The readings that need no window are shown at once, and the first window is short.
        let mut due = Some(monitor.mark() + LEAST_INTERVAL);
        let (gpus, host) = (monitor.gpus(), os::hostname().unwrap_or_default());
        let glance = |gpu: Gpu| {
            let (memory, mut status) = (gpu.memory()?, Status::default());
            let reading = &mut status.reading;
            reading.set(Key::Busy, gpu.utilization()?);
            reading.set(Key::MemoryUsed, memory.used.map(|bytes| bytes.0 as f64));
            reading.set(Key::MemoryTotal, memory.total.map(|bytes| bytes.0 as f64));
            Ok((gpu.label(), status))
        };
        let glances = task::each(gpus, LEAST_INTERVAL / 2, glance);
        for (label, status) in glances.into_iter().flatten() {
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
                self.board()
                    .put(&[host, &row.gpu.label().to_string()], status(row, interval))?;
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
    let text = |key| match row.value(key) {
        Value::Text(text) => text.into(),
        _ => String::new(),
    };
    Status {
        reading: row.reading,
        texts: Status::TEXT_KEYS.iter().map(text).collect(),
        interval: Some(interval.max(Duration::from_secs(1))),
        ..Status::default()
    }
}

struct Reader<'a> {
    feed: &'a Feed,
    latest: Latest,
}

impl Sink for Reader<'_> {
    fn put(&mut self, record: &Record<'_>) -> Result<(), Rejection> {
        self.latest.put(record)?;
        if let Some(mut status) = self.latest.changed()
            && let Some(names) = status.first_names.take()
        {
            self.feed
                .board()
                .put(&Vec::from_iter(names.names()), status)?;
        }
        Ok(())
    }

    fn is_live(&self) -> bool {
        true
    }

    fn pause(&mut self, _: Pause<'_>) -> Result<()> {
        self.latest.flush()
    }
}

/// Each reading goes into a GPU's history on the board, so no thread reads ahead.
impl Split for Reader<'_> {
    type Part = Batch;

    fn part(&self) -> Option<Batch> {
        None
    }

    fn join(&mut self, _: &mut Batch) -> Result<bool> {
        Ok(false)
    }
}
