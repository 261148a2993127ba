//! Each GPU over time, in bins that widen as the span grows.

use super::account::Entry;
use super::cover::Span;

const MOST_BINS: u64 = 480;
/// In seconds. Each is a multiple of the one before, and beyond the last they double.
const WIDTHS: [u64; 13] = [
    1, 5, 15, 30, 60, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400,
];

/// In milliseconds.
#[derive(Clone, Copy, Default)]
pub struct Bin {
    /// By any reading. The others are of those that are chosen.
    pub covered: f32,
    pub chosen: f32,
    /// Times the share of the SMs that had work.
    pub active: f32,
    pub idle: f32,
    pub held_idle: f32,
}

impl Bin {
    pub fn add(&mut self, other: &Self, weight: f32) {
        self.covered += other.covered * weight;
        self.chosen += other.chosen * weight;
        self.active += other.active * weight;
        self.idle += other.idle * weight;
        self.held_idle += other.held_idle * weight;
    }
}

pub(super) struct Timeline {
    pub width: u64,
    span: Option<Span>,
    /// By device, a ring of bins.
    rings: Vec<Vec<Bin>>,
}

impl Timeline {
    pub fn new() -> Self {
        Self {
            width: 1000,
            span: None,
            rings: Vec::new(),
        }
    }

    /// Makes room for this time too.
    pub fn reach(&mut self, (start, end): Span) {
        let old = self.span.unwrap_or((start, end));
        let (start, end) = *self.span.insert((start.min(old.0), end.max(old.1)));
        while end / self.width - start / self.width >= MOST_BINS {
            let wider = WIDTHS
                .into_iter()
                .map(|seconds| seconds * 1000)
                .find(|&wider| wider > self.width);
            let (narrow, wide) = (self.width, wider.unwrap_or(2 * self.width));
            for ring in self.rings.iter_mut().filter(|ring| !ring.is_empty()) {
                let mut new = vec![Bin::default(); ring.len()];
                for number in (old.0 / narrow..=old.1 / narrow).take(ring.len()) {
                    let (from, to) = (
                        ring.get(place(number)),
                        new.get_mut(place(number * narrow / wide)),
                    );
                    to.into_iter()
                        .zip(from)
                        .for_each(|(to, from)| to.add(from, 1.0));
                }
                *ring = new;
            }
            self.width = wide;
        }
    }

    pub fn add(&mut self, device: usize, (start, end): Span, entry: Entry<'_>, is_chosen: bool) {
        self.reach((start, end));
        self.rings
            .resize_with(self.rings.len().max(device + 1), Vec::new);
        let Some(ring) = self.rings.get_mut(device) else {
            return;
        };
        ring.resize(MOST_BINS as usize, Bin::default());
        let chosen = f32::from(is_chosen);
        let each = Bin {
            covered: 1.0,
            chosen,
            active: chosen * entry.sample.active.min(1.0) as f32 * f32::from(!entry.is_idle),
            idle: chosen * f32::from(entry.is_idle),
            held_idle: chosen * f32::from(entry.is_idle && entry.sample.is_held == Some(true)),
        };
        for number in start / self.width..end.div_ceil(self.width) {
            let millis = end.min((number + 1) * self.width) - start.max(number * self.width);
            ring.get_mut(place(number))
                .into_iter()
                .for_each(|bin| bin.add(&each, millis as f32));
        }
    }

    /// From the one that holds the span's start on.
    pub fn bins(&self, device: usize, (start, end): Span) -> Vec<Bin> {
        let bin = |number| self.rings.get(device)?.get(place(number)).copied();
        (start / self.width..end.div_ceil(self.width))
            .map(|number| bin(number).unwrap_or_default())
            .collect()
    }
}

fn place(number: u64) -> usize {
    (number % MOST_BINS) as usize
}
