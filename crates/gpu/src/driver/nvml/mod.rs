//! NVML, the management library behind nvidia-smi. It numbers the GPUs, and
//! starts several times as fast as CUDA.

pub mod gpm;
mod processes;
mod profiles;
mod sensors;

use std::sync::{Arc, OnceLock};

use gputools_core::card::{Capability, Memory, PciAddress, Uuid};
use gputools_core::units::Bytes;
use gputools_core::{Error, Result};
use nvml_wrapper::Nvml;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};

pub use self::processes::List;
/// Why NVML did not start.
#[derive(Clone)]
pub enum Trouble {
    /// There is no driver behind it, so another library may still find GPUs.
    Absent(Error),
    Broken(Error),
}

/// Loads NVML once. It is never shut down, because that costs time, and panics in a library without the symbol.
fn library() -> Result<&'static Nvml, Trouble> {
    static NVML: OnceLock<Result<Nvml, Trouble>> = OnceLock::new();
    let absent =
        |why: &str| Trouble::Absent(Error::unavailable(format!("no NVIDIA driver: {why}")));
    let start = || {
        Nvml::init().map_err(|error| match error {
            NvmlError::LibloadingError(_) => absent(
                "cannot load libnvidia-ml.so.1; install the driver, or give this container a GPU",
            ),
            NvmlError::DriverNotLoaded | NvmlError::LibraryNotFound => {
                absent("its kernel module is not loaded; try modprobe nvidia, and see dmesg")
            }
            error => Trouble::Broken(Error::unavailable(format!(
                "cannot start NVML: {}",
                explain(error)
            ))),
        })
    };
    NVML.get_or_init(start).as_ref().map_err(Clone::clone)
}

fn started() -> Result<&'static Nvml> {
    library().map_err(|(Trouble::Absent(error) | Trouble::Broken(error))| error)
}

fn explain(error: NvmlError) -> Error {
    Error::failed(match error {
        NvmlError::LibRmVersionMismatch => super::MISMATCH.into(),
        NvmlError::GpuLost => "the GPU is lost; see dmesg, then reset it or reboot".into(),
        NvmlError::ResetRequired => "the GPU needs a reset; run nvidia-smi --gpu-reset".into(),
        NvmlError::NoPermission | NvmlError::OperatingSystem => {
            "access denied; check the permissions of /dev/nvidia*, which may need the group video, and this job's cgroup".into()
        }
        NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound => {
            "the driver lacks a call that is needed; upgrade it".into()
        }
        NvmlError::UnexpectedVariant(code) => format!("NVML error {code}; see dmesg"),
        other => format!("NVML: {other}; see dmesg"),
    })
}

/// A fact that this GPU or driver does not offer is `None`, not a failure.
fn optional<T>(result: Result<T, NvmlError>) -> Result<Option<T>> {
    use NvmlError::*;
    match result {
        Ok(value) => Ok(Some(value)),
        Err(NotSupported | NotFound | NoPermission | InvalidArg | NoData) => Ok(None),
        Err(FailedToLoadSymbol(_) | FunctionNotFound) => Ok(None),
        // Some WSL2 drivers put garbage where text should be.
        Err(Utf8Error(_)) => Ok(None),
        Err(error) => Err(explain(error)),
    }
}

pub fn count() -> Result<u32, Trouble> {
    let count = library()?.device_count();
    count.map_err(|error| Trouble::Broken(explain(error).about("cannot count the GPUs")))
}

pub fn driver_version() -> Result<Option<String>> {
    optional(started()?.sys_driver_version())
}

/// The first number of the driver's version, such as 580.
pub fn driver_branch() -> Option<u32> {
    driver_version().ok()??.split('.').next()?.parse().ok()
}

pub fn cuda_version() -> Result<Option<i32>> {
    optional(started()?.sys_cuda_driver_version())
}

type Handle = nvml_wrapper::Device<'static>;

/// A GPU, or one of its MIG devices.
#[derive(Clone)]
pub struct Device {
    index: u32,
    /// The whole GPU, which alone answers some questions.
    board: Arc<Handle>,
    mig: Option<(u32, Arc<Handle>)>,
}

/// Where a MIG device sits in its GPU.
pub struct Instance {
    pub gpu_instance: u32,
    pub compute_instance: u32,
    /// False if other MIG devices share the GPU instance.
    pub alone: bool,
}

impl Device {
    /// Starts this GPU and no other. `None` if it belongs to another job.
    pub fn open(index: u32) -> Result<Option<Self>> {
        match started()?.device_by_index(index) {
            Ok(board) => {
                let (board, mig) = (Arc::new(board), None);
                Ok(Some(Self { index, board, mig }))
            }
            Err(NvmlError::NoPermission) => Ok(None),
            Err(error) => Err(explain(error)),
        }
    }

    /// Fresh handles, as are needed after a reset. `None` if another GPU has taken its place.
    pub fn reopen(&self, uuid: Option<&Uuid>) -> Option<Self> {
        let mut device = Self::open(self.index).ok()??;
        if let Some(slot) = self.slot() {
            device = device.mig_device(slot).ok()??;
        }
        (device.uuid().ok()?.as_ref() == uuid).then_some(device)
    }

    fn handle(&self) -> &Handle {
        self.mig.as_ref().map_or(&self.board, |(_, handle)| handle)
    }

    pub fn slot(&self) -> Option<u32> {
        self.mig.as_ref().map(|&(slot, _)| slot)
    }

