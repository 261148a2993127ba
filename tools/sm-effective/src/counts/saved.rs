//! `--counts`: the saved output of sm-count.

use std::collections::HashMap;
use std::ffi::OsStr;

use gputools_core::gpu::GpuList;
use gputools_core::{Error, Result, Status, os};

use super::agreed;
use crate::complaints::Complaints;
use crate::input::{Input, Lull};
use crate::layout::{self, Consumer, Rejection};
use crate::reading::{self, Place};
use crate::record::{Key, Record};
use crate::sink::series;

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

impl Consumer for Saved {
    fn wanted(&self) -> Key {
        Key::Sms
    }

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
