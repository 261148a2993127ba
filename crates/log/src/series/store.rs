//! Samples that have a time. They wait for the end of the input, as each metric may come in a file of its own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use foldhash::HashMap;
use gputools_core::Key;
use gputools_core::record::Unit;

use super::identity::{Quantity, Series};

/// The samples of one series, in order of time. A sample takes about four bytes: it is kept as the change in
/// the step between times and the change in value, each as a whole number of variable length.
struct Track {
    series: Arc<Series>,
    bytes: Vec<u8>,
    last: Cursor,
    /// The shortest step between samples that has come twice in a row, in milliseconds.
    usual_step: Option<u64>,
}

#[derive(Clone, Copy, Default)]
struct Cursor {
    time: i64,
    step: i64,
    /// In [`parts`], or -1 for no value.
    value: i64,
}

/// How many parts make one of a quantity's unit.
fn parts(quantity: Quantity) -> f64 {
    match quantity.key() {
        Some(Key::Active) => 1e8,
        Some(Key::Power) => 1e3,
        Some(key) if key.unit() == Unit::Ratio => 1e6,
        _ => 1.0,
    }
}

impl Track {
    fn push(&mut self, time: u64, value: Option<f64>) {
        let value = value.map_or(-1, |value| {
            (value * parts(self.series.quantity) + 0.5) as i64
        });
        let next = Cursor {
            time: time as i64,
            step: time as i64 - self.last.time,
            value,
        };
        if next.step > 0 && next.step.abs_diff(self.last.step) <= next.step as u64 / 10 {
            self.usual_step = Some(self.usual_step.unwrap_or(u64::MAX).min(next.step as u64));
        }
        let changes = (next.step - self.last.step, next.value - self.last.value);
        let mut buffer = [0; 20];
        self.bytes
            .extend_from_slice(postcard::to_slice(&changes, &mut buffer).unwrap_or_default());
        self.last = next;
    }

    fn samples(&self) -> impl Iterator<Item = (u64, Option<f64>)> {
        let mut rest = &self.bytes[..];
        let mut at = Cursor::default();
        let parts = parts(self.series.quantity);
        std::iter::from_fn(move || {
            let changes: (i64, i64);
            (changes, rest) = postcard::take_from_bytes(rest).ok()?;
            at.step += changes.0;
            at.time += at.step;
            at.value += changes.1;
            Some((
                at.time as u64,
                (at.value >= 0).then(|| at.value as f64 / parts),
            ))
        })
    }
}

#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub time: u64,
    pub series: &'a Arc<Series>,
    pub value: Option<f64>,
    /// The milliseconds between the samples of its series, if they are regular.
    pub usual_step: Option<u64>,
}

/// The series of one GPU.
pub struct Stored {
    /// The host that a line's prefix or a row's cell has given, or the empty string.
    pub host: String,
    /// The input in which the GPU first came.
    pub input: Arc<str>,
    tracks: Vec<Track>,
    /// For each hash of labels, the latest tracks with those labels.
    latest: HashMap<u64, Vec<usize>>,
}

impl Stored {
    pub fn series(&self) -> impl Iterator<Item = &Series> {
        self.tracks.iter().map(|track| &*track.series)
    }

    /// All samples in order of time. Those of one time come in the order in which their series did.
    pub fn samples(&self) -> impl Iterator<Item = Sample<'_>> {
        let mut tracks: Vec<_> = self
            .tracks
            .iter()
            .map(|track| (track, track.samples().peekable()))
            .collect();
        let heads = tracks
            .iter_mut()
            .enumerate()
            .filter_map(|(index, (_, samples))| Some(Reverse((samples.peek()?.0, index))));
        let mut heads: BinaryHeap<_> = heads.collect();
        std::iter::from_fn(move || {
            let mut head = heads.peek_mut()?;
            let (track, samples) = tracks.get_mut(head.0.1)?;
            let (time, value) = samples.next()?;
            match samples.peek() {
                Some(&(next, _)) => head.0.0 = next,
                None => drop(PeekMut::pop(head)),
            }
            Some(Sample {
                series: &track.series,
                usual_step: track.usual_step,
                time,
                value,
            })
        })
    }
}

