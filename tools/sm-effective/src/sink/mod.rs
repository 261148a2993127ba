//! Where readings go.

mod chart;
mod filter;
mod periods;
mod prometheus;
pub mod series;
mod stats;
mod summary;
mod textfile;

use gputools_core::Result;
use gputools_core::record::Output;

pub use summary::FIELDS as SUMMARY_FIELDS;

use crate::input::Lull;
use crate::layout::Rejection;
use crate::options::{Mode, Options};
use crate::reading::Reading;

pub trait Sink {
    fn put(&mut self, reading: &Reading<'_>) -> Result<(), Rejection>;
    /// Called before waiting for input.
    fn pause(&mut self, lull: Lull<'_>) -> Result<()>;
    fn finish(&mut self) -> Result<()>;
}

/// The sinks that the options ask for.
pub fn open(options: &Options) -> Result<Vec<Box<dyn Sink + '_>>> {
    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    if let Some(path) = &options.textfile {
        sinks.push(Box::new(textfile::Textfile::new(path)?));
    }
    let output = Output::stdout()?.in_bulk();
    sinks.push(match options.mode {
        Mode::Filter if options.chart => Box::new(chart::Chart::new(output)),
        Mode::Filter => Box::new(filter::Filter::new(&options.common, output)),
        Mode::Prometheus => Box::new(prometheus::Printer::new(output)),
        Mode::Summary { every } => Box::new(periods::Periods::new(
            every,
            summary::Printer::new(options, output)?,
        )),
    });
    Ok(sinks)
}
