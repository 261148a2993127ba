//! A long run over the GPUs that the user named: those that fail are reported once,
//! and join or return when they can.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use gputools_core::card::GpuList;
use gputools_core::os::{self, Wake, Watch};
use gputools_core::{Error, Result, Status};

use super::member::{Health, Member, Row, facts};
use super::plan::{LEAST_INTERVAL, Plan};
use super::sampler::{Round, Sampler};
use crate::client::{Allocation, JobFolder};
use crate::gpu::{self, Faults, Gpu};
use crate::task::{self, Patience, RETRY_EVERY, Retry};

const WHAT_WORKS: &str =
    "utilization, memory, power and holders need no counters: see sm-top, or sm-active -o all";

/// What becomes of a GPU that has no source of SM activity.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WithoutSource {
    /// The lack is reported as a failure, and the GPU has no rows.
    Refuse,
    /// The lack is reported as a failure, and the GPU's rows have the readings that need no counters.
    Report,
    /// The GPU has such rows, and nothing is reported. [`Row::lack`] tells why it has no source.
    Accept,
}

pub struct Monitor {
    list: GpuList,
    plan: Plan,
    without_source: WithoutSource,
    sampler: Sampler,
    /// The GPUs, by their positions in the sampler.
    members: BTreeMap<usize, Member>,
    /// The numbers of the GPUs that have not opened.
    absent: BTreeSet<u32>,
    /// The GPUs that are opened again from time to time to see whether they have changed, by number.
    surveys: BTreeMap<u32, Retry<Result<Vec<Gpu>>>>,
    jobs: Option<JobFolder>,
    cuts: bool,
}

impl Monitor {
    /// It is an error if no GPU will have rows. The first window begins on return.
    pub fn open(list: &GpuList, plan: &Plan, without_source: WithoutSource) -> Result<Self> {
        let mut faults = Faults::default();
        let (gpus, absent) = gpu::select_healthy(list, plan.timeout, &mut faults)?;
        let (patience, owned) = (Patience::for_start(plan.timeout), plan.clone());
        let known = task::each_with(gpus.clone(), patience, move |gpu| Ok(facts(&gpu, &owned)));
        let (sampler, lacks) = Sampler::start(&gpus, plan);
        let mut members = Vec::new();
        let sources = lacks.into_iter().zip(&sampler.sources);
        for ((gpu, facts), (lack, source)) in gpus.into_iter().zip(known).zip(sources) {
            let (label, mut member) = (gpu.label(), Member::new(gpu, plan, RETRY_EVERY));
            let learnt = facts.and_then(|facts| member.learn(facts));
            let is_only_lack = |lack: &Error| lack.status() == Status::Unavailable;
            let has_only_sensors =
                source.is_none() && member.has_sensors() && lack.as_ref().is_none_or(is_only_lack);
            match lack.clone() {
                Some(lack) if !has_only_sensors => faults.add(label, lack),
                Some(lack) if without_source != WithoutSource::Accept => {
                    faults.add(label, lack.advising(WHAT_WORKS))
                }
                _ => {}
            }
            if source.is_some() || has_only_sensors && without_source != WithoutSource::Refuse {
                faults.check(label, learnt);
                (member.health, member.row.lack) = (Some(Health::Good), lack);
            }
            members.push(member);
        }
        faults.settle(members.iter().any(|member| member.health.is_some()))?;
        Ok(Self {
            without_source,
            list: list.clone(),
            plan: plan.clone(),
            jobs: None,
            cuts: false,
            sampler,
            members: members.into_iter().enumerate().collect(),
            absent: absent.into_iter().collect(),
            surveys: BTreeMap::new(),
        })
    }

    /// Follows the allocations in the folder `jobs`. With `cuts`, a GPU's window also ends
    /// when its jobs or users change, and its `memory_used` is the most within the window.
    pub fn follow(&mut self, jobs: Option<JobFolder>, cuts: bool) {
        (self.jobs, self.cuts) = (jobs, cuts);
        for member in self.members.values_mut().filter(|_| cuts) {
            member.tenancy.cut_at_changes();
        }
        if self.is_following() {
            self.look(self.mark());
        }
    }

