//! Finding a GPU in CUDA, without starting the others if that can be helped.

use std::sync::atomic::{AtomicBool, Ordering};

use gputools_core::{Error, Result};

use super::{Gpu, Home};
use crate::driver::cuda::{self, Device, Facts};
use crate::driver::nvml;

/// Whether CUDA is going to start in this process anyway. A helper process would then only add time.
static STARTS_HERE: AtomicBool = AtomicBool::new(false);

/// Has CUDA and OpenCL start only these GPUs in this process, unless the user has
/// chosen. That leaves the others alone, and is the only way to reach a given MIG device.
///
/// **It may start the program anew,** so it comes before any input or output.
pub fn confine(gpus: &[Gpu]) -> Result<()> {
    STARTS_HERE.store(true, Ordering::Relaxed);
    let needless = |gpu: &Gpu| gpu.numbered || gpu.is_only_gpu() || gpu.nvml().is_none();
    if gpus.iter().all(needless) || cuda::is_confined() {
        return cuda::restart(None);
    }
    // Before driver 570, one MIG device hides all whole GPUs.
    let any_whole = gpus.iter().any(|gpu| !gpu.is_split());
    let whole_only = any_whole && nvml::driver_branch().is_some_and(|branch| branch < 570);
    let shown = gpus.iter().filter(|gpu| !(whole_only && gpu.is_split()));
    cuda::restart(shown.map(Gpu::uuid).collect())
}

impl Gpu {
    fn is_only_gpu(&self) -> bool {
        self.only_board && !self.is_split()
    }

    /// Finds this GPU among CUDA's `devices`, without calling the driver.
    pub(super) fn among(&self, devices: &[Device]) -> Option<Device> {
        // Before driver 470, CUDA gives a MIG device the UUID of its GPU.
        let named = self.old_name.is_some() && self.old_name == cuda::first_mig_shown();
        let same = |device: &&Device| {
            let uuid = Some(device.uuid());
            self.uuid == uuid || named && self.board_uuid == uuid
        };
        match devices {
            // A Jetson's NVML gives little to identify the GPU by, so the only device is taken to be it.
            [device] if self.is_only_gpu() => Some(*device),
            _ => devices.iter().find(same).copied(),
        }
    }

    /// Starts CUDA in this process. `None` for another vendor's device, and for
    /// those MIG devices that CUDA does not show here.
    pub(super) fn cuda(&self) -> Result<Option<Device>> {
        match self.home {
            Home::Cuda(device) => Ok(Some(device)),
            Home::OpenCl(_) => Ok(None),
            Home::Nvml(_) => {
                let devices = cuda::devices()?;
                let mut found = self.among(devices);
                if self.uuid.is_none()
                    && let Some(pci) = self.pci()?
                {
                    let same = |device: &&Device| device.pci() == Ok(Some(pci));
                    found = found.or(devices.iter().find(same).copied());
                }
                self.listed(found)
            }
        }
    }

    fn listed<T>(&self, found: Option<T>) -> Result<Option<T>> {
        match found {
            None if !self.is_split() => Err(Error::unavailable(
                "CUDA does not list this GPU; see nvidia-smi and dmesg",
            )),
            found => Ok(found),
        }
    }

    pub(super) fn not_in_cuda(&self) -> Error {
        Error::unavailable(match self.home {
            Home::OpenCl(_) => "not a CUDA device",
            _ => {
                "CUDA gives a process one MIG device of each GPU instance, and before \
                 driver 570 one in all; name this one alone"
            }
        })
    }

    /// What CUDA states about the whole device, whatever share of it MPS gives this process.
    pub(super) fn facts(&self) -> Result<Option<&Facts>> {
        let facts = self.facts.get_or_init(|| self.ask_cuda());
        facts.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    fn ask_cuda(&self) -> Result<Option<Facts>> {
        if matches!(self.home, Home::OpenCl(_)) {
            return Ok(None);
        }
        let here = cuda::has_started() || STARTS_HERE.load(Ordering::Relaxed);
        if (here || self.uuid.is_none())
            && let Ok(Some(device)) = self.cuda()
            && !device.is_under_mps()?
        {
            return Facts::of(&device).map(Some);
        }
        let name = self.uuid().filter(|_| !self.is_only_gpu());
        self.listed(Facts::from_helper(name)?)
    }

    /// A copy of this GPU that has forgotten CUDA's facts, and so will ask again.
    pub(crate) fn afresh(&self) -> Self {
        Self {
            facts: Default::default(),
            ..self.clone()
        }
    }
}
