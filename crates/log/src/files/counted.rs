//! Between the reader and a sink: picks the readings, and finds each one's SM count.

use gputools_core::card::{Device, GpuList, Model};
use gputools_core::{Error, Result, Status, os};

use super::counts::Counts;
use crate::input::{Input, Pause};
use crate::reading::{Metric, Problem, Reading, Rejection, Sink, Split};
use crate::record::Role;

/// Gives the SM count of one of this machine's GPUs.
pub type LocalCount<'a> = &'a (dyn Fn(&Device<'_>) -> Result<u32> + Sync);

/// How many readings met each fate.
#[derive(Default)]
pub struct Tally {
    valued: u64,
    missing: u64,
    uncounted: u64,
    unlisted: u64,
    hint: Option<String>,
}

impl Tally {
    #[inline]
    fn add(&mut self, reading: &Reading<'_>, is_listed: bool, counting: &Counting<'_>) {
        match reading.active {
            _ if !is_listed => self.unlisted += 1,
            None if !counting.has_other_value(reading) => self.missing += 1,
            _ => self.valued += 1,
        }
    }

    pub fn has_readings(&self) -> bool {
        self.valued + self.missing > 0
    }

    /// Input with no reading at all is a failure, which is explained once.
    pub fn judge(&self, gpus: &GpuList) -> Result<()> {
        let why = match self {
            _ if self.valued > 0 => return Ok(()),
            _ if self.uncounted > 0 && self.missing == 0 => {
                return Err(Error::quiet(Status::Unavailable));
            }
            _ if os::has_reported() || os::signalled() => return Ok(()),
            Self { missing: 1.., .. } => {
                "every one is NA; where there is only utilization, see sm-report".into()
            }
            Self { unlisted: 1.., .. } => format!("none has a gpu or uuid of {gpus}"),
            _ => self
                .hint
                .as_deref()
                .unwrap_or("see sm-effective(1) for what it reads")
                .into(),
        };
        Err(Error::failed(format!("no reading in the input: {why}")))
    }
}

/// Where SM counts come from, the best first.
pub(crate) struct Counting<'a> {
    pub gpus: &'a GpuList,
    pub given: Option<u32>,
    pub saved: Option<Counts>,
    pub local: LocalCount<'a>,
    /// Whether a reading with `busy` and no `active` has a value, and so needs no SM count.
    pub accepts_utilization: bool,
}

impl Counting<'_> {
    /// Whether a reading with no `active` is of use all the same. sm-active's of a card with no counters always is.
    fn has_other_value(&self, reading: &Reading<'_>) -> bool {
        self.accepts_utilization && reading.get(Metric::Busy).is_some()
            || reading.find("source") == Some("none")
    }
}

/// The SM count that the name of a whole card gives.
fn count_by_name(reading: &Reading<'_>) -> Option<u32> {
    let device = &reading.device;
    let is_part = device.is_mig()
        || !device.vgpu.is_empty()
        || [device.gpu, device.uuid]
            .iter()
            .any(|name| name.starts_with("MIG-"));
    let name = reading
        .find("name")
        .filter(|_| !is_part && reading.find("GPU_I_PROFILE").is_none())?;
    Model::sms_of(name)
}

/// The warnings that apply, each of which is given once.
#[derive(Clone, Copy, Default, PartialEq)]
struct Remarks {
    above_one: bool,
    local_counts: bool,
}

pub(crate) struct Counted<'a, S> {
    sink: &'a mut S,
    counting: Counting<'a>,
    all_gpus: bool,
    input: String,
    is_regular: bool,
    said: Remarks,
    tally: Tally,
}

impl<'a, S: Sink> Counted<'a, S> {
    pub fn new(counting: Counting<'a>, sink: &'a mut S) -> Self {
        Self {
            all_gpus: counting.gpus.is_all(),
            input: String::new(),
            is_regular: true,
            said: Remarks::default(),
            tally: Tally::default(),
            counting,
            sink,
        }
    }

    pub fn begin(&mut self, input: &Input) {
        (self.input, self.is_regular) = (input.name().into(), input.is_regular());
    }

    /// Files that are read side by side are all regular ones.
    pub fn begin_round(&mut self) {
        self.is_regular = true;
    }

    pub fn finish(self, hint: Option<String>) -> Tally {
        Tally { hint, ..self.tally }
    }

