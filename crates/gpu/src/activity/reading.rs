//! What can be known of a GPU over a window.

use std::fmt;

use gputools_core::Error;
use gputools_core::units::{Bytes, Ratio};

/// What can be read of a GPU beside `active`. Nothing is read that is not asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    Occupancy,
    Tensor,
    Dram,
    Busy,
    MemoryUsed,
    MemoryTotal,
    Power,
    Temperature,
    Clock,
    Throttle,
    PcieTx,
    PcieRx,
    /// This and the next two are fields of a [`Row`](super::Row), and not of a [`Reading`].
    Name,
    Sms,
    Holders,
    CardPower,
    /// The arithmetic pipes beside the tensor cores.
    Fp16,
    Fp32,
    Fp64,
}

impl Extra {
    /// Whether it comes only from the counters, as `active` does.
    pub fn needs_counters(self) -> bool {
        matches!(
            self,
            Self::Occupancy
                | Self::Tensor
                | Self::Dram
                | Self::PcieTx
                | Self::PcieRx
                | Self::Fp16
                | Self::Fp32
                | Self::Fp64
        )
    }

    /// Whether it is a reading that every card gives, and not a fixed fact.
    pub fn is_plain_reading(self) -> bool {
        !self.needs_counters() && !matches!(self, Self::Name | Self::Sms)
    }
}

macro_rules! reading {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)*) => {
        /// One GPU over one window. `None` is a missing reading.
        #[derive(Clone, Copy, Debug, Default)]
        pub struct Reading {
            $($(#[$doc])* pub $field: Option<$type>,)*
        }

        impl Reading {
            pub(super) fn or(self, other: Self) -> Self {
                Self {
                    $($field: self.$field.or(other.$field),)*
                }
            }
        }
    };
}

reading! {
    active: Ratio,
    occupancy: Ratio,
    tensor: Ratio,
    fp16: Ratio,
    fp32: Ratio,
    fp64: Ratio,
    dram: Ratio,
    busy: Ratio,
    memory_used: Bytes,
    memory_total: Bytes,
    /// Watts.
    power: f64,
    /// Watts, of the card that a MIG device is part of.
    card_power: f64,
    /// Degrees Celsius.
    temperature: u32,
    /// Hertz.
    clock: u64,
    throttle: Throttle,
    /// Bytes a second, from the GPU.
    pcie_tx: u64,
    /// Bytes a second, to the GPU.
    pcie_rx: u64,
}

/// What could be read, and what went wrong if anything did.
pub type Outcome = (Reading, Option<Error>);

/// The reasons for which the clock was held down. It shows as nvidia-smi's names for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Throttle(pub(super) u64);

/// nvidia-smi's name for each reason, from the lowest bit up. The last name stands for all higher bits.
const NAMES: [&str; 12] = [
    "gpu_idle",
    "applications_clocks_setting",
    "sw_power_cap",
    "hw_slowdown",
    "sync_boost",
    "sw_thermal_slowdown",
    "hw_thermal_slowdown",
    "hw_power_brake_slowdown",
    "display_clock_setting",
    "board_limit",
    "reliability",
    "other",
];

impl Throttle {
    /// Reads the reasons as a log has them. Words that name none are passed over.
    pub fn from_names(text: &str) -> Self {
        let bits = text
            .split(',')
            .filter_map(|name| NAMES.iter().position(|&own| own == name));
        Self(bits.fold(0, |all, bit| all | 1 << bit))
    }

    /// The reasons that slow a working GPU, such as power and heat, joined with those of `earlier`.
    /// `None` if there are none.
    pub fn slowing(self, earlier: Option<Self>) -> Option<Self> {
        /// These bits stand for idleness, for clocks that an admin has set, and for the display's clock.
        const HARMLESS: u64 = 0x1 | 0x2 | 0x100;
        let bits = self.0 & !HARMLESS | earlier.map_or(0, |earlier| earlier.0);
        (bits != 0).then_some(Self(bits))
    }
}

impl fmt::Display for Throttle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_set = |bit: usize| match bit + 1 < NAMES.len() {
            true => self.0 >> bit & 1 == 1,
            false => self.0 >> bit != 0,
        };
        let set = NAMES.iter().enumerate().filter(|&(bit, _)| is_set(bit));
        let mut names: Vec<&str> = set.map(|(_, name)| *name).collect();
        names.extend(names.is_empty().then_some("none"));
        f.write_str(&names.join(","))
    }
}
