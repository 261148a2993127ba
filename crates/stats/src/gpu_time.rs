//! Where the time of some GPUs went: how much of it was idle or held, and what that cost.

use gputools_core::{IDLE_SMS, Key, Reading};
use serde::{Deserialize, Serialize};

use crate::meaning::{Extent, WHOLE};
use crate::series::Part;

const HOUR: f64 = 3.6e6;
/// A fraction of the time is counted in so many parts. Sums are whole numbers, so that their order does not matter.
const PARTS: u32 = 1_000_000;

/// How a reading's time is judged and priced.
#[derive(Clone, Copy)]
pub struct Terms {
    /// A GPU is idle under so many busy SMs.
    pub(crate) idle_sms: f64,
    /// The millionths of a card that the GPU is.
    pub(crate) share: u32,
    /// What an hour of the card costs, in millionths.
    pub(crate) price: Option<u64>,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            idle_sms: IDLE_SMS,
            share: WHOLE,
            price: None,
        }
    }
}

/// The kinds of held time.
#[derive(Clone, Copy)]
enum Held {
    All,
    Idle,
    Unopened,
    Unused,
}

/// Time is in milliseconds times millionths of a card, as a MIG device's time counts as its share of the card's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GpuTime {
    all: u128,
    idle: u128,
    /// In [`PARTS`].
    stalled: u128,
    /// For each kind of [`Held`] time, that time in [`PARTS`].
    held: [u128; 4],
    /// The same times their prices. Most reports have no prices, and may have millions of rows.
    costs: Option<Box<[u128; 4]>>,
    /// Whether any reading has told if its GPU was held.
    pub(crate) knows_holders: bool,
    /// Whether any reading of an exporter has named no holder. Its GPU was free if other series name some.
    has_unlabelled: bool,
    /// Whether any reading has told if its GPU was allocated and not opened.
    knows_allocations: bool,
    knows_stalls: bool,
    has_unpriced: bool,
    /// Whether any reading has had a known length, and whether any has had neither a time nor a window.
    has_lengths: bool,
    has_untimed: bool,
}

