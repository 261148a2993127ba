//! Feeding the GPU slices of work. They are short because a display GPU has a
//! watchdog, and so that a signal ends the load at once.

use std::time::{Duration, Instant};

use gputools_core::Result;
use gputools_core::os::{self, Wake};
use gputools_core::units::Ratio;
use gputools_gpu::{Spinner, task};

/// Without pauses, the slices are long and queued ahead: a late wake then leaves no gap.
const STEADY_PERIOD: Duration = Duration::from_millis(50);
const STEADY_LEAD: Duration = Duration::from_millis(100);
/// With `--duty`, ten of these periods fit the shortest window that sm-active reads.
const PULSED_PERIOD: Duration = Duration::from_millis(10);
/// Slices that are later than this, as after SIGSTOP, are not made up for.
const MOST_BACKLOG: Duration = Duration::from_millis(50);

pub struct Pace {
    /// `None` only while a driver call on another thread owns it.
    spinner: Option<Spinner>,
    timeout: Duration,
    period: Duration,
    slice: Duration,
    lead: Duration,
    /// When the next slice is to run.
    next: Instant,
    end: Option<Instant>,
}

impl Pace {
    /// The load is running on return.
    pub fn start(
        spinner: Spinner,
        duty: Ratio,
        duration: Duration,
        timeout: Duration,
    ) -> Result<Self> {
        let (period, lead) = match duty == Ratio::WHOLE {
            true => (STEADY_PERIOD, STEADY_LEAD),
            false => (PULSED_PERIOD, Duration::ZERO),
        };
        let now = Instant::now();
        let mut pace = Self {
            spinner: Some(spinner),
            timeout,
            period,
            slice: period.mul_f64(duty.get()),
            lead,
            next: now,
            end: now.checked_add(duration),
        };
        pace.queue()?;
        Ok(pace)
    }

    /// Goes on to the end, or to a signal.
    pub fn run(mut self) -> Result<Wake> {
        while self.end.is_none_or(|end| self.next < end) {
            let due = self.next.checked_sub(self.lead).unwrap_or(self.next);
            if os::wait(Some(due), &[])? == Wake::Signal {
                return self.stop(Wake::Signal);
            }
            let oldest = Instant::now().checked_sub(MOST_BACKLOG);
            self.next = oldest.map_or(self.next, |oldest| oldest.max(self.next));
            self.queue()?;
        }
        let wake = os::wait(self.end, &[])?;
        self.stop(wake)
    }

    /// `stopped` must not be printed while slices still run.
    fn stop(mut self, wake: Wake) -> Result<Wake> {
        self.drive(Spinner::drain)?;
        // Ending the process frees the context sooner than asking the driver to.
        std::mem::forget(self.spinner);
        Ok(wake)
    }

    fn queue(&mut self) -> Result<()> {
        let left = self.end.map(|end| end.saturating_duration_since(self.next));
        let slice = left.map_or(self.slice, |left| left.min(self.slice));
        self.next += self.period;
        self.drive(move |spinner| spinner.queue(slice))
    }

    fn drive(
        &mut self,
        call: impl FnOnce(&mut Spinner) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        if let Some(mut spinner) = self.spinner.take() {
            let work = move || call(&mut spinner).map(|()| spinner);
            self.spinner = Some(task::within(self.timeout, work)?);
        }
        Ok(())
    }
}
