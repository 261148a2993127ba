//! A GPU, joined across NVML, CUDA and OpenCL by UUID or PCI address, never by index.
//!
//! Each fact loads only the library that it needs. `Ok(None)` is a fact that this
//! GPU does not offer; `Err` is a failure. Any method may hang in the driver,
//! so tools call them through [`task`](crate::task).

mod cuda;
mod faults;
mod local_counts;
mod machine;
mod select;

use std::sync::{Arc, OnceLock};

use gputools_core::card::{Capability, Label, Memory, Model, PciAddress, Uuid};
use gputools_core::units::Bytes;
use gputools_core::{Error, Result};

use crate::driver::cuda::{Attribute, Context};
use crate::driver::{self, nvml, opencl};

pub use cuda::confine;
pub use faults::Faults;
pub use local_counts::LocalCounts;
pub(crate) use select::select_board;
pub use select::{Needs, select, select_healthy, select_one};

/// From Hopper on, MPS gives a client no fewer SMs.
pub const LEAST_MPS_SMS: u32 = 8;

/// A whole GPU, a MIG device, or a device that only OpenCL knows.
#[derive(Clone)]
pub struct Gpu {
    label: Label,
    uuid: Option<Uuid>,
    /// The UUID of the whole GPU, if NVML found this device.
    board_uuid: Option<Uuid>,
    /// A MIG device's name in the form `MIG-GPU-<uuid>/gi/ci`, which older drivers and Slurm write.
    old_name: Option<Uuid>,
    mig_mode: Option<bool>,
    /// Whether NVML lists no other GPU.
    only_board: bool,
    /// Whether CUDA may start all GPUs in this process, and so gives the numbers that any other program would get.
    numbered: bool,
    home: Home,
    facts: Arc<OnceLock<Result<Option<driver::cuda::Facts>>>>,
}

/// The library that found a GPU.
#[derive(Clone)]
enum Home {
    Nvml(nvml::Device),
    Cuda(driver::cuda::Device),
    OpenCl(opencl::Device),
}

/// A library that can be asked for the SM count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Library {
    Nvml,
    Cuda,
    OpenCl,
}

impl Gpu {
    fn new(label: Label, uuid: Option<Uuid>, home: Home) -> Self {
        Self {
            label,
            uuid,
            board_uuid: None,
            old_name: None,
            mig_mode: None,
            only_board: false,
            numbered: false,
            home,
            facts: Arc::default(),
        }
    }

    pub fn label(&self) -> Label {
        self.label
    }

    pub fn uuid(&self) -> Option<&Uuid> {
        self.uuid.as_ref()
    }

    /// `None` for a GPU that has no MIG.
    pub fn mig_mode(&self) -> Option<bool> {
        self.mig_mode
    }

    fn is_split(&self) -> bool {
        self.mig_mode == Some(true)
    }

    /// False for a GPU in MIG mode that has no MIG device: nothing can run on it.
    pub fn is_usable(&self) -> bool {
        !self.is_split() || matches!(self.label, Label::Mig(..))
    }

    pub(crate) fn check_usable(&self) -> Result<()> {
        if !self.is_usable() {
            return Err(Error::unavailable(
                "in MIG mode, with no MIG device for this process; see nvidia-smi mig -lgi",
            ));
        }
        Ok(())
    }

    pub(crate) fn nvml(&self) -> Option<&nvml::Device> {
        match &self.home {
            Home::Nvml(device) => Some(device),
            _ => None,
        }
    }

    fn is(&self, device: &opencl::Device) -> bool {
        match device.uuid().zip(self.uuid()) {
            Some((theirs, ours)) => theirs == *ours,
            None => !self.is_split() && device.pci().is_some_and(|pci| self.pci() == Ok(Some(pci))),
        }
    }

    pub fn name(&self) -> Result<Option<String>> {
        match &self.home {
            Home::Nvml(device) => {
                let from_cuda = || Some(self.facts().ok()??.name.clone());
                Ok(device.name()?.or_else(from_cuda))
            }
            Home::Cuda(device) => device.name().map(Some),
            Home::OpenCl(device) => Ok(device.name()),
        }
    }

    pub fn vendor(&self) -> Option<String> {
        match &self.home {
            Home::OpenCl(device) => device.vendor(),
            _ => Some("NVIDIA".into()),
        }
    }

