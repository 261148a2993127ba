//! Lets the points of series wait, and decides which of them make one reading.

use std::sync::Arc;

use gputools_core::units::Time;
use gputools_core::{Error, Result, Status};

use super::joining::{Member, Run};
use super::state::Parser;
use crate::prefix::Prefix;
use crate::reading::Sink;
use crate::record::Role;
use crate::series::{Quantity, Scrape, Series, Store, Stored};

const HOUR: u64 = 3_600_000;
/// When memory is short, the points within so many hours of the latest go on waiting.
const KEPT_HOURS: u64 = 25;
/// Separate queries may have begun at different times, so the points of a reading may lie so many milliseconds apart.
const MOST_SKEW: u64 = 300_000;
const MOST_OPEN_SCRAPES: usize = 100_000;
const TOO_MANY: &str = "there are too many samples to join in memory, so some readings lack some metrics; give all metrics of a day together";

/// Whether a point is one that a reading is built around.
fn is_anchor(series: &Series) -> bool {
    matches!(series.quantity.role(), Some(Role::Active | Role::Busy))
}

impl Parser {
    /// Takes the points that a layout has found in a line.
    pub(super) fn points(
        &mut self,
        line: u64,
        prefix: &Prefix<'_>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        self.reject_titles(sink);
        self.context.record.finish();
        let time = match self.time(prefix, sink) {
            Ok(time) => time,
            Err(rejection) => return self.settle(line, Err(rejection), sink),
        };
        let (mut points, record) = (
            std::mem::take(&mut self.context.points),
            &self.context.record,
        );
        let host = record.given(Role::Host).unwrap_or(&prefix.host).to_owned();
        let (is_row, stamp) = (
            !record.is_exported,
            time.filter(|_| record.given(Role::Time).is_some()),
        );
        match stamp.filter(|_| record.names.accepts_utilization) {
            Some(time) => {
                for (series, value) in points.drain(..) {
                    self.store(&series, &host, line, &[(time.millis(), value)], sink)?;
                }
            }
            None if is_row => {
                for points in points.chunk_by(|a, b| a.0.gpu == b.0.gpu) {
                    self.deliver_scrape(Scrape::whole(&host, time, line, points.into()), sink)?;
                }
            }
            None => {
                for point in points.drain(..) {
                    self.note_unit(&point.0, point.1)?;
                    if let Some(ended) = self.context.scrapes.add(point, &host, time, line) {
                        self.deliver_scrape(ended, sink)?;
                    }
                }
                if self.context.scrapes.gpus() > MOST_OPEN_SCRAPES {
                    self.deliver_scrapes(sink)?;
                }
            }
        }
        self.context.points = points;
        Ok(())
    }

    /// Must see each value that waits. It fails on a thread that has no room for such.
    fn note_unit(&mut self, series: &Series, value: Option<f64>) -> Result<()> {
        self.waiting.has_percent |=
            matches!(series.quantity, Quantity::PercentOrRatio(_)) && value > Some(2.0);
        (self.waiting.room > 0)
            .then_some(())
            .ok_or(Error::quiet(Status::Failed))
    }

    pub(super) fn store(
        &mut self,
        series: &Arc<Series>,
        host: &str,
        line: u64,
        samples: &[(u64, Option<f64>)],
        sink: &mut impl Sink,
    ) -> Result<()> {
        for &(_, value) in samples {
            self.note_unit(series, value)?;
        }
        if samples
            .first()
            .is_some_and(|(time, _)| self.waiting.delivered.contains(&(series.gpu, time / HOUR)))
        {
            self.warn(TOO_MANY, sink);
        }
        self.waiting
            .store
            .add(series, host, (&self.input, line), samples);
        self.make_room(sink)
    }

    pub fn make_room(&mut self, sink: &mut impl Sink) -> Result<()> {
        let (room, hour) = (self.waiting.room, self.waiting.store.latest_time / HOUR);
        if self.waiting.store.bytes <= room {
            return Ok(());
        }
        if self.waiting.is_on_thread {
            return Err(Error::quiet(Status::Failed));
        }
        self.deliver_stored(
            |time| (time / HOUR).abs_diff(hour) <= KEPT_HOURS,
            true,
            sink,
        )?;
        match self.waiting.store.bytes > room / 2 {
            true => self.deliver_stored(|_| false, true, sink),
            false => Ok(()),
        }
    }

    /// Delivers all points that wait.
    pub fn deliver_points(&mut self, sink: &mut impl Sink) -> Result<()> {
        self.deliver_scrapes(sink)?;
        self.deliver_stored(|_| false, false, sink)
    }

    pub(super) fn deliver_scrapes(&mut self, sink: &mut impl Sink) -> Result<()> {
        self.context
            .scrapes
            .take()
            .into_iter()
            .try_for_each(|scrape| self.deliver_scrape(scrape, sink))
    }

    fn deliver_scrape(&mut self, scrape: Scrape, sink: &mut impl Sink) -> Result<()> {
        let members: Vec<Member<'_>> = scrape
            .points
            .iter()
            .map(|(series, value)| (&**series, *value))
            .collect();
        let series = members.iter().map(|&(series, _)| series);
        if !series.clone().any(is_anchor) {
            return Ok(());
        }
        let mut run = Run::new(&scrape.host, (self.input.clone(), scrape.line), series);
        self.join(&mut run, scrape.time, &members, sink)?;
        self.deliver_run(&mut run, sink)
    }

