//! The sums of many samples, weighted by time.

use crate::holding::Holding;
use crate::meaning::{Extent, Sample, Span, WHOLE};
use crate::series::{Histogram, Series, widen};

const HOUR: f64 = 3.6e6;

/// Where the time of some GPUs went. Each figure is of the time that has its metric.
#[derive(Clone, Default)]
pub struct Account {
    effective: Histogram,
    /// The SM-milliseconds on offer, in the time that has SM activity.
    offered: u128,
    /// The milliseconds of all samples.
    millis: u64,
    time: GpuTime,
    /// Most reports ask for none of these, and may have millions of accounts.
    means: Option<Box<Means>>,
    /// `None` until a sample has been of a held GPU.
    holding: Option<Box<Holding>>,
    memory_peak: Option<f64>,
    span: Option<Span>,
    /// Whether any sample has told if its GPU was held.
    knows_holders: bool,
    has_unlabelled: bool,
    /// Whether any sample has told if its GPU was allocated and not opened.
    knows_allocations: bool,
    has_unpriced: bool,
    /// Whether any sample has had a known length, and whether any has had neither a time nor a window.
    has_lengths: bool,
    has_untimed: bool,
}

/// In milliseconds times millionths of a card, as a MIG device's time counts as its share of the card's.
#[derive(Clone, Copy, Default)]
struct GpuTime {
    all: u128,
    with_sms: u128,
    idle: u128,
}

#[derive(Clone, Default)]
struct Means {
    busy: Series,
    tensor: Series,
    dram: Series,
    power: Series,
}

