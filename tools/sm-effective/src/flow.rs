//! From the reader to the sinks: picks the readings, and finds each one's SM count.

use gputools_core::gpu::{Device, LocalCounts};
use gputools_core::os::{self, Complaints};
use gputools_core::{Error, Result};
use gputools_log::{Counts, Input, Pause, Problem, Reading, Rejection, Role, Sink, Split};

use crate::options::{Mode, Options};
use crate::sink::{Part, Printer, Textfile};

/// How many readings met each fate.
#[derive(Default)]
pub struct Tally {
    pub valued: u64,
    pub missing: u64,
    pub uncounted: u64,
    pub unlisted: u64,
}

/// Each is made once, and does not change the exit status.
#[derive(Clone, Copy, Default, PartialEq)]
struct Remarks {
    above_one: bool,
    local_counts: bool,
}

pub struct Flow<'a> {
    options: &'a Options,
    all_gpus: bool,
    printer: Printer<'a>,
    textfile: Option<Textfile>,
    saved: Option<Counts>,
    local: LocalCounts,
    /// The current input's name, and whether it is a regular file.
    input: (String, bool),
    complaints: Complaints,
    said: Remarks,
    pub tally: Tally,
}

impl<'a> Flow<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let textfile = options.textfile.as_deref().map(Textfile::new).transpose()?;
        let (printer, mut complaints) = (Printer::new(options)?, Complaints::default());
        let read = |path| Counts::read(path, |problem| problem.tell(&mut complaints));
        let saved = options.counts.as_deref().map(read).transpose();
        complaints.finish();
        Ok(Self {
            options,
            all_gpus: options.common.gpus.is_all(),
            printer,
            textfile,
            saved: saved?,
            local: LocalCounts::new(&options.common.gpus, options.common.timeout),
            input: Default::default(),
            complaints,
            said: Remarks::default(),
            tally: Tally::default(),
        })
    }

    pub fn begin(&mut self, input: &Input) {
        self.input = (input.name().into(), input.is_regular());
    }

    pub fn finish(&mut self) -> Result<()> {
        self.complaints.finish();
        self.textfile.iter_mut().for_each(Textfile::write);
        self.printer.finish()
    }

    /// For a reading that names no GPU, `-i` only says whose count to use.
    fn is_listed(&self, device: &Device<'_>) -> bool {
        let [gpu, uuid] =
            [device.gpu, device.uuid].map(|name| Some(name).filter(|name| !name.is_empty()));
        gpu.or(uuid).is_none() || self.options.common.gpus.matches(gpu, uuid)
    }

    fn count(&self, device: &Device<'_>, remarks: &mut Remarks) -> Result<u32> {
        if let Some(saved) = &self.saved
            && let Some(sms) = saved.find(device, &self.options.common.gpus)?
        {
            return Ok(sms);
        }
        let sms = self.local.find(device)?;
        remarks.local_counts |= self.input.1 && device.own_uuid().is_none();
        Ok(sms)
    }

    /// Gives a reading its SM count, and notes what there is to say of it. False if it is not wanted.
    #[inline]
    fn admit(&self, reading: &mut Reading<'_>, remarks: &mut Remarks) -> Result<bool, Error> {
        if !self.all_gpus && !self.is_listed(&reading.device) {
            return Ok(false);
        }
        reading.sms = match self.options.sms.or(reading.sms) {
            None => match self.count(&reading.device, remarks) {
                // sm-active's record of a GPU that was down.
                Err(_)
                    if reading.active.is_none()
                        && reading.record.column_of(Role::Sms).is_some() =>
                {
                    None
                }
                sms => Some(sms?),
            },
            sms => sms,
        };
        remarks.above_one |= reading.active > Some(1.0);
        Ok(true)
    }

    #[cold]
    fn remark(&mut self, remarks: Remarks, reading: &Reading<'_>) {
        let (said, name) = (std::mem::replace(&mut self.said, remarks), &self.input.0);
        if remarks.local_counts && !said.local_counts {
            os::warn(format_args!(
                "{name} has no SM counts, so this machine's are used where --sms or --counts gives none"
            ));
        }
        if let Some(ratio) = reading
            .active
            .filter(|_| remarks.above_one && !said.above_one)
        {
            os::warn(format_args!(
                "{name}: a ratio of {ratio:.3} is above 1, and is kept; DCGM reports such on MIG"
            ));
        }
    }
}

impl Tally {
    #[inline]
    fn add(&mut self, reading: &Reading<'_>, is_listed: bool) {
        match reading.active {
            _ if !is_listed => self.unlisted += 1,
            Some(_) => self.valued += 1,
            None => self.missing += 1,
        }
    }
}

impl Sink for Flow<'_> {
    #[inline]
    fn reading(&mut self, reading: &mut Reading<'_>) -> Result<(), Rejection> {
        let mut remarks = self.said;
        let is_listed = self.admit(reading, &mut remarks).map_err(|error| {
            self.tally.uncounted += 1;
            Rejection::Shared(error)
        })?;
        if remarks != self.said {
            self.remark(remarks, reading);
        }
        if is_listed {
            self.textfile
                .as_mut()
                .map(|file| file.put(reading))
                .transpose()?;
            self.printer.put(reading)?;
        }
        self.tally.add(reading, is_listed);
        Ok(())
    }

    fn problem(&mut self, problem: Problem) {
        if !matches!(
            (&problem, self.options.mode),
            (Problem::Mixing(_), Mode::Filter)
        ) {
            problem.tell(&mut self.complaints);
        }
    }

    fn pause(&mut self, pause: Pause<'_>) -> Result<()> {
        self.printer.pause(pause)?;
        self.textfile.iter_mut().for_each(|file| file.pause(pause));
        Ok(())
    }
}

impl<'a> Split for Flow<'a> {
    type Part = (Part<'a>, Tally);

    fn part_size(&self) -> Option<u64> {
        self.printer.part_size().filter(|_| self.textfile.is_none())
    }

    fn part(&self) -> Option<Self::Part> {
        Some((self.printer.part()?, Tally::default()))
    }

    #[inline]
    fn add(&self, (part, tally): &mut Self::Part, reading: &mut Reading<'_>) -> bool {
        let mut remarks = self.said;
        self.admit(reading, &mut remarks).is_ok_and(|is_listed| {
            tally.add(reading, is_listed);
            remarks == self.said && (!is_listed || part.put(reading).is_ok())
        })
    }

    fn join(&mut self, (part, tally): Self::Part) -> Result<bool> {
        let joined = self.printer.join(part)?;
        if joined {
            self.tally.valued += tally.valued;
            self.tally.missing += tally.missing;
            self.tally.unlisted += tally.unlisted;
        }
        Ok(joined)
    }
}