    pub fn pci(&self) -> Result<Option<PciAddress>> {
        match &self.home {
            Home::Nvml(device) => device.pci(),
            Home::Cuda(device) => device.pci(),
            Home::OpenCl(device) => Ok(device.pci()),
        }
    }

    /// The N of its `/dev/nvidiaN`.
    pub fn minor(&self) -> Result<Option<u32>> {
        self.nvml().map_or(Ok(None), nvml::Device::minor)
    }

    pub fn capability(&self) -> Result<Option<Capability>> {
        if let Home::OpenCl(device) = &self.home {
            return Ok(device.capability());
        }
        match self.nvml().map_or(Ok(None), nvml::Device::capability)? {
            None => Ok(self.facts()?.and_then(|facts| facts.capability())),
            capability => Ok(capability),
        }
    }

    pub fn driver_version(&self) -> Result<Option<String>> {
        match &self.home {
            Home::Nvml(_) => nvml::driver_version(),
            Home::Cuda(_) => Ok(None),
            Home::OpenCl(device) => Ok(device.driver_version()),
        }
    }

    /// The newest CUDA that the driver runs, such as `13.0`.
    pub fn cuda_version(&self) -> Result<Option<String>> {
        let version = match &self.home {
            Home::Nvml(_) => nvml::cuda_version()?,
            Home::Cuda(_) => Some(driver::cuda::version()?),
            Home::OpenCl(_) => None,
        };
        let version = version.filter(|&version| version > 0);
        Ok(version.map(|version| format!("{}.{}", version / 1000, version % 1000 / 10)))
    }

    /// The number that other programs know it by. That is known only to a tool
    /// that has selected with [`Needs::all_of_cuda`].
    pub fn cuda_ordinal(&self) -> Result<Option<u32>> {
        match self.numbered {
            true => self.own_cuda_ordinal(),
            false => Ok(None),
        }
    }

    /// Its number among the devices that CUDA shows to this process.
    pub fn own_cuda_ordinal(&self) -> Result<Option<u32>> {
        Ok(self.cuda()?.map(|device| device.ordinal))
    }

    /// The figures that can be had without starting CUDA.
    pub fn memory(&self) -> Result<Memory> {
        let total = match &self.home {
            Home::Nvml(device) => return device.memory(),
            Home::Cuda(device) => Some(device.total_memory()?),
            Home::OpenCl(device) => device.memory(),
        };
        Ok(Memory {
            total,
            allocatable: total,
            ..Memory::default()
        })
    }

    /// CUDA's total, which stands in where NVML has no figures, as on GB10.
    pub fn cuda_memory(&self) -> Result<Option<Bytes>> {
        Ok(self.facts()?.map(|facts| facts.memory))
    }

    pub fn attribute(&self, attribute: Attribute) -> Result<Option<u32>> {
        if let Home::OpenCl(device) = &self.home {
            return Ok(device.attribute(attribute));
        }
        Ok(self.facts()?.and_then(|facts| facts.attribute(attribute)))
    }

    /// The SM count, from the quickest library that is sure of it.
    pub fn sms(&self) -> Result<u32> {
        self.check_usable()?;
        match &self.home {
            Home::Nvml(device) => device
                .sms()?
                .map_or_else(|| self.sms_from(Library::Cuda), Ok),
            Home::Cuda(_) => self.sms_from(Library::Cuda),
            Home::OpenCl(_) => self.sms_from(Library::OpenCl),
        }
    }

    pub fn sms_from(&self, library: Library) -> Result<u32> {
        self.check_usable()?;
        let (sms, why) = match (library, &self.home) {
            (Library::Nvml, _) => (
                self.nvml().map_or(Ok(None), nvml::Device::sms)?,
                "NVML has no sure SM count for it; use --source cuda",
            ),
            (Library::Cuda, _) => (
                self.facts()?
                    .ok_or_else(|| self.not_in_cuda())?
                    .attribute(Attribute::Sms),
                "CUDA has no SM count for it",
            ),
            (Library::OpenCl, Home::OpenCl(device)) => (
                device.attribute(Attribute::Sms),
                "OpenCL has no count of its compute units",
            ),
            (Library::OpenCl, _) => (self.opencl_sms()?, "OpenCL does not list it; see clinfo -l"),
        };
        sms.filter(|&sms| sms > 0)
            .ok_or_else(|| Error::unavailable(why))
    }

