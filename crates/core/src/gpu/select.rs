//! From the names that the user gave to GPUs.

use std::collections::BTreeMap;
use std::env;
use std::time::Duration;

use super::list::{Name, has_prefix};
use super::machine::{Machine, from_opencl};
use super::{Faults, Gpu, GpuList, Label, Uuid};
use crate::driver::cuda::{self, VISIBLE_DEVICES};
use crate::driver::opencl;
use crate::{Error, Result, task};

/// What a tool needs of the GPUs that it selects.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// With no NVIDIA driver, `all` means OpenCL's GPUs of any vendor.
    pub any_vendor: bool,
    /// CUDA must start every GPU, for its ordinals to be those that other programs see.
    pub all_of_cuda: bool,
}

/// The GPUs that `list` names, in its order and each once. A name that fits no
/// GPU is an error; a GPU that fails to open is left out, and added to `faults`.
pub fn select(
    list: &GpuList,
    needs: Needs,
    timeout: Duration,
    faults: &mut Faults,
) -> Result<Vec<Gpu>> {
    let machine = task::within(timeout, || Ok(Machine::detect()))
        .map_err(|error| error.about("cannot list the GPUs"))??;
    let mut search = Search {
        visible: visible(&machine, timeout)?,
        machine,
        opened: BTreeMap::new(),
        needs,
        timeout,
        faults,
    };
    let mut gpus: Vec<Gpu> = Vec::new();
    for (text, name) in &list.0 {
        for gpu in search.resolve(text, name)? {
            if gpus.iter().all(|other| other.label != gpu.label) {
                gpus.push(gpu);
            }
        }
    }
    // One GPU that is broken would keep CUDA from starting at all.
    let healthy = search.opened.values().all(Result::is_ok);
    let found = search.opened.values().flatten().flatten().count();
    let whole_machine =
        gpus.len() == found && search.machine.count() == Ok(search.opened.len() as u32);
    confine_cuda(&gpus, healthy && (whole_machine || needs.all_of_cuda));
    Ok(gpus)
}

/// CUDA hides whole GPUs once it is shown a MIG device, so those come first:
/// they need CUDA for their SM count, and MIG devices do not.
fn confine_cuda(gpus: &[Gpu], leave_if_possible: bool) {
    let (split, whole): (Vec<&Gpu>, Vec<&Gpu>) = gpus.iter().partition(|gpu| gpu.is_split());
    if split.is_empty() && leave_if_possible {
        return;
    }
    let shown = if whole.is_empty() { split } else { whole };
    if let Some(uuids) = shown.into_iter().map(Gpu::uuid).collect::<Option<Vec<_>>>() {
        cuda::confine(&uuids);
    }
}

/// The GPUs that the user's CUDA_VISIBLE_DEVICES leaves, as CUDA itself reads it.
fn visible(machine: &Machine, timeout: Duration) -> Result<Option<Vec<Uuid>>> {
    if !matches!(machine, Machine::Nvml(_)) || env::var_os(VISIBLE_DEVICES).is_none() {
        return Ok(None);
    }
    let devices = task::within(timeout, cuda::devices)
        .map_err(|error| error.about(format_args!("cannot resolve {VISIBLE_DEVICES}")))?;
    Ok(Some(devices.iter().map(cuda::Device::uuid).collect()))
}

fn hidden(what: &str) -> Error {
    let value = env::var_os(VISIBLE_DEVICES).unwrap_or_default();
    Error::unavailable(format!(
        "{what} is hidden by {VISIBLE_DEVICES}='{}'; change or unset that",
        value.display()
    ))
}

struct Search<'a> {
    machine: Machine,
    visible: Option<Vec<Uuid>>,
    opened: BTreeMap<u32, Result<Vec<Gpu>>>,
    needs: Needs,
    timeout: Duration,
    faults: &'a mut Faults,
}

