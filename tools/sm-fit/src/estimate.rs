//! The ways to share a card, and what each would do to a workload. sm-fit(1) has the evidence.

use gputools_core::card::Profile;
use gputools_core::units::Bytes;
use gputools_gpu::LEAST_MPS_SMS;
use gputools_run::{MOST_COPIES, MpsShare, Slowdown};

/// The most of the memory bandwidth that any job has been seen to get.
const USABLE_BANDWIDTH: f64 = 0.9;
/// Switching between copies that take turns costs a tenth of the time.
const TURN_COST: f64 = 1.1;
/// The worst that has been seen in place of that, for a model that launches its kernels one by one.
const WORST_TURN_COST: f64 = 2.3;
const MOST_MEASURED_COPIES: u32 = 4;
const FEWEST_MEASURED_SMS: u32 = 16;

/// A workload that has its GPU to itself.
#[derive(Clone)]
pub struct Needs {
    pub sms: Option<u32>,
    pub active: Option<f64>,
    pub busy: Option<f64>,
    pub dram: Option<f64>,
    pub memory: Option<Bytes>,
    /// A greater peak, during a rest or an outage, that may have been another program's.
    pub doubtful_memory: Option<Bytes>,
    /// The share of its time that was idle before its first work, if that share is large.
    pub idle_start: Option<f64>,
    /// The share of its log's time that has figures, if that share is small.
    pub known: Option<f64>,
    /// Whether others used the GPU at the same time, so that the figures are not its own.
    pub had_company: bool,
    /// The SMs that it was capped at, so that the figures are not those of a whole card.
    pub sm_limit: Option<u32>,
}

pub struct Card {
    pub memory: Option<Bytes>,
    pub profiles: Vec<Profile>,
    /// Whether the card has further profiles, whose sizes are not known.
    pub lacks_profiles: bool,
    /// Whether the estimates have been checked on such a card.
    pub was_measured: bool,
}

pub struct Goal {
    pub slowdown: Slowdown,
    pub headroom: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Mig,
    Mps,
    Timeslice,
}

impl Way {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mig => "mig",
            Self::Mps => "mps",
            Self::Timeslice => "timeslice",
        }
    }
}

pub struct Candidate {
    pub way: Way,
    pub profile: Option<String>,
    pub sms: Option<u32>,
    pub memory: Option<Bytes>,
    pub copies: Option<u32>,
    pub slowdown: Option<f64>,
    pub fits: Option<bool>,
    pub limit: Option<&'static str>,
    pub extrapolated: Option<bool>,
    /// Whether it packs the most copies, among the candidates that are neither known to fail nor risky.
    pub is_best: bool,
    /// Whether it would be a guess to call it the best: it has no estimate, or a profile that is not known may do.
    is_guess: bool,
    /// Whether it fits by the usual cost of taking turns, and not by the worst.
    is_risky: bool,
}

/// What one copy would get.
struct Slice {
    profile: String,
    sms: Option<u32>,
    memory: Option<Bytes>,
    copies: u32,
    /// Its share of the memory bandwidth.
    bandwidth: f64,
}

/// The slices of one way, from the whole card down. Only taking turns can be judged without SM activity.
fn slices(way: Way, needs: &Needs, card: &Card) -> Vec<Slice> {
    let even = |copies: u32, profile, sms| Slice {
        memory: card
            .memory
            .map(|memory| Bytes(memory.0 / u64::from(copies))),
        bandwidth: 1.0 / f64::from(copies),
        profile,
        sms,
        copies,
    };
    match (way, needs.sms.filter(|_| needs.active.is_some())) {
        (Way::Mig, Some(all)) => {
            let filled = card
                .profiles
                .iter()
                .map(|one| one.memory.0.saturating_mul(one.instances.into()))
                .max();
            let slice = |one: &Profile| Slice {
                profile: one.name.clone(),
                sms: Some(one.sms),
                memory: Some(one.memory),
                copies: one.instances,
                // Memory and its bandwidth are cut into eighths.
                bandwidth: (8.0 * one.memory.0 as f64 / filled.unwrap_or(1) as f64)
                    .round()
                    .max(1.0)
                    / 8.0,
            };
            let lacks_whole = card
                .profiles
                .last()
                .is_some_and(|largest| largest.sms < all);
            let whole = lacks_whole.then(|| even(1, "whole".into(), Some(all)));
            whole
                .into_iter()
                .chain(card.profiles.iter().rev().map(slice))
                .collect()
        }
        (Way::Mps, Some(all)) => {
            let slice = |copies: u32| {
                let share = MpsShare::even(copies, all, LEAST_MPS_SMS);
                even(copies, format!("{}%", share.percent), Some(share.sms))
            };
            (1..=(all / LEAST_MPS_SMS).clamp(1, MOST_COPIES))
                .map(slice)
                .collect()
        }
        (Way::Mig | Way::Mps, None) => Vec::new(),
        (Way::Timeslice, _) => (1..=MOST_COPIES)
            .map(|copies| even(copies, format!("1/{copies}"), needs.sms))
            .collect(),
    }
}

