//! Runs a probe on a thread of its own, where it samples at its own pace and may hang alone.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::grid::{Grid, Window};
use super::{Outcome, Source};
use crate::task::{self, Patience, RETRY_EVERY};
use crate::{Error, Result};

/// A source of readings for some GPUs. Any of its calls may hang.
pub(super) trait Probe: Send {
    /// Finds out which of them it can read. It tries the others again as it is tended.
    fn open(&mut self) -> Vec<Report>;

    /// The first window begins with the grid, or has begun by now.
    fn begin(&mut self, grid: Grid);

    /// Does what is due, and tells when more will be.
    fn tend(&mut self) -> Option<Instant>;

    /// Ends the open window, which began where the one before ended: of the GPUs at the positions `only`, or else of all.
    fn read(&mut self, window: Window, only: Option<&[usize]>) -> Vec<Report>;
}

/// What a probe has to say of one GPU.
pub(super) struct Report {
    /// Among the sampler's GPUs.
    pub(super) position: usize,
    /// `None` unless this probe gives its `active`, or has done so.
    pub(super) source: Option<Source>,
    pub(super) outcome: Outcome,
}

/// A lane's number, and its probe's answer to an order.
pub(super) type Answer = (usize, Vec<Report>);

#[derive(Clone)]
pub(super) enum Order {
    Open,
    /// This one gets no answer.
    Begin(Grid),
    Read(Window),
    /// Ends the windows of only the GPUs at these positions.
    Cut(Instant, Vec<usize>),
}

pub(super) struct Lane {
    state: State,
    /// It has not answered its last order.
    pub(super) owes: bool,
    /// Why that was given up on, or why it has no thread.
    pub(super) trouble: Option<Error>,
    missed: Missed,
}

/// The end of the last window that a lane was not asked for. It is no order, as
/// those would pile up before a lane that hangs.
type Missed = Arc<Mutex<Option<Instant>>>;

enum State {
    /// With no thread yet, and when to try for one.
    Parked(Option<Box<dyn Probe>>, Instant),
    /// The receiver is cut off when the thread has dropped its probe.
    Running(Sender<Order>, Receiver<()>),
    Ended,
}

impl Lane {
    pub(super) fn new(probe: impl Probe + 'static) -> Self {
        Self {
            state: State::Parked(Some(Box::new(probe)), Instant::now()),
            owes: false,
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

    /// Tells it that a window has ended without it.
    pub(super) fn miss(&self, end: Instant) {
        drop(self.missed.lock().map(|mut missed| *missed = Some(end)));
    }

    /// Starts its thread and opens its probe, if that is due. True if it has done so now.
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

    /// True if an answer is now to be expected. A lane that hangs is not asked for another.
    pub(super) fn order(&mut self, order: Order) -> bool {
        let answered = !matches!(order, Order::Begin(_));
        let sent = match &self.state {
            State::Running(orders, _) if !(answered && self.owes) => {
                orders.send(order.clone()).is_ok()
            }
            _ => false,
        };
        if sent && answered {
            (self.owes, self.trouble) = (true, None);
        } else if let Order::Read(Window { end, .. }) | Order::Cut(end, _) = order {
            self.miss(end);
        }
        sent && answered
    }

    /// Lets the probe clean up, which may hang too.
    pub(super) fn close(self, limit: Duration) {
        if let State::Running(orders, done) = self.state
            && !self.owes
        {
            drop(orders);
            Patience::new(limit).receive(&done);
        }
    }
}

/// The probe is handed over only once there is a thread, so that it is not lost without one.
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
    // Where the open window began.
    let mut mark: Option<Instant> = None;
    let close = |probe: &mut dyn Probe, mark: &mut Option<Instant>, end| {
        let start = mark.filter(|&start| start < end)?;
        *mark = Some(end);
        Some(probe.read(Window { start, end }, None))
    };
    loop {
        // What it has of the windows that it missed is no part of the open one.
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
