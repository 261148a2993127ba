//! What one reading says of its GPU, and for how long that holds.

use gputools_core::units::Ratio;
use gputools_gpu::activity::Row;
use gputools_log::Reading;

use super::cover::Span;

/// A GPU with fewer busy SMs is idle.
pub const IDLE_SMS: f64 = 0.5;
/// A GPU whose SM activity is not known is idle under this utilization.
const IDLE_BUSY: f64 = 0.01;
/// The weight of a reading whose length is not known.
const DEFAULT_MILLIS: u64 = 1000;

/// The figures of one reading, any of which may be missing.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub sms: Option<u32>,
    pub active: Option<f64>,
    pub busy: Option<f64>,
    pub tensor: Option<f64>,
    pub dram: Option<f64>,
    /// In bytes, as is the next.
    pub memory_used: Option<f64>,
    pub memory_total: Option<f64>,
    /// In watts. A MIG device has no power of its own, but may tell its card's.
    pub power: Option<f64>,
    pub card_power: Option<f64>,
    /// `None` for an outage, which is a reading with neither `active` nor `busy`.
    pub is_idle: Option<bool>,
    pub is_held: Option<bool>,
    /// Whether a scheduler had given the GPU to a job, while no process had it.
    pub is_unopened: Option<bool>,
    /// What an hour of the card costs, in millionths.
    pub(crate) price: Option<u64>,
    /// An exporter's series names no holder. Its GPU is free if a later series names one.
    pub(crate) is_unlabelled: bool,
    /// A MIG device's share of its card, in millionths.
    pub(crate) share: Option<u32>,
}

impl Sample {
    /// The sample of a window that was measured on this machine.
    pub fn of_row(row: &Row) -> Self {
        let reading = &row.reading;
        let processes = row
            .holders
            .as_ref()
            .map(|holders| holders.clients.len() as f64);
        let allocated = row.allocations.as_ref().map(|jobs| jobs.len() as f64);
        let sample = Self {
            sms: row.sms,
            active: reading.active.map(Ratio::get),
            busy: reading.busy.map(Ratio::get),
            tensor: reading.tensor.map(Ratio::get),
            dram: reading.dram.map(Ratio::get),
            memory_used: reading.memory_used.map(|bytes| bytes.0 as f64),
            memory_total: reading.memory_total.map(|bytes| bytes.0 as f64),
            power: reading.power,
            card_power: reading.card_power,
            is_held: is_held(processes, allocated, []),
            is_unopened: is_unopened(processes, allocated),
            ..Self::default()
        };
        sample.idle_under(IDLE_SMS)
    }

    /// The busy SMs.
    #[inline]
    pub fn effective(&self) -> Option<f64> {
        Some(self.active? * f64::from(self.sms?))
    }

    /// Sets `is_idle`.
    #[inline]
    pub(crate) fn idle_under(mut self, idle_sms: f64) -> Self {
        let by_sms = self.effective().map(|sms| sms < idle_sms);
        self.is_idle = by_sms.or(self.busy.map(|busy| busy < IDLE_BUSY));
        self
    }
}

/// Whether a GPU is held. `names` gives those of its user, job and pod that the reading has.
#[inline]
pub(crate) fn is_held<'a>(
    processes: Option<f64>,
    allocated: Option<f64>,
    names: impl IntoIterator<Item = &'a str>,
) -> Option<bool> {
    if processes > Some(0.0) || allocated > Some(0.0) {
        return Some(true);
    }
    match processes {
        Some(_) => Some(false),
        None => names.into_iter().map(|name| !name.is_empty()).max(),
    }
}

#[inline]
pub(super) fn is_unopened(processes: Option<f64>, allocated: Option<f64>) -> Option<bool> {
    Some(allocated? > 0.0 && processes? == 0.0)
}

/// The time for which a sample counts, or why it counts for none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    /// This time, which no earlier reading of the GPU covers.
    Dated(Span),
    /// A window of so many milliseconds, at an unknown time.
    Undated(u64),
    /// The GPU's only reading, which has this time and no window.
    Instant(u64),
    /// The reading has neither a time nor a window.
    Unknown,
    /// The reading has neither `active` nor `busy`.
    Outage,
    /// Earlier readings cover all of its time.
    Repeat,
    /// It lies before `--since` or after `--until`.
    Outside,
}

impl Extent {
    /// The sample's weight in a mean; `None` if it does not count.
    #[inline]
    pub fn millis(self) -> Option<u64> {
        match self {
            Self::Dated((start, end)) => Some(end - start),
            Self::Undated(millis) => Some(millis),
            Self::Instant(_) | Self::Unknown => Some(DEFAULT_MILLIS),
            Self::Outage | Self::Repeat | Self::Outside => None,
        }
    }

    pub fn span(self) -> Option<Span> {
        match self {
            Self::Dated(span) => Some(span),
            Self::Instant(time) => Some((time, time)),
            _ => None,
        }
    }
}

#[inline]
pub(super) fn window_millis(reading: &Reading<'_>) -> Option<u64> {
    // The conversion by way of i64 is several times as fast.
    reading
        .window
        .map(|seconds| (seconds * 1e3 + 0.5) as i64 as u64)
}

/// The weight that sm-effective's summaries give a reading. They take each one at face
/// value: it counts as often as it comes, and the readings around it do not matter.
#[inline]
pub(crate) fn millis_at_face_value(reading: &Reading<'_>) -> u64 {
    window_millis(reading).unwrap_or(DEFAULT_MILLIS)
}
