//! OpenCL, which gives a third SM count for NVIDIA's GPUs, and is the only source for other vendors' devices.

use std::sync::OnceLock;

use gputools_core::card::{Capability, PciAddress, Uuid};
use gputools_core::units::Bytes;
use gputools_core::{Error, Result};
use opencl3::device as cl;
use opencl3::platform::get_platforms;

use super::cuda::Attribute;

#[derive(Clone, Copy)]
pub struct Device {
    /// The two numbers of `clinfo -d P:D`.
    pub platform: u32,
    pub index: u32,
    handle: cl::Device,
}

pub fn devices() -> Result<&'static [Device]> {
    const NO_LOADER: i32 = -2000;
    const NO_PLATFORM: i32 = -1001;
    static DEVICES: OnceLock<Result<Vec<Device>>> = OnceLock::new();
    let list = || {
        let platforms = get_platforms().map_err(|error| {
            Error::unavailable(match error.0 {
                NO_LOADER => "cannot load libOpenCL.so.1; install an OpenCL ICD loader".into(),
                NO_PLATFORM => "no OpenCL platform; install the GPU's OpenCL driver".into(),
                code => format!("cannot start OpenCL: error {code}; see clinfo"),
            })
        })?;
        let mut devices = Vec::new();
        for (platform, handle) in (0..).zip(platforms) {
            // One broken platform must not hide the others.
            let ids = handle
                .get_devices(cl::CL_DEVICE_TYPE_ALL)
                .unwrap_or_default();
            devices.extend((0..).zip(ids).map(|(index, id)| Device {
                platform,
                index,
                handle: cl::Device::new(id),
            }));
        }
        Ok(devices)
    };
    DEVICES.get_or_init(list).as_deref().map_err(Clone::clone)
}

/// Every fact is read as raw bytes: opencl3's typed getters panic on a size
/// that they do not expect.
impl Device {
    fn bytes(&self, query: u32) -> Option<Vec<u8>> {
        self.handle.get_data(query).ok()
    }

    fn text(&self, query: u32) -> Option<String> {
        Some(super::text(&self.bytes(query)?)).filter(|text| !text.is_empty())
    }

    fn number(&self, query: u32) -> Option<u64> {
        let bytes = self.bytes(query)?;
        let narrow = bytes.as_slice().try_into().map(u32::from_ne_bytes);
        let wide = || bytes.as_slice().try_into().map(u64::from_ne_bytes).ok();
        narrow.ok().map(u64::from).or_else(wide)
    }

    pub fn is_gpu(&self) -> bool {
        let kind = self.number(cl::CL_DEVICE_TYPE);
        kind.is_some_and(|kind| kind & cl::CL_DEVICE_TYPE_GPU != 0)
    }

    pub fn name(&self) -> Option<String> {
        self.text(cl::CL_DEVICE_NAME)
    }

    pub fn vendor(&self) -> Option<String> {
        self.text(cl::CL_DEVICE_VENDOR)
    }

    pub fn driver_version(&self) -> Option<String> {
        self.text(cl::CL_DRIVER_VERSION)
    }

    pub fn uuid(&self) -> Option<Uuid> {
        let bytes = self.bytes(cl::CL_DEVICE_UUID_KHR)?.try_into().ok();
        bytes
            .filter(|&bytes| bytes != [0; 16])
            .map(Uuid::from_bytes)
    }

    /// The PCI address, from the Khronos query. NVIDIA's own query gives a wrong address in virtual machines.
    pub fn pci(&self) -> Option<PciAddress> {
        let bytes = self.bytes(cl::CL_DEVICE_PCI_BUS_INFO_KHR)?;
        let mut words = bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes);
        Some(PciAddress(words.next()?, words.next()?, words.next()?))
    }

    pub fn memory(&self) -> Option<Bytes> {
        self.number(cl::CL_DEVICE_GLOBAL_MEM_SIZE).map(Bytes)
    }

    pub fn capability(&self) -> Option<Capability> {
        let part = |query| self.number(query)?.try_into().ok();
        Capability::new(
            part(cl::CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV)?,
            part(cl::CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV)?,
        )
    }

    /// OpenCL's counterpart of a CUDA attribute, where it has one.
    pub fn attribute(&self, attribute: Attribute) -> Option<u32> {
        let block = |axis: usize| {
            let sizes = self.bytes(cl::CL_DEVICE_MAX_WORK_ITEM_SIZES)?;
            Some(usize::from_ne_bytes(*sizes.as_chunks().0.get(axis)?) as u64)
        };
        let value = match attribute {
            Attribute::Sms => self.number(cl::CL_DEVICE_MAX_COMPUTE_UNITS),
            Attribute::Clock => self
                .number(cl::CL_DEVICE_MAX_CLOCK_FREQUENCY)?
                .checked_mul(1000),
            Attribute::Ecc => self.number(cl::CL_DEVICE_ERROR_CORRECTION_SUPPORT),
            Attribute::Integrated => self.number(cl::CL_DEVICE_HOST_UNIFIED_MEMORY),
            Attribute::WarpSize => self
                .number(cl::CL_DEVICE_WARP_SIZE_NV)
                .or_else(|| self.number(cl::CL_DEVICE_WAVEFRONT_WIDTH_AMD)),
            Attribute::ThreadsPerBlock => self.number(cl::CL_DEVICE_MAX_WORK_GROUP_SIZE),
            Attribute::BlockX => block(0),
            Attribute::BlockY => block(1),
            Attribute::BlockZ => block(2),
            Attribute::SharedPerBlock => self.number(cl::CL_DEVICE_LOCAL_MEM_SIZE),
            Attribute::ConstantMemory => self.number(cl::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE),
            Attribute::Texture2dX => self.number(cl::CL_DEVICE_IMAGE2D_MAX_WIDTH),
            Attribute::Texture2dY => self.number(cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT),
            Attribute::Texture3dX => self.number(cl::CL_DEVICE_IMAGE3D_MAX_WIDTH),
            Attribute::Texture3dY => self.number(cl::CL_DEVICE_IMAGE3D_MAX_HEIGHT),
            Attribute::Texture3dZ => self.number(cl::CL_DEVICE_IMAGE3D_MAX_DEPTH),
            _ => None,
        };
        value?.try_into().ok()
    }
}