#[derive(Default)]
pub struct Store {
    gpus: Vec<(u64, Stored)>,
    by_key: HashMap<(u64, String), usize>,
    /// The memory that it takes, roughly.
    pub bytes: usize,
    /// The time of the sample that came last.
    pub latest_time: u64,
    /// Whether later series may change what these mean: they name a holder, and their GPU may have others; or they are
    /// utilization, or counters at 0 that it may show to be stuck.
    pub awaits_others: bool,
}

impl Store {
    fn gpu(&mut self, key: u64, host: &str, input: &Arc<str>) -> Option<&mut Stored> {
        let entry = self.by_key.entry((key, host.into()));
        let index = *entry.or_insert(self.gpus.len());
        if index == self.gpus.len() {
            let gpu = Stored {
                host: host.into(),
                input: input.clone(),
                tracks: Vec::new(),
                latest: HashMap::default(),
            };
            self.gpus.push((key, gpu));
        }
        self.gpus.get_mut(index).map(|(_, gpu)| gpu)
    }

    pub fn add(
        &mut self,
        series: &Arc<Series>,
        host: &str,
        input: &Arc<str>,
        samples: &[(u64, Option<f64>)],
    ) {
        let Some(Stored { tracks, latest, .. }) = self.gpu(series.gpu, host, input) else {
            return;
        };
        let (alike, mut added) = (latest.entry(series.labels_hash).or_default(), 0);
        for run in samples.chunk_by(|sample, next| sample.0 <= next.0) {
            let is_same = |&index: &usize| {
                tracks
                    .get(index)
                    .is_some_and(|track| track.series.quantity == series.quantity)
            };
            let known = alike.iter().copied().find(is_same);
            let start = run.first().map_or(0, |&(time, _)| time as i64);
            // A long run gets a track of its own, which has no room to spare.
            let goes_on = |&index: &usize| {
                run.len() < 100
                    && tracks
                        .get(index)
                        .is_some_and(|track| track.last.time <= start)
            };
            let index = known.filter(goes_on).unwrap_or_else(|| {
                // The labels are kept once.
                let kept = known
                    .and_then(|index| tracks.get(index))
                    .map(|track| track.series.clone());
                added +=
                    kept.as_ref().map_or_else(|| series.bytes(), |_| 0) + 2 * size_of::<Track>();
                tracks.push(Track {
                    series: kept.unwrap_or_else(|| series.clone()),
                    bytes: Vec::new(),
                    last: Cursor::default(),
                    usual_step: None,
                });
                alike.retain(|&index| Some(index) != known);
                alike.push(tracks.len() - 1);
                tracks.len() - 1
            });
            if let Some(track) = tracks.get_mut(index) {
                let before = track.bytes.capacity();
                run.iter()
                    .for_each(|&(time, value)| track.push(time, value));
                if before == 0 {
                    track.bytes = track.bytes.clone();
                }
                added += track.bytes.capacity() - before;
            }
        }
        self.bytes += added;
        let is_zero = |pair: &[(_, _)]| matches!(pair, [(_, Some(0.0)), (_, Some(0.0))]);
        self.awaits_others |=
            series.holders.is_some() || series.tells_busy() || samples.windows(2).any(is_zero);
        self.latest_time = samples.last().map_or(self.latest_time, |&(time, _)| time);
    }

    /// Takes in the store of a later part of the input.
    pub fn append(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.awaits_others |= other.awaits_others;
        if !other.gpus.is_empty() {
            self.latest_time = other.latest_time;
        }
        for (key, gpu) in other.gpus {
            if let Some(own) = self.gpu(key, &gpu.host, &gpu.input) {
                own.tracks.extend(gpu.tracks);
            }
        }
    }

    /// The GPUs, in the order in which they came.
    pub fn into_gpus(self) -> impl Iterator<Item = Stored> {
        self.gpus.into_iter().map(|(_, gpu)| gpu)
    }
}
