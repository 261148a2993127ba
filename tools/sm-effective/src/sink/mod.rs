//! Where readings go.

mod chart;
mod filter;
mod periods;
mod prometheus;
mod spill;
mod summary;
mod textfile;

use gputools_core::Result;
use gputools_core::os::{self, Complaints};
use gputools_core::record::Output;
use gputools_log::{Pause, Problem, Reading, Rejection, Sink, Split};
use gputools_stats::Latest;
use gputools_stats::fleet::Batch;

use self::chart::Chart;
use self::filter::Filter;
use self::periods::{Gathered, Periods};
use self::textfile::Textfile;
use crate::options::Options;

pub struct Outputs<'a> {
    printer: Printer<'a>,
    textfile: Option<Textfile>,
    complaints: Complaints,
}

/// What standard output gets.
enum Printer<'a> {
    Filter(Box<Filter<'a>>),
    Chart(Chart),
    Summary(Box<Periods<'a>>),
    Prometheus(Box<Latest>, Output),
}

/// What another thread makes of part of a file.
pub enum Part<'a> {
    Filter(Box<Filter<'a>>),
    Summary(Gathered),
    Prometheus(Box<Batch>),
}

impl<'a> Outputs<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let (output, common) = (Output::stdout()?.in_bulk(), &options.common);
        Ok(Self {
            textfile: options.textfile.as_deref().map(Textfile::new).transpose()?,
            printer: match common.own_format {
                Some(_) => Printer::Prometheus(Box::default(), output),
                None if options.summary => Printer::Summary(Periods::new(options, output)?.into()),
                None if options.chart => Printer::Chart(Chart::new(output)),
                None => Printer::Filter(Filter::new(common, common.writer(output)).into()),
            },
            complaints: Complaints::default(),
        })
    }

    pub fn finish(mut self) -> Result<()> {
        self.complaints.finish();
        self.textfile.iter_mut().for_each(Textfile::write);
        let latest = match &mut self.printer {
            Printer::Prometheus(latest, _) => Some(&mut **latest),
            _ => self.textfile.as_mut().map(|file| &mut file.latest),
        };
        latest
            .into_iter()
            .flat_map(Latest::notes)
            .for_each(os::warn);
        match &mut self.printer {
            Printer::Filter(filter) => filter.finish(),
            Printer::Chart(chart) => chart.flush(),
            Printer::Summary(periods) => periods.print(true),
            Printer::Prometheus(latest, output) => {
                let gpus = latest.all();
                let mut lines = prometheus::lines(&gpus)
                    .into_iter()
                    .filter(|_| !gpus.is_empty());
                lines.try_for_each(|line| output.line(&line))?;
                output.flush()
            }
        }
    }
}

impl Sink for Outputs<'_> {
    #[inline]
    fn reading(&mut self, reading: &mut Reading<'_>) -> Result<(), Rejection> {
        if let Some(textfile) = &mut self.textfile {
            textfile.put(reading)?;
        }
        match &mut self.printer {
            Printer::Filter(filter) => Ok(filter.put(reading)?),
            Printer::Chart(chart) => {
                let names = reading.device.names();
                Ok(chart.draw(reading.time, names, reading.effective(), reading.sms)?)
            }
            Printer::Summary(periods) => periods.put(reading),
            Printer::Prometheus(latest, _) => latest.add(reading),
        }
    }

    fn problem(&mut self, problem: Problem) {
        match (&problem, &self.printer) {
            (Problem::Mixing(_), Printer::Filter(_) | Printer::Chart(_)) => {}
            _ => problem.tell(&mut self.complaints),
        }
    }

    fn pause(&mut self, pause: Pause<'_>) -> Result<()> {
        match &mut self.printer {
            Printer::Filter(filter) => filter.pause(pause)?,
            Printer::Chart(chart) => chart.flush()?,
            Printer::Summary(periods) => periods.pause(pause)?,
            Printer::Prometheus(..) => {}
        }
        self.textfile.iter_mut().for_each(|file| file.pause(pause));
        Ok(())
    }
}

impl<'a> Split for Outputs<'a> {
    type Part = Part<'a>;

    /// A filter's parts wait in memory, and so may those of short periods.
    fn part_size(&self) -> Option<u64> {
        match &self.printer {
            Printer::Summary(periods) if !periods.has_periods() => self.part().and(Some(8 << 20)),
            _ => self.part().and(Some(384 << 10)),
        }
    }

    /// Only a plain summary's parts stay small, however long a file is.
    fn most_readings(&self) -> Option<u64> {
        let is_plain = matches!(&self.printer, Printer::Summary(periods) if !periods.has_periods());
        (is_plain && self.textfile.is_none()).then_some(50_000_000)
    }

    fn part(&self) -> Option<Part<'a>> {
        match &self.printer {
            _ if self.textfile.is_some() => None,
            Printer::Filter(filter) => Some(Part::Filter(filter.fork()?.into())),
            Printer::Summary(periods) => Some(Part::Summary(periods.fork())),
            Printer::Prometheus(latest, _) => Some(Part::Prometheus(latest.batch().into())),
            Printer::Chart(_) => None,
        }
    }

    #[inline]
    fn add(&self, part: &mut Part<'a>, reading: &mut Reading<'_>) -> bool {
        match part {
            Part::Filter(filter) => filter.put(reading).is_ok(),
            Part::Summary(gathered) => gathered.put(reading).is_ok(),
            Part::Prometheus(batch) => batch.add(reading).is_ok(),
        }
    }

    fn join(&mut self, part: Part<'a>) -> Result<bool> {
        match (&mut self.printer, part) {
            (Printer::Filter(filter), Part::Filter(part)) => filter.join(*part),
            (Printer::Summary(periods), Part::Summary(part)) => periods.join(part).map(|()| true),
            (Printer::Prometheus(latest, _), Part::Prometheus(batch)) => {
                latest.join(*batch).map(|()| true)
            }
            _ => Ok(false),
        }
    }
}