impl Account {
    /// Does nothing if the extent is one that does not count.
    #[inline]
    pub fn add(&mut self, sample: &Sample, extent: Extent) {
        let Some(millis) = extent.millis() else {
            return;
        };
        self.has_lengths |= matches!(extent, Extent::Dated(_) | Extent::Undated(_));
        self.has_untimed |= extent == Extent::Unknown;
        self.knows_holders |= sample.is_held.is_some();
        self.has_unlabelled |= sample.is_unlabelled;
        self.knows_allocations |= sample.is_unopened.is_some();
        self.has_unpriced |= sample.price.is_none();
        widen(&mut self.span, extent.span());
        self.millis = self.millis.saturating_add(millis);
        let time = u128::from(millis) * u128::from(sample.share.unwrap_or(WHOLE));
        self.time.all += time;
        if sample.is_idle == Some(true) {
            self.time.idle += time;
        }
        if sample.is_held == Some(true) {
            self.holding.get_or_insert_default().add(sample, time);
        }
        if let Some((effective, sms)) = sample.effective().zip(sample.sms) {
            self.effective.add(effective, millis);
            self.offered += u128::from(millis) * u128::from(sms);
            self.time.with_sms += time;
        }
        if sample.memory_used > self.memory_peak {
            self.memory_peak = sample.memory_used;
        }
        if sample
            .busy
            .or(sample.tensor)
            .or(sample.dram)
            .or(sample.power)
            .is_some()
        {
            let means = self.means.get_or_insert_default();
            means.busy.add_any(sample.busy, millis);
            means.tensor.add_any(sample.tensor, millis);
            means.dram.add_any(sample.dram, millis);
            means.power.add_any(sample.power, millis);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.effective.merge(&other.effective);
        self.offered += other.offered;
        self.millis = self.millis.saturating_add(other.millis);
        self.time.all += other.time.all;
        self.time.with_sms += other.time.with_sms;
        self.time.idle += other.time.idle;
        if let Some(other) = &other.holding {
            self.holding.get_or_insert_default().merge(other);
        }
        widen(&mut self.span, other.span);
        self.knows_allocations |= other.knows_allocations;
        self.has_unpriced |= other.has_unpriced;
        if let Some(other) = &other.means {
            let means = self.means.get_or_insert_default();
            means.busy.merge(&other.busy);
            means.tensor.merge(&other.tensor);
            means.dram.merge(&other.dram);
            means.power.merge(&other.power);
        }
        if other.memory_peak > self.memory_peak {
            self.memory_peak = other.memory_peak;
        }
        self.knows_holders |= other.knows_holders;
        self.has_unlabelled |= other.has_unlabelled;
        self.has_lengths |= other.has_lengths;
        self.has_untimed |= other.has_untimed;
    }

    /// Some series of the exporter have turned out to name holders, so the GPUs of the others were free.
    pub(crate) fn take_unlabelled_as_free(&mut self) {
        self.knows_holders |= self.has_unlabelled;
    }

    /// The time of all its samples, in which one of unknown length counts as a second.
    pub fn seconds(&self) -> f64 {
        self.millis as f64 / 1e3
    }

    /// Beside readings of a known length, a GPU's only reading may pass for a second.
    fn is_timed(&self) -> bool {
        !self.has_untimed && (self.has_lengths || self.millis == 0)
    }

    fn hours(&self, time: u128) -> Option<f64> {
        self.is_timed()
            .then(|| time as f64 / f64::from(WHOLE) / HOUR)
    }

    pub fn gpu_hours(&self) -> Option<f64> {
        self.hours(self.time.all)
    }

    pub fn idle_hours(&self) -> Option<f64> {
        self.hours(self.time.idle).filter(|_| self.millis > 0)
    }

    /// One of the sums of held time, in hours.
    fn held(&self, sum: fn(&Holding) -> f64) -> Option<f64> {
        let time = self.holding.as_deref().map_or(0.0, sum);
        (self.knows_holders && self.is_timed()).then(|| time / f64::from(WHOLE) / HOUR)
    }

    pub fn held_hours(&self) -> Option<f64> {
        self.held(|held| held.all.time())
    }

    pub fn held_idle_hours(&self) -> Option<f64> {
        self.held(|held| held.idle.time())
    }

    /// The held hours, each times the share of the GPU that had no work.
    pub fn unused_hours(&self) -> Option<f64> {
        self.held(|held| held.unused.time())
    }

    /// The hours that were allocated while no process had the GPU.
    pub fn unopened_hours(&self) -> Option<f64> {
        self.held(|held| held.unopened.time())
            .filter(|_| self.knows_allocations)
    }

    pub fn cost(&self) -> Option<f64> {
        self.held(|held| held.all.cost())
            .filter(|_| !self.has_unpriced)
    }

    pub fn idle_cost(&self) -> Option<f64> {
        self.held(|held| held.idle.cost())
            .filter(|_| !self.has_unpriced)
    }

    pub fn unused_cost(&self) -> Option<f64> {
        self.held(|held| held.unused.cost())
            .filter(|_| !self.has_unpriced)
    }

    /// From the start of its first sample to the end of its last.
    pub fn span(&self) -> Option<Span> {
        self.span
    }

    /// How many SMs a GPU had, on average.
    pub fn sms(&self) -> Option<f64> {
        (self.offered > 0).then(|| self.offered as f64 / 1e3 / self.effective.series.seconds())
    }

    pub fn sm_hours(&self) -> Option<f64> {
        self.effective.series.hours().filter(|_| self.is_timed())
    }

    /// The share of its time that has SM activity.
    pub fn sm_coverage(&self) -> Option<f64> {
        (self.time.all > 0).then(|| self.time.with_sms as f64 / self.time.all as f64)
    }

    /// The share of the SM-hours on offer that had work.
    pub fn active(&self) -> Option<f64> {
        Some(self.effective.series.hours()? * HOUR / self.offered as f64)
    }

    /// The busy SMs.
    pub fn effective(&self) -> &Histogram {
        &self.effective
    }

    pub fn memory_peak(&self) -> Option<u64> {
        self.memory_peak.map(|bytes| bytes as u64)
    }

    fn series(&self, get: fn(&Means) -> Series) -> Series {
        self.means.as_deref().map(get).unwrap_or_default()
    }

    pub fn busy(&self) -> Series {
        self.series(|means| means.busy)
    }

    pub fn tensor(&self) -> Series {
        self.series(|means| means.tensor)
    }

    pub fn dram(&self) -> Series {
        self.series(|means| means.dram)
    }

    pub fn power(&self) -> Series {
        self.series(|means| means.power)
    }

    /// The means of `busy`, `tensor` and `dram`.
    pub fn means(&self) -> [Option<f64>; 3] {
        [self.busy(), self.tensor(), self.dram()].map(|series| series.mean())
    }

    pub fn joules(&self) -> Option<f64> {
        let watt_hours = self.power().hours().filter(|_| self.is_timed());
        watt_hours.map(|watt_hours| watt_hours * 3600.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(random: &mut fastrand::Rng) -> Sample {
        let mut ratio = || (random.u8(..5) > 0).then(|| random.f64().powi(4));
        let (active, busy, dram) = (ratio(), ratio(), ratio());
        let sample = Sample {
            sms: Some(random.u32(1..200)),
            power: dram.map(|dram| 700.0 * dram),
            memory_used: busy.map(|busy| 8e10 * busy),
            is_held: [None, Some(false), Some(true)][random.usize(..3)],
            share: random.bool().then(|| random.u32(1..WHOLE)),
            is_unopened: Some(random.bool()),
            price: Some(random.u64(..9_000_000)),
            active,
            busy,
            dram,
            ..Sample::default()
        };
        sample.idle_under(0.5)
    }

    fn figures(account: &Account) -> [Option<f64>; 16] {
        [
            account.gpu_hours(),
            account.idle_hours(),
            account.held_idle_hours(),
            account.held_hours(),
            account.unused_hours(),
            account.unopened_hours(),
            account.cost(),
            account.unused_cost(),
            account.sm_hours(),
            account.sm_coverage(),
            account.active(),
            account.effective().percentile(95),
            account.busy().mean(),
            account.dram().mean(),
            account.joules(),
            account.memory_peak,
        ]
    }

    #[test]
    fn neither_order_nor_splitting_nor_merging_changes_a_figure() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut whole, mut pieces) = (Account::default(), Vec::new());
            for _ in 0..random.usize(1..50) {
                let (sample, millis) = (sample(&mut random), random.u64(2..100_000));
                whole.add(&sample, Extent::Undated(millis));
                let first = random.u64(1..millis);
                pieces.extend([(sample, first), (sample, millis - first)]);
            }
            random.shuffle(&mut pieces);
            let mut parts = [Account::default(), Account::default()];
            for (sample, millis) in pieces {
                parts[random.usize(..2)].add(&sample, Extent::Undated(millis));
            }
            let [mut merged, other] = parts;
            merged.merge(&other);
            assert_eq!(figures(&whole), figures(&merged));
        }
    }
}
