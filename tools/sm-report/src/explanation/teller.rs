//! What a row's story shows, in words: its findings, and its figures.

use std::time::Duration;

use gputools_core::Key;
use gputools_core::units::{Bytes, percent, show_duration};
use gputools_stats::Account;
use gputools_stats::fleet::{Fleet, Knowledge, Row, Stay, Story};

/// A pause at the start or the end is told if it is this long in milliseconds, and a fifth of the time.
const LEAST_PAUSE: u64 = 10_000;
/// With more of the readings missing, no advice is given.
pub const MOST_MISSING: f64 = 0.05;
/// Under this utilization the GPU often waits. Kernels that fill under this fraction of its SMs are small.
const LEAST_BUSY: f64 = 0.75;
const LEAST_WIDTH: f64 = 1.0 / 3.0;
/// A GPU with under this fraction of the utilization of its job's busiest one is as good as unused.
const LEAST_PART: f64 = 0.1;

/// What a row did, as a predicate of its subject, and the step to take.
pub struct Finding(pub String, pub &'static str);

pub struct Teller<'a> {
    story: &'a Story,
    /// `None` if the readings have no time.
    pub knowledge: Option<Knowledge>,
    /// The stays that have readings, and how many of those have done a real part of the work.
    pub stays: Vec<&'a Stay>,
    working: usize,
    /// The sums of the GPUs that worked, or of all if none did.
    account: Account,
}

pub fn duration(millis: u64) -> String {
    match millis {
        ..1000 => format!("{millis}ms"),
        _ => show_duration(Duration::from_secs((millis + 500) / 1000))
            .replace("days", "d")
            .replace("day", "d")
            .replace(' ', ""),
    }
}

fn gpus(count: usize) -> String {
    match count {
        1 => "GPU".into(),
        _ => format!("{count} GPUs"),
    }
}

impl<'a> Teller<'a> {
    pub fn new(fleet: &Fleet<'_>, story: &'a Story) -> Self {
        let stays = Vec::from_iter(story.stays().filter(|stay| stay.account.seconds() > 0.0));
        let busy = |stay: &Stay| stay.account.of(Key::Busy).mean();
        let workers = || stays.iter().filter(|stay| stay.work.is_some());
        let least = LEAST_PART * workers().filter_map(|stay| busy(stay)).fold(0.0, f64::max);
        let works = |stay: &Stay| {
            stay.work.is_some() && (story.has_video || busy(stay).is_none_or(|busy| busy >= least))
        };
        let working = stays.iter().filter(|stay| works(stay)).count();
        let mut account = Account::default();
        for stay in stays.iter().filter(|stay| working == 0 || works(stay)) {
            account.merge(&stay.account);
        }
        Self {
            knowledge: fleet.knowledge(story),
            story,
            stays,
            working,
            account,
        }
    }

    pub fn missing(&self) -> f64 {
        self.knowledge.as_ref().map_or(0.0, |known| known.missing)
    }

    fn is_shared(&self) -> bool {
        self.stays.iter().any(|stay| stay.shared > 0)
    }

    /// The fraction of the time in which a kernel ran and did nothing, on all its GPUs.
    fn stalled(&self) -> f64 {
        let sum = |hours: fn(&Stay) -> Option<f64>| {
            self.stays
                .iter()
                .filter_map(|stay| hours(stay))
                .sum::<f64>()
        };
        sum(|stay| stay.account.time.stalled_hours()) / sum(|stay| stay.account.time.gpu_hours())
    }

    /// The milliseconds before its first work and after its last, where they are long and have readings.
    fn pauses(&self) -> [Option<u64>; 2] {
        let works = || self.stays.iter().filter_map(|stay| stay.work);
        let first = works().map(|(start, _)| start).min();
        let last = works().map(|(_, end)| end).max();
        let known = self.knowledge.as_ref().filter(|known| known.missing == 0.0);
        let Some(((start, end), work)) = known.map(|known| known.span).zip(first.zip(last)) else {
            return [None; 2];
        };
        let is_long = |&pause: &u64| pause >= LEAST_PAUSE.max((end - start) / 5);
        [work.0.saturating_sub(start), end.saturating_sub(work.1)]
            .map(|pause| Some(pause).filter(is_long))
    }

