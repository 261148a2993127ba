//! Reads GPUs over the same windows, whatever their sources, and goes on without those that hang.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use gputools_core::units::Time;
use gputools_core::{Error, Key, Status};

use super::dcgm::Dcgm;
use super::grid::{Grid, Window};
use super::local::Local;
use super::plan::{HINDSIGHT, Outcome, Plan, Source};
use super::thread::{Answer, Order, Report, SamplerThread};
use super::watch::Inbox;
use crate::gpu::Gpu;
use crate::task::Patience;

/// The least time that a round waits for a GPU once another has answered. Freeing a large context can
/// block the driver for a second.
const GRACE: Duration = Duration::from_secs(2);
/// The index of the sampler thread that serves all GPUs on DCGM. Each GPU's own thread follows, in the order of the GPUs.
const DCGM: usize = 0;

pub struct Sampler {
    plan: Plan,
    /// Each GPU's source, or `None` if it has had none so far.
    pub(super) sources: Vec<Option<Source>>,
    threads: Vec<SamplerThread>,
    inbox: Inbox,
    answers: (Sender<Answer>, Receiver<Answer>),
    /// `None` until the first window begins.
    grid: Option<Grid>,
    /// When the current window began.
    pub(super) mark: Instant,
    /// When the last round was complete.
    ready: Instant,
}

/// One window, for all GPUs.
pub struct Round {
    /// When it ended, on the wall clock.
    pub time: Option<Time>,
    pub window: Duration,
    /// One for each GPU.
    pub readings: Vec<Outcome>,
}

impl Sampler {
    /// Also gives, for each GPU, the reason if it has no source.
    pub(super) fn start(gpus: &[Gpu], plan: &Plan) -> (Self, Vec<Option<Error>>) {
        let inbox = Inbox::default();
        let mut sampler = Self {
            plan: plan.clone(),
            sources: Vec::new(),
            threads: vec![SamplerThread::new(Dcgm::new(plan, inbox.clone()))],
            inbox,
            answers: mpsc::channel(),
            grid: None,
            mark: Instant::now(),
            ready: Instant::now(),
        };
        gpus.iter().for_each(|gpu| sampler.add(gpu));
        let mut outcomes = vec![Outcome::default(); gpus.len()];
        sampler.find_sources(&mut outcomes);
        sampler.add_thread_errors(&mut outcomes);
        sampler.mark = Instant::now();
        let grid = *sampler.grid.insert(Grid(sampler.mark));
        sampler.order_all(Order::Begin(grid));
        let lacks = outcomes.into_iter().map(|(_, fault)| fault);
        (sampler, lacks.collect())
    }

    fn find_sources(&mut self, outcomes: &mut [Outcome]) {
        let mut patience = Patience::for_start(self.plan.timeout);
        let asked = self.start_threads();
        self.gather(asked, &mut patience, outcomes, |report| {
            report.outcome.1.is_none()
        });
        // Next comes DCGM, if any GPU has been handed to it. While no GPU has a source, a slow one is
        // waited for, as it may be the only one to get one.
        let mut patience = Patience::for_start(self.plan.timeout);
        let has_source = |report: &Report| report.source.is_some();
        if self.sources.iter().any(Option::is_some) {
            patience.one_answered();
        }
        let asked = self.start_threads();
        if !asked.is_empty() {
            self.gather(asked, &mut patience, outcomes, has_source);
            if self.sources.iter().all(Option::is_none) {
                let threads = self.threads.iter().enumerate();
                let awaited =
                    threads.filter_map(|(number, thread)| thread.is_awaited.then_some(number));
                self.gather(awaited.collect(), &mut patience, outcomes, has_source);
            }
        }
    }

    /// Adds a GPU at the next position.
    pub(super) fn add(&mut self, gpu: &Gpu) {
        let (position, inbox) = (self.sources.len(), self.inbox.clone());
        let thread =
            SamplerThread::new(Local::new(position, gpu.clone(), self.plan.clone(), inbox));
        thread.miss(self.mark);
        self.threads.push(thread);
        self.sources.push(None);
    }

    /// Stops reading a GPU for good. The others keep their positions.
    pub(super) fn remove(&mut self, position: usize) {
        if let Some(thread) = self.threads.get_mut(position + 1) {
            thread.end();
        }
    }

    /// The moments at which the driver is read.
    pub(super) fn grid(&self) -> Grid {
        self.grid.unwrap_or(Grid(self.mark))
    }

    /// Ends the current window at `due`, which has passed. After a stall, the window ends about now
    /// instead, unless the stall was the previous round's wait for a slow GPU.
    pub(super) fn read_due(&mut self, due: Instant) -> Round {
        match due <= self.ready && due.elapsed() < HINDSIGHT {
            true => self.read_until(due),
            false => self.read_until(Grid(due).floor(Instant::now())),
        }
    }

    pub(super) fn read_until(&mut self, end: Instant) -> Round {
        let start = std::mem::replace(&mut self.mark, end);
        self.tend();
        let asked = self.order_all(Order::Read(Window { start, end }));
        self.round(asked, start, end)
    }

    /// Ends the windows of only the GPUs at `positions`. The round has no readings of the others.
    pub(super) fn cut(&mut self, end: Instant, positions: &[usize]) -> Round {
        self.tend();
        let is_dcgms = |&position: &usize| self.sources.get(position) == Some(&Some(Source::Dcgm));
        let dcgm = positions.iter().any(is_dcgms).then_some(DCGM);
        let own = positions.iter().map(|position| position + 1);
        let mut asked: Vec<_> = own.chain(dcgm).collect();
        asked.retain(|&number| {
            let thread = self.threads.get_mut(number);
            thread.is_some_and(|thread| thread.order(Order::Cut(end, positions.into())))
        });
        self.round(asked, self.mark, end)
    }

