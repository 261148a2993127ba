//! CUDA's driver API. Nothing in this file creates a context.

mod api;
mod attribute;
mod context;
mod environment;
mod facts;
mod helper;
mod kernel;

use std::sync::OnceLock;

use cudarc::driver::sys::{CUdevice, CUdevice_attribute, CUresult, CUuuid};
use gputools_core::card::{PciAddress, Uuid};
use gputools_core::units::Bytes;
use gputools_core::{Error, Result};

use self::api::{Failure, call};

pub use self::attribute::Attribute;
pub use self::context::Context;
pub use self::environment::*;
pub use self::facts::Facts;
pub use self::helper::{Share, serve_as_helper};
pub use self::kernel::Spinner;
static DEVICES: OnceLock<Result<Vec<Device>, Failure>> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct Device {
    pub ordinal: u32,
    handle: CUdevice,
    uuid: [u8; 16],
}

fn start() -> Result<&'static [Device], Failure> {
    let list = || {
        let mut count = 0;
        // SAFETY: the pointer is to a live integer.
        let started =
            unsafe { call!(cuInit(0)).and_then(|()| call!(cuDeviceGetCount(&mut count))) };
        match started {
            Err(failure) if failure.is(CUresult::CUDA_ERROR_NO_DEVICE) => Ok(Vec::new()),
            Err(failure) => Err(failure),
            Ok(()) => (0..count).map(Device::open).collect(),
        }
    };
    DEVICES
        .get_or_init(list)
        .as_deref()
        .map_err(|&failure| failure)
}

/// The devices that CUDA lets this process see, in its own order.
pub fn devices() -> Result<&'static [Device]> {
    start().map_err(|failure| {
        Error::unavailable(format!("cannot start CUDA: {}", Error::from(failure)))
    })
}

pub fn has_started() -> bool {
    DEVICES.get().is_some()
}

pub fn is_missing() -> bool {
    matches!(start(), Err(Failure::NoLibrary))
}

pub fn version() -> Result<i32> {
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { call!(cuDriverGetVersion(&mut version)) }?;
    Ok(version)
}

impl Device {
    fn open(ordinal: i32) -> Result<Self, Failure> {
        let mut handle = 0;
        let mut uuid = CUuuid { bytes: [0; 16] };
        // SAFETY: the pointers are to live values, and both UUID calls have one signature.
        unsafe {
            call!(cuDeviceGet(&mut handle, ordinal))?;
            // Only the newer call tells a MIG device from its GPU.
            match call!(cuDeviceGetUuid_v2(&mut uuid, handle)) {
                Err(Failure::NoSymbol(_)) => {
                    call!(cuDeviceGetUuid_v2 as "cuDeviceGetUuid"(&mut uuid, handle))
                }
                result => result,
            }?;
        }
        Ok(Self {
            ordinal: ordinal.unsigned_abs(),
            handle,
            uuid: uuid.bytes.map(|byte| u8::from_ne_bytes(byte.to_ne_bytes())),
        })
    }

    pub fn uuid(&self) -> Uuid {
        Uuid::from_bytes(self.uuid)
    }

    /// `None` for an attribute that is newer than the driver.
    pub fn attribute(&self, attribute: Attribute) -> Result<Option<u32>> {
        self.number(attribute.id())
    }

    /// Whether this process is an MPS client. If so, CUDA's SM count is only the share that MPS gives it.
    pub fn is_under_mps(&self) -> Result<bool> {
        // Drivers before 545 do not tell.
        let told = self.number(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED)?;
        Ok(told.map_or_else(mps_may_run, |flag| flag != 0))
    }

    fn number(&self, id: CUdevice_attribute) -> Result<Option<u32>> {
        let mut value = 0;
        // SAFETY: the pointer is to a live integer.
        match unsafe { call!(cuDeviceGetAttribute(&mut value, id, self.handle)) } {
            Ok(()) => Ok(value.try_into().ok()),
            Err(failure) if failure.is(CUresult::CUDA_ERROR_INVALID_VALUE) => Ok(None),
            Err(failure) if failure.is(CUresult::CUDA_ERROR_NOT_SUPPORTED) => Ok(None),
            Err(failure) => Err(failure.into()),
        }
    }

    pub fn name(&self) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the buffer holds as many bytes as the call is told.
        unsafe { call!(cuDeviceGetName(name.as_mut_ptr().cast(), 256, self.handle)) }?;
        Ok(super::text(&name))
    }

    pub fn total_memory(&self) -> Result<Bytes> {
        let mut bytes = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { call!(cuDeviceTotalMem_v2(&mut bytes, self.handle)) }?;
        Ok(Bytes(bytes as u64))
    }

    pub fn pci(&self) -> Result<Option<PciAddress>> {
        let domain = self.attribute(Attribute::PciDomain)?;
        let bus = self.attribute(Attribute::PciBus)?;
        let all = domain.zip(bus).zip(self.attribute(Attribute::PciDevice)?);
        Ok(all.map(|((domain, bus), device)| PciAddress(domain, bus, device)))
    }

    pub fn can_access(&self, peer: &Self) -> Result<bool> {
        let mut can = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { call!(cuDeviceCanAccessPeer(&mut can, self.handle, peer.handle)) }?;
        Ok(can != 0)
    }
}
