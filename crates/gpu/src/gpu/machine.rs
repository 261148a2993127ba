//! Finding the machine's GPUs.

use gputools_core::card::{Label, Uuid};
use gputools_core::{Error, Result};

use super::{Gpu, Home};
use crate::driver::nvml::{self, Trouble};
use crate::driver::{cuda, opencl};
use crate::task::{self, Patience};

/// The library that numbers the GPUs here.
pub(super) enum Machine {
    Nvml(u32),
    /// Jetson has no NVML.
    Cuda(&'static [cuda::Device]),
    NoDriver(Error),
}

impl Machine {
    pub(super) fn detect() -> Result<Self> {
        let no_nvml = match nvml::count() {
            Ok(0) => Error::unavailable("no GPU: the NVIDIA driver finds none; see dmesg"),
            Ok(count) => return Ok(Self::Nvml(count)),
            Err(Trouble::Broken(error)) => return Err(error),
            Err(Trouble::Absent(error)) => error,
        };
        Ok(match cuda::devices() {
            Ok(devices) if !devices.is_empty() => Self::Cuda(devices),
            Err(error) if !cuda::is_missing() => Self::NoDriver(error),
            _ => Self::NoDriver(no_nvml),
        })
    }

    pub(super) fn count(&self) -> Result<u32> {
        match self {
            // No real machine has more GPUs, and each one costs a thread.
            Self::Nvml(count) => Ok(1024.min(*count)),
            Self::Cuda(devices) => Ok(devices.len() as u32),
            Self::NoDriver(error) => Err(error.clone()),
        }
    }

    /// Opens the GPU of each number, or its MIG devices. A GPU of another job gives nothing. No other GPU is touched.
    pub(super) fn open(&self, numbers: Vec<u32>, patience: Patience) -> Vec<Result<Vec<Gpu>>> {
        let Self::Cuda(devices) = *self else {
            let only_board = self.count() == Ok(1);
            return task::each_with(numbers, patience, move |index| from_nvml(index, only_board));
        };
        let open = |number| {
            let device = devices.iter().filter(|device| device.ordinal == number);
            Ok(device.map(from_cuda).collect())
        };
        numbers.into_iter().map(open).collect()
    }
}

fn from_nvml(index: u32, only_board: bool) -> Result<Vec<Gpu>> {
    let Some(board) = nvml::Device::open(index)? else {
        return Ok(Vec::new());
    };
    let board_uuid = board.uuid()?;
    let mig_mode = board.mig_mode()?;
    let gpu = |label, uuid, device| Gpu {
        board_uuid: board_uuid.clone(),
        mig_mode,
        only_board,
        ..Gpu::new(label, uuid, Home::Nvml(device))
    };
    let parts = match mig_mode {
        Some(true) => board.mig_devices()?,
        _ => Vec::new(),
    };
    if parts.is_empty() {
        return Ok(vec![gpu(Label::Whole(index), board_uuid.clone(), board)]);
    }
    let part = |device: nvml::Device| {
        let old_name = |(uuid, part): (&Uuid, nvml::Instance)| {
            let (gi, ci) = (part.gpu_instance, part.compute_instance);
            Uuid::from_text(format!("MIG-{uuid}/{gi}/{ci}"))
        };
        let label = Label::Mig(index, device.slot().unwrap_or(0));
        let instance = device.instance().ok().flatten();
        Ok(Gpu {
            old_name: board_uuid.as_ref().zip(instance).map(old_name),
            ..gpu(label, device.uuid()?, device)
        })
    };
    parts.into_iter().map(part).collect()
}

fn from_cuda(device: &cuda::Device) -> Gpu {
    let label = Label::Whole(device.ordinal);
    Gpu::new(label, Some(device.uuid()), Home::Cuda(*device))
}

pub(super) fn from_opencl(device: &opencl::Device) -> Gpu {
    let label = Label::OpenCl(device.platform, device.index);
    Gpu::new(label, device.uuid(), Home::OpenCl(*device))
}
