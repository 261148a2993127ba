//! The SM count of a GPU that a log names, if that GPU is one of this machine's.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use gputools_core::card::{Device, GpuList, Model};
use gputools_core::text::shortened;
use gputools_core::{Error, Result};

use super::{Faults, Gpu, Needs, select};
use crate::task;

/// The SM counts of this machine's GPUs. No library is loaded before a reading needs it.
pub struct LocalCounts {
    list: GpuList,
    timeout: Duration,
    gpus: OnceLock<Result<Vec<Local>>>,
    /// For each name that was not found among this machine's GPUs, the reason.
    reasons: Mutex<HashMap<String, Option<Error>>>,
}

struct Local {
    gpu: Gpu,
    label: String,
    sms: OnceLock<Result<u32>>,
}

impl Local {
    fn has_uuid(&self, uuid: &str) -> bool {
        let own = self.gpu.uuid();
        own.is_some_and(|own| own.as_str().eq_ignore_ascii_case(uuid))
    }
}

impl LocalCounts {
    /// `list` chooses the GPUs whose count is used for readings that name no GPU.
    pub fn new(list: &GpuList, timeout: Duration) -> Self {
        Self {
            list: list.clone(),
            timeout,
            gpus: OnceLock::new(),
            reasons: Mutex::default(),
        }
    }

    pub fn find(&self, device: &Device<'_>) -> Result<u32> {
        self.look_up(device).map_err(|error| {
            let gpu = if device.gpu.is_empty() {
                device.uuid
            } else {
                device.gpu
            };
            let names = [("for GPU", gpu), ("of", device.host)].into_iter();
            // Without a driver, every GPU fails alike, and one message is enough.
            let names = names
                .filter(|(_, name)| !name.is_empty() && !matches!(self.gpus.get(), Some(Err(_))));
            let subject: String = names
                .map(|(word, name)| format!(" {word} {}", shortened(name, 60)))
                .collect();
            let why = error.to_string();
            let why = why.split(';').next().unwrap_or_default();
            let advice = match device.is_mig() {
                true => "give --counts a line with that gpu and its sms",
                false => "give --sms or --counts",
            };
            Error::unavailable(format!("no SM count{subject}: {why}; {advice}"))
        })
    }

    /// The model of `device` if that is one of this machine's GPUs, or else of a GPU here that is called `name`.
    pub fn model(&self, device: &Device<'_>, name: Option<&str>) -> Option<Model> {
        let uuid = device.own_uuid();
        let names_this_host = !device.host.is_empty() && device.is_here();
        let gpus = (name.is_some() || uuid.is_some() || names_this_host)
            .then(|| self.gpus.get_or_init(|| self.open(&GpuList::default())))?;
        gpus.iter().flatten().find_map(|local| {
            let is_it = match uuid {
                Some(uuid) => local.has_uuid(uuid),
                None => names_this_host && local.label == device.gpu,
            };
            let gpu = (is_it || name.is_some()).then(|| local.gpu.clone())?;
            let name = name.map(String::from);
            let ask = move || match name.is_none() || gpu.name()? == name {
                true => gpu.model().map(Some),
                false => Ok(None),
            };
            task::within(self.timeout, ask).ok()?
        })
    }

    fn look_up(&self, device: &Device<'_>) -> Result<u32> {
        let uuid = device.own_uuid();
        if uuid.is_none() && !device.is_here() {
            return Err(Error::unavailable("that is another machine"));
        }
        // -i picks among the log's GPUs too, and so may name some that are not here.
        let gpus = self.gpus.get_or_init(|| match self.open(&self.list) {
            Err(_) if !device.gpu.is_empty() || uuid.is_some() => self.open(&GpuList::default()),
            gpus => gpus,
        });
        let gpus = gpus.as_ref().map_err(Clone::clone)?;
        let same = gpus.iter().filter(|local| match uuid {
            Some(uuid) => local.has_uuid(uuid),
            None => device.gpu.is_empty() || local.label == device.gpu,
        });
        let mut found = None;
        for local in same {
            let ask = || {
                let gpu = local.gpu.clone();
                task::within(self.timeout, move || gpu.sms())
            };
            let sms = local.sms.get_or_init(ask).clone()?;
            if *found.get_or_insert(sms) != sms {
                return Err(Error::unavailable(
                    "this machine's GPUs differ, and -i names none",
                ));
            }
        }
        found.ok_or_else(|| match device.is_mig() {
            true => Error::unavailable("no MIG device goes by that name here"),
            false => self.why_absent(uuid.unwrap_or(device.gpu)),
        })
    }

    /// A GPU that fails is reported if a reading needs it.
    fn open(&self, list: &GpuList) -> Result<Vec<Local>> {
        let gpus = select(list, Needs::default(), self.timeout, &mut Faults::default())?;
        let local = |gpu: Gpu| Local {
            label: gpu.label().to_string(),
            sms: OnceLock::new(),
            gpu,
        };
        Ok(gpus.into_iter().map(local).collect())
    }

    /// Asks for the GPU by name, to learn whether it is lost, hidden or not there.
    fn why_absent(&self, name: &str) -> Error {
        const MOST_REASONS: usize = 100;
        let ask = || {
            let mut faults = Faults::default();
            let needs = Needs {
                all_of_cuda: true,
                ..Needs::default()
            };
            let found = select(&name.parse().ok()?, needs, self.timeout, &mut faults);
            let split = || Error::unavailable("it is split by MIG, or not among those of -i");
            Some(found.err().or_else(|| faults.first()).unwrap_or_else(split))
        };
        let known = self.reasons.lock().ok().and_then(|mut reasons| {
            if !reasons.contains_key(name) && reasons.len() < MOST_REASONS {
                reasons.insert(name.into(), ask());
            }
            reasons.get(name)?.clone()
        });
        known.unwrap_or_else(|| Error::unavailable("no such GPU here"))
    }
}
