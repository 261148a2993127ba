//! Each GPU over time, in bins that widen as the span grows.

use gputools_core::{Key, Reading};
use la_arena::ArenaMap;

use super::census::Census;
use crate::meaning::{GpuId, Span, WHOLE};
use crate::series::widen;

const MOST_BINS: u64 = 480;
/// In seconds. Each is a multiple of the one before, and beyond the last they double.
const WIDTHS: [u64; 13] = [
    1, 5, 15, 30, 60, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400,
];

/// How a GPU spent one stretch of time, in milliseconds.
#[derive(Clone, Copy, Default)]
pub struct Bin {
    /// The time that any reading covers.
    pub covered: f32,
    /// The time that chosen readings cover. The other fields are parts of it.
    pub chosen: f32,
    /// The time in which the GPU worked, times the share of its SMs that had work.
    pub active: f32,
    pub idle: f32,
    pub held_idle: f32,
    /// The time in which the GPU worked and its SM activity is not known, and that time times the utilization.
    pub without_sms: f32,
    pub busy: f32,
    /// The time that has a utilization, and that time times the utilization.
    pub with_utilization: f32,
    pub utilization: f32,
}

impl Bin {
    pub fn add(&mut self, other: &Self, weight: f32) {
        self.covered += other.covered * weight;
        self.chosen += other.chosen * weight;
        self.active += other.active * weight;
        self.idle += other.idle * weight;
        self.held_idle += other.held_idle * weight;
        self.without_sms += other.without_sms * weight;
        self.busy += other.busy * weight;
        self.with_utilization += other.with_utilization * weight;
        self.utilization += other.utilization * weight;
    }

    /// One millisecond of a reading.
    fn of(reading: &Reading, idle_sms: f64) -> Self {
        let mut bin = Self {
            chosen: 1.0,
            with_utilization: f32::from(reading.get(Key::Busy).is_some()),
            utilization: reading.get(Key::Busy).unwrap_or(0.0).min(1.0) as f32,
            ..Self::default()
        };
        match (reading.is_idle(idle_sms), reading.get(Key::Active)) {
            (Some(true), _) => {
                (bin.idle, bin.held_idle) = (1.0, f32::from(reading.is_held() == Some(true)))
            }
            (_, Some(active)) => bin.active = active.min(1.0) as f32,
            (_, None) => (bin.without_sms, bin.busy) = (1.0, bin.utilization),
        }
        bin
    }
}

/// One GPU over time.
pub struct GpuHistory {
    pub host: String,
    pub gpu: String,
    /// The share of a card that it is.
    pub share: f64,
    pub bins: Vec<Bin>,
}

pub(super) struct Timeline {
    /// A bin's length in milliseconds. Bins are numbered from 1970 on.
    pub width: u64,
    span: Option<Span>,
    /// Each GPU's bins that are in use, sorted by number.
    bins: ArenaMap<GpuId, Vec<(u64, Bin)>>,
}

/// The number of each bin that `span` reaches into, and the milliseconds of it in that bin.
fn cut((start, end): Span, width: u64) -> impl Iterator<Item = (u64, f32)> {
    let millis = move |number: u64| end.min((number + 1) * width) - start.max(number * width);
    (start / width..end.div_ceil(width)).map(move |number| (number, millis(number) as f32))
}

impl Timeline {
    pub fn new() -> Self {
        Self {
            width: 1000,
            span: None,
            bins: ArenaMap::new(),
        }
    }

    /// Widens the bins until they can hold `span` too.
    pub fn reach(&mut self, span: Span) {
        widen(&mut self.span, Some(span));
        let (start, end) = self.span.unwrap_or(span);
        while end / self.width - start / self.width >= MOST_BINS {
            let mut widths = WIDTHS.into_iter().map(|seconds| seconds * 1000);
            let wider = widths
                .find(|&wider| wider > self.width)
                .unwrap_or(2 * self.width);
            for bins in self.bins.values_mut() {
                bins.iter_mut()
                    .for_each(|(number, _)| *number /= wider / self.width);
                bins.dedup_by(|(number, bin), (kept, sum)| {
                    (number == kept).then(|| sum.add(bin, 1.0)).is_some()
                });
            }
            self.width = wider;
        }
    }

    pub fn add(&mut self, gpu: GpuId, span: Span, reading: &Reading, idle_sms: f64) {
        self.reach(span);
        let bins = self.bins.entry(gpu).or_default();
        let each = Bin::of(reading, idle_sms);
        for (number, millis) in cut(span, self.width) {
            let position = match bins.last() {
                Some(&(last, _)) if last == number => bins.len() - 1,
                _ => bins
                    .binary_search_by_key(&number, |&(number, _)| number)
                    .unwrap_or_else(|position| {
                        bins.insert(position, (number, Bin::default()));
                        position
                    }),
            };
            if let Some((_, bin)) = bins.get_mut(position) {
                bin.add(&each, millis);
            }
        }
    }

    /// The history of the GPUs in one slot, from the bin that holds the start of `span` on.
    pub fn history(&self, census: &Census<'_>, slot: &[GpuId], span: Span) -> Option<GpuHistory> {
        let mut bins = vec![Bin::default(); cut(span, self.width).count()];
        let mut add = |number: u64, other: &Bin| {
            if let Some(bin) = bins.get_mut(number.wrapping_sub(span.0 / self.width) as usize) {
                bin.add(other, 1.0);
            }
        };
        for &id in slot {
            for (number, bin) in self.bins.get(id).into_iter().flatten() {
                add(*number, bin);
            }
            let stretches = census.gpus[id].cover.within(span);
            for (number, covered) in stretches.flat_map(|stretch| cut(stretch, self.width)) {
                add(
                    number,
                    &Bin {
                        covered,
                        ..Bin::default()
                    },
                );
            }
        }
        let first = &census.gpus[*slot.first()?];
        let device = first.device();
        Some(GpuHistory {
            host: device.host.into(),
            gpu: if device.gpu.is_empty() {
                device.uuid
            } else {
                device.gpu
            }
            .into(),
            share: f64::from(first.share.unwrap_or(WHOLE)) / f64::from(WHOLE),
            bins,
        })
    }
}
