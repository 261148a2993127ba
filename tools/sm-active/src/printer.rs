//! Writes rows as records, to standard output or to a log.

use gputools_core::record::{LogFile, Output, Writer};
use gputools_core::units::FOREVER;
use gputools_core::{Key, Result, Status, os};
use gputools_gpu::activity::Row;

use crate::options::Options;

pub struct Printer<'a> {
    options: &'a Options,
    log: Option<LogFile>,
    writer: Writer,
    /// Whether the writer's header has reached the log.
    has_header: bool,
    is_failing: bool,
}

impl<'a> Printer<'a> {
    pub fn open(options: &'a Options) -> Result<Self> {
        let (log, output) = match options.log.clone().map(LogFile::open).transpose()? {
            Some((log, output)) => (Some(log), output),
            None => (None, Output::stdout()?),
        };
        Ok(Self {
            writer: options.common.writer(output),
            has_header: false,
            is_failing: false,
            options,
            log,
        })
    }

    /// A log that cannot be written gets one message for each outage, and is tried again with the next rows.
    pub fn print(&mut self, rows: Vec<&Row>) -> Result<()> {
        // A new writer, so that each file has its header.
        if let Some(output) = self.log.as_mut().and_then(LogFile::reopened) {
            (self.writer, self.has_header) = (self.options.common.writer(output), false);
        }
        match (self.write(rows), &mut self.log) {
            // The error whose status is `Done` is that of a FIFO whose reader has gone.
            (Err(error), Some(log)) if error.status() != Status::Done => {
                if !self.is_failing {
                    os::report(&error);
                }
                // The header comes first, so it has been written if anything has.
                self.has_header = self.has_header || !log.start_over_if_unwritten();
                self.is_failing = true;
                Ok(())
            }
            (result, _) => {
                (self.has_header, self.is_failing) = (true, false);
                result
            }
        }
    }

    fn write(&mut self, rows: Vec<&Row>) -> Result<()> {
        let options = self.options;
        let interval = Some(options.interval).filter(|&span| options.cuts && span != FOREVER);
        self.writer.print(rows.into_iter().map(|row| {
            let fields = options.fields.iter().map(|field| match field.get {
                Key::Interval => (field.name, interval.into()),
                key => (field.name, row.value(key)),
            });
            let tags = options.tags.iter();
            let tags = tags.map(|(key, value)| (&**key, value.as_str().into()));
            options.common.arrange(fields.chain(tags).collect())
        }))
    }
}
