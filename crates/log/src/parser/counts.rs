//! The saved output of sm-count, for readings that do not say how many SMs their GPU has.

use std::collections::HashMap;

use gputools_core::card::{Device, GpuList};
use gputools_core::{Error, Result};

use crate::record::Record;
use crate::sink::{Rejection, Sink};

const MOST_ROWS: usize = 100_000;

#[derive(Default)]
pub struct Counts {
    by_uuid: HashMap<String, u32>,
    /// The counts of each GPU number, on each host.
    by_number: HashMap<String, HashMap<String, Numbered>>,
    rows: usize,
}

struct Numbered {
    has_uuid: bool,
    /// `None` if cards of different sizes have had the number.
    sms: Option<u32>,
}

/// The one count on which all of `counts` agree.
fn agreed(mut counts: impl Iterator<Item = Option<u32>>) -> Option<u32> {
    let first = counts.next()?;
    first.filter(|_| counts.all(|count| count == first))
}

impl Counts {
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// `None` leaves the count to this machine.
    pub fn find(&self, device: &Device<'_>, listed: &GpuList) -> Result<Option<u32>> {
        let sms = self.look_up(device, listed);
        let by_number_alone = device.host.is_empty() && device.own_uuid().is_none();
        if sms.is_none()
            && by_number_alone
            && (device.gpu.is_empty() || self.by_number.contains_key(device.gpu))
        {
            return Err(Error::unavailable(
                "no SM count: several lines of --counts fit a reading that names no host, and they differ; keep only its machine's, and name a GPU with -i",
            ));
        }
        Ok(sms)
    }

    fn look_up(&self, device: &Device<'_>, listed: &GpuList) -> Option<u32> {
        let uuid = device.own_uuid().map(str::to_ascii_lowercase);
        if let Some(&sms) = uuid.as_ref().and_then(|uuid| self.by_uuid.get(uuid)) {
            return Some(sms);
        }
        // Another UUID under the same number is another card.
        let count = |row: &Numbered| row.sms.filter(|_| !row.has_uuid || uuid.is_none());
        let of_host = |hosts: &HashMap<String, Numbered>| match device.host {
            "" => agreed(hosts.values().map(count)),
            host => hosts.get(host).or_else(|| hosts.get("")).and_then(count),
        };
        match device.gpu {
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

impl Sink for Counts {
    fn put(
        &mut self,
        Record {
            device, reading, ..
        }: &Record<'_>,
    ) -> Result<(), Rejection> {
        let Some(sms) = reading.sms else {
            return Ok(());
        };
        device.check_length().map_err(Rejection::Line)?;
        let uuid = device.own_uuid().map(str::to_ascii_lowercase);
        let hosts = self.by_number.entry(device.gpu.into()).or_default();
        let mut is_new = !hosts.contains_key(device.host);
        let row = hosts.entry(device.host.into()).or_insert(Numbered {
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
        if self.rows > MOST_ROWS {
            return Err(Error::failed(format!("more than {MOST_ROWS} SM counts")).into());
        }
        match clash.filter(|&earlier| earlier != sms) {
            Some(earlier) => Err(Rejection::Line(format!(
                "an earlier line gives this GPU {earlier} SMs; save sm-count -o +host,uuid"
            ))),
            None => Ok(()),
        }
    }
}
