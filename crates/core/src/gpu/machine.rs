//! Finding the machine's GPUs.

use std::time::Duration;

use super::{Gpu, Home, Label};
use crate::driver::nvml::{self, Trouble};
use crate::driver::{cuda, opencl};
use crate::{Error, Result, task};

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
            // No machine has more, and each one costs a thread.
            Self::Nvml(count) => Ok(1024.min(*count)),
            Self::Cuda(devices) => Ok(devices.len() as u32),
            Self::NoDriver(error) => Err(error.clone()),
        }
    }

    /// For each number, the GPU or its MIG devices; nothing if it is another
    /// job's. No other GPU is touched.
    pub(super) fn open(&self, numbers: Vec<u32>, timeout: Duration) -> Vec<Result<Vec<Gpu>>> {
        let Self::Cuda(devices) = *self else {
            return task::each(numbers, timeout, from_nvml);
        };
        let open = |number| {
            let device = devices.iter().filter(|device| device.ordinal == number);
            Ok(device.map(from_cuda).collect())
        };
        numbers.into_iter().map(open).collect()
    }
}

fn from_nvml(index: u32) -> Result<Vec<Gpu>> {
    let Some(board) = nvml::Device::open(index)? else {
        return Ok(Vec::new());
    };
    let board_uuid = board.uuid()?;
    let mig_mode = board.mig_mode()?;
    let whole = Gpu {
        label: Label::Whole(index),
        uuid: board_uuid.clone(),
        board_uuid,
        mig_mode,
        home: Home::Nvml(board.clone()),
    };
    let parts = match mig_mode {
        Some(true) => board.mig_devices()?,
        _ => Vec::new(),
    };
    if parts.is_empty() {
        return Ok(vec![whole]);
    }
    let part = |device: nvml::Device| {
        Ok(Gpu {
            label: Label::Mig(index, device.slot().unwrap_or(0)),
            uuid: device.uuid()?,
            home: Home::Nvml(device),
            ..whole.clone()
        })
    };
    parts.into_iter().map(part).collect()
}

fn from_cuda(device: &cuda::Device) -> Gpu {
    Gpu {
        label: Label::Whole(device.ordinal),
        uuid: Some(device.uuid()),
        board_uuid: None,
        mig_mode: None,
        home: Home::Cuda(*device),
    }
}

pub(super) fn from_opencl(device: &opencl::Device) -> Gpu {
    Gpu {
        label: Label::OpenCl(device.platform, device.index),
        uuid: device.uuid(),
        board_uuid: None,
        mig_mode: None,
        home: Home::OpenCl(*device),
    }
}
