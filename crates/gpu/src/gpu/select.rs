//! Finds the GPUs that the user has named.

use std::collections::BTreeMap;
use std::time::Duration;

use gputools_core::card::{GpuList, Label, Name, PciAddress, Uuid, has_prefix};
use gputools_core::units::FOREVER;
use gputools_core::{Error, Result, os};

use super::machine::{Machine, from_opencl};
use super::{Faults, Gpu};
use crate::driver::cuda::{self, VISIBLE_DEVICES};
use crate::driver::opencl;
use crate::task::{self, Patience};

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
    let mut search = Search::new(needs, timeout, faults)?;
    let found = list.0.iter().map(|(text, name)| search.resolve(text, name));
    let found = found.collect::<Result<_>>()?;
    Ok(search.finish(list, found))
}

/// The one device that the operand of a tool names.
pub fn select_one(list: &GpuList, timeout: Duration, tool: &str) -> Result<Gpu> {
    let mut faults = Faults::default();
    let gpus = select(list, Needs::default(), timeout, &mut faults)?;
    faults.refuse()?;
    let [gpu] = gpus.try_into().map_err(|gpus: Vec<Gpu>| {
        Error::usage(format!(
            "GPU '{list}': that is {} devices; run one {tool} for each",
            gpus.len()
        ))
    })?;
    Ok(gpu)
}

/// As [`select`], but a GPU that hangs or fails does not hold up the others. A name that is not found
/// is no error if it may be that of such a GPU. Also gives the numbers of those GPUs.
pub fn select_healthy(
    list: &GpuList,
    timeout: Duration,
    faults: &mut Faults,
) -> Result<(Vec<Gpu>, Vec<u32>)> {
    let mut search = Search::new(Needs::default(), timeout, faults)?;
    search.patience = Patience::for_start(timeout);
    let (mut found, mut doubts) = (Vec::new(), Vec::new());
    for (text, name) in &list.0 {
        match search.resolve(text, name) {
            Ok(gpus) => found.push(gpus),
            Err(error) if name.is_found_by_search() && search.failed().next().is_some() => {
                doubts.push(error)
            }
            Err(error) => return Err(error),
        }
    }
    let gpus = search.finish(list, found);
    match doubts.first() {
        Some(error) if gpus.is_empty() => Err(error.clone()),
        _ => {
            doubts.iter().for_each(os::report);
            Ok((gpus, search.failed().collect()))
        }
    }
}

/// The devices of GPU `index` that `list` names. No other GPU is touched, and there is no timeout.
pub(crate) fn select_board(list: &GpuList, index: u32) -> Result<Vec<Gpu>> {
    let mut faults = Faults::default();
    let mut search = Search::new(Needs::default(), FOREVER, &mut faults)?;
    let others = (0..search.machine.count()?).filter(|&other| other != index);
    search
        .opened
        .extend(others.map(|other| (other, Ok(Vec::new()))));
    search.open(index..=index);
    search.opened.get(&index).cloned().transpose()?;
    let names = list.0.iter().map(|(text, name)| match name {
        Name::Numbers(range) if range.contains(&index) => (text, Name::Numbers(index..=index)),
        name => (text, name.clone()),
    });
    let found = names
        .flat_map(|(text, name)| search.resolve(text, &name))
        .collect();
    Ok(search.finish(list, found))
}

impl Gpu {
    /// The one of this device's UUIDs that begins with `prefix`. A GPU's UUID also stands for its MIG devices.
    fn uuid_with(&self, prefix: &str) -> Option<&Uuid> {
        let is_old_form = prefix.starts_with("mig-gpu-");
        let old_name = self.old_name.iter().filter(|_| is_old_form);
        let mut uuids = self.uuid.iter().chain(&self.board_uuid).chain(old_name);
        uuids.find(|uuid| has_prefix(uuid.as_str(), prefix))
    }

    /// A UUID of `list` that is too short to tell one of `gpus` from the others. Unless `gpus` are all of
    /// the machine's, that is also any with under eight digits.
    pub(crate) fn ambiguous<'a>(
        list: &'a GpuList,
        gpus: &[&Self],
        are_all: bool,
    ) -> Option<&'a str> {
        let is_ambiguous = |prefix: &str| {
            let mut fitting = gpus.iter().filter_map(|gpu| gpu.uuid_with(prefix));
            let may_fit_more = !are_all && prefix.len() < "GPU-15239d95".len();
            fitting
                .next()
                .is_some_and(|first| may_fit_more || fitting.any(|other| other != first))
        };
        list.0.iter().find_map(|(text, name)| match name {
            Name::UuidPrefix(prefix) if is_ambiguous(prefix) => Some(&**text),
            _ => None,
        })
    }

    /// Whether `list` names it. No driver is called, so the caller gives its `pci` address.
    pub(crate) fn is_in(&self, list: &GpuList, pci: Option<PciAddress>) -> bool {
        list.0.iter().any(|(_, name)| match *name {
            Name::All => true,
            Name::Numbers(ref range) => range.contains(&self.label.order().0),
            Name::Mig(index, slot) => self.label == Label::Mig(index, slot),
            Name::UuidPrefix(ref prefix) => self.uuid_with(prefix).is_some(),
            Name::Pci(address) => pci == Some(address),
            Name::Cuda(_) | Name::OpenCl(..) => false,
        })
    }
}

