//! A GPU as a log names it.

use super::has_prefix;
use crate::os;

/// Which GPU a reading is of. What the input does not say is empty.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Device<'a> {
    pub host: &'a str,
    pub gpu: &'a str,
    pub vgpu: &'a str,
    pub uuid: &'a str,
}

impl<'a> Device<'a> {
    /// Whether its number is one such as `0:1`, `0:gi3` or `GPU-I:21`. `cuda:0` and a PCI address are none.
    pub fn is_mig(&self) -> bool {
        let is_card =
            |card: &str| card.bytes().all(|byte| byte.is_ascii_digit()) || card.starts_with("GPU-");
        let parts = self.gpu.split_once(':');
        parts.is_some_and(|(card, part)| is_card(card) && !part.contains('.'))
    }

    /// The UUID, unless it is that of the GPU around a MIG device, as dcgm-exporter's is.
    pub fn own_uuid(&self) -> Option<&'a str> {
        let of_mig = has_prefix(self.uuid, "MIG-");
        Some(self.uuid).filter(|uuid| !uuid.is_empty() && (of_mig || !self.is_mig()))
    }

    /// The four names, from the most significant for sorting to the least.
    #[inline]
    pub fn names(&self) -> [&'a str; 4] {
        [self.host, self.gpu, self.vgpu, self.uuid]
    }

    /// Refuses names that are too long to be kept for each of many GPUs.
    #[inline]
    pub fn check_length(&self) -> Result<(), String> {
        const LONGEST: usize = 1000;
        match self.names().map(str::len).iter().sum() {
            0..=LONGEST => Ok(()),
            _ => Err(format!("host, gpu and uuid have more than {LONGEST} bytes")),
        }
    }

    /// Whether the reading's host is this machine. A name with a domain also matches one without.
    pub fn is_here(&self) -> bool {
        let within = |long: &str, short: &str| {
            let name = long.split('.').next();
            name.is_some_and(|name| name.eq_ignore_ascii_case(short))
        };
        let host = self.host;
        let same =
            |own: &str| own.eq_ignore_ascii_case(host) || within(own, host) || within(host, own);
        host.is_empty() || os::hostname().is_some_and(same)
    }
}
