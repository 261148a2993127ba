//! Keeps, for each holder and GPU, when it was held and when it showed no work.

use std::collections::HashMap;
use std::sync::Arc;

use gputools_core::units::Time;
use gputools_core::{Key, Reading, Result};
use la_arena::{Arena, ArenaMap, Idx};

use super::holders::{Holder, Mention, Question, Values};
use crate::groups::Names;
use crate::meaning::{Consumer, Cover, Entry, Extent, GpuId, Labels, Stage};

/// In milliseconds: the longest gap that is forgiven, the oldest reading that is fresh, and the most that a reading with
/// no window covers.
pub(super) const PATIENCE: u64 = 5 * 60_000;

pub type Idleness<'a> = Stage<Ledger<'a>>;

/// What a holder's latest reading of one GPU showed.
#[derive(Clone, Copy, Default)]
pub(super) struct Latest {
    pub time: u64,
    pub is_stalled: bool,
    /// Whether the GPU worked, so that the holder did none only by sleeping.
    pub has_worked: bool,
    pub is_unopened: bool,
    pub memory: Option<f64>,
}

/// One holder on one GPU.
pub(super) struct Hold {
    pub gpu: GpuId,
    /// The end of the last reading that named the holder, whatever it showed.
    pub last_named: u64,
    /// The time in which the holder did no work here, and the latest reading of that.
    pub quiet: Cover,
    pub latest: Latest,
}

#[derive(Default)]
pub(super) struct Record {
    pub is_sure: bool,
    pub holds: Vec<Hold>,
    /// The end of its last work, on any GPU.
    pub last_work: u64,
    pub details: Vec<(Key, String)>,
    pub most_nodes: u32,
    pub met: Vec<bool>,
}

/// What follows from a GPU's labels, for as long as they stay the same.
struct Roles {
    labels: Arc<Labels>,
    /// Each holder's record, the place of its hold of this GPU, and whether it sleeps.
    holders: Vec<(Idx<Record>, usize, bool)>,
    /// Whether the labels tell of jobs or pods, and whether they tell of users.
    tells: [bool; 2],
    /// The place of its sleepers in [`Gpu::work`].
    sleepers: usize,
}

#[derive(Default)]
pub(super) struct Gpu {
    /// The names of its latest reading, and that reading's time.
    pub names: Option<(Arc<Names>, u64)>,
    /// The time of the readings that tell who held it: of jobs or pods, and of users.
    pub told: [Cover; 2],
    /// For each set of sleepers, the end of the last work beside them. Nobody else can be cleared of that work.
    pub work: Vec<(Vec<Idx<Record>>, u64)>,
    /// The end of its last reading in which it was held idle, and no holder was named.
    pub last_unnamed: u64,
    roles: Option<Roles>,
}

pub struct Ledger<'a> {
    pub(super) question: &'a Question,
    keys: Vec<String>,
    pub(super) by_holder: HashMap<Holder, Idx<Record>>,
    pub(super) records: Arena<Record>,
    pub(super) gpus: ArenaMap<GpuId, Gpu>,
    /// Whether any reading has had `busy`, without which none can show that there was no work.
    pub knows_busy: bool,
}

impl<'a> Idleness<'a> {
    pub fn of(question: &'a Question) -> Self {
        let selection = question.selection();
        let ledger = Ledger {
            keys: selection.keys.clone(),
            by_holder: HashMap::new(),
            records: Arena::new(),
            gpus: ArenaMap::new(),
            knows_busy: false,
            question,
        };
        Self::new(selection, ledger)
    }
}

impl Record {
    /// Takes in what a reading tells of the holder, and gives the place of its hold of that GPU.
    fn learn(&mut self, mention: Mention, gpu: GpuId) -> usize {
        self.is_sure |= mention.is_sure;
        self.most_nodes = self.most_nodes.max(mention.most_nodes);
        self.met.resize(mention.met.len(), false);
        self.met
            .iter_mut()
            .zip(mention.met)
            .for_each(|(own, met)| *own |= met);
        for (key, value) in mention.details {
            if self.details.iter().all(|(own, _)| *own != key) {
                self.details.push((key, value));
            }
        }
        self.holds
            .iter()
            .rposition(|hold| hold.gpu == gpu)
            .unwrap_or_else(|| {
                self.holds.reserve_exact(1 + self.holds.len() / 2);
                self.holds.push(Hold {
                    gpu,
                    last_named: 0,
                    quiet: Cover::default(),
                    latest: Latest::default(),
                });
                self.holds.len() - 1
            })
    }
}

