//! What a GPU is known by and described with. The drivers give these, and logs have them.

mod capability;
mod catalogue;
mod device;
mod id;
mod list;
mod model;
mod throttle;

pub use capability::Capability;
pub use device::Device;
pub use id::{Label, PciAddress, Uuid};
pub use list::{GpuList, Name, has_prefix};
pub use model::{Model, Profile};
pub use throttle::Throttle;

use crate::units::Bytes;

#[derive(Clone, Copy, Default)]
pub struct Memory {
    pub total: Option<Bytes>,
    /// The total less what the driver keeps. CUDA calls this the total.
    pub allocatable: Option<Bytes>,
    pub used: Option<Bytes>,
    pub free: Option<Bytes>,
}
