//! What a GPU is known by.

use std::fmt::{self, Write};

/// The `gpu` field of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    /// As nvidia-smi numbers it.
    Whole(u32),
    /// A GPU and one of its MIG devices.
    Mig(u32, u32),
    /// A platform and a device, for what only OpenCL knows.
    OpenCl(u32, u32),
}

impl Label {
    /// A key that sorts GPUs in the order in which `all` lists them.
    pub fn order(self) -> (u32, u32) {
        match self {
            Self::Whole(index) => (index, 0),
            Self::Mig(first, second) | Self::OpenCl(first, second) => (first, second),
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(index) => write!(f, "{index}"),
            Self::Mig(index, slot) => write!(f, "{index}:{slot}"),
            Self::OpenCl(platform, device) => write!(f, "opencl:{platform}:{device}"),
        }
    }
}

/// `GPU-…` or `MIG-…`. Two UUIDs are equal if their digits are, because only NVML gives the prefix.
#[derive(Clone, Debug, Eq)]
pub struct Uuid(String);

impl Uuid {
    /// A Jetson's NVML leaves out the prefix.
    pub fn from_text(text: String) -> Self {
        match text.starts_with("GPU-") || text.starts_with("MIG-") {
            true => Self(text),
            false => Self(format!("GPU-{text}")),
        }
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let mut text = String::from("GPU");
        for (index, byte) in bytes.iter().enumerate() {
            let dash = if matches!(index, 0 | 4 | 6 | 8 | 10) {
                "-"
            } else {
                ""
            };
            let _ = write!(text, "{dash}{byte:02x}");
        }
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl PartialEq for Uuid {
    fn eq(&self, other: &Self) -> bool {
        let digits = self.0.get(4..).zip(other.0.get(4..));
        digits.is_some_and(|(ours, theirs)| ours.eq_ignore_ascii_case(theirs))
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A domain, a bus and a device. A GPU is always function 0 of its PCI device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PciAddress(pub u32, pub u32, pub u32);

impl PciAddress {
    /// `[domain:]bus:device.0`, as lspci and nvidia-smi write it.
    pub fn parse(text: &str) -> Option<Self> {
        let parts = text.strip_suffix(".0")?.split(':');
        let numbers = parts.map(|part| u32::from_str_radix(part, 16).ok());
        match numbers.collect::<Option<Vec<_>>>()?[..] {
            [bus, device] => Some(Self(0, bus, device)),
            [domain, bus, device] => Some(Self(domain, bus, device)),
            _ => None,
        }
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(domain, bus, device) = self;
        write!(f, "{domain:04x}:{bus:02x}:{device:02x}.0")
    }
}