impl Search<'_> {
    fn resolve(&mut self, text: &str, name: &Name) -> Result<Vec<Gpu>> {
        let found = match name {
            Name::All => return self.all(),
            Name::Numbers(range) => return self.numbered(range.clone(), |_| true, None),
            &Name::Mig(index, slot) => {
                let wanted = |gpu: &Gpu| gpu.label == Label::Mig(index, slot);
                return self.numbered(index..=index, wanted, Some(text));
            }
            Name::UuidPrefix(prefix) => self.by_uuid(text, prefix)?,
            &Name::Pci(address) => self.find(move |gpu| gpu.pci() == Ok(Some(address)))?,
            &Name::Cuda(ordinal) => {
                self.machine.count()?;
                let devices = task::within(self.timeout, cuda::devices)?;
                match devices.get(ordinal as usize).map(cuda::Device::uuid) {
                    Some(uuid) => self.find(move |gpu| gpu.uuid() == Some(&uuid))?,
                    None => Vec::new(),
                }
            }
            &Name::OpenCl(platform, index) => self.by_opencl(text, platform, index)?,
        };
        if found.is_empty() {
            self.note_failures();
        }
        self.admit(text, found)
    }

    fn open(&mut self, numbers: impl Iterator<Item = u32>) {
        let new: Vec<u32> = numbers.filter(|n| !self.opened.contains_key(n)).collect();
        let results = self.machine.open(new.clone(), self.timeout);
        self.opened.extend(new.into_iter().zip(results));
    }

    fn everything(&mut self) -> Result<Vec<Gpu>> {
        self.open(0..self.machine.count()?);
        Ok(self.opened.values().flatten().flatten().cloned().collect())
    }

    fn note_failures(&mut self) {
        for (&index, result) in &self.opened {
            if let Err(error) = result {
                self.faults.add(Label::Whole(index), error.clone());
            }
        }
    }

    fn is_visible(&self, gpu: &Gpu) -> bool {
        let listed = |visible: &Vec<Uuid>| gpu.uuid().is_some_and(|uuid| visible.contains(uuid));
        // The variable has no say over other vendors' devices.
        matches!(gpu.label, Label::OpenCl(..)) || self.visible.as_ref().is_none_or(listed)
    }

    /// What a name found, less what is hidden. It is an error if nothing remains.
    fn admit(&self, text: &str, mut found: Vec<Gpu>) -> Result<Vec<Gpu>> {
        if found.is_empty() {
            return Err(Error::unavailable(format!(
                "no GPU {text} here; gpu-info -o gpu,uuid,name lists them"
            )));
        }
        found.retain(|gpu| self.is_visible(gpu));
        if found.is_empty() {
            return Err(hidden(&format!("GPU {text}")));
        }
        Ok(found)
    }

    fn all(&mut self) -> Result<Vec<Gpu>> {
        if let (Machine::NoDriver(error), true) = (&self.machine, self.needs.any_vendor) {
            let others = task::within(self.timeout, || {
                let devices = opencl::devices().unwrap_or_default().iter();
                Ok(devices
                    .filter(|d| d.is_gpu())
                    .map(from_opencl)
                    .collect::<Vec<_>>())
            });
            let others = others.map_err(|error| error.about("OpenCL"))?;
            return Some(others)
                .filter(|gpus| !gpus.is_empty())
                .ok_or_else(|| error.clone());
        }
        if self.visible.as_ref().is_some_and(Vec::is_empty) {
            return Err(hidden("every GPU"));
        }
        let mut gpus = self.everything()?;
        gpus.retain(|gpu| self.is_visible(gpu));
        // A broken GPU that is hidden is not this job's concern.
        if self
            .visible
            .as_ref()
            .is_none_or(|all| gpus.len() < all.len())
        {
            self.note_failures();
        }
        if gpus.is_empty() && self.opened.values().all(Result::is_ok) {
            return Err(Error::unavailable(
                "no GPU is open to this process; check /dev/nvidia* and this job's cgroup",
            ));
        }
        Ok(gpus)
    }

    fn numbered(
        &mut self,
        numbers: std::ops::RangeInclusive<u32>,
        wanted: impl Fn(&Gpu) -> bool,
        text: Option<&str>,
    ) -> Result<Vec<Gpu>> {
        let count = self.machine.count()?;
        if *numbers.end() >= count {
            let last = numbers.end();
            return self.admit(text.unwrap_or(&last.to_string()), Vec::new());
        }
        self.open(numbers.clone());
        let mut gpus = Vec::new();
        for (&index, result) in self.opened.range(numbers) {
            if let Some(found) = self.faults.check(Label::Whole(index), result.clone()) {
                let found = found.into_iter().filter(&wanted).collect();
                gpus.extend(self.admit(text.unwrap_or(&index.to_string()), found)?);
            }
        }
        Ok(gpus)
    }

    /// `wanted` may call the driver.
    fn find(&mut self, wanted: impl Fn(&Gpu) -> bool + Clone + Send + 'static) -> Result<Vec<Gpu>> {
        let keep = move |gpu| Ok(Some(gpu).filter(&wanted));
        let kept = task::each(self.everything()?, self.timeout, keep);
        Ok(kept.into_iter().flatten().flatten().collect())
    }

    /// A GPU's UUID also stands for its MIG devices.
    fn by_uuid(&mut self, text: &str, prefix: &str) -> Result<Vec<Gpu>> {
        let fitting = |gpu: &Gpu| {
            let mut uuids = gpu.uuid.iter().chain(&gpu.board_uuid);
            uuids
                .find(|uuid| has_prefix(uuid.as_str(), prefix))
                .cloned()
        };
        let mut found = self.everything()?;
        found.retain(|gpu| fitting(gpu).is_some());
        if found
            .iter()
            .any(|gpu| fitting(gpu) != found.first().and_then(fitting))
        {
            return Err(Error::usage(format!(
                "{text} fits several GPUs; give more of the UUID"
            )));
        }
        Ok(found)
    }

    /// An NVIDIA GPU goes by its usual number, however it was named.
    fn by_opencl(&mut self, text: &str, platform: u32, index: u32) -> Result<Vec<Gpu>> {
        let device = task::within(self.timeout, move || {
            let mut devices = opencl::devices()?.iter();
            let device = devices.find(|d| (d.platform, d.index) == (platform, index));
            Ok(device.map(|&device| (device, from_opencl(&device), device.capability())))
        })?;
        let (device, alone, capability) = device.ok_or_else(|| {
            Error::unavailable(format!("no device {text} here; clinfo -l lists them"))
        })?;
        let same = match self.machine {
            Machine::NoDriver(_) => Vec::new(),
            _ if capability.is_none() => Vec::new(),
            _ => self.find(move |gpu| gpu.is(&device))?,
        };
        Ok(if same.is_empty() { vec![alone] } else { same })
    }
}