    pub fn findings(&self) -> Vec<Finding> {
        const HUNG: &str = "Look for a rank or a peer that was late or had died.";
        const STALL: &str = "a kernel ran, but computed and moved nothing";
        let (all, time) = (gpus(self.stays.len()), &self.account.time);
        // "Never" would be heard as a claim about the time with no readings too.
        let never_used = if self.missing() > 0.0 || self.story.is_cut {
            "did not use"
        } else {
            "never used"
        };
        let it = if self.stays.len() == 1 { "it" } else { "them" };
        let is_stalled = self.stalled() >= 0.1;
        if self.working == 0 {
            let is_unopened =
                time.unopened_hours().is_some() && time.unopened_hours() == time.held_hours();
            return vec![match is_unopened {
                _ if is_stalled => Finding(
                    format!(
                        "did no work on its {all}: for {} of the time, {STALL}",
                        percent(self.stalled())
                    ),
                    HUNG,
                ),
                true => Finding(
                    format!("{never_used} its {all}: no process opened {it}"),
                    "If it needs no GPU, ask for none; otherwise check that the program finds CUDA.",
                ),
                false => Finding(
                    format!("{never_used} its {all}: no work was seen on {it}"),
                    "If it needs no GPU, ask for none; otherwise check that its model and data are on the GPU.",
                ),
            }];
        }
        let (mut found, [before, after]) = (Vec::new(), self.pauses());
        if self.working < self.stays.len() {
            let what = match self.stays.iter().filter(|stay| stay.work.is_some()).count() {
                count if count == self.working => format!("used only {count} of its {all}"),
                _ => format!(
                    "did nearly all of its work on {} of its {all}",
                    self.working
                ),
            };
            found.push(Finding(
                what,
                "Ask for fewer GPUs, or check that the program is set to use them all.",
            ));
        }
        let has_stalled_since = self
            .stays
            .iter()
            .all(|stay| stay.work.is_none_or(|(_, end)| end < self.story.last_stall));
        let longest_stall = self
            .stays
            .iter()
            .filter_map(|stay| stay.account.time.stalled_hours())
            .fold(0.0, f64::max);
        let has_hung = has_stalled_since
            && after.is_some_and(|pause| longest_stall * 3.6e6 >= 0.9 * pause as f64);
        match after.map(duration) {
            Some(pause) if has_hung => found.push(Finding(
                format!("seems to have hung for its last {pause}: {STALL}"),
                HUNG,
            )),
            pause => {
                let what = format!(
                    "was stalled for {} of its GPU time: {STALL}",
                    percent(self.stalled())
                );
                found.extend(is_stalled.then_some(Finding(what, HUNG)));
                let step = "End the job when its GPU work is done, or move the last steps to a job with no GPU.";
                found.extend(pause.map(|pause| match has_stalled_since {
                    true => Finding(
                        format!("stalled, and did no work on its {all} for the last {pause}"),
                        HUNG,
                    ),
                    false => Finding(format!("left its {all} idle for the last {pause}"), step),
                }));
            }
        }
        let step = "Prepare the data in a job with no GPU, if that is what took the time.";
        found.extend(before.map(|pause| {
            Finding(
                format!("did no work on its {all} for the first {}", duration(pause)),
                step,
            )
        }));
        let (used, busy) = (gpus(self.working), self.account.of(Key::Busy).mean());
        let used = if self.working < self.stays.len() {
            format!("working {used}")
        } else {
            used
        };
        if let Some(busy) = busy.filter(|&busy| {
            busy < LEAST_BUSY && before.or(after).is_none() && !self.story.has_video
        }) {
            let what = format!(
                "left its {used} waiting for {} of the time",
                percent(1.0 - busy)
            );
            found.push(Finding(
                what,
                "It may wait for the CPU or for data; sm-time --explain tells more.",
            ));
        }
        let width = self
            .account
            .active()
            .zip(busy)
            .map(|(active, busy)| active / busy);
        let is_measured = self.account.sm_coverage() >= Some(1.0 - MOST_MISSING) && !is_stalled;
        if let Some(width) = width
            .or(self.account.active())
            .filter(|&width| width < LEAST_WIDTH && is_measured && !self.story.has_video)
        {
            let what = match busy {
                Some(_) => format!(
                    "filled only {} of its {used} while its kernels ran",
                    percent(width)
                ),
                None => format!("used only {} of its {used}", percent(width)),
            };
            found.push(Finding(what, "Try larger batches, or a smaller or shared GPU; sm-try measures how many copies fit a card."));
        }
        found
    }

    /// What is said where there is no finding.
    pub fn verdict(&self) -> String {
        let all = gpus(self.stays.len());
        match self.account.sm_coverage() > Some(0.0) {
            _ if self.is_shared() => format!("had its {all} at work"),
            true if !self.story.has_video => format!("made good use of its {all}"),
            _ => format!("kept its {all} at work"),
        }
    }

    pub fn figures(&self, row: &Row) -> Vec<String> {
        let (account, mut lines) = (&self.account, Vec::new());
        let place = match self.working {
            0 => None,
            count if count < self.stays.len() => {
                Some(format!("On the {} that worked, kernels", gpus(count)))
            }
            _ => Some("Kernels".into()),
        };
        let busy = account.of(Key::Busy).mean().zip(place);
        lines.extend(busy.map(|(busy, kernels)| {
            format!(
                "{kernels} ran for {} of the time, which nvidia-smi calls utilization.",
                percent(busy)
            )
        }));
        let sms = account
            .effective
            .series
            .mean()
            .zip(account.sms())
            .zip(account.effective.percentile(95));
        lines.extend((self.working > 0).then(|| match sms {
            Some(((mean, sms), p95)) => format!(
                "On average, {mean:.1} of a GPU's {sms:.0} streaming multiprocessors were busy, and at most {:.0} for 95% of the time.",
                p95.ceil()
            ),
            None => "The readings do not tell how much of the GPU those kernels filled.".into(),
        }));
        let fullest = self
            .stays
            .iter()
            .filter_map(|stay| Some((stay.account.memory_peak()?, stay)));
        if let Some((peak, stay)) = fullest
            .max_by_key(|&(peak, _)| peak)
            .filter(|&(peak, _)| peak >= 10 << 20)
        {
            let size = |bytes| Bytes(bytes).to_string();
            let total = stay.account.of(Key::MemoryTotal).max();
            let total = total.map(|total| format!(" of the GPU's {}", size(total as u64)));
            lines.push(format!(
                "Memory peaked at {}{}.",
                size(peak),
                total.unwrap_or_default()
            ));
        }
        let shared = self
            .stays
            .iter()
            .map(|stay| stay.shared)
            .max()
            .filter(|&millis| millis > 0);
        lines.extend(shared.map(|millis| {
            format!(
                "Others held the same GPU for {}, and these figures include their use of it.",
                duration(millis)
            )
        }));
        lines.extend(
            row.account
                .time
                .cost()
                .map(|cost| format!("The time for which it was held cost {cost:.2}.")),
        );
        lines
    }
}
