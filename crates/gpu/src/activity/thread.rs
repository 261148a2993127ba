//! A sampler thread runs one probe. There the probe samples at its own pace, and a hang
//! blocks nothing else.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gputools_core::{Error, Result};

use super::grid::{Grid, Window};
use super::plan::{Outcome, Source};
use crate::task::{self, Patience, RETRY_EVERY};

/// A source of readings for some GPUs. Any of its calls may hang.
pub(super) trait Probe: Send {
    /// Finds out which of its GPUs the probe can read. Later calls of `tend` try the others again.
    fn open(&mut self) -> Vec<Report>;

    /// Starts sampling. The first window begins at the grid's start, or has already begun.
    fn begin(&mut self, grid: Grid);

    /// Takes the samples that are due, and tells when the next are due.
    fn tend(&mut self) -> Option<Instant>;

    /// Ends the current window for the GPUs at the positions in `only`, or else for all. Each window
    /// begins where the one before ended.
    fn read(&mut self, window: Window, only: Option<&[usize]>) -> Vec<Report>;
}

/// A probe's result for one GPU.
pub(super) struct Report {
    /// The GPU's index among the sampler's GPUs.
    pub(super) position: usize,
    /// `None` unless this probe gives the GPU's `active`, or has given it before.
    pub(super) source: Option<Source>,
    pub(super) outcome: Outcome,
}

/// A thread's number, and its probe's answer to an order.
pub(super) type Answer = (usize, Vec<Report>);

#[derive(Clone)]
pub(super) enum Order {
    Open,
    /// The probe sends no answer to this order.
    Begin(Grid),
    Read(Window),
    /// Ends the windows of only the GPUs at these positions.
    Cut(Instant, Vec<usize>),
}

pub(super) struct SamplerThread {
    state: State,
    /// Whether the thread has not yet answered its last order.
    pub(super) is_awaited: bool,
    /// Why the wait for that answer was given up, or why the thread could not be started.
    pub(super) trouble: Option<Error>,
    missed: Missed,
}

/// The end of the last window that a thread was not asked to read. It is not sent as an order, because
/// orders would pile up while a thread hangs.
type Missed = Arc<Mutex<Option<Instant>>>;

enum State {
    /// The thread has not started yet. Holds the probe, and the time at which to try to start it.
    Parked(Option<Box<dyn Probe>>, Instant),
    /// The receiver disconnects when the thread has dropped its probe.
    Running(Sender<Order>, Receiver<()>),
    Ended,
}

impl SamplerThread {
    pub(super) fn new(probe: impl Probe + 'static) -> Self {
        Self {
            state: State::Parked(Some(Box::new(probe)), Instant::now()),
            is_awaited: false,
            trouble: None,
            missed: Missed::default(),
        }
    }

    pub(super) fn end(&mut self) {
        self.state = State::Ended;
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended)
    }

    /// Tells the thread that a window has ended without its readings.
    pub(super) fn miss(&self, end: Instant) {
        drop(self.missed.lock().map(|mut missed| *missed = Some(end)));
    }

    /// Starts the thread and opens its probe, if that is due. True if this call has done so.
    pub(super) fn start(&mut self, number: usize, answers: &Sender<Answer>) -> bool {
        let State::Parked(probe, due) = &mut self.state else {
            return false;
        };
        if Instant::now() < *due {
            return false;
        }
        *due = Instant::now() + RETRY_EVERY;
        match run(probe, number, answers.clone(), self.missed.clone()) {
            Ok(state) => self.state = state,
            Err(error) => self.trouble = Some(error),
        }
        self.order(Order::Open)
    }

    /// Sends an order, and tells whether an answer is to be expected. A thread that still owes an answer
    /// gets no new order.
    pub(super) fn order(&mut self, order: Order) -> bool {
        let answered = !matches!(order, Order::Begin(_));
        let sent = match &self.state {
            State::Running(orders, _) if !(answered && self.is_awaited) => {
                orders.send(order.clone()).is_ok()
            }
            _ => false,
        };
        if sent && answered {
            (self.is_awaited, self.trouble) = (true, None);
        } else if let Order::Read(Window { end, .. }) | Order::Cut(end, _) = order {
            self.miss(end);
        }
        sent && answered
    }

    /// Lets the probe clean up, and waits at most `limit`, as cleaning up may hang too.
    pub(super) fn close(self, limit: Duration) {
        if let State::Running(orders, done) = self.state
            && !self.is_awaited
        {
            drop(orders);
            Patience::new(limit).receive(&done);
        }
    }
}

/// The thread gets the probe only after it has started, so that the probe is not lost if no thread can be made.
fn run(
    probe: &mut Option<Box<dyn Probe>>,
    number: usize,
    answers: Sender<Answer>,
    missed: Missed,
) -> Result<State> {
    let (handover, arrival) = mpsc::channel::<Box<dyn Probe>>();
    let ((orders, inbox), (running, done)) = (mpsc::channel(), mpsc::channel());
    task::spawn(Box::new(move || {
        if let Ok(mut probe) = arrival.recv() {
            serve(probe.as_mut(), &inbox, &missed, |reports| {
                drop(answers.send((number, reports)))
            });
        }
        drop::<Sender<()>>(running);
    }))?;
    drop(probe.take().map(|probe| handover.send(probe)));
    Ok(State::Running(orders, done))
}

fn serve(
    probe: &mut dyn Probe,
    orders: &Receiver<Order>,
    missed: &Missed,
    answer: impl Fn(Vec<Report>),
) {
    // Where the current window began.
    let mut mark: Option<Instant> = None;
    let close = |probe: &mut dyn Probe, mark: &mut Option<Instant>, end| {
        let start = mark.filter(|&start| start < end)?;
        *mark = Some(end);
        Some(probe.read(Window { start, end }, None))
    };
    loop {
        // Samples from the windows that the thread missed must not count in the current one.
        if let Some(end) = missed.lock().ok().and_then(|missed| *missed) {
            close(probe, &mut mark, end);
        }
        let due = mark.and_then(|_| probe.tend());
        let wait = due.map_or(Duration::MAX, |due| due.duration_since(Instant::now()));
        match orders.recv_timeout(wait) {
            Ok(Order::Open) => answer(probe.open()),
            Ok(Order::Begin(grid)) => {
                probe.begin(grid);
                mark = Some(grid.0);
            }
            Ok(Order::Read(window)) => {
                close(probe, &mut mark, window.start);
                answer(close(probe, &mut mark, window.end).unwrap_or_default());
            }
            Ok(Order::Cut(end, positions)) => {
                let window = mark
                    .filter(|&start| start < end)
                    .map(|start| Window { start, end });
                answer(window.map_or(Vec::new(), |window| probe.read(window, Some(&positions))));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
