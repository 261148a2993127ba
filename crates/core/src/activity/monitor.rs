//! A long run over the GPUs that the user named: those that fail are reported once,
//! and join or return when they can.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::{Extra, Outcome, Plan, Reading, Round, Sampler, Source};
use crate::client::{Holders, Watcher};
use crate::gpu::{self, Faults, Gpu, GpuList};
use crate::os::{self, Wake, Watch};
use crate::task::{self, Patience, RETRY_EVERY, Retry};
use crate::units::Time;
use crate::{Error, Result};

/// Making a context takes longer, so that hardly any holder goes unseen.
const LOOK_FOR_HOLDERS: Duration = Duration::from_millis(300);

/// One GPU: its fixed facts, and its latest window.
#[non_exhaustive]
pub struct Row {
    pub gpu: Gpu,
    pub name: Option<String>,
    pub sms: Option<u32>,
    pub source: Option<Source>,
    pub time: Option<Time>,
    pub window: Duration,
    pub reading: Reading,
    /// `None` if they cannot be known.
    pub holders: Option<Holders>,
}

pub struct Monitor {
    list: GpuList,
    plan: Plan,
    sampler: Sampler,
    /// By their positions in the sampler.
    members: BTreeMap<usize, Member>,
    /// The numbers of the GPUs that have not opened.
    absent: BTreeSet<u32>,
    /// By number, the GPUs that are opened anew now and then, to see what they have become.
    surveys: BTreeMap<u32, Retry<Result<Vec<Gpu>>>>,
}

struct Member {
    row: Row,
    /// `None` until it has joined. It has no rows before that.
    health: Option<Health>,
    /// The message that its present outage has had.
    reported: Option<Error>,
    /// `None` once the fixed facts are all known.
    asking: Option<Retry<Facts>>,
    watcher: Option<Watcher>,
}

/// A fault is reported when it makes this worse, so an outage gets one message.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Health {
    Good,
    /// There is an `active`, but something failed.
    Faulty,
    Down,
}

/// A name and an SM count, where they are wanted. The count may have to start CUDA.
type Facts = (Result<Option<String>>, Result<Option<u32>>);

fn facts(gpu: &Gpu, plan: &Plan) -> Facts {
    let name = if plan.wants(Extra::Name) {
        gpu.name()
    } else {
        Ok(None)
    };
    (name, plan.wants(Extra::Sms).then(|| gpu.sms()).transpose())
}

impl Member {
    fn new(gpu: Gpu, plan: &Plan, first_try: Duration) -> Self {
        let watcher = plan
            .wants(Extra::Holders)
            .then(|| Watcher::start(&gpu, LOOK_FOR_HOLDERS));
        let row = Row {
            gpu,
            name: None,
            sms: None,
            source: None,
            time: None,
            window: Duration::ZERO,
            reading: Reading::default(),
            holders: None,
        };
        Self {
            row,
            watcher,
            health: None,
            reported: None,
            asking: Some(Retry::after(first_try)),
        }
    }

    fn number(&self) -> u32 {
        self.row.gpu.label().order().0
    }

    /// MIG devices come and go, and a reset may switch MIG on or off.
    fn may_change(&self) -> bool {
        self.row.gpu.mig_mode() == Some(true) || self.health.is_none_or(|now| now == Health::Down)
    }

    fn is(&self, other: &Gpu) -> bool {
        let own = &self.row.gpu;
        (own.label(), own.uuid(), own.is_usable())
            == (other.label(), other.uuid(), other.is_usable())
    }

    fn learn(&mut self, (name, sms): Facts) -> Result<()> {
        let name = name.map(|name| self.row.name = name);
        sms.map(|sms| self.row.sms = sms).and(name)?;
        self.asking = None;
        Ok(())
    }

    /// Takes a window's outcome, and gives what is to be said of it.
    fn take(&mut self, (reading, fault): Outcome) -> Option<Error> {
        (self.row.reading, self.row.holders) =
            (reading, self.watcher.as_ref().and_then(Watcher::take));
        let now = match (reading.active, &fault) {
            (None, _) if self.health.is_none() => return None,
            (None, _) => Health::Down,
            (_, Some(_)) => Health::Faulty,
            _ => Health::Good,
        };
        self.reported.take_if(|_| now == Health::Good);
        let is_worse = now > self.health.replace(now)?;
        let unexplained = || Error::failed("the driver failed for part of a window; see dmesg");
        let error = is_worse.then(|| fault.unwrap_or_else(unexplained))?;
        (self.reported.replace(error.clone()).as_ref() != Some(&error)).then_some(error)
    }
}

