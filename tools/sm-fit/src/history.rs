//! One workload's readings, less its long rests.

use gputools_core::{IDLE_SMS, Key, Reading};
use gputools_stats::{Account, Extent, Series, Terms};

/// A GPU that is idle for so many seconds in a row is resting, which is no part of a workload.
const LEAST_REST: f64 = 60.0;
/// Below this `busy`, even sixteen copies can take turns without waiting.
const LEAST_BUSY: f64 = 0.05;
/// A mean is the workload's only if its metric covers this much of the workload's time.
const LEAST_COVER: f64 = 0.9;

/// The idle readings since the GPU last worked.
#[derive(Default)]
struct Pause {
    all: Account,
    /// The readings among them in which small kernels ran all the same.
    thin: Account,
    start: Option<u64>,
}

#[derive(Default)]
pub struct History {
    /// The readings in which the GPU worked, and its short pauses.
    work: Account,
    /// The seconds of `work` that came before the GPU first worked.
    idle_start: Option<f64>,
    pause: Pause,
    /// The thin readings of the long rests.
    thin: Account,
    latest_end: Option<u64>,
    /// Within a run of sm-time, whether that has worked yet.
    run_has_worked: Option<bool>,
    /// How many readings were earlier than the one before them, and how many were not.
    steps_back: u64,
    steps_forward: u64,
}

#[derive(Debug, PartialEq)]
pub struct Work {
    pub active: Option<f64>,
    pub busy: Option<f64>,
    pub dram: Option<f64>,
    pub memory_peak: Option<u64>,
    /// The share of its time that was idle before it began.
    pub idle_start: f64,
    pub is_shuffled: bool,
}

impl History {
    /// The extent must be one that counts.
    pub fn add(&mut self, reading: &Reading, extent: Extent) {
        let (start, end) = extent.span().unzip();
        match end.zip(self.latest_end) {
            Some((end, latest)) if end < latest => self.steps_back += 1,
            Some(_) => self.steps_forward += 1,
            None => {}
        }
        if reading.is_idle(IDLE_SMS) == Some(true) {
            self.pause.all.add(reading, extent, &Terms::default());
            if reading.get(Key::Busy) >= Some(LEAST_BUSY) {
                self.pause.thin.add(reading, extent, &Terms::default());
            }
            self.pause.start = self.pause.start.or(start);
        } else {
            match self
                .run_has_worked
                .as_mut()
                .map(|has_worked| std::mem::replace(has_worked, true))
            {
                Some(false) => self.drop_pause(),
                _ => self.end_pause(),
            }
            self.idle_start
                .get_or_insert(if self.run_has_worked.is_some() {
                    0.0
                } else {
                    self.work.seconds()
                });
            self.work.add(reading, extent, &Terms::default());
        }
        self.latest_end = end;
    }

    /// The next readings are of another run of sm-time, or of none. A run's idle start and end are no part of its workload.
    pub fn turn_to(&mut self, is_run: bool) {
        match self.run_has_worked {
            Some(true) => self.drop_pause(),
            _ => self.end_pause(),
        }
        self.run_has_worked = is_run.then_some(false);
    }

    fn drop_pause(&mut self) {
        self.work.merge(&std::mem::take(&mut self.pause).thin);
    }

    fn end_pause(&mut self) {
        if self.pause.all.seconds() == 0.0 {
            return;
        }
        let Pause { all, thin, start } = std::mem::take(&mut self.pause);
        // Short windows may lie far apart.
        let millis = start
            .zip(self.latest_end)
            .map_or(0, |(start, end)| end.abs_diff(start));
        match all.seconds().max(millis as f64 / 1e3) {
            ..LEAST_REST => self.work.merge(&all),
            _ => self.thin.merge(&thin),
        }
    }

    /// `None` if the GPU did no work.
    pub fn finish(&mut self) -> Option<Work> {
        self.turn_to(false);
        // Small kernels fill few SMs, but take their turns all the same.
        let thin = Some(&self.thin).filter(|thin| thin.seconds() >= LEAST_REST);
        let work = thin
            .filter(|_| self.idle_start.is_none())
            .unwrap_or(&self.work);
        let thin_busy = thin
            .and_then(|thin| thin.of(Key::Busy).mean())
            .unwrap_or(0.0);
        let mean = |series: Series| {
            series
                .mean()
                .filter(|_| series.seconds() >= LEAST_COVER * work.seconds())
        };
        let active = work.active().map(|mean| mean.min(1.0));
        (active > Some(0.0) || self.idle_start.is_some()).then(|| Work {
            active: active.filter(|&mean| mean > 0.0),
            busy: mean(work.of(Key::Busy)).map(|busy| busy.max(thin_busy)),
            dram: mean(work.of(Key::Dram)),
            memory_peak: work.memory_peak(),
            idle_start: self.idle_start.unwrap_or(0.0) / work.seconds(),
            // Rotated parts of a log step back once each.
            is_shuffled: self.steps_back.min(self.steps_forward)
                > (self.steps_back + self.steps_forward) / 10 + 1,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stretches of work and of idleness, each with its `active` and its whole seconds.
    fn stretches(random: &mut fastrand::Rng) -> Vec<(f64, u64)> {
        let stretch = |index: u32| match index % 2 {
            0 => (f64::from(random.u32(1..=100)) / 100.0, random.u64(1..200)),
            _ => (0.0, random.u64(1..120)),
        };
        (0..12).map(stretch).collect()
    }

    /// The work of those stretches, when each is cut into windows of up to `longest` seconds.
    fn work(stretches: &[(f64, u64)], longest: u64, random: &mut fastrand::Rng) -> Work {
        let (mut history, mut time) = (History::default(), 0);
        for &(active, seconds) in stretches {
            let mut reading = Reading::default();
            reading.sms = Some(100);
            reading.set(Key::Active, Some(active));
            reading.set(Key::Busy, Some(active));
            let end = time + seconds * 1000;
            while time < end {
                let start = time;
                time = end.min(start + random.u64(1..=longest * 1000));
                history.add(&reading, Extent::Dated((start, time)));
            }
        }
        history.finish().unwrap()
    }

    #[test]
    fn the_windows_into_which_a_workload_is_cut_do_not_matter() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let stretches = stretches(&mut random);
            assert_eq!(
                work(&stretches, 1, &mut random),
                work(&stretches, 300, &mut random)
            );
        }
    }

    #[test]
    fn a_mean_is_that_of_the_time_outside_the_long_rests() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100 {
            let stretches = stretches(&mut random);
            let kept = stretches
                .iter()
                .filter(|&&(active, seconds)| active > 0.0 || seconds < 60);
            let (sum, time) = kept.fold((0.0, 0.0), |(sum, time), &(active, seconds)| {
                (sum + active * seconds as f64, time + seconds as f64)
            });
            let active = work(&stretches, 20, &mut random).active.unwrap();
            assert!((active - sum / time).abs() < 1e-9, "{stretches:?}");
        }
    }
}
