//! From readings to workloads, and what each needs.

use std::sync::Arc;

use gputools_core::card::Device;
use gputools_core::record::Value;
use gputools_core::units::Bytes;
use gputools_core::{Error, Key, Keys, Result, Role, os};
use gputools_stats::{Consumer, Entry, Extent, Filter, Groups, Names, Selection, Stage};

use crate::estimate::Needs;
use crate::history::History;
use crate::options::Options;
use crate::runs::UnnamedRuns;

/// No context takes fewer bytes than this, so a smaller figure is another program's, in MiB.
const LEAST_MEMORY: f64 = 1e6;
/// An idle start that is a smaller share of the time may be one of the workload's own pauses.
const LONG_IDLE_START: f64 = 0.2;
/// A workload is known only if this share of its log's time has figures.
const LEAST_KNOWN: f64 = 0.9;
pub const FIGURES: Keys = Keys::of(&[
    Key::Busy,
    Key::Dram,
    Key::MemoryUsed,
    Key::MemoryTotal,
    Key::MemoryFree,
]);
/// The keys that tell who holds a GPU.
const HOLDERS: Keys = Keys::in_roles(&[Role::Holder]);
/// The keys that are read in front of the holders, and of those of `--by`.
const OWN_KEYS: [&str; 4] = ["name", "others", "run", "sm_limit"];

#[derive(Clone)]
pub struct Workload {
    /// The values of `--by` or else its run, and then the GPU's names.
    key: Arc<Names>,
    by: usize,
    pub uuid: String,
    pub needs: Needs,
    pub is_shuffled: bool,
    /// Whether its readings are of several users, jobs or commands.
    pub is_mixed: bool,
    pub card: Option<String>,
    pub memory_total: Option<Bytes>,
}

impl Workload {
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        let values = self.key.names().take(self.by);
        values.map(|value| Some(value).filter(|&value| value != "NA").into())
    }

    pub fn run(&self) -> &str {
        self.key.name(0)
    }

    pub fn device(&self) -> Device<'_> {
        let [host, gpu, vgpu] = [0, 1, 2].map(|place| self.key.name(self.by + place));
        Device {
            host,
            gpu,
            vgpu,
            uuid: &self.uuid,
        }
    }
}

/// What the readings of one workload have said so far.
#[derive(Default)]
struct Gathered {
    history: History,
    /// The peak of all readings, also of rests and outages.
    any_memory: Option<Bytes>,
    /// The peak of the readings whose memory is known to be the workload's own.
    own_memory: Option<Bytes>,
    /// The first name under each of [`HOLDERS`].
    holders: Vec<String>,
    is_mixed: bool,
    had_company: bool,
    sm_limit: Option<u32>,
    /// The run of sm-time that the latest reading was of.
    run: Option<String>,
    /// The milliseconds that have figures, and those that have none.
    known: f64,
    unknown: f64,
    uuid: String,
    card: Option<String>,
    memory_total: Option<Bytes>,
}

fn credible(bytes: Option<f64>) -> Option<Bytes> {
    bytes
        .filter(|bytes| (LEAST_MEMORY..1e18).contains(bytes))
        .map(|bytes| Bytes(bytes as u64))
}

/// The workloads so far.
pub struct Gatherer {
    /// How many keys `--by` has.
    by: usize,
    splits_runs: bool,
    runs: UnnamedRuns,
    workloads: Groups<Gathered>,
}

