//! Hands the reading of a line, or of joined series, to the sink.

use gputools_core::units::Time;
use gputools_core::{Error, Key, Keys, Reading, Result};

use super::state::Parser;
use crate::cells::Cells;
use crate::prefix::Prefix;
use crate::problems::Problem;
use crate::record::{self, Doubt, Record, gpu_number, is_slice};
use crate::sink::{Rejection, Sink};
use crate::text::excerpt;
use crate::text::number::{self, is_digits};

pub(crate) fn not_activity(metric: &str) -> String {
    format!(
        "{} is not SM activity; query DCGM_FI_PROF_SM_ACTIVE, or give utilization to sm-report",
        excerpt(metric)
    )
}

/// Why cells make no reading. A percentage under `active` shows that the lesser figures of its column are no ratios either.
#[cold]
fn rejection(cells: &Cells, why: String, sums_up: bool, input: &str) -> Rejection {
    let active = cells
        .given(Key::Active)
        .and_then(number::any)
        .zip(cells.place(Key::Active));
    match active.and_then(|(number, (_, meaning))| Doubt::of_ratio(number, meaning)) {
        Some(doubt) if sums_up => {
            Error::failed(doubt.explain(Key::Active, cells.name_of(Key::Active)))
                .about(input)
                .into()
        }
        _ => Rejection::Line(why),
    }
}

const STUCK: &str = "so they are read as NA; DCGM's can stick at 0, as after an Xid error, until its engine is restarted";
const OF_SLICE: &str =
    "a MIG device has no utilization, so that is read as NA; collect DCGM_FI_PROF_GR_ENGINE_ACTIVE";
const ABOVE_ONE: &str = "is above 1, and is kept; DCGM reports such on MIG";
const LOCAL_COUNTS: &str =
    "has no SM counts, so this machine's are used where --sms or --counts gives none";

