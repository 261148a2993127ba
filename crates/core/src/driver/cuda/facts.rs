//! All that CUDA states about one device, asked here or in a process of its own.

use super::helper::{self, Question};
use super::{Attribute, Device, MPS_FOLDER, VISIBLE_DEVICES};
use crate::Result;
use crate::card::{Capability, Uuid};
use crate::units::Bytes;

pub struct Facts {
    pub name: String,
    pub memory: Bytes,
    /// In the order of [`Attribute::ALL`].
    attributes: Vec<Option<u32>>,
}

/// The helper's answer.
pub(super) fn tell(device: &Device) -> Result<String> {
    let facts = Facts::of(device)?;
    let number = |value: &Option<u32>| value.map_or("-".into(), |value| value.to_string());
    let attributes: Vec<String> = facts.attributes.iter().map(number).collect();
    Ok(format!(
        "{} {} {}",
        facts.memory.0,
        attributes.join(","),
        facts.name
    ))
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

    /// Asks a helper that is outside MPS, and is shown only the device with this
    /// UUID, if there is one. `None` unless it finds exactly one device.
    pub fn from_helper(uuid: Option<&Uuid>) -> Result<Option<Self>> {
        let variables = uuid.map(|uuid| (VISIBLE_DEVICES, uuid.to_string().into()));
        let variables = variables
            .into_iter()
            .chain([(MPS_FOLDER, "/dev/null/none".into())]);
        helper::ask(Question::Facts, variables, |answer| {
            let mut parts = answer.splitn(3, ' ');
            Some(Self {
                memory: Bytes(parts.next()?.parse().ok()?),
                attributes: parts
                    .next()?
                    .split(',')
                    .map(|value| value.parse().ok())
                    .collect(),
                name: parts.next()?.into(),
            })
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