    /// Delivers the stored points, except those at times that are kept. `is_early` says that more may come.
    fn deliver_stored(
        &mut self,
        is_kept: impl Fn(u64) -> bool,
        is_early: bool,
        sink: &mut impl Sink,
    ) -> Result<()> {
        for gpu in std::mem::take::<Store>(&mut self.waiting.store).into_gpus() {
            for (time, series, value) in gpu.samples().take_while(|_| is_early) {
                match is_kept(time) {
                    true => self.waiting.store.add(
                        series,
                        &gpu.host,
                        (&gpu.origin.0, gpu.origin.1),
                        &[(time, value)],
                    ),
                    false => drop(self.waiting.delivered.insert((series.gpu, time / HOUR))),
                }
            }
            self.deliver_gpu(&gpu, &is_kept, sink)?;
        }
        Ok(())
    }

    /// The points of one time join those just before, if they bring only other metrics.
    fn deliver_gpu(
        &mut self,
        gpu: &Stored,
        is_kept: impl Fn(u64) -> bool,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let mut samples = gpu
            .samples()
            .filter(|&(time, ..)| !is_kept(time))
            .peekable();
        let mut run = Run::new(&gpu.host, gpu.origin.clone(), gpu.series());
        let (mut members, mut next) = (Vec::<Member<'_>>::new(), Vec::<Member<'_>>::new());
        let (mut start, mut anchor) = (0, None);
        loop {
            let time = samples.peek().map(|&(time, ..)| time);
            while let Some((_, series, value)) = samples.next_if(|sample| Some(sample.0) == time) {
                next.push((series, value));
            }
            let is_known =
                |(new, _): &Member<'_>| members.iter().any(|(old, _)| old.quantity == new.quantity);
            if time.is_none_or(|time| time - start > MOST_SKEW) || next.iter().any(is_known) {
                if let Some(anchor) = anchor.take() {
                    self.join(&mut run, Time::from_millis(anchor), &members, sink)?;
                }
                members.clear();
            }
            let Some(time) = time else {
                return self.deliver_run(&mut run, sink);
            };
            start = if members.is_empty() { time } else { start };
            anchor = anchor.or(next
                .iter()
                .any(|(series, _)| is_anchor(series))
                .then_some(time));
            members.append(&mut next);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::Line;
    use crate::reading::{Metric, Problem, Reading, Rejection};
    use crate::record::Names;

    const HOURS: u64 = 24 * 20;
    /// Enough for a few days of points.
    const SMALL_ROOM: usize = 3000;

    #[derive(Default)]
    struct Collector {
        /// Each reading's time, SM activity and memory activity.
        readings: Vec<(u64, Option<f64>, Option<f64>)>,
        warnings: Vec<String>,
    }

    impl Sink for Collector {
        fn reading(&mut self, reading: &mut Reading<'_>) -> Result<(), Rejection> {
            let (time, dram) = (reading.time.unwrap().millis(), reading.get(Metric::Dram));
            self.readings.push((time, reading.active, dram));
            Ok(())
        }

        fn problem(&mut self, problem: Problem) {
            match problem {
                Problem::Warning(text) => self.warnings.push(text),
                _ => panic!("a line was left out"),
            }
        }
    }

    /// Reads one point of a metric for each hour, in the order given. Also tells whether room ran out.
    fn read(room: usize, points: &[(&str, u64)]) -> (Collector, bool) {
        let mut names = Names::default();
        names.accepts_utilization = true;
        let (mut parser, mut sink) = (Parser::new(Role::Active, names), Collector::default());
        parser.waiting.room = room;
        for (number, (metric, hour)) in (1..).zip(points) {
            let (value, time) = ((hour * 37 % 100) as f64 / 100.0, (494_520 + hour) * HOUR);
            let text = &format!("DCGM_FI_PROF_{metric}_ACTIVE{{gpu=\"0\"}} {value} {time}");
            let end = Some('\n');
            assert!(!parser.line(Line { number, text, end }, &mut sink).unwrap());
        }
        parser.deliver_points(&mut sink).unwrap();
        (sink, parser.waiting.has_overflowed())
    }

    #[test]
    fn a_lack_of_room_changes_nothing_if_each_day_comes_together() {
        let mut points = by_metric();
        points.sort_by_key(|&(_, hour)| hour / 24);
        let ((whole, _), (cramped, has_overflowed)) =
            (read(usize::MAX, &points), read(SMALL_ROOM, &points));
        assert!(has_overflowed);
        assert_eq!(cramped.warnings, [""; 0]);
        assert_eq!(cramped.readings.len() as u64, HOURS);
        assert!(whole.readings.iter().all(|(_, sm, dram)| sm == dram));
        assert_eq!(cramped.readings, whole.readings);
    }

    #[test]
    fn a_metric_that_comes_too_late_to_be_joined_gets_a_warning() {
        let (cramped, _) = read(SMALL_ROOM, &by_metric());
        assert!(matches!(&cramped.warnings[..], [text] if text.contains(TOO_MANY)));
        assert_eq!(cramped.readings.len() as u64, HOURS);
        let is_true = |(_, sm, dram): &(_, _, Option<f64>)| dram.is_none() || sm == dram;
        assert!(cramped.readings.iter().all(is_true));
    }

    fn by_metric() -> Vec<(&'static str, u64)> {
        let hours = |metric| (0..HOURS).map(move |hour| (metric, hour));
        ["SM", "DRAM"].into_iter().flat_map(hours).collect()
    }
}
