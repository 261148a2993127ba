//! What a GPU is known by and described with. The drivers give these, and `gpu` joins them.

mod capability;
mod id;

pub use capability::Capability;
pub use id::{Label, PciAddress, Uuid};

use crate::units::Bytes;

#[derive(Clone, Copy, Default)]
pub struct Memory {
    pub total: Option<Bytes>,
    /// The total less what the driver keeps. CUDA calls this the total.
    pub allocatable: Option<Bytes>,
    pub used: Option<Bytes>,
    pub free: Option<Bytes>,
}
