//! Picks the readings of the GPUs that `-i` names, and finds each one's SM count.

use gputools_core::card::{Device, GpuList, Model};
use gputools_core::{Error, Key, Result, Status, os};

use super::counts::Counts;
use crate::record::{Record, is_slice};

/// Gives the SM count of one of this machine's GPUs.
pub type LocalCount<'a> = &'a (dyn Fn(&Device<'_>) -> Result<u32> + Sync);

/// How many readings met each fate.
#[derive(Default)]
pub struct Tally {
    pub(super) valued: u64,
    pub(super) missing: u64,
    pub(super) uncounted: u64,
    pub(super) unlisted: u64,
    pub(super) hint: Option<String>,
    pub(super) takes_utilization: bool,
}

impl Tally {
    pub(super) fn add(&mut self, other: &Self) {
        self.valued += other.valued;
        self.missing += other.missing;
        self.uncounted += other.uncounted;
        self.unlisted += other.unlisted;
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
            _ if self.missing > 0 && self.takes_utilization => "every one is NA".into(),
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
    pub(super) fn has_other_value(&self, record: &Record<'_>) -> bool {
        self.accepts_utilization && record.reading.get(Key::Busy).is_some()
            || record.cells.given(Key::Source) == Some("none")
    }

    /// For a reading that names no GPU, `-i` only says whose count to use.
    #[inline]
    pub(super) fn is_listed(&self, device: &Device<'_>) -> bool {
        let [gpu, uuid] =
            [device.gpu, device.uuid].map(|name| Some(name).filter(|name| !name.is_empty()));
        self.gpus.is_all() || gpu.or(uuid).is_none() || self.gpus.matches(gpu, uuid)
    }

    /// The count of a record that states none. `is_local` is set if this machine's GPU of that number gave it.
    /// A reading whose counters are stuck needs one too, or it would count while the others of its GPU are left out.
    pub(super) fn count(
        &self,
        record: &Record<'_>,
        is_stuck: bool,
        is_local: &mut bool,
    ) -> Result<Option<u32>> {
        let (device, active) = (&record.device, record.reading.get(Key::Active));
        let saved = self
            .saved
            .as_ref()
            .map_or(Ok(None), |saved| saved.find(device, self.gpus));
        // Utilization needs no count, and is no reason to load a driver.
        if !record.cells.has(Key::Active) {
            return Ok(saved.ok().flatten().or_else(|| count_by_name(record)));
        }
        let local = || (self.local)(device).inspect(|_| *is_local = device.own_uuid().is_none());
        match saved.transpose().unwrap_or_else(local) {
            // sm-active's record of a GPU that was down.
            Err(_) if active.is_none() && record.cells.has(Key::Sms) => Ok(None),
            Err(error) => match count_by_name(record) {
                None if active.is_some() || is_stuck || !self.has_other_value(record) => Err(error),
                sms => Ok(sms),
            },
            Ok(sms) => Ok(Some(sms)),
        }
    }
}

/// The SM count that a card's name gives, and for a MIG device its profile.
fn count_by_name(record: &Record<'_>) -> Option<u32> {
    let (device, name) = (&record.device, record.cells.given(Key::Name)?);
    let profile = record
        .cells
        .given(Key::Profile)
        .filter(|profile| !profile.is_empty());
    match profile.or(name.split_once(" MIG ").map(|(_, profile)| profile)) {
        _ if !device.vgpu.is_empty() => None,
        Some(profile) => Model::sms_of_slice(name, profile),
        None if is_slice(device) => None,
        None => Model::sms_of(name),
    }
}