impl Consumer for Gatherer {
    fn take(&mut self, entry: &Entry<'_>) -> Result<()> {
        let mut values = entry.labels.values();
        let [card, others, run, sm_limit] =
            OWN_KEYS.map(|_| values.next().filter(|&value| value != "NA"));
        let holders = values.clone().take(HOLDERS.iter().count());
        let values = values.skip(HOLDERS.iter().count()).take(self.by);
        // Such as the time in which no job held the GPU.
        if values.clone().any(str::is_empty) || entry.extent == Extent::Outside {
            return Ok(());
        }
        let run = match (run, others) {
            (None, Some(_)) => self.runs.unnamed(entry)?,
            _ => run,
        };
        let of_run = self.splits_runs.then(|| run.unwrap_or("NA"));
        let names: Vec<&str> = values
            .chain(of_run)
            .chain(entry.first_names().names())
            .collect();
        let workload = self.workloads.entry(&names, entry.reading.sms)?;
        if workload.run.as_deref() != run {
            workload.history.turn_to(run.is_some());
            workload.run = run.map(String::from);
        }
        workload.sm_limit = workload
            .sm_limit
            .or(sm_limit.and_then(|sms| sms.parse().ok()));
        match entry.extent {
            Extent::Outage(_) => workload.unknown += entry.reading.window.unwrap_or(1000) as f64,
            extent if extent.millis().is_some() => {
                workload.known += entry.reading.window.unwrap_or(1000) as f64
            }
            _ => {}
        }
        // sm-time writes `others` beside the command's own memory.
        let others = others.and_then(|count| count.parse::<f64>().ok());
        let mut is_own = others.is_some();
        workload.had_company |= others > Some(0.0);
        workload
            .holders
            .resize(HOLDERS.iter().count(), String::new());
        for (first, name) in workload
            .holders
            .iter_mut()
            .zip(holders)
            .filter(|(_, name)| !matches!(*name, "" | "NA"))
        {
            if first.is_empty() {
                first.push_str(name);
            }
            workload.is_mixed |= name != first;
            workload.had_company |= name.contains(',');
            is_own = true;
        }
        let memory = credible(entry.reading.get(Key::MemoryUsed));
        workload.any_memory = workload.any_memory.max(memory);
        workload.own_memory = workload.own_memory.max(memory.filter(|_| is_own));
        if entry.extent.millis().is_some() {
            workload.history.add(entry.reading, entry.extent);
        }
        if workload.uuid.is_empty() {
            workload.uuid.push_str(entry.uuid());
        }
        if workload.card.is_none() {
            workload.card = card.map(String::from);
        }
        let memory_total = credible(entry.reading.get(Key::MemoryTotal));
        workload.memory_total = memory_total.or(workload.memory_total);
        Ok(())
    }
}

pub struct Workloads<'a> {
    by: &'a [String],
    pub stage: Stage<Gatherer>,
    filter: &'a Filter,
}

impl<'a> Workloads<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let (by, filter) = (&options.by, &options.filter);
        let (since, until) = (filter.since, filter.until()?);
        let of_conditions = filter.conditions.iter().map(|(key, _)| key);
        let keys = OWN_KEYS
            .into_iter()
            .chain(HOLDERS.iter().map(Key::name))
            .map(String::from);
        Ok(Self {
            stage: Stage::new(
                Selection {
                    keys: keys
                        .chain(by.iter().chain(of_conditions).cloned())
                        .collect(),
                    conditions: filter.conditions.clone(),
                    since,
                    until,
                    ..Selection::default()
                },
                Gatherer {
                    by: by.len(),
                    splits_runs: options.splits_runs,
                    runs: UnnamedRuns::default(),
                    workloads: Groups::default(),
                },
            ),
            by,
            filter,
        })
    }

    /// The workloads that did any work, sorted.
    pub fn finish(mut self, has_readings: bool) -> Result<Vec<Workload>> {
        let notes = self.stage.finish()?;
        for key in self.stage.unseen().filter(|_| has_readings) {
            let option = match self.filter.conditions.iter().any(|(own, _)| own == key) {
                true => "--where",
                false if self.by.iter().any(|own| own == key) => "--by",
                false => continue,
            };
            return Err(Error::usage(format!(
                "{option} '{key}': no such key in the input"
            )));
        }
        notes.iter().for_each(os::warn);
        let splits_runs = self.stage.consumer.splits_runs;
        let workload = |(key, gathered): (&Arc<Names>, &mut Gathered)| {
            let work = gathered.history.finish()?;
            let in_work = credible(work.memory_peak.map(|bytes| bytes as f64));
            let memory = in_work.max(
                gathered
                    .own_memory
                    .filter(|_| !gathered.is_mixed && !gathered.had_company),
            );
            let known = gathered.known / (gathered.known + gathered.unknown);
            let needs = Needs {
                sms: key.sms,
                active: work.active,
                busy: work.busy,
                dram: work.dram,
                memory,
                had_company: gathered.had_company,
                sm_limit: gathered
                    .sm_limit
                    .filter(|&limit| key.sms.is_none_or(|all| limit < all)),
                known: Some(known).filter(|&share| share < LEAST_KNOWN),
                doubtful_memory: gathered
                    .any_memory
                    .filter(|&peak| memory.is_some_and(|own| peak > own)),
                idle_start: Some(work.idle_start).filter(|&share| share > LONG_IDLE_START),
            };
            Some(Workload {
                key: key.clone(),
                by: self.by.len() + usize::from(splits_runs),
                uuid: std::mem::take(&mut gathered.uuid),
                is_shuffled: work.is_shuffled,
                is_mixed: gathered.is_mixed,
                card: gathered.card.take(),
                memory_total: gathered.memory_total,
                needs,
            })
        };
        let all = self.stage.consumer.workloads.sorted();
        Ok(all.into_iter().filter_map(workload).collect())
    }
}
