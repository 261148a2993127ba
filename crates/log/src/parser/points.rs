//! Lets the points of series wait until the others of their GPU and time have come.

use std::sync::Arc;

use gputools_core::card::Device;
use gputools_core::{Error, Key, Reading, Result, Status};

use super::joining::{HOUR, origin};
use super::state::{Parser, Waiting};
use crate::layout::exporter::NO_ACTIVITY;
use crate::prefix::Prefix;
use crate::record::Record;
use crate::series::{Member, Quantity, Scrape, Series, Store};
use crate::sink::Sink;

/// When memory is short, the points within so many hours of the latest go on waiting.
const KEPT_HOURS: u64 = 25;
const MOST_OPEN_SCRAPES: usize = 100_000;
const TOO_MANY: &str = "there are too many samples to join in memory, so some readings lack some metrics; give all metrics of a day together";

/// The bytes in which points wait for a tool that reads only SM activity, unless they await other series.
const LITTLE_ROOM: usize = 512 << 10;

impl Parser<'_> {
    /// Whether a series is one that readings are built around.
    pub(super) fn is_anchor(&self, series: &Series) -> bool {
        series.quantity.key() == Some(Key::Active)
            || series.tells_busy() && self.context.cells.names.accepts_utilization
    }

    #[inline]
    pub fn has_points(&self) -> bool {
        self.found.waiting.store.bytes > 0 || self.context.scrapes.gpus() > 0
    }

    /// Whether there are points that must be delivered before any later line, as they wait for no other metric.
    #[inline]
    pub(super) fn owes_points(&self) -> bool {
        self.has_points() && self.context.cells.names.reads_only_activity()
    }

    /// Whether threads can go on from its state, of which each of their pieces needs copies.
    pub fn can_fork(&self) -> bool {
        const MOST_COPIED: usize = 1000;
        self.context.scrapes.gpus() <= MOST_COPIED
            && !(self.owes_points() && self.found.waiting.store.bytes > 0)
    }

    /// Takes the points that a layout has found in a line.
    pub(super) fn points(
        &mut self,
        line: u64,
        prefix: &Prefix<'_>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        self.reject_titles();
        self.context.cells.finish();
        self.context.unread.take().inspect(|why| self.warn(why));
        let time = match self.time(prefix) {
            Ok(time) => time,
            Err(rejection) => return self.settle(line, Err(rejection)),
        };
        let mut points = std::mem::take(&mut self.context.points);
        let cells = &self.context.cells;
        let host = cells.given(Key::Host).unwrap_or(&prefix.host).to_owned();
        let is_row = !cells.is_exported;
        let stamp = time.filter(|_| cells.given(Key::Time).is_some());
        if !cells.names.accepts_utilization
            && !points.iter().any(|(series, _)| self.is_anchor(series))
        {
            self.state.hint = Some(NO_ACTIVITY.into());
        }
        // A filter lets SM activity pass at once, unless utilization has come that may show it to be stuck.
        let waits = !cells.names.reads_only_activity()
            || !is_row
                && (self.found.waiting.store.awaits_others
                    || points.iter().any(|(series, _)| series.tells_busy()));
        if let Some(time) = time.filter(|_| is_row && sink.sums_up()) {
            let mut reading = Reading::default();
            reading.time = Some(time);
            let device = Device {
                host: &host,
                gpu: "*",
                ..Device::default()
            };
            let record = Record::new(device, &reading, cells);
            self.state
                .mixing
                .check(&record, prefix, &mut self.found.problems)?;
        }
        match stamp.filter(|_| waits) {
            Some(time) => {
                for (series, value) in points.drain(..) {
                    self.store(&series, &host, &[(time.millis(), value)], sink)?;
                }
            }
            None if is_row => {
                points
                    .iter()
                    .for_each(|(series, value)| self.note_unit(series, &host, *value));
                for points in points.chunk_by(|a, b| a.0.gpu == b.0.gpu) {
                    self.deliver_scrape(&Scrape::whole(&host, time, points.into()), sink)?;
                }
            }
            None => {
                let mut ended = std::mem::take(&mut self.ended);
                for point in points.drain(..) {
                    self.note_unit(&point.0, &host, point.1);
                    if self.context.scrapes.add(point, &host, time, &mut ended) {
                        self.deliver_scrape(&ended, sink)?;
                    }
                }
                self.ended = ended;
                if self.context.scrapes.gpus() > MOST_OPEN_SCRAPES {
                    self.deliver_scrapes(sink)?;
                }
            }
        }
        self.context.points = points;
        Ok(())
    }

    /// Must see each value that waits. Each machine has its own version of DCGM, and so its own unit of utilization.
    fn note_unit(&mut self, series: &Series, host: &str, value: Option<f64>) {
        if matches!(series.quantity, Quantity::PercentOrRatio(_)) && value > Some(1.0) {
            self.found.waiting.in_percent.insert(series.machine(host));
        }
    }

    pub(super) fn store(
        &mut self,
        series: &Arc<Series>,
        host: &str,
        samples: &[(u64, Option<f64>)],
        sink: &mut impl Sink,
    ) -> Result<()> {
        for &(_, value) in samples {
            self.note_unit(series, host, value);
        }
        let Waiting {
            store, delivered, ..
        } = &mut self.found.waiting;
        store.add(series, host, &self.input, samples);
        if matches!(samples, [(time, _), ..] if delivered.contains(&(series.gpu, time / HOUR))) {
            self.warn(TOO_MANY);
        }
        self.make_room(sink)
    }

    pub(super) fn make_room(&mut self, sink: &mut impl Sink) -> Result<()> {
        let waiting = &self.found.waiting;
        let (store, room) = (&waiting.store, waiting.room);
        let needs_no_others =
            self.context.cells.names.reads_only_activity() && !store.awaits_others;
        match store.bytes {
            bytes if waiting.is_on_thread && bytes > room => Err(Error::quiet(Status::Failed)),
            LITTLE_ROOM.. if needs_no_others && !waiting.is_on_thread => {
                self.deliver_stored(|_| false, false, sink)
            }
            bytes if bytes > room => {
                let hour = store.latest_time / HOUR;
                let is_recent = |time: u64| (time / HOUR).abs_diff(hour) <= KEPT_HOURS;
                self.deliver_stored(is_recent, true, sink)?;
                match self.found.waiting.store.bytes > room / 2 {
                    true => self.deliver_stored(|_| false, true, sink),
                    false => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// Delivers all points that wait.
    pub(super) fn deliver_points(&mut self, sink: &mut impl Sink) -> Result<()> {
        self.deliver_scrapes(sink)?;
        self.deliver_stored(|_| false, false, sink)
    }

    pub(super) fn deliver_scrapes(&mut self, sink: &mut impl Sink) -> Result<()> {
        self.context
            .scrapes
            .take()
            .iter()
            .try_for_each(|scrape| self.deliver_scrape(scrape, sink))
    }

    fn deliver_scrape(&mut self, scrape: &Scrape, sink: &mut impl Sink) -> Result<()> {
        let members: Vec<Member<'_>> = scrape
            .points
            .iter()
            .map(|(series, value)| (&**series, *value))
            .collect();
        if !members.iter().any(|(series, _)| self.is_anchor(series)) {
            return Ok(());
        }
        let lacks_unit = |&(series, value): &Member<'_>| {
            matches!(series.quantity, Quantity::PercentOrRatio(_))
                && value > Some(0.0)
                && value <= Some(1.0)
        };
        // Later values, or those of other threads, may tell the unit.
        match scrape.time {
            _ if !members.iter().any(lacks_unit) => {}
            Some(time) if sink.sums_up() => {
                let mut points = scrape.points.iter();
                return points.try_for_each(|(series, value)| {
                    self.store(series, &scrape.host, &[(time.millis(), *value)], sink)
                });
            }
            _ if self.found.waiting.is_on_thread => return Err(Error::quiet(Status::Failed)),
            _ => {}
        }
        let origin = origin(&scrape.host, members.iter().map(|&(series, _)| series));
        self.deliver_joined(&origin, scrape.time, (&members, &[]), sink)
    }

    /// Delivers the stored points, except those at times that are kept. `is_early` says that more may come.
    fn deliver_stored(
        &mut self,
        is_kept: impl Fn(u64) -> bool,
        is_early: bool,
        sink: &mut impl Sink,
    ) -> Result<()> {
        for gpu in std::mem::take::<Store>(&mut self.found.waiting.store).into_gpus() {
            let Waiting {
                store, delivered, ..
            } = &mut self.found.waiting;
            for sample in gpu.samples().take_while(|_| is_early) {
                let (series, time) = (sample.series, sample.time);
                match is_kept(time) {
                    true => store.add(series, &gpu.host, &gpu.input, &[(time, sample.value)]),
                    false => drop(delivered.insert((series.gpu, time / HOUR))),
                }
            }
            let input = std::mem::replace(&mut self.input, gpu.input.clone());
            self.deliver_gpu(&gpu, &is_kept, sink)?;
            self.input = input;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cells::Names;
    use crate::input::Line;
    use crate::problems::{Problem, Problems};
    use crate::{Record, Rejection};

    const HOURS: u64 = 24 * 20;
    /// Enough for a few days of points.
    const SMALL_ROOM: usize = 6000;

    #[derive(Default)]
    struct Collector {
        /// Each reading's time, SM activity and memory activity.
        readings: Vec<(u64, Option<f64>, Option<f64>)>,
        warnings: Vec<String>,
    }

    impl Sink for Collector {
        fn put(&mut self, Record { reading, .. }: &Record<'_>) -> Result<(), Rejection> {
            let [active, dram] = [Key::Active, Key::Dram].map(|key| reading.get(key));
            self.readings
                .push((reading.time.unwrap().millis(), active, dram));
            Ok(())
        }
    }

    /// Reads one point of a metric for each hour, in the order given. Also tells whether room ran out.
    fn read(room: usize, points: &[(&str, u64)]) -> (Collector, bool) {
        let mut names = Names::default();
        names.figures = gputools_core::Keys::of(&[Key::Dram]);
        let mut parser = Parser::new(Key::Active, names.into(), None);
        let mut sink = Collector::default();
        (parser.found.waiting.room, parser.found.problems) = (room, Problems::keeping());
        for (number, (metric, hour)) in (1..).zip(points) {
            let (value, time) = ((hour * 37 % 100) as f64 / 100.0, (494_520 + hour) * HOUR);
            let text = &format!("DCGM_FI_PROF_{metric}_ACTIVE{{gpu=\"0\"}} {value} {time}");
            let end = Some('\n');
            assert!(!parser.line(Line { number, text, end }, &mut sink).unwrap());
        }
        parser.deliver_points(&mut sink).unwrap();
        for problem in parser.found.problems.kept.unwrap() {
            let Problem::Warning(text) = problem else {
                panic!("a line was left out")
            };
            sink.warnings.push(text);
        }
        (sink, !parser.found.waiting.delivered.is_empty())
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
