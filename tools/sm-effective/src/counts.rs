//! SM counts for readings that carry none: from `--counts`, else from this machine.

use std::collections::HashMap;
use std::ffi::OsStr;

use gputools_core::cli::Common;
use gputools_core::gpu::{self, Faults, Gpu, GpuList, Needs};
use gputools_core::{Error, Result, Status, os, task};

use crate::complaints::{Complaints, shortened};
use crate::input::{Input, Lull};
use crate::layout::{self, Consumer, Rejection};
use crate::reading::{self, Place};
use crate::record::{Key, Record};
use crate::sink::series;

/// The saved output of sm-count.
#[derive(Default)]
pub struct Saved {
    by_uuid: HashMap<String, u32>,
    /// By `gpu`, then by `host`.
    by_number: HashMap<String, HashMap<String, Numbered>>,
    rows: usize,
}

struct Numbered {
    has_uuid: bool,
    /// `None` if cards of different sizes have had the number.
    sms: Option<u32>,
}

impl Saved {
    /// Any fault in the file ends the tool: a wrong count would spoil every figure.
    pub fn read(path: &OsStr) -> Result<Self> {
        let (mut saved, mut complaints) = (Self::default(), Complaints::default());
        let mut input = Input::open(path)?;
        layout::read(&mut input, &mut saved, &mut complaints)?;
        complaints.finish();
        match saved.rows {
            _ if os::has_reported() => Err(Error::quiet(Status::Failed)),
            0 => Err(
                Error::failed("no SM count in it; save sm-count -o +host,uuid").about(input.name),
            ),
            _ => Ok(saved),
        }
    }

    /// `None` leaves the count to this machine.
    pub fn find(&self, place: &Place<'_>, listed: &GpuList) -> Result<Option<u32>> {
        let sms = self.look_up(place, listed);
        let by_number_alone = place.host.is_empty() && place.own_uuid().is_none();
        if sms.is_none()
            && by_number_alone
            && (place.gpu.is_empty() || self.by_number.contains_key(place.gpu))
        {
            return Err(Error::unavailable(
                "no SM count: several lines of --counts fit a reading that names no host, and they differ; keep only its machine's, and name a GPU with -i",
            ));
        }
        Ok(sms)
    }

    fn look_up(&self, place: &Place<'_>, listed: &GpuList) -> Option<u32> {
        let uuid = place.own_uuid().map(str::to_ascii_lowercase);
        if let Some(&sms) = uuid.as_ref().and_then(|uuid| self.by_uuid.get(uuid)) {
            return Some(sms);
        }
        // Another UUID under the same number is another card.
        let count = |row: &Numbered| row.sms.filter(|_| !row.has_uuid || uuid.is_none());
        let of_host = |hosts: &HashMap<String, Numbered>| match place.host {
            "" => agreed(hosts.values().map(count)),
            host => hosts.get(host).or_else(|| hosts.get("")).and_then(count),
        };
        match place.gpu {
            "" if uuid.is_none() => {
                let gpus = self
                    .by_number
                    .iter()
                    .filter(|(gpu, _)| listed.matches(Some(gpu), None));
                agreed(gpus.map(|(_, hosts)| of_host(hosts)))
            }
            gpu => self.by_number.get(gpu).and_then(of_host),
        }
    }
}

/// The count, if all have the same.
fn agreed(mut counts: impl Iterator<Item = Option<u32>>) -> Option<u32> {
    let first = counts.next()?;
    first.filter(|_| counts.all(|count| count == first))
}

impl Consumer for Saved {
    const WANTED: Key = Key::Sms;

    fn record(&mut self, record: &Record) -> Result<(), Rejection> {
        let Some(sms) = reading::stated_sms(record).map_err(Rejection::Line)? else {
            return Ok(());
        };
        let place = Place::of(record);
        let uuid = place.own_uuid().map(str::to_ascii_lowercase);
        let hosts = self.by_number.entry(place.gpu.into()).or_default();
        let mut is_new = !hosts.contains_key(place.host);
        let row = hosts.entry(place.host.into()).or_insert(Numbered {
            has_uuid: uuid.is_some(),
            sms: Some(sms),
        });
        let mut clash = row.sms;
        row.sms.take_if(|earlier| *earlier != sms);
        if let Some(uuid) = uuid {
            clash = self.by_uuid.insert(uuid, sms);
            is_new |= clash.is_none();
        }
        self.rows += usize::from(is_new);
        series::check_limits(self.rows, &place)?;
        match clash.filter(|&earlier| earlier != sms) {
            Some(earlier) => Err(Rejection::Line(format!(
                "an earlier line gives this GPU {earlier} SMs; save sm-count -o +host,uuid"
            ))),
            None => Ok(()),
        }
    }