/// The devices that the user's CUDA_VISIBLE_DEVICES leaves, as CUDA itself reads it.
fn visible(machine: &Machine, timeout: Duration) -> Result<Option<&'static [cuda::Device]>> {
    if !matches!(machine, Machine::Nvml(_)) || cuda::users_choice().is_none() {
        return Ok(None);
    }
    task::within(timeout, cuda::devices)
        .map(Some)
        .map_err(|error| error.about(format_args!("cannot resolve {VISIBLE_DEVICES}")))
}

fn hidden(what: &str) -> Error {
    let value = cuda::users_choice().unwrap_or_default();
    Error::unavailable(format!(
        "{what} is hidden by {VISIBLE_DEVICES}='{}'; change or unset that",
        value.display()
    ))
}

struct Search<'a> {
    machine: Machine,
    visible: Option<&'static [cuda::Device]>,
    opened: BTreeMap<u32, Result<Vec<Gpu>>>,
    needs: Needs,
    timeout: Duration,
    patience: Patience,
    faults: &'a mut Faults,
}

impl<'a> Search<'a> {
    fn new(needs: Needs, timeout: Duration, faults: &'a mut Faults) -> Result<Self> {
        let machine = task::within(timeout, || Ok(Machine::detect()))
            .map_err(|error| error.about("cannot list the GPUs"))??;
        Ok(Self {
            visible: visible(&machine, timeout)?,
            machine,
            opened: BTreeMap::new(),
            needs,
            timeout,
            patience: Patience::new(timeout),
            faults,
        })
    }

    /// Joins what each name of `list` has found.
    fn finish(&self, list: &GpuList, found: Vec<Vec<Gpu>>) -> Vec<Gpu> {
        let mut gpus: Vec<Gpu> = Vec::new();
        for gpu in found.into_iter().flatten() {
            if gpus.iter().all(|other| other.label != gpu.label) {
                gpus.push(gpu);
            }
        }
        let whole_machine = gpus.len() == self.opened.values().flatten().flatten().count()
            && self.machine.count() == Ok(self.opened.len() as u32);
        // A single broken GPU would keep CUDA from starting at all.
        let may_start_all = (whole_machine || self.needs.all_of_cuda)
            && self.failed().next().is_none()
            && !gpus.iter().any(Gpu::is_split);
        let has_started_all = self.visible.is_some()
            || matches!(self.machine, Machine::Cuda(_))
            || !list.holds_for_all_programs();
        for gpu in &mut gpus {
            gpu.numbered = (may_start_all || has_started_all) && !cuda::is_confined();
        }
        gpus
    }

    fn failed(&self) -> impl Iterator<Item = u32> {
        let failed = self.opened.iter().filter(|(_, result)| result.is_err());
        failed.map(|(&index, _)| index)
    }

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
                self.find(move |gpu| {
                    gpu.among(devices)
                        .is_some_and(|device| device.ordinal == ordinal)
                })?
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
        let results = self.machine.open(new.clone(), self.patience);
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
        let listed = |visible| gpu.among(visible).is_some();
        // CUDA_VISIBLE_DEVICES does not hide other vendors' devices.
        matches!(gpu.label, Label::OpenCl(..)) || self.visible.is_none_or(listed)
    }

    /// The GPUs that a name has found, without those that are hidden from this process. It is an error if none remains.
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
                let gpus = devices.filter(|device| device.is_gpu());
                Ok(Vec::from_iter(gpus.map(from_opencl)))
            });
            let others = others.map_err(|error| error.about("OpenCL"))?;
            return Some(others)
                .filter(|gpus| !gpus.is_empty())
                .ok_or_else(|| error.clone());
        }
        if self.visible.is_some_and(<[_]>::is_empty) {
            return Err(hidden("every GPU"));
        }
        let mut gpus = self.everything()?;
        gpus.retain(|gpu| self.is_visible(gpu));
        // A broken GPU that is hidden is not this job's concern.
        if self.visible.is_none_or(|all| gpus.len() < all.len()) {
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
        let kept = task::each_with(self.everything()?, self.patience, keep);
        Ok(kept.into_iter().flatten().flatten().collect())
    }

    fn by_uuid(&mut self, text: &str, prefix: &str) -> Result<Vec<Gpu>> {
        let fitting = |gpu: &Gpu| gpu.uuid_with(prefix).cloned();
        let mut found = self.everything()?;
        found.retain(|gpu| fitting(gpu).is_some());
        let first = found.first().and_then(fitting);
        if found.iter().any(|gpu| fitting(gpu) != first) {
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