    pub fn mig_mode(&self) -> Result<Option<bool>> {
        match self.board.mig_mode() {
            // Some WSL2 drivers cannot tell the MIG mode. The existence of a MIG device shows it all the same.
            Err(NvmlError::Unknown) => {
                let split = self.mig_devices().is_ok_and(|devices| !devices.is_empty());
                Ok(split.then_some(true))
            }
            mode => Ok(optional(mode)?.map(|mode| mode.current == 1)),
        }
    }

    /// The GPU's MIG devices. Their slots need not be consecutive, and a container is refused the
    /// devices that are not its own.
    pub fn mig_devices(&self) -> Result<Vec<Self>> {
        const MOST_SLOTS: u32 = 256;
        let slots = optional(self.board.mig_device_count())?.unwrap_or(0);
        (0..slots.min(MOST_SLOTS))
            .filter_map(|slot| self.mig_device(slot).transpose())
            .collect()
    }

    fn mig_device(&self, slot: u32) -> Result<Option<Self>> {
        let handle = optional(self.board.mig_device_by_index(slot))?;
        Ok(handle.map(|handle| Self {
            mig: Some((slot, Arc::new(handle))),
            ..self.clone()
        }))
    }

    /// `None` for a whole GPU.
    pub fn instance(&self) -> Result<Option<Instance>> {
        let Some((_, mig)) = &self.mig else {
            return Ok(None);
        };
        let read = || {
            let lib = mig.nvml().lib();
            let (mut gpu_instance, mut compute_instance) = (0, 0);
            // SAFETY: the handle is NVML's own, and each call writes one integer.
            unsafe {
                let get = nvml_sym(lib.nvmlDeviceGetGpuInstanceId.as_ref())?;
                nvml_try(get(mig.handle(), &mut gpu_instance))?;
                let get = nvml_sym(lib.nvmlDeviceGetComputeInstanceId.as_ref())?;
                nvml_try(get(mig.handle(), &mut compute_instance))?;
            }
            let slices = mig.attributes()?;
            Ok(Some(Instance {
                gpu_instance,
                compute_instance,
                alone: slices.gpu_instance_slice_count == slices.compute_instance_slice_count,
            }))
        };
        read().map_err(explain)
    }

    /// The whole GPU that this device is, or is part of.
    pub fn board(&self) -> Self {
        Self {
            mig: None,
            ..self.clone()
        }
    }

    pub fn uuid(&self) -> Result<Option<Uuid>> {
        Ok(optional(self.handle().uuid())?.map(Uuid::from_text))
    }

    pub fn name(&self) -> Result<Option<String>> {
        optional(self.handle().name())
    }

    pub fn pci(&self) -> Result<Option<PciAddress>> {
        let pci = optional(self.board.pci_info())?;
        Ok(pci.map(|pci| PciAddress(pci.domain, pci.bus, pci.device)))
    }

    pub fn minor(&self) -> Result<Option<u32>> {
        optional(self.board.minor_number())
    }

    pub fn capability(&self) -> Result<Option<Capability>> {
        let capability = optional(self.board.cuda_compute_capability())?;
        Ok(capability
            .and_then(|c| Capability::new(c.major.try_into().ok()?, c.minor.try_into().ok()?)))
    }

    /// NVML states the SM count of MIG devices only. For a whole GPU it follows
    /// from the core count, but what NVML calls a core is not documented, so
    /// that is relied on only where it has been checked against CUDA on hardware.
    pub fn sms(&self) -> Result<Option<u32>> {
        const CHECKED: [(u32, u32, u32); 1] = [(9, 0, 580)];
        if let Some((_, mig)) = &self.mig {
            let sms = optional(mig.attributes())?.map(|mig| mig.multiprocessor_count);
            return Ok(sms.filter(|&sms| sms > 0));
        }
        let (Some(capability), Some(driver)) = (self.capability()?, driver_branch()) else {
            return Ok(None);
        };
        let checked = CHECKED.iter().any(|&(major, minor, branch)| {
            Some(capability) == Capability::new(major, minor) && driver == branch
        });
        let Some(per_sm) = capability.cores_per_sm().filter(|_| checked) else {
            return Ok(None);
        };
        let cores = optional(self.board.num_cores())?;
        let exact = cores.filter(|&cores| cores > 0 && cores % per_sm == 0);
        Ok(exact.map(|cores| cores / per_sm))
    }

    pub fn memory(&self) -> Result<Memory> {
        let handle = self.handle();
        let figures = match optional(handle.memory_info())? {
            Some(m) => Some((m.total, m.used, m.free, m.total.checked_sub(m.reserved))),
            // Drivers before 510 have only this call, which counts what is reserved as used.
            None => optional(old_memory_info(handle))?.map(|m| (m.total, m.used, m.free, None)),
        };
        let Some((total, used, free, allocatable)) = figures.filter(|&(total, ..)| total > 0)
        else {
            return Ok(Memory::default());
        };
        let sane = |bytes: u64| (bytes <= total).then_some(Bytes(bytes));
        Ok(Memory {
            total: sane(total),
            used: sane(used),
            free: sane(free),
            allocatable: allocatable.and_then(sane),
        })
    }
}

fn old_memory_info(handle: &Handle) -> Result<nvml_wrapper_sys::bindings::nvmlMemory_t, NvmlError> {
    let get = nvml_sym(handle.nvml().lib().nvmlDeviceGetMemoryInfo.as_ref())?;
    // SAFETY: the handle is NVML's own, and the struct holds only integers.
    unsafe {
        let mut memory = std::mem::zeroed();
        nvml_try(get(handle.handle(), &mut memory))?;
        Ok(memory)
    }
}