    fn is_following(&self) -> bool {
        self.jobs.is_some() || self.cuts
    }

    /// Whether any GPU has had a source of SM activity.
    pub fn has_source(&self) -> bool {
        self.sampler.sources.iter().any(Option::is_some)
    }

    /// All GPUs of the run, including those that have had no rows so far.
    pub fn gpus(&self) -> Vec<Gpu> {
        let members = self.members.values();
        members.map(|member| member.row.gpu.clone()).collect()
    }

    /// When the current window began.
    pub fn mark(&self) -> Instant {
        self.sampler.mark
    }

    /// As [`os::wait`]. Meanwhile, the GPUs that have failed are tried again.
    pub fn wait(&mut self, until: Option<Instant>, watches: &[Watch<'_>]) -> Result<Wake> {
        self.wait_and_cut(until, watches, |_| Ok(()))
    }

    /// As [`wait`](Self::wait). Meanwhile, `take` gets the rows of each window that is cut short.
    pub fn wait_and_cut(
        &mut self,
        until: Option<Instant>,
        watches: &[Watch<'_>],
        mut take: impl FnMut(Vec<&Row>) -> Result<()>,
    ) -> Result<Wake> {
        const TEND_EVERY: Duration = Duration::from_millis(500);
        loop {
            self.tend();
            let is_unsettled = !self.surveys.is_empty()
                || self.members.values().any(|member| member.asking.is_some())
                || self.sampler.needs_tending();
            let next = match self.is_following() {
                true => Some(self.sampler.grid().floor(Instant::now()) + LEAST_INTERVAL),
                false => is_unsettled.then(|| Instant::now() + TEND_EVERY),
            };
            let Some(next) = next.filter(|&next| until.is_none_or(|until| next < until)) else {
                return os::wait(until, watches);
            };
            match os::wait(Some(next), watches)? {
                Wake::Time if self.is_following() => self.look_and_cut(until, &mut take)?,
                Wake::Time => {}
                wake => return Ok(wake),
            }
        }
    }

    /// Takes note of who has each GPU.
    fn look(&mut self, now: Instant) {
        let knows_all = self.list.is_all() && self.absent.is_empty();
        let gpus = Vec::from_iter(self.members.values().map(|member| &member.row.gpu));
        let fault = |job: &Allocation| match Gpu::ambiguous(&job.gpus, &gpus, knows_all) {
            Some(uuid) => Some(format!(
                "{uuid} may fit several GPUs; give more of the UUID"
            )),
            None if !knows_all || self.members.values().any(|member| member.is_given_to(job)) => {
                None
            }
            None => Some("gpus names no GPU of this machine".into()),
        };
        let jobs = self.jobs.as_mut().and_then(|folder| folder.read(fault));
        for member in self.members.values_mut() {
            let own = jobs.as_ref().map(|jobs| {
                let own = jobs.iter().filter(|job| member.is_given_to(job));
                own.cloned().collect()
            });
            member.tenancy.look(own, now);
        }
    }

    /// Ends the windows of the GPUs whose jobs or users have changed, unless that would leave too short
    /// a window before the cut, or between it and `until`.
    fn look_and_cut(
        &mut self,
        until: Option<Instant>,
        take: &mut impl FnMut(Vec<&Row>) -> Result<()>,
    ) -> Result<()> {
        let grid = self.sampler.grid();
        let now = grid.floor(Instant::now());
        self.look(now);
        let mut cuts = BTreeMap::<Instant, Vec<usize>>::new();
        for (&position, member) in &self.members {
            let earliest = grid.ceil(member.window_start(self.mark()) + LEAST_INTERVAL);
            let end = member
                .tenancy
                .changed()
                .map(|came| grid.floor(came).max(earliest));
            let leaves_room =
                |&end: &Instant| until.is_none_or(|until| end + LEAST_INTERVAL <= until);
            if let Some(end) = end.filter(|&end| end <= now).filter(leaves_room) {
                cuts.entry(end).or_default().push(position);
            }
        }
        for (end, positions) in cuts {
            let round = self.sampler.cut(end, &positions);
            take(self.rows(round, end, Some(&positions)))?;
        }
        Ok(())
    }

    fn survey(&mut self) {
        let changing = self.members.values().filter(|member| member.may_change());
        let mut numbers = self.absent.clone();
        numbers.extend(changing.map(Member::number));
        self.surveys.retain(|number, _| numbers.contains(number));
        for number in numbers {
            let retry = self.surveys.entry(number);
            let retry = retry.or_insert_with(|| Retry::after(RETRY_EVERY));
            let list = self.list.clone();
            if let Some(Ok(gpus)) = retry.poll(move || gpu::select_board(&list, number)) {
                self.absent.remove(&number);
                self.replace(number, gpus);
            }
        }
    }

    /// Replaces the members of GPU `number` by `gpus`. If `gpus` is empty, the old members stay, and read `NA`.
    fn replace(&mut self, number: u32, gpus: Vec<Gpu>) {
        self.members.retain(|&position, member| {
            let stays = member.number() != number
                || gpus.is_empty()
                || gpus.iter().any(|gpu| member.is(gpu));
            if !stays {
                self.sampler.remove(position);
            }
            stays
        });
        for gpu in gpus {
            if !self.members.values().any(|member| member.is(&gpu)) {
                let position = self.sampler.sources.len();
                self.sampler.add(&gpu);
                let mut member = Member::new(gpu, &self.plan, Duration::ZERO);
                if self.cuts {
                    member.tenancy.cut_at_changes();
                }
                self.members.insert(position, member);
            }
        }
    }

    fn tend(&mut self) {
        self.survey();
        for member in self.members.values_mut() {
            let Some(retry) = &mut member.asking else {
                continue;
            };
            let (gpu, plan) = (member.row.gpu.afresh(), self.plan.clone());
            if let Some(facts) = retry.poll(move || facts(&gpu, &plan)) {
                // This GPU's failure has been reported already.
                drop(member.learn(facts));
            }
        }
        self.sampler.tend();
    }

    /// Ends the current window at `due`, or else now, and begins the next.
    pub fn read(&mut self, due: Option<Instant>) -> Vec<&Row> {
        let round = match due {
            Some(due) => self.sampler.read_due(due),
            None => self.sampler.read_until(Instant::now()),
        };
        self.look(self.mark());
        self.rows(round, self.mark(), None)
    }

    /// Ends the current window at `end`, which may lie a few seconds in the past.
    pub fn read_until(&mut self, end: Instant) -> Vec<&Row> {
        let round = self.sampler.read_until(end);
        self.look(end);
        self.rows(round, end, None)
    }

    /// The rows of a round that ended at `end`: of the GPUs at the positions `only`, or else of all.
    fn rows(&mut self, round: Round, end: Instant, only: Option<&[usize]>) -> Vec<&Row> {
        self.tend();
        let (mut faults, mut chosen) = (Faults::default(), Vec::new());
        let results = round.readings.into_iter().zip(&self.sampler.sources);
        for (position, (outcome, &source)) in results.enumerate() {
            let member = self.members.get_mut(&position);
            let Some(member) = member.filter(|_| only.is_none_or(|only| only.contains(&position)))
            else {
                continue;
            };
            let window = end.duration_since(member.window_start(end - round.window));
            // A signal may come just after a cut, and leave a window that is too short to have a reading.
            if window < round.window.min(LEAST_INTERVAL) {
                continue;
            }
            member.cut = only.map(|_| end);
            (member.row.source, member.row.reading.time) = (source, round.time);
            member.row.reading.window = Some((window.as_secs_f64() * 1e3).round() as u64);
            if let Some(error) = member.take(outcome, self.without_source == WithoutSource::Refuse)
            {
                faults.add(member.row.gpu.label(), error);
            }
            chosen.extend(member.health.map(|_| position));
        }
        faults.report();
        let members = chosen
            .iter()
            .filter_map(|position| self.members.get(position));
        let mut rows: Vec<&Row> = members.map(|member| &member.row).collect();
        // GPUs that joined late are at the end, so the rows may need sorting.
        if self.list.is_one_name() {
            rows.sort_by_key(|row| row.gpu.label().order());
        }
        rows
    }
}
