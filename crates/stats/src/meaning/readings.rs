//! Many readings in little memory: of each, only the figures that it has are kept.

use gputools_core::units::Time;
use gputools_core::{Keys, Reading};

/// A reading's place in a store.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// `u64::MAX` if it has none.
    pub time: u64,
    /// 0 if it has none.
    window: u64,
    known: Keys,
    /// Where its figures begin.
    start: u32,
    /// The number under which the owner of the store keeps its labels, and so its SM count.
    pub labels: u32,
    names_holder: Option<bool>,
    is_exported: bool,
    is_rival: bool,
    hides_memory_peak: bool,
}

#[derive(Default)]
pub(super) struct Readings {
    pub slots: Vec<Slot>,
    figures: Vec<f64>,
}

impl Readings {
    #[inline]
    pub fn push(&mut self, reading: &Reading, labels: u32) {
        // Doubling would leave a third of many megabytes unused.
        if self.slots.len() == self.slots.capacity() {
            self.slots.reserve_exact(self.slots.len() / 8 + 4);
            self.figures.reserve_exact(self.figures.len() / 8 + 4);
        }
        self.slots.push(Slot {
            time: reading.time.map_or(u64::MAX, Time::millis),
            window: reading.window.unwrap_or(0),
            known: reading.known(),
            start: self.figures.len() as u32,
            names_holder: reading.names_holder,
            is_exported: reading.is_exported,
            is_rival: reading.is_rival,
            hides_memory_peak: reading.hides_memory_peak,
            labels,
        });
        self.figures
            .extend(reading.known().iter().filter_map(|key| reading.get(key)));
    }

    /// Makes `reading` the one in `slot`.
    #[inline]
    pub fn load(&self, slot: &Slot, sms: Option<u32>, reading: &mut Reading) {
        reading.time = Time::from_millis(slot.time);
        reading.window = Some(slot.window).filter(|&window| window > 0);
        (reading.sms, reading.names_holder) = (sms, slot.names_holder);
        (reading.is_exported, reading.is_rival) = (slot.is_exported, slot.is_rival);
        reading.hides_memory_peak = slot.hides_memory_peak;
        reading.clear_figures();
        for (key, &figure) in slot
            .known
            .iter()
            .zip(self.figures.get(slot.start as usize..).unwrap_or_default())
        {
            reading.set(key, Some(figure));
        }
    }

    pub fn clear(&mut self) {
        self.slots.clear();
        self.figures.clear();
    }
}