    /// Waits for the readings of the threads that were `asked`.
    fn round(&mut self, asked: Vec<usize>, start: Instant, end: Instant) -> Round {
        let time = Time::now().and_then(|now| now.before(end.elapsed()));
        let mut readings = vec![Outcome::default(); self.sources.len()];
        // A longer window is worth a longer wait, as more is lost if it gets no reading.
        let grace = (end.duration_since(start) / 4).clamp(GRACE, 2 * HINDSIGHT);
        let grace = Duration::from_secs(grace.as_secs());
        let mut patience = Patience::with_grace(self.plan.timeout, grace);
        let sources = self.sources.clone();
        let has_value = |report: &Report| {
            let (reading, fault) = &report.outcome;
            reading.get(Key::Active).is_some()
                || fault.is_none() && sources.get(report.position) == Some(&None)
        };
        self.gather(asked, &mut patience, &mut readings, has_value);
        self.add_thread_errors(&mut readings);
        self.ready = Instant::now();
        Round {
            time,
            window: end.duration_since(start),
            readings,
        }
    }

    /// Whether some GPU still lacks a source, which it can get only if [`tend`](Self::tend) is called
    /// within a long window too.
    pub fn needs_tending(&self) -> bool {
        let mut own = self.threads.iter().skip(1).zip(&self.sources);
        self.plan.source != Some(Source::Sensors)
            && own.any(|(thread, source)| !thread.has_ended() && source.is_none())
    }

    pub fn tend(&mut self) {
        while let Ok(late) = self.answers.1.try_recv() {
            self.accept(&late);
        }
        self.start_threads();
    }

    /// Starts the threads that are due, and gives their numbers. Each of them then owes an answer.
    fn start_threads(&mut self) -> Vec<usize> {
        let needs_dcgm = !self.inbox.is_empty();
        let mut started = Vec::new();
        for (number, thread) in self.threads.iter_mut().enumerate() {
            if (number != DCGM || needs_dcgm) && thread.start(number, &self.answers.0) {
                self.grid.map(|grid| thread.order(Order::Begin(grid)));
                started.push(number);
            }
        }
        started
    }

    fn order_all(&mut self, order: Order) -> Vec<usize> {
        let threads = self.threads.iter_mut().enumerate();
        threads
            .filter_map(|(number, thread)| thread.order(order.clone()).then_some(number))
            .collect()
    }

    fn accept(&mut self, (number, reports): &Answer) {
        if let Some(thread) = self.threads.get_mut(*number) {
            thread.is_awaited = false;
        }
        for report in reports {
            // A GPU that GPM now serves is no longer DCGM's.
            let slot = self.sources.get_mut(report.position);
            if let Some(source) = slot.filter(|source| **source != Some(Source::Gpm)) {
                *source = report.source.or(*source);
            }
        }
    }

    /// Waits for the threads that were `asked`, and adds their reports to `outcomes`.
    fn gather(
        &mut self,
        mut asked: Vec<usize>,
        patience: &mut Patience,
        outcomes: &mut [Outcome],
        is_good: impl Fn(&Report) -> bool,
    ) {
        let mut reports = Vec::new();
        while !asked.is_empty()
            && let Some(answer) = patience.receive(&self.answers.1)
        {
            self.accept(&answer);
            // A thread that hung may answer now for a window that is long past. Such an answer is dropped.
            if asked.extract_if(.., |number| *number == answer.0).count() > 0 {
                if answer.1.iter().any(&is_good) {
                    patience.one_answered();
                }
                if let Some(thread) = self.threads.get_mut(answer.0) {
                    thread.trouble = None;
                }
                reports.extend(answer.1);
            }
        }
        for number in asked {
            if let Some(thread) = self.threads.get_mut(number) {
                thread.trouble = Some(patience.error());
            }
        }
        // The figures and faults of the GPU's source take precedence, and a failure takes precedence
        // over the lack of a source.
        let is_lack = |fault: &Error| fault.status() == Status::Unavailable;
        let has_lack = |report: &Report| report.outcome.1.as_ref().is_some_and(is_lack);
        reports.sort_by_key(|report| (report.source.is_none(), has_lack(report)));
        for report in reports {
            if let Some((reading, fault)) = outcomes.get_mut(report.position) {
                reading.fill_from(&report.outcome.0);
                *fault = fault.take().or(report.outcome.1);
            }
        }
    }

    /// Gives each GPU whose thread has not answered the error of that thread.
    fn add_thread_errors(&self, outcomes: &mut [Outcome]) {
        let trouble = |number: usize| self.threads.get(number)?.trouble.clone();
        for (position, ((_, fault), source)) in outcomes.iter_mut().zip(&self.sources).enumerate() {
            let dcgm = || trouble(DCGM).filter(|_| *source != Some(Source::Gpm));
            *fault = fault.take().or_else(|| trouble(position + 1)).or_else(dcgm);
        }
    }
}

impl Drop for Sampler {
    /// Only DCGM has anything to clean up.
    fn drop(&mut self) {
        if let Some(dcgm) = self.threads.drain(..).next() {
            dcgm.close(self.plan.timeout.min(GRACE));
        }
    }
}