    fn pause(&mut self, _: Lull<'_>) -> Result<()> {
        Ok(())
    }
}

/// This machine's GPUs. No library is loaded before a reading needs it.
pub struct Local<'a> {
    common: &'a Common,
    gpus: Option<Result<Vec<LocalGpu>>>,
}

struct LocalGpu {
    gpu: Gpu,
    label: String,
    uuid: String,
    sms: Option<Result<u32>>,
}

impl<'a> Local<'a> {
    pub fn new(common: &'a Common) -> Self {
        Self { common, gpus: None }
    }

    pub fn find(&mut self, place: &Place<'_>) -> Result<u32> {
        self.look_up(place).map_err(|error| {
            let gpu = if place.gpu.is_empty() {
                place.uuid
            } else {
                place.gpu
            };
            let [gpu, host] =
                [("for GPU", gpu), ("of", place.host)].map(|(word, name)| match name {
                    "" => String::new(),
                    name => format!(" {word} {}", shortened(name, 60)),
                });
            // Without a driver, every GPU fails alike, and one message is enough.
            let subject = if matches!(self.gpus, Some(Err(_))) {
                String::new()
            } else {
                gpu + &host
            };
            let why = error.to_string();
            let why = why.split(';').next().unwrap_or_default();
            let advice = match place.is_mig() {
                true => "give --counts a line with that gpu and its sms",
                false => "give --sms or --counts",
            };
            Error::unavailable(format!("no SM count{subject}: {why}; {advice}"))
        })
    }

    fn look_up(&mut self, place: &Place<'_>) -> Result<u32> {
        let uuid = place.own_uuid();
        if uuid.is_none() && !is_here(place.host) {
            return Err(Error::unavailable("that is another machine"));
        }
        let common = self.common;
        let gpus = self.gpus.get_or_insert_with(|| list(common));
        let gpus = gpus.as_mut().map_err(|error| error.clone())?.iter_mut();
        let same = gpus.filter(|local| match uuid {
            Some(uuid) => local.uuid.eq_ignore_ascii_case(uuid),
            None => place.gpu.is_empty() || local.label == place.gpu,
        });
        let count = |local: &mut LocalGpu| {
            let gpu = &local.gpu;
            let ask = || {
                let gpu = gpu.clone();
                task::within(common.timeout, move || gpu.sms())
            };
            local.sms.get_or_insert_with(ask).clone()
        };
        let counts: Vec<u32> = same.map(count).collect::<Result<_>>()?;
        agreed(counts.iter().copied().map(Some)).ok_or_else(|| {
            Error::unavailable(match counts.is_empty() {
                true if place.is_mig() => "no MIG device goes by that name here",
                true => "this process sees no such GPU, or it is split by MIG",
                false => "this machine's GPUs differ, and -i names none",
            })
        })
    }
}

fn list(common: &Common) -> Result<Vec<LocalGpu>> {
    // A GPU that fails is reported if a reading needs it.
    let gpus = gpu::select(
        &common.gpus,
        Needs::default(),
        common.timeout,
        &mut Faults::default(),
    )?;
    let local = |gpu: Gpu| LocalGpu {
        label: gpu.label().to_string(),
        uuid: gpu.uuid().map(ToString::to_string).unwrap_or_default(),
        sms: None,
        gpu,
    };
    Ok(gpus.into_iter().map(local).collect())
}

/// A name with a domain also matches one without.
fn is_here(host: &str) -> bool {
    let within = |long: &str, short: &str| {
        long.split('.')
            .next()
            .is_some_and(|name| name.eq_ignore_ascii_case(short))
    };
    let same = |own: &str| own.eq_ignore_ascii_case(host) || within(own, host) || within(host, own);
    host.is_empty() || os::hostname().is_some_and(same)
}