impl GpuTime {
    /// The extent must be one that counts, for so many `millis`.
    #[inline]
    pub(crate) fn add(&mut self, reading: &Reading, extent: Extent, millis: u64, terms: &Terms) {
        let is_idle = reading.is_idle(terms.idle_sms) == Some(true);
        let is_held = reading.is_held();
        let is_unopened = reading.is_unopened();
        self.has_lengths |= extent.has_length();
        self.has_untimed |= extent == Extent::Unknown;
        self.knows_holders |= is_held.is_some();
        self.has_unlabelled |= reading.is_exported && is_held.is_none();
        self.knows_allocations |= is_unopened.is_some();
        self.has_unpriced |= terms.price.is_none();
        let time = u128::from(millis) * u128::from(terms.share);
        self.all += time;
        self.idle += if is_idle { time } else { 0 };
        if let Some(stalled) = reading.get(Key::Stalled) {
            self.stalled += time * u128::from((stalled.min(1.0) * f64::from(PARTS) + 0.5) as u32);
            self.knows_stalls = true;
        }
        if is_held == Some(true) {
            // Utilization is never below SM activity, so with it the unused time is a least value.
            let used = reading.get(Key::Active).or(reading.get(Key::Busy));
            let unused = used.map_or(0, |used| ((1.0 - used) * f64::from(PARTS) + 0.5) as u32);
            let parts = [
                PARTS,
                PARTS * u32::from(is_idle),
                PARTS * u32::from(is_unopened == Some(true)),
                unused,
            ];
            let times = parts.map(|parts| time * u128::from(parts));
            add_each(&mut self.held, &times);
            if let Some(price) = terms.price {
                add_each(
                    self.costs.get_or_insert_default(),
                    &times.map(|time| time.saturating_mul(price.into())),
                );
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.all += other.all;
        self.idle += other.idle;
        self.stalled += other.stalled;
        self.knows_stalls |= other.knows_stalls;
        add_each(&mut self.held, &other.held);
        if let Some(costs) = &other.costs {
            add_each(self.costs.get_or_insert_default(), costs);
        }
        self.knows_holders |= other.knows_holders;
        self.has_unlabelled |= other.has_unlabelled;
        self.knows_allocations |= other.knows_allocations;
        self.has_unpriced |= other.has_unpriced;
        self.has_lengths |= other.has_lengths;
        self.has_untimed |= other.has_untimed;
    }

    pub(crate) fn divide_time(&mut self, part: Part) {
        let sums = [&mut self.all, &mut self.idle, &mut self.stalled];
        sums.into_iter()
            .chain(&mut self.held)
            .for_each(|sum| *sum = part.of(*sum));
    }

    pub(crate) fn divide_costs(&mut self, part: Part) {
        let costs = self.costs.iter_mut().flat_map(|costs| costs.iter_mut());
        costs.for_each(|cost| *cost = part.of(*cost));
    }

    /// Some series of the exporter have turned out to name holders, so the GPUs of the others were free.
    pub(crate) fn take_unlabelled_as_free(&mut self) {
        self.knows_holders |= self.has_unlabelled;
    }

    /// Beside readings of a known length, a GPU's only reading may pass for a second.
    pub fn is_timed(&self) -> bool {
        !self.has_untimed && (self.has_lengths || self.all == 0)
    }

    /// The fraction of all its time that `part` is.
    pub(crate) fn fraction(&self, part: u128) -> Option<f64> {
        (self.all > 0).then(|| part as f64 / self.all as f64)
    }

    fn hours(&self, time: u128) -> Option<f64> {
        self.is_timed()
            .then(|| time as f64 / f64::from(WHOLE) / HOUR)
    }

    pub fn gpu_hours(&self) -> Option<f64> {
        self.hours(self.all)
    }

    pub fn idle_hours(&self) -> Option<f64> {
        self.hours(self.idle).filter(|_| self.all > 0)
    }

    /// The hours in which a kernel ran and did nothing, as far as the cards can tell.
    pub fn stalled_hours(&self) -> Option<f64> {
        self.hours(self.stalled / u128::from(PARTS))
            .filter(|_| self.knows_stalls)
    }

    fn held_sum(&self, sums: &[u128; 4], kind: Held) -> Option<f64> {
        Some(
            self.hours(*sums.get(kind as usize)?)
                .filter(|_| self.knows_holders)?
                / f64::from(PARTS),
        )
    }

    fn cost_of(&self, kind: Held) -> Option<f64> {
        let millionths = self.held_sum(self.costs.as_deref().unwrap_or(&[0; 4]), kind)?;
        (!self.has_unpriced).then_some(millionths / 1e6)
    }

    pub fn held_hours(&self) -> Option<f64> {
        self.held_sum(&self.held, Held::All)
    }

    pub fn held_idle_hours(&self) -> Option<f64> {
        self.held_sum(&self.held, Held::Idle)
    }

    /// The held hours, each times the fraction of the GPU that had no work.
    pub fn unused_hours(&self) -> Option<f64> {
        self.held_sum(&self.held, Held::Unused)
    }

    /// The hours that were allocated while no process had the GPU.
    pub fn unopened_hours(&self) -> Option<f64> {
        self.held_sum(&self.held, Held::Unopened)
            .filter(|_| self.knows_allocations)
    }

    pub fn cost(&self) -> Option<f64> {
        self.cost_of(Held::All)
    }

    pub fn idle_cost(&self) -> Option<f64> {
        self.cost_of(Held::Idle)
    }

    pub fn unused_cost(&self) -> Option<f64> {
        self.cost_of(Held::Unused)
    }
}

#[inline]
fn add_each(sums: &mut [u128; 4], others: &[u128; 4]) {
    for (sum, other) in sums.iter_mut().zip(others) {
        *sum = sum.saturating_add(*other);
    }
}