impl Ledger<'_> {
    #[cold]
    fn roles(&mut self, labels: &Arc<Labels>, id: GpuId) -> Roles {
        let values = Values {
            keys: &self.keys,
            labels,
        };
        let mut holders = Vec::new();
        for mention in values.mentions(id, self.question) {
            let record = *self
                .by_holder
                .entry(mention.holder.clone())
                .or_insert_with(|| self.records.alloc(Record::default()));
            let is_asleep = mention.is_asleep;
            holders.push((record, self.records[record].learn(mention, id), is_asleep));
        }
        let asleep = Vec::from_iter(
            holders
                .iter()
                .filter(|(.., is_asleep)| *is_asleep)
                .map(|&(record, ..)| record),
        );
        let work = &mut self.gpus.entry(id).or_default().work;
        let sleepers = work
            .iter()
            .rposition(|(own, _)| *own == asleep)
            .unwrap_or_else(|| {
                work.push((asleep, 0));
                work.len() - 1
            });
        Roles {
            labels: labels.clone(),
            tells: [
                values.tells(Key::Job) || values.tells(Key::Pod),
                values.tells(Key::User),
            ],
            holders,
            sleepers,
        }
    }
}

impl Latest {
    fn of(reading: &Reading, time: u64, has_worked: bool) -> Self {
        Self {
            is_stalled: !has_worked && reading.get(Key::Stalled) > Some(0.0),
            is_unopened: reading.is_unopened() == Some(true),
            memory: reading.get(Key::MemoryUsed),
            has_worked,
            time,
        }
    }
}

impl Consumer for Ledger<'_> {
    #[inline]
    fn take(&mut self, entry: &Entry<'_>) -> Result<()> {
        let (reading, id) = (entry.reading, entry.origin());
        let Some(end) = reading.time.map(Time::millis) else {
            return Ok(());
        };
        let known = self.gpus.get_mut(id).and_then(|gpu| gpu.roles.take());
        let roles = known.filter(|roles| Arc::ptr_eq(&roles.labels, entry.labels));
        let roles = roles.unwrap_or_else(|| self.roles(entry.labels, id));
        let (gpu, shows_work) = (self.gpus.entry(id).or_default(), reading.shows_work());
        self.knows_busy |= reading.known().has(Key::Busy);
        let earliest = if reading.window.is_some() {
            0
        } else {
            end.saturating_sub(PATIENCE)
        };
        // Work also counts where another logger's reading of that time has come first.
        let span = match entry.extent {
            Extent::Dated((start, end)) => {
                Some((start.max(earliest), end)).filter(|(start, end)| start < end)
            }
            _ => None,
        };
        match &mut gpu.names {
            Some((_, time)) if *time > end => {}
            Some((names, time)) if Arc::ptr_eq(names, &entry.labels.names) => *time = end,
            names => *names = Some((entry.labels.names.clone(), end)),
        }
        for (told, _) in gpu
            .told
            .iter_mut()
            .zip(roles.tells)
            .filter(|(_, tells)| *tells)
        {
            span.inspect(|&span| _ = told.take(span));
        }
        if let Some((_, last)) = gpu
            .work
            .get_mut(roles.sleepers)
            .filter(|_| shows_work == Some(true))
        {
            *last = end.max(*last);
        }
        if roles.holders.is_empty() && shows_work == Some(false) && reading.is_held() == Some(true)
        {
            gpu.last_unnamed = gpu.last_unnamed.max(end);
        }
        for &(record, place, is_asleep) in &roles.holders {
            let record = &mut self.records[record];
            let Some(hold) = record.holds.get_mut(place) else {
                continue;
            };
            hold.last_named = hold.last_named.max(end);
            match (shows_work, span) {
                (Some(true), _) if !is_asleep => record.last_work = record.last_work.max(end),
                (Some(has_worked), Some(span)) if end > record.last_work => {
                    // What lies before the holder's last work no longer matters, and would grow with the log.
                    if hold.latest.time <= record.last_work {
                        hold.quiet = Cover::default();
                    }
                    hold.quiet.take(span);
                    if end >= hold.latest.time {
                        hold.latest = Latest::of(reading, end, has_worked);
                    }
                }
                _ => {}
            }
        }
        gpu.roles = Some(roles);
        Ok(())
    }
}
