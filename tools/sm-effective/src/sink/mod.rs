//! Where readings go.

mod chart;
mod filter;
mod periods;
mod prometheus;
mod spill;
mod summary;
mod textfile;

use gputools_core::record::Output;
use gputools_core::{Key, Keys, Result, os};
use gputools_log::{Pause, Record, Rejection, Sink, Split};
use gputools_stats::{Batch, Latest};

use self::chart::Chart;
use self::filter::Filter;
use self::periods::Periods;
use self::textfile::Textfile;
use crate::fields::{SUMMARY, figure};
use crate::options::Options;

pub struct Outputs<'a> {
    printer: Printer<'a>,
    textfile: Option<Textfile>,
    /// The figures that have to be read.
    pub figures: Keys,
}

/// What standard output gets.
enum Printer<'a> {
    Filter(Box<Filter<'a>>),
    Chart(Chart),
    Summary(Box<Periods<'a>>),
    Prometheus(Box<Latest>, Output),
}

/// What another thread makes of a piece of the input.
pub enum Part<'a> {
    Filter(Box<Filter<'a>>),
    Batch(Box<Batch>),
}

impl<'a> Outputs<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let (output, common) = (Output::stdout()?.in_bulk(), &options.common);
        let mut figures = Keys::default();
        if options.summary {
            let fields = common.fields(SUMMARY, &[])?;
            figures = fields
                .iter()
                .filter_map(|field| figure(field.name))
                .chain([Key::Busy])
                .collect::<Keys>();
        }
        if common.own_format.is_some() || options.textfile.is_some() {
            figures = figures | Latest::FIGURES | prometheus::FIGURES;
        }
        Ok(Self {
            textfile: options.textfile.as_deref().map(Textfile::new).transpose()?,
            printer: match common.own_format {
                Some(_) => Printer::Prometheus(Box::default(), output),
                None if options.summary => Printer::Summary(Periods::new(options, output).into()),
                None if options.chart => Printer::Chart(Chart::new(output)),
                None => Printer::Filter(Filter::new(common, common.writer(output)).into()),
            },
            figures,
        })
    }

    pub fn finish(mut self) -> Result<()> {
        let notes = match (&mut self.printer, &mut self.textfile) {
            (Printer::Summary(periods), _) => Ok(periods.stage.finish()?),
            (Printer::Prometheus(latest, _), _) => Ok(latest.finish()?),
            (_, Some(file)) => file.latest.finish(),
            (_, None) => Ok(Vec::new()),
        };
        // Single readings are true even if their sums would not be, so those are still printed.
        if let Ok(notes) = &notes {
            notes.iter().for_each(os::warn);
            self.textfile.iter_mut().for_each(Textfile::write);
        }
        match &mut self.printer {
            Printer::Filter(filter) => filter.finish()?,
            Printer::Chart(chart) => chart.flush()?,
            Printer::Summary(periods) => periods.print(true)?,
            Printer::Prometheus(latest, output) => {
                let gpus = latest.all();
                let mut lines = prometheus::lines(&gpus)
                    .into_iter()
                    .filter(|_| !gpus.is_empty());
                lines.try_for_each(|line| output.line(&line))?;
                output.flush()?;
            }
        }
        notes.map(drop)
    }
}

impl Sink for Outputs<'_> {
    #[inline]
    fn put(&mut self, record: &Record<'_>) -> Result<(), Rejection> {
        if let Some(textfile) = &mut self.textfile {
            textfile.put(record)?;
        }
        match &mut self.printer {
            Printer::Filter(filter) => Ok(filter.put(record)?),
            Printer::Chart(chart) => {
                let Record {
                    device, reading, ..
                } = record;
                Ok(chart.draw(
                    reading.time,
                    device.names(),
                    reading.effective(),
                    reading.sms,
                )?)
            }
            Printer::Summary(periods) => periods.put(record),
            Printer::Prometheus(latest, _) => latest.put(record),
        }
    }

    fn sums_up(&self) -> bool {
        matches!(self.printer, Printer::Summary(_) | Printer::Prometheus(..))
    }

    fn is_live(&self) -> bool {
        !self.sums_up()
            || self.textfile.is_some()
            || matches!(&self.printer, Printer::Summary(periods) if periods.stage.consumer.has_periods)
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

impl Sink for Part<'_> {
    #[inline]
    fn put(&mut self, record: &Record<'_>) -> Result<(), Rejection> {
        match self {
            Self::Filter(filter) => Ok(filter.put(record)?),
            Self::Batch(batch) => batch.put(record),
        }
    }

    fn sums_up(&self) -> bool {
        matches!(self, Self::Batch(_))
    }
}

impl<'a> Split for Outputs<'a> {
    type Part = Part<'a>;

    fn part(&self) -> Option<Part<'a>> {
        Some(match &self.printer {
            _ if self.textfile.is_some() => return None,
            Printer::Filter(filter) => Part::Filter(filter.fork()?.into()),
            Printer::Summary(periods) => Part::Batch(periods.stage.part()?.into()),
            Printer::Prometheus(latest, _) => Part::Batch(latest.part()?.into()),
            Printer::Chart(_) => return None,
        })
    }

    /// A filter's part has all of its output.
    fn has_small_parts(&self) -> bool {
        self.sums_up()
    }

    fn join(&mut self, part: &mut Part<'a>) -> Result<bool> {
        match (&mut self.printer, part) {
            (Printer::Filter(filter), Part::Filter(part)) => filter.join(part),
            (Printer::Summary(periods), Part::Batch(batch)) => periods.stage.join(batch),
            (Printer::Prometheus(latest, _), Part::Batch(batch)) => latest.join(batch),
            _ => Ok(false),
        }
    }
}
