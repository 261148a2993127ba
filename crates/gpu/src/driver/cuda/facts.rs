//! All that CUDA states about one device.

use gputools_core::Result;
use gputools_core::card::Capability;
use gputools_core::units::Bytes;

use super::{Attribute, Device};

pub struct Facts {
    pub name: String,
    pub memory: Bytes,
    /// In the order of [`Attribute::ALL`].
    pub(super) attributes: Vec<Option<u32>>,
}

impl Facts {
    pub fn of(device: &Device) -> Result<Self> {
        let attributes = Attribute::ALL.iter().map(|&one| device.attribute(one));
        Ok(Self {
            attributes: attributes.collect::<Result<_>>()?,
            memory: device.total_memory()?,
            name: device.name()?,
        })
    }

    pub fn attribute(&self, attribute: Attribute) -> Option<u32> {
        *self.attributes.get(attribute as usize)?
    }

    pub fn capability(&self) -> Option<Capability> {
        let major = self.attribute(Attribute::Major)?;
        Capability::new(major, self.attribute(Attribute::Minor)?)
    }
}
