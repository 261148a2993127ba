//! Writes rows as records, to standard output or to a log.

use gputools_core::Result;
use gputools_core::activity::Row;
use gputools_core::record::{LogFile, Output, Writer, record};
use gputools_core::units::FOREVER;

use crate::fields::INTERVAL;
use crate::options::Options;

pub struct Printer<'a> {
    options: &'a Options,
    log: Option<LogFile>,
    writer: Writer,
}

impl<'a> Printer<'a> {
    pub fn open(options: &'a Options) -> Result<Self> {
        let (log, output) = match options.log.clone().map(LogFile::open).transpose()? {
            Some((log, output)) => (Some(log), output),
            None => (None, Output::stdout()?),
        };
        Ok(Self {
            writer: options.common.writer(output),
            options,
            log,
        })
    }

    pub fn print(&mut self, rows: Vec<&Row>) -> Result<()> {
        let Options {
            common,
            fields,
            tags,
            interval,
            cuts,
            ..
        } = self.options;
        // A new writer, so that each file has its header.
        if let Some(output) = self.log.as_mut().and_then(LogFile::reopened) {
            self.writer = common.writer(output);
        }
        for row in rows {
            let mut record = record(fields, row);
            for (_, value) in record.iter_mut().filter(|(key, _)| *key == INTERVAL) {
                *value = Some(*interval)
                    .filter(|&interval| *cuts && interval != FOREVER)
                    .into();
            }
            record.extend(
                tags.iter()
                    .map(|(key, value)| (&**key, value.as_str().into())),
            );
            self.writer.write(&common.arrange(record))?;
        }
        self.writer.flush()
    }
}
