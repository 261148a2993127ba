//! Why a card's clock is held down.

use std::fmt;

/// The reasons for which the clock was held down. It shows as nvidia-smi's names for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Throttle(u64);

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
    /// From NVML's mask.
    pub fn new(bits: u64) -> Self {
        let other = 1 << (NAMES.len() - 1);
        Self((bits % other) | if bits >= other { other } else { 0 })
    }

    /// The form in which a [`Reading`](crate::Reading) has it.
    pub fn figure(self) -> f64 {
        self.0 as f64
    }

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
        let set = (0..).zip(NAMES).filter(|&(bit, _)| self.0 >> bit & 1 == 1);
        let mut names: Vec<&str> = set.map(|(_, name)| name).collect();
        names.extend(names.is_empty().then_some("none"));
        f.write_str(&names.join(","))
    }
}