/// Estimates how a workload would run on a slice. `limit` is what keeps it from fitting, if anything does.
fn judge(way: Way, slice: Slice, needs: &Needs, card: &Card, goal: &Goal) -> Candidate {
    let is_whole = slice.copies == 1 && slice.sms >= needs.sms;
    let narrowing = needs
        .sms
        .zip(slice.sms)
        .map_or(1.0, |(all, own)| f64::from(all) / f64::from(own));
    let on_sms = |active: f64| 1.0 + active * (narrowing - 1.0);
    let by_sms = on_sms(needs.active.unwrap_or(1.0));
    let by_bandwidth = |dram: f64| {
        if slice.bandwidth < 1.0 {
            dram / (USABLE_BANDWIDTH * slice.bandwidth)
        } else {
            1.0
        }
    };
    let by_turns = |busy: f64| (TURN_COST * f64::from(slice.copies) * busy).max(1.0);
    let (slowdown, cause) = match (way, needs.dram.map(by_bandwidth)) {
        _ if is_whole => (Some(1.0), "none"),
        _ if needs.sm_limit.is_some() => (None, "none"),
        (Way::Timeslice, _) => (needs.busy.map(by_turns), "time"),
        (_, Some(factor)) if factor > by_sms => (Some(factor), "bandwidth"),
        _ => (Some(by_sms), "sms"),
    };
    // The most that an input can be: the log may lack it, throughout or in part, or an idle start dilute it.
    let most = |mean: Option<f64>| {
        let undiluted = |mean: f64| (mean / (1.0 - needs.idle_start.unwrap_or(0.0))).min(1.0);
        1.0 - needs.known.unwrap_or(1.0) * (1.0 - mean.map_or(1.0, undiluted))
    };
    let worst = match way {
        Way::Timeslice => by_turns(most(needs.busy)),
        _ => on_sms(most(needs.active)).max(by_bandwidth(most(needs.dram))),
    };
    let is_within = |factor: f64| goal.slowdown.accepts(factor);
    let holds = |peak: Option<Bytes>| {
        peak.zip(slice.memory)
            .map(|(peak, room)| peak.0 as f64 * (1.0 + goal.headroom) <= room.0 as f64)
    };
    let has_room = holds(needs.memory)
        .filter(|&has_room| !has_room || holds(needs.doubtful_memory) != Some(false));
    // Where the log lacks the memory, the answer stays the usual estimate, with its NA.
    let is_risky = way == Way::Timeslice
        && !is_whole
        && needs.memory.and(card.memory).and(slowdown).is_some()
        && !is_within(WORST_TURN_COST * f64::from(slice.copies) * needs.busy.unwrap_or(1.0));
    let is_trusted = !needs.had_company && needs.sm_limit.is_none();
    let (fits, limit) = match has_room {
        _ if is_whole => (Some(true), None),
        Some(false) => (Some(false), Some("memory")),
        _ if slowdown.is_some_and(|factor| !is_within(factor)) => (Some(false), Some(cause)),
        _ if is_risky => (None, Some(cause)),
        _ => (has_room.filter(|_| is_trusted && is_within(worst)), None),
    };
    let is_beyond = slice.copies > MOST_MEASURED_COPIES
        || slice.sms < Some(FEWEST_MEASURED_SMS)
        || way == Way::Mig && cause == "bandwidth"
        || !card.was_measured;
    Candidate {
        profile: Some(slice.profile),
        sms: slice.sms,
        memory: slice.memory,
        copies: Some(slice.copies),
        extrapolated: Some(is_beyond && !is_whole),
        is_best: false,
        is_guess: slowdown.is_none(),
        is_risky,
        way,
        slowdown,
        fits,
        limit,
    }
}

pub fn candidates(way: Way, needs: &Needs, card: &Card, goal: &Goal) -> Vec<Candidate> {
    let slices = slices(way, needs, card).into_iter();
    let mut all: Vec<_> = slices
        .map(|slice| judge(way, slice, needs, card, goal))
        .collect();
    let own: Vec<_> = all
        .iter()
        .map(|one| (one.copies, one.fits, one.limit))
        .collect();
    for one in all.iter_mut().filter(|one| one.limit.is_none()) {
        one.limit = match own.iter().find(|(copies, ..)| *copies > one.copies) {
            Some(&(_, None, None)) => None,
            next => next.and_then(|next| next.2).or(Some("none")),
        };
    }
    // Of candidates with as many copies, this takes the last, which leaves the most of the card free.
    if let Some(best) = all
        .iter_mut()
        .filter(|one| one.fits != Some(false) && !one.is_risky)
        .max_by_key(|one| one.copies)
    {
        best.is_best = true;
        best.is_guess |= way == Way::Mig && card.lacks_profiles && best.copies == Some(1);
    }
    all
}

impl Candidate {
    /// The candidate as the default output has it, in which a guess is `NA`.
    pub fn into_advice(self) -> Self {
        match self.is_guess {
            true => Self {
                sms: self.sms.filter(|_| self.slowdown.is_none()),
                slowdown: None,
                profile: None,
                memory: None,
                copies: None,
                fits: None,
                limit: None,
                extrapolated: None,
                ..self
            },
            false => self,
        }
    }
}