    /// For a reading that names no GPU, `-i` only says whose count to use.
    fn is_listed(&self, device: &Device<'_>) -> bool {
        let [gpu, uuid] =
            [device.gpu, device.uuid].map(|name| Some(name).filter(|name| !name.is_empty()));
        gpu.or(uuid).is_none() || self.counting.gpus.matches(gpu, uuid)
    }

    fn count(&self, reading: &Reading<'_>, remarks: &mut Remarks) -> Result<Option<u32>> {
        let (
            Counting {
                gpus, saved, local, ..
            },
            device,
        ) = (&self.counting, &reading.device);
        // Utilization needs no count, and is no reason to load a driver.
        if !reading.record.has(Role::Active) {
            let saved = saved
                .as_ref()
                .and_then(|saved| saved.find(device, gpus).ok()?);
            return Ok(saved.or_else(|| count_by_name(reading)));
        }
        let saved = saved
            .as_ref()
            .map_or(Ok(None), |saved| saved.find(device, gpus));
        let found = saved.transpose().unwrap_or_else(|| {
            local(device)
                .inspect(|_| remarks.local_counts |= self.is_regular && device.own_uuid().is_none())
        });
        match found {
            // sm-active's record of a GPU that was down.
            Err(_) if reading.active.is_none() && reading.record.has(Role::Sms) => Ok(None),
            Err(error) => match count_by_name(reading) {
                None if reading.active.is_some() || !self.counting.has_other_value(reading) => {
                    Err(error)
                }
                sms => Ok(sms),
            },
            Ok(sms) => Ok(Some(sms)),
        }
    }

    /// Gives a reading its SM count, and notes what there is to say of it. False if it is not wanted.
    #[inline(always)]
    fn admit(&self, reading: &mut Reading<'_>, remarks: &mut Remarks) -> Result<bool> {
        if !self.all_gpus && !self.is_listed(&reading.device) {
            return Ok(false);
        }
        reading.sms = match self.counting.given.or(reading.sms) {
            None => self.count(reading, remarks)?,
            sms => sms,
        };
        remarks.above_one |= reading.active > Some(1.0);
        Ok(true)
    }

    #[cold]
    fn remark(&mut self, remarks: Remarks, reading: &Reading<'_>) {
        let (said, name) = (std::mem::replace(&mut self.said, remarks), &self.input);
        if remarks.local_counts && !said.local_counts {
            self.sink.problem(Problem::Warning(format!(
                "{name} has no SM counts, so this machine's are used where --sms or --counts gives none"
            )));
        }
        if let Some(ratio) = reading
            .active
            .filter(|_| remarks.above_one && !said.above_one)
        {
            self.sink.problem(Problem::Warning(format!(
                "{name}: a ratio of {ratio:.3} is above 1, and is kept; DCGM reports such on MIG"
            )));
        }
    }
}

impl<S: Sink> Sink for Counted<'_, S> {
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
            self.sink.reading(reading)?;
        }
        self.tally.add(reading, is_listed, &self.counting);
        Ok(())
    }

    fn problem(&mut self, problem: Problem) {
        self.sink.problem(problem);
    }

    fn is_live(&self) -> bool {
        self.sink.is_live()
    }

    fn pause(&mut self, pause: Pause<'_>) -> Result<()> {
        self.sink.pause(pause)
    }
}

impl<S: Split> Split for Counted<'_, S> {
    type Part = (S::Part, Tally);

    fn part_size(&self) -> Option<u64> {
        self.sink.part_size()
    }

    fn most_readings(&self) -> Option<u64> {
        self.sink.most_readings()
    }

    fn part(&self) -> Option<Self::Part> {
        Some((self.sink.part()?, Tally::default()))
    }

    #[inline]
    fn add(&self, (part, tally): &mut Self::Part, reading: &mut Reading<'_>) -> bool {
        let mut remarks = self.said;
        self.admit(reading, &mut remarks).is_ok_and(|is_listed| {
            tally.add(reading, is_listed, &self.counting);
            remarks == self.said && (!is_listed || self.sink.add(part, reading))
        })
    }

    fn join(&mut self, (part, tally): Self::Part) -> Result<bool> {
        let joined = self.sink.join(part)?;
        if joined {
            self.tally.valued += tally.valued;
            self.tally.missing += tally.missing;
            self.tally.unlisted += tally.unlisted;
        }
        Ok(joined)
    }
}
