//! Failures of single GPUs, which must not hide the healthy ones.

use std::time::Duration;

use gputools_core::card::Label;
use gputools_core::{Error, Result, Status, os};

use super::Gpu;
use crate::task;

/// GPUs that failed in the same way share one message.
#[derive(Default)]
pub struct Faults(Vec<(Error, Vec<Label>)>);

impl Faults {
    pub fn add(&mut self, gpu: Label, error: Error) {
        match self.0.iter_mut().find(|(other, _)| *other == error) {
            Some((_, gpus)) if gpus.contains(&gpu) => {}
            Some((_, gpus)) => gpus.push(gpu),
            None => self.0.push((error, vec![gpu])),
        }
    }

    /// The value, or `None` with the failure noted.
    pub fn check<T>(&mut self, gpu: Label, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.add(gpu, error)).ok()
    }

    /// Runs `work` on all GPUs at once, and leaves out those where it fails or hangs.
    pub fn on_each<T: Send + 'static>(
        &mut self,
        gpus: &[Gpu],
        timeout: Duration,
        work: impl Fn(Gpu) -> Result<T> + Clone + Send + 'static,
    ) -> Vec<(Gpu, T)> {
        self.keep(gpus, task::each(gpus.to_vec(), timeout, work))
    }

    /// As [`on_each`](Self::on_each), but once one GPU has answered, the others get only a few more seconds.
    pub fn on_healthy<T: Send + 'static>(
        &mut self,
        gpus: &[Gpu],
        timeout: Duration,
        work: impl Fn(Gpu) -> Result<T> + Clone + Send + 'static,
    ) -> Vec<(Gpu, T)> {
        let patience = task::Patience::for_start(timeout);
        self.keep(gpus, task::each_with(gpus.to_vec(), patience, work))
    }

    fn keep<T>(&mut self, gpus: &[Gpu], results: Vec<Result<T>>) -> Vec<(Gpu, T)> {
        let results = gpus.iter().zip(results);
        let passed =
            |(gpu, result): (&Gpu, _)| Some((gpu.clone(), self.check(gpu.label(), result)?));
        results.filter_map(passed).collect()
    }

    pub fn first(&self) -> Option<Error> {
        self.0.first().map(|(error, _)| error.clone())
    }

    pub fn are_all(&self, status: Status) -> bool {
        self.0.iter().all(|(error, _)| error.status() == status)
    }

    fn take(&mut self) -> impl Iterator<Item = Error> {
        self.0.drain(..).map(|(error, gpus)| {
            let gpus: Vec<String> = gpus.iter().map(Label::to_string).collect();
            error.about(format_args!("GPU {}", gpus.join(",")))
        })
    }

    /// Reports the failures and goes on; the tool will end with status 1.
    pub fn report(&mut self) {
        self.take().for_each(|error| os::report(&error));
    }

    /// Ends the tool if anything failed: with the failures' own status if they
    /// share one, and otherwise with 1.
    pub fn refuse(&mut self) -> Result<()> {
        let Some(first) = self.first().map(|error| error.status()) else {
            return Ok(());
        };
        let shared = self.are_all(first);
        self.report();
        Err(Error::quiet(if shared { first } else { Status::Failed }))
    }

    /// [`report`](Self::report) if there is something to print, else [`refuse`](Self::refuse).
    pub fn settle(&mut self, any_result: bool) -> Result<()> {
        if !any_result {
            return self.refuse();
        }
        self.report();
        Ok(())
    }

    /// As [`settle`](Self::settle), for results that may each have failed in part.
    pub fn settle_partial<T>(
        &mut self,
        results: Vec<(Gpu, (T, Option<Error>))>,
    ) -> Result<Vec<(Gpu, T)>> {
        let mut whole = Vec::new();
        for (gpu, (result, fault)) in results {
            self.check(gpu.label(), fault.map_or(Ok(()), Err));
            whole.push((gpu, result));
        }
        self.settle(!whole.is_empty()).map(|()| whole)
    }
}
