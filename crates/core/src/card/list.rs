//! GPUs as the user names them.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::PciAddress;

/// The value of `-i`. The default is `all`.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuList(pub Vec<(String, Name)>);

#[derive(Clone, Debug, PartialEq)]
pub enum Name {
    All,
    Numbers(RangeInclusive<u32>),
    Mig(u32, u32),
    UuidPrefix(String),
    Pci(PciAddress),
    Cuda(u32),
    OpenCl(u32, u32),
}

impl Name {
    /// Whether a GPU has to answer before it can be known by this name.
    pub fn is_found_by_search(&self) -> bool {
        !matches!(self, Self::All | Self::Numbers(_) | Self::Mig(..))
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let pair = |text: &str, separator| {
            let (first, second) = text.split_once(separator)?;
            number(first).zip(number(second))
        };
        if text == "all" {
            Some(Self::All)
        } else if let Some(digits) = text.strip_prefix("gpu-").or(text.strip_prefix("mig-")) {
            let hex = digits.starts_with(|c: char| c.is_ascii_hexdigit());
            (hex || digits.starts_with("gpu-")).then_some(Self::UuidPrefix(text))
        } else if let Some(ordinal) = text.strip_prefix("cuda:") {
            number(ordinal).map(Self::Cuda)
        } else if let Some(place) = text.strip_prefix("opencl:") {
            pair(place, ':').map(|(platform, device)| Self::OpenCl(platform, device))
        } else if let Some((first, last)) = pair(&text, '-') {
            (first <= last).then_some(Self::Numbers(first..=last))
        } else if let Some((index, slot)) = pair(&text, ':') {
            Some(Self::Mig(index, slot))
        } else if let Some(index) = number(&text) {
            Some(Self::Numbers(index..=index))
        } else {
            PciAddress::parse(&text).map(Self::Pci)
        }
    }
}

fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

pub fn has_prefix(uuid: &str, prefix: &str) -> bool {
    let start = uuid.get(..prefix.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

impl Default for GpuList {
    fn default() -> Self {
        Self(vec![("all".into(), Name::All)])
    }
}

impl GpuList {
    pub fn is_all(&self) -> bool {
        self.0.iter().any(|(_, name)| *name == Name::All)
    }

    /// Whether the list is a single name. If so, its GPUs are in the order of their numbers.
    pub fn is_one_name(&self) -> bool {
        self.0.len() == 1
    }

    /// Whether [`matches`](Self::matches) can tell: PCI addresses and CUDA's
    /// ordinals mean something only to a driver.
    pub fn suits_records(&self) -> bool {
        let needs_driver = |(_, name): &(_, Name)| matches!(name, Name::Pci(_) | Name::Cuda(_));
        !self.0.iter().any(needs_driver)
    }

    /// False if it has numbers of CUDA or OpenCL, which depend on a program's environment.
    pub fn holds_for_all_programs(&self) -> bool {
        let is_own = |(_, name): &(_, Name)| matches!(name, Name::Cuda(_) | Name::OpenCl(..));
        !self.0.iter().any(is_own)
    }

    /// Whether a record with these `gpu` and `uuid` fields is of a listed GPU.
    pub fn matches(&self, gpu: Option<&str>, uuid: Option<&str>) -> bool {
        let board = gpu.and_then(|gpu| number(gpu.split(':').next()?));
        self.0.iter().any(|(_, name)| match name {
            Name::All => true,
            Name::Numbers(range) => board.is_some_and(|index| range.contains(&index)),
            Name::UuidPrefix(prefix) => uuid.is_some_and(|uuid| has_prefix(uuid, prefix)),
            _ => gpu.and_then(Name::parse).as_ref() == Some(name),
        })
    }
}

impl FromStr for GpuList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = text.split(',').map(str::trim);
        let names = names.map(|text| Some((text.into(), Name::parse(text)?)));
        names.collect::<Option<_>>().map(Self).ok_or_else(|| {
            "not a list of GPUs; write 0, 0,2, 0-3, 0:1, all, a UUID, a PCI address, \
             cuda:0 or opencl:0:0"
                .into()
        })
    }
}

impl fmt::Display for GpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.0.iter().map(|(text, _)| text.as_str()).collect();
        f.write_str(&names.join(","))
    }
}