impl Monitor {
    /// It is an error if no GPU has a source. The first window begins on return.
    pub fn open(list: &GpuList, plan: &Plan) -> Result<Self> {
        let mut faults = Faults::default();
        let (gpus, absent) = gpu::select_healthy(list, plan.timeout, &mut faults)?;
        let (patience, owned) = (Patience::for_start(plan.timeout), plan.clone());
        let known = task::each_with(gpus.clone(), patience, move |gpu| Ok(facts(&gpu, &owned)));
        let sampler = Sampler::open(&gpus, plan, &mut faults);
        let mut members = Vec::new();
        for ((gpu, facts), source) in gpus.into_iter().zip(known).zip(sampler.sources()) {
            let mut member = Member::new(gpu, plan, RETRY_EVERY);
            let learnt = facts.and_then(|facts| member.learn(facts));
            if source.is_some() {
                faults.check(member.row.gpu.label(), learnt);
                member.health = Some(Health::Good);
            }
            members.push(member);
        }
        faults.settle(members.iter().any(|member| member.health.is_some()))?;
        Ok(Self {
            list: list.clone(),
            plan: plan.clone(),
            sampler,
            members: members.into_iter().enumerate().collect(),
            absent: absent.into_iter().collect(),
            surveys: BTreeMap::new(),
        })
    }

    /// Also those that have no source so far.
    pub fn gpus(&self) -> Vec<Gpu> {
        self.members
            .values()
            .map(|member| member.row.gpu.clone())
            .collect()
    }

    /// When the open window began.
    pub fn mark(&self) -> Instant {
        self.sampler.mark()
    }

    /// As [`os::wait`], while what has failed is tried again.
    pub fn wait(&mut self, until: Option<Instant>, watches: &[Watch<'_>]) -> Result<Wake> {
        const LOOK_EVERY: Duration = Duration::from_millis(500);
        loop {
            self.tend();
            let unsettled = !self.surveys.is_empty()
                || self.members.values().any(|member| member.asking.is_some())
                || self.sampler.tend_every().is_some();
            let look = Instant::now() + LOOK_EVERY;
            if !unsettled || until.is_some_and(|until| until <= look) {
                return os::wait(until, watches);
            }
            match os::wait(Some(look), watches)? {
                Wake::Time => {}
                wake => return Ok(wake),
            }
        }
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

    /// Makes `gpus` the members of that number. With none, the old ones stay, as `NA`.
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
                let position = self.sampler.sources().len();
                self.sampler.add(&gpu);
                self.members
                    .insert(position, Member::new(gpu, &self.plan, Duration::ZERO));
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
                // This GPU has had its message.
                drop(member.learn(facts));
            }
        }
        self.sampler.tend();
    }

    /// Ends the open window when it was `due`, or else now, and begins the next.
    pub fn read(&mut self, due: Option<Instant>) -> Vec<&Row> {
        let round = match due {
            Some(due) => self.sampler.read_due(due),
            None => self.sampler.read(),
        };
        self.rows(round)
    }

    /// Ends it in hindsight, at a moment of the last few seconds.
    pub fn read_until(&mut self, end: Instant) -> Vec<&Row> {
        let round = self.sampler.read_until(end);
        self.rows(round)
    }

    fn rows(
        &mut self,
        Round {
            time,
            window,
            readings,
        }: Round,
    ) -> Vec<&Row> {
        self.tend();
        let mut faults = Faults::default();
        let results = readings.into_iter().zip(self.sampler.sources());
        for (position, (outcome, &source)) in results.enumerate() {
            let Some(member) = self.members.get_mut(&position) else {
                continue;
            };
            (member.row.source, member.row.time, member.row.window) = (source, time, window);
            if let Some(error) = member.take(outcome) {
                faults.add(member.row.gpu.label(), error);
            }
        }
        faults.report();
        let joined = self
            .members
            .values()
            .filter(|member| member.health.is_some());
        let mut rows: Vec<&Row> = joined.map(|member| &member.row).collect();
        // Those that came late are at the end.
        if self.list.is_one_name() {
            rows.sort_by_key(|row| row.gpu.label().order());
        }
        rows
    }
}