impl Parser<'_> {
    /// Delivers the reading of the cells that a layout has filled.
    #[inline]
    pub(super) fn deliver_line(
        &mut self,
        number: u64,
        prefix: &Prefix<'_>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        if !self.state.titles.is_empty() {
            self.reject_titles();
        }
        let cells = &self.context.cells;
        // gpu-allocate and sm-load may share a log with sm-active.
        let is_event =
            cells.given(Key::Event).is_some() && cells.given(self.context.wanted).is_none();
        if is_event || !cells.has_wanted(self.context.wanted) {
            return Ok(());
        }
        if let Some(name) = cells.given(Key::Metric)
            && !cells.names.is_activity(name)
        {
            self.refuse(&not_activity(name));
            return Ok(());
        }
        self.name_instance();
        if self.owes_points() {
            self.deliver_points(sink)?;
        }
        let result = self
            .time(prefix)
            .and_then(|time| self.deliver(time, prefix, None, sink));
        self.settle(number, result)
    }

    /// Makes a record, and hands it to the sink. With `joined`, it is one of series, which have these figures.
    #[inline(always)]
    pub(super) fn deliver(
        &mut self,
        time: Option<Time>,
        prefix: &Prefix<'_>,
        joined: Option<&Reading>,
        sink: &mut impl Sink,
    ) -> Result<(), Rejection> {
        let cells = joined.map_or(&self.context.cells, |_| &self.joined.cells);
        cells
            .fault()
            .map_or(Ok(()), |why| Err(Rejection::Line(why.into())))?;
        let (reading, found) = (&mut self.reading, &mut self.found);
        self.doubts.clear();
        let device = match record::read(cells, &prefix.host, reading, &mut self.doubts) {
            Ok(device) => device,
            Err(why) => return Err(rejection(cells, why, sink.sums_up(), &self.input)),
        };
        reading.time = time;
        reading.is_rival = joined.is_some_and(|figures| figures.is_rival);
        if let Some(figures) = joined {
            reading.fill_from(figures);
            reading.sms = figures.sms.or(self.joined.sms);
        }
        let (mut is_of_slice, mut stuck) = (false, None);
        if reading.known() != Keys::default().with(Key::Active) {
            // A MIG device has no utilization, whatever its exporter says.
            if reading.known().has(Key::Utilization) && is_slice(&device) {
                reading.set(Key::Utilization, None);
                is_of_slice = !reading.known().has(Key::Busy) && !cells.has(Key::Active);
            }
            stuck = reading.drop_stuck_counters();
            record::complete(reading, &device);
        }
        if sink.sums_up() && (joined.is_none() || self.joined.sms.is_none()) {
            let record = Record::new(device, reading, cells);
            self.state
                .mixing
                .check(&record, prefix, &mut found.problems)?;
        }
        let Some(counting) = self.counting else {
            return sink.put(&Record::new(device, reading, cells));
        };
        if !counting.is_listed(&device) {
            found.tally.unlisted += 1;
            return Ok(());
        }
        let mut is_local = false;
        reading.sms = match counting.given.or(reading.sms) {
            None => counting
                .count(
                    &Record::new(device, reading, cells),
                    stuck.is_some(),
                    &mut is_local,
                )
                .map_err(|error| {
                    found.tally.uncounted += 1;
                    Rejection::Shared(error)
                })?,
            sms => sms,
        };
        let (active, sms) = (reading.get(Key::Active), reading.sms);
        let record = Record::new(device, reading, cells);
        sink.put(&record)?;
        match active.is_some() || stuck.is_some() || counting.has_other_value(&record) {
            true => found.tally.valued += 1,
            false => found.tally.missing += 1,
        }
        if joined.is_some() {
            self.joined.sms = sms;
        }
        if is_of_slice || stuck.is_some() || !self.doubts.is_empty() {
            self.explain_gaps(is_of_slice, stuck, sink.sums_up() && joined.is_none())?;
        }
        if is_local && self.state.is_regular && self.is_news(LOCAL_COUNTS) {
            self.found
                .problems
                .add(Problem::Warning(format!("{} {LOCAL_COUNTS}", self.input)));
        }
        if let Some(ratio) = active.filter(|&ratio| ratio > 1.0 && self.is_news(ABOVE_ONE)) {
            self.tell(&format!("a ratio of {ratio:.3} {ABOVE_ONE}"));
        }
        Ok(())
    }

    /// Tells why the latest reading lacks figures that its input has.
    #[cold]
    fn explain_gaps(&mut self, is_of_slice: bool, stuck: Option<f64>, sums_up: bool) -> Result<()> {
        if is_of_slice {
            self.warn(OF_SLICE);
        }
        if let Some(utilization) = stuck.filter(|_| self.is_news(STUCK)) {
            let percent = utilization * 100.0;
            self.tell(&format!(
                "a GPU's counters read 0 while its utilization is {percent:.0}%, {STUCK}"
            ));
        }
        while let Some((key, doubt)) = self.doubts.pop() {
            let cells = &self.context.cells;
            // Beside SM activity, utilization of no known scale is not needed.
            let is_needless = key == Key::Utilization && cells.has(Key::Active);
            let why = doubt.explain(key, cells.name_of(key));
            match doubt {
                _ if !sums_up || is_needless => {}
                Doubt::Percentage => return Err(Error::failed(why).about(&self.input)),
                _ => self.warn(&why),
            }
        }
        Ok(())
    }

    /// Reports why a record was rejected, if it was.
    #[inline]
    pub(super) fn settle(&mut self, number: u64, result: Result<(), Rejection>) -> Result<()> {
        match result {
            Ok(()) => {}
            Err(Rejection::Line(why)) => self.bad(number, why),
            Err(Rejection::Shared(error)) => self.found.problems.add(Problem::Refused(error)),
            Err(Rejection::Fatal(error)) => return Err(error),
        }
        Ok(())
    }

    /// GPU instance 3 of GPU 0 is `0:gi3`.
    #[inline]
    fn name_instance(&mut self) {
        let cells = &mut self.context.cells;
        let id = |key| cells.given(key).filter(|id| is_digits(id));
        if let Some(instance) = id(Key::GpuInstance)
            && let Some(gpu) = gpu_number(cells).filter(|gpu| !gpu.contains(':'))
        {
            let compute = id(Key::ComputeInstance)
                .map(|id| format!(":ci{id}"))
                .unwrap_or_default();
            cells.replace(Key::Gpu, &format!("{gpu}:gi{instance}{compute}"));
        }
    }
}