    fn opencl_sms(&self) -> Result<Option<u32>> {
        let device = opencl::devices()?.iter().find(|device| self.is(device));
        let sms = device.and_then(|device| device.attribute(Attribute::Sms));
        if let Some(share) = sms.filter(|_| driver::cuda::mps_may_run())
            && let all = self.sms()?
            && share < all
        {
            return Err(Error::unavailable(format!(
                "MPS limits this process to {share} of its {all} SMs, and OpenCL counts \
                 only those; use another --source"
            )));
        }
        Ok(sms)
    }

    /// The GPU's model as the driver tells it, completed from the table of models. A MIG device has no profiles.
    pub fn model(&self) -> Result<Model> {
        let (name, sms) = (self.name()?.unwrap_or_default(), self.sms()?);
        let whole = self.nvml().filter(|_| !self.is_split());
        let mut profiles = whole.map_or(Ok(Vec::new()), nvml::Device::profiles)?;
        let mut unknown_profiles: &[&str] = &[];
        if let Some(known) =
            Model::named(&name).filter(|known| profiles.is_empty() && known.sms == sms)
        {
            (profiles, unknown_profiles) = (known.profiles, known.unknown_profiles);
        }
        let memory = self.memory()?;
        Ok(Model {
            memory: memory.allocatable.or(memory.total),
            name,
            sms,
            profiles,
            unknown_profiles,
        })
    }

    /// The fewest SMs that MPS may give a client. Before Hopper that is not documented, so CUDA has to confirm a limit.
    pub fn least_mps_sms(&self) -> Result<u32> {
        let is_older = self.capability()?.is_some_and(|own| own.major() < 9);
        Ok(if is_older { 2 } else { LEAST_MPS_SMS })
    }

    /// nvidia-smi's utilization, just now.
    pub fn utilization(&self) -> Result<Option<f64>> {
        self.nvml().map_or(Ok(None), nvml::Device::utilization)
    }

    /// How many processes the compute mode admits, if it sets a limit. Exclusive mode limits MPS
    /// servers and not their clients, so it sets no limit where new processes become MPS clients.
    pub fn most_holders(&self) -> Result<Option<usize>> {
        let most = self.nvml().map_or(Ok(None), nvml::Device::most_holders)?;
        Ok(most.filter(|&most| most == 0 || !driver::cuda::mps_may_run()))
    }

    /// FP32 cores, given the SM count.
    pub fn cores(&self, sms: u32) -> Result<Option<u64>> {
        let per_sm = self.capability()?.and_then(Capability::cores_per_sm);
        Ok(per_sm.map(|cores| u64::from(cores) * u64::from(sms)))
    }

    /// How many threads can be resident at once: at most, or in blocks of `block`.
    pub fn threads(&self, sms: u32, block: Option<u32>) -> Result<Option<u64>> {
        let most = self.attribute(Attribute::ThreadsPerSm)?;
        let per_sm = match block {
            None => most,
            Some(block) => {
                let warp = self.attribute(Attribute::WarpSize)?;
                let blocks = self.attribute(Attribute::BlocksPerSm)?;
                // A block takes up whole warps.
                let fitting = || most?.checked_div(block.checked_next_multiple_of(warp?)?);
                fitting()
                    .zip(blocks)
                    .map(|(fitting, blocks)| fitting.min(blocks) * block)
            }
        };
        Ok(per_sm.map(|threads| u64::from(threads) * u64::from(sms)))
    }

    /// Whether kernels on this GPU can address the memory of `peer`.
    pub fn can_access(&self, peer: &Self) -> Result<bool> {
        let both = self.cuda()?.zip(peer.cuda()?);
        both.map_or(Ok(false), |(ours, theirs)| ours.can_access(&theirs))
    }

    /// Makes this process a user of the GPU. No query does that.
    /// Unless [`confine`] came first, CUDA starts all the others too.
    pub fn open_context(&self) -> Result<Context> {
        self.check_usable()?;
        Context::open(self.cuda()?.ok_or_else(|| self.not_in_cuda())?)
    }
}
