//! What is known of each GPU.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gputools_core::{Error, IDLE_SMS, Key, Reading, Result};
use gputools_gpu::client::ProcessRow;
use gputools_stats::{Groups, Names, Status};

pub const MOST_HISTORY: usize = 60;

/// The states are ordered from the most wasteful to the least.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// A kernel runs, and does nothing.
    Stalled,
    Held,
    Thin,
    Idle,
    /// Kernels run, on an unknown share of the SMs.
    Busy,
    Works,
    Down,
    Stale,
    #[default]
    New,
}

impl State {
    /// Each state, with its word in a row and its words in the summary.
    #[rustfmt::skip]
    pub const ALL: [(Self, &str, &str); 8] = [
        (Self::Works, "works", "working"), (Self::Thin, "thin", "thin (only look busy)"), (Self::Busy, "busy", "busy (SMs unknown)"),
        (Self::Stalled, "STALLED", "STALLED"), (Self::Held, "HELD", "HELD idle"), (Self::Idle, "idle", "idle"), (Self::Down, "down", "down"), (Self::Stale, "stale", "stale"),
    ];

    pub fn word(self) -> &'static str {
        Self::ALL
            .iter()
            .find(|(state, ..)| *state == self)
            .map_or("", |(_, word, _)| word)
    }

    fn of(reading: &Reading) -> Self {
        let (active, busy) = (reading.get(Key::Active), reading.get(Key::Busy));
        match (reading.is_idle(IDLE_SMS), active, busy) {
            (None, ..) => Self::Down,
            _ if reading.is_stalled() => Self::Stalled,
            (_, Some(active), Some(busy @ 0.5..)) if active < busy / 3.0 => Self::Thin,
            (Some(false), Some(_), _) => Self::Works,
            (Some(false), None, _) => Self::Busy,
            _ if reading.is_held() == Some(true) => Self::Held,
            _ => Self::Idle,
        }
    }
}

#[derive(Clone, Default)]
pub struct Gpu {
    pub status: Status,
    pub state: State,
    /// The recent values of `active`, from the oldest on.
    pub history: VecDeque<Option<f32>>,
}

impl Gpu {
    pub fn get(&self, key: Key) -> Option<f64> {
        self.status.reading.get(key)
    }

    /// Whether power, heat or the like has slowed the GPU. Idleness and an admin's clock settings do not count.
    pub fn is_throttled(&self) -> bool {
        let reasons = self.status.reading.throttle();
        reasons.is_some_and(|reasons| reasons.slowing(None).is_some())
    }
}

pub type GpuRow = (Arc<Names>, Gpu);

pub struct Picture {
    /// Sorted by name.
    pub rows: Vec<GpuRow>,
    pub holders: Option<Vec<ProcessRow>>,
    pub has_ended: bool,
}

pub struct Board {
    gpus: Groups<Gpu>,
    /// `None` unless this machine is sampled, as a log names no processes.
    pub holders: Option<Vec<ProcessRow>>,
    start: Instant,
    /// When the input ended. Nothing goes stale after that.
    ended: Option<Duration>,
    /// Counts the changes.
    pub news: u64,
    pub failure: Option<Error>,
}

impl Board {
    pub fn new() -> Self {
        Self {
            gpus: Groups::default(),
            holders: None,
            start: Instant::now(),
            ended: None,
            news: 0,
            failure: None,
        }
    }

    /// `names` are those under which the GPU first appeared.
    pub fn put(&mut self, names: &[&str], status: Status) -> Result<()> {
        let gpu = self.gpus.entry(names, None)?;
        gpu.history
            .drain(..gpu.history.len().saturating_sub(MOST_HISTORY - 1));
        gpu.history
            .push_back(status.reading.get(Key::Active).map(|active| active as f32));
        gpu.state = State::of(&status.reading);
        gpu.status = Status {
            arrived: self.start.elapsed(),
            ..status
        };
        self.news += 1;
        Ok(())
    }

    /// Adds a GPU whose first window has not ended yet.
    pub fn announce(&mut self, names: &[&str], status: Status) -> Result<()> {
        // A GPU that never gives a reading goes stale.
        let status = Status {
            interval: Some(Duration::from_secs(1)),
            arrived: self.start.elapsed(),
            ..status
        };
        *self.gpus.entry(names, None)? = Gpu {
            status,
            ..Gpu::default()
        };
        self.news += 1;
        Ok(())
    }

    pub fn end(&mut self, result: Result<()>) {
        (self.ended, self.failure, self.news) =
            (Some(self.start.elapsed()), result.err(), self.news + 1);
    }

    pub fn picture(&mut self) -> Picture {
        let now = self.ended.unwrap_or(self.start.elapsed());
        let gpus: Vec<_> = self.gpus.iter_mut().collect();
        // A file arrives all at once, so staleness is judged by its own times. That is not done for
        // live input, where a host's clock may be wrong.
        let times = gpus.iter().filter_map(|(_, gpu)| gpu.status.reading.time);
        let end = self.ended.and_then(|_| times.max());
        let row = |(key, gpu): (&Arc<Names>, &mut Gpu)| {
            let mut gpu = gpu.clone();
            let names = gpu.status.names.take().unwrap_or_else(|| key.clone());
            if gpu.status.is_stale(now) || gpu.status.is_stale_at(end) {
                // Only the card's size and model stay.
                let Status { reading, texts, .. } = &mut gpu.status;
                reading.clear_figures();
                (reading.names_holder, gpu.state) = (None, State::Stale);
                let all = Status::TEXT_KEYS.iter().zip(texts);
                let others = all.filter(|(key, _)| *key != Key::Name);
                others.for_each(|(_, text)| text.clear());
            }
            (names, gpu)
        };
        let mut rows: Vec<GpuRow> = gpus.into_iter().map(row).collect();
        rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Picture {
            rows,
            holders: self.holders.clone(),
            has_ended: self.ended.is_some(),
        }
    }
}
