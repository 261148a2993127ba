//! The SM counts of this machine's GPUs.

use std::collections::HashMap;

use gputools_core::cli::Common;
use gputools_core::gpu::{self, Faults, Gpu, GpuList, Needs};
use gputools_core::{Error, Result, os, task};

use super::agreed;
use crate::complaints::shortened;
use crate::reading::Place;

/// No library is loaded before a reading needs it.
pub struct Local<'a> {
    common: &'a Common,
    gpus: Option<Result<Vec<LocalGpu>>>,
    /// By name, why a GPU is not among them.
    reasons: HashMap<String, Option<Error>>,
}

struct LocalGpu {
    gpu: Gpu,
    label: String,
    uuid: String,
    sms: Option<Result<u32>>,
}

impl<'a> Local<'a> {
    pub fn new(common: &'a Common) -> Self {
        Self {
            common,
            gpus: None,
            reasons: HashMap::new(),
        }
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
        let gpus = self.gpus.get_or_insert_with(|| {
            // -i picks among the log's GPUs too, and so may name some that are not here.
            let named = !place.gpu.is_empty() || uuid.is_some();
            list(&common.gpus, common).or_else(|error| {
                if named {
                    list(&GpuList::default(), common)
                } else {
                    Err(error)
                }
            })
        });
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
        agreed(counts.iter().copied().map(Some)).ok_or_else(|| match counts.is_empty() {
            true if place.is_mig() => Error::unavailable("no MIG device goes by that name here"),
            true => self.why_absent(uuid.unwrap_or(place.gpu)),
            false => Error::unavailable("this machine's GPUs differ, and -i names none"),
        })
    }

    /// Asks for the GPU by name, to learn whether it is lost, hidden or not there.
    fn why_absent(&mut self, name: &str) -> Error {
        const MOST_REASONS: usize = 100;
        let common = self.common;
        let ask = || {
            let mut faults = Faults::default();
            let needs = Needs {
                all_of_cuda: true,
                ..Needs::default()
            };
            let found = gpu::select(&name.parse().ok()?, needs, common.timeout, &mut faults);
            let split = || Error::unavailable("it is split by MIG, or not among those of -i");
            Some(found.err().or_else(|| faults.first()).unwrap_or_else(split))
        };
        if !self.reasons.contains_key(name) && self.reasons.len() < MOST_REASONS {
            self.reasons.insert(name.into(), ask());
        }
        let known = self.reasons.get(name).cloned().flatten();
        known.unwrap_or_else(|| Error::unavailable("no such GPU here"))
    }
}

fn list(listed: &GpuList, common: &Common) -> Result<Vec<LocalGpu>> {
    // A GPU that fails is reported if a reading needs it.
    let gpus = gpu::select(
        listed,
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
