//! Where readings go.

mod chart;
mod filter;
mod periods;
mod prometheus;
mod spill;
mod summary;
mod textfile;

use gputools_core::Result;
use gputools_core::record::Output;
use gputools_log::{Pause, Reading, Rejection};

use self::chart::Chart;
use self::filter::Filter;
use self::periods::{Gathered, Periods};
use self::prometheus::Latest;
pub use self::textfile::Textfile;
use crate::options::{Mode, Options};

/// What standard output gets.
pub enum Printer<'a> {
    Filter(Filter<'a>),
    Chart(Chart),
    Summary(Box<Periods<'a>>),
    Prometheus(Latest, Output),
}

/// What another thread makes of part of a file.
pub enum Part<'a> {
    Filter(Box<Filter<'a>>),
    Summary(Gathered),
}

impl<'a> Printer<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let output = Output::stdout()?.in_bulk();
        Ok(match options.mode {
            Mode::Filter if options.chart => Self::Chart(Chart::new(output)),
            Mode::Filter => {
                Self::Filter(Filter::new(&options.common, options.common.writer(output)))
            }
            Mode::Summary { every } => Self::Summary(Periods::new(every, options, output)?.into()),
            Mode::Prometheus => Self::Prometheus(Latest::default(), output),
        })
    }

    #[inline]
    pub fn put(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        let device = &reading.device;
        match self {
            Self::Filter(filter) => Ok(filter.put(reading)?),
            Self::Chart(chart) => Ok(chart.draw(
                reading.time,
                [device.host, device.gpu, device.vgpu],
                reading.effective(),
                reading.sms,
            )?),
            Self::Summary(periods) => periods.put(reading),
            Self::Prometheus(latest, _) => latest.put(reading),
        }
    }

    /// Called before waiting for input.
    pub fn pause(&mut self, pause: Pause<'_>) -> Result<()> {
        match self {
            Self::Filter(filter) => filter.pause(pause),
            Self::Chart(chart) => chart.flush(),
            Self::Summary(periods) => periods.pause(pause),
            Self::Prometheus(..) => Ok(()),
        }
    }

    pub fn finish(&mut self) -> Result<()> {
        match self {
            Self::Filter(filter) => filter.finish(),
            Self::Chart(chart) => chart.flush(),
            Self::Summary(periods) => periods.print(true),
            Self::Prometheus(latest, output) => {
                latest
                    .lines()
                    .iter()
                    .try_for_each(|line| output.line(line))?;
                output.flush()
            }
        }
    }

    /// A filter's parts wait in memory, and so may those of short periods.
    pub fn part_size(&self) -> Option<u64> {
        match self {
            Self::Filter(filter) => filter.fork().map(|_| 512 << 10),
            Self::Summary(periods) => Some(if periods.has_periods() {
                512 << 10
            } else {
                8 << 20
            }),
            _ => None,
        }
    }

    pub fn part(&self) -> Option<Part<'a>> {
        match self {
            Self::Filter(filter) => Some(Part::Filter(filter.fork()?.into())),
            Self::Summary(periods) => Some(Part::Summary(periods.fork())),
            _ => None,
        }
    }

    pub fn join(&mut self, part: Part<'_>) -> Result<bool> {
        match (self, part) {
            (Self::Filter(filter), Part::Filter(part)) => filter.join(*part),
            (Self::Summary(periods), Part::Summary(part)) => periods.join(part).map(|()| true),
            _ => Ok(false),
        }
    }
}

impl Part<'_> {
    #[inline]
    pub fn put(&mut self, reading: &Reading<'_>) -> Result<(), Rejection> {
        match self {
            Self::Filter(filter) => Ok(filter.put(reading)?),
            Self::Summary(gathered) => gathered.put(reading),
        }
    }
}
