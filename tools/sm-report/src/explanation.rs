//! `--explain`: a row in a few sentences, for the owner of a job. What they can act on comes first.

use std::time::Duration;

use gputools_core::text::{printable, shortened};
use gputools_core::units::{Bytes, local_time, percent, show_duration};
use gputools_core::{Key, Keys};
use gputools_stats::fleet::{Fleet, Knowledge, Row, Stay, Story};
use gputools_stats::{Account, Span};

/// A pause at the start or the end is told if it is this long in milliseconds, and a fifth of the time.
const LEAST_PAUSE: u64 = 10_000;
/// With more of the readings missing, no advice is given.
const MOST_MISSING: f64 = 0.05;
/// Under this utilization the GPU mostly waits. Kernels that fill under this fraction of its SMs are small.
const LEAST_BUSY: f64 = 0.5;
const LEAST_WIDTH: f64 = 1.0 / 3.0;
const MOST_HOSTS: usize = 4;

/// What a row did, as a predicate of its subject, and the step to take.
struct Finding(String, &'static str);

struct Teller<'a> {
    story: &'a Story,
    /// `None` if the readings have no time.
    knowledge: Option<Knowledge>,
    /// The stays that have readings, and how many of those show work.
    stays: Vec<&'a Stay>,
    working: usize,
    /// The sums of the GPUs that worked, or of all if none did.
    account: Account,
}

fn duration(millis: u64) -> String {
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
    fn new(fleet: &Fleet<'_>, story: &'a Story) -> Self {
        let stays = Vec::from_iter(story.stays().filter(|stay| stay.account.seconds() > 0.0));
        let working = stays.iter().filter(|stay| stay.work.is_some()).count();
        let mut account = Account::default();
        for stay in stays
            .iter()
            .filter(|stay| working == 0 || stay.work.is_some())
        {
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

    fn missing(&self) -> f64 {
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

    fn findings(&self) -> Vec<Finding> {
        const HUNG: &str = "Look for a rank or a peer that was late or had died.";
        const STALL: &str = "a kernel ran, but computed and moved nothing";
        let (all, time) = (gpus(self.stays.len()), &self.account.time);
        // "Never" would be heard as a claim about the time with no readings too.
        let never_used = if self.missing() > 0.0 {
            "did not use"
        } else {
            "never used"
        };
        let it = if self.stays.len() == 1 { "it" } else { "them" };
        if self.working == 0 {
            let is_unopened =
                time.unopened_hours().is_some() && time.unopened_hours() == time.held_hours();
            return vec![match is_unopened {
                _ if self.story.last_stall > 0 => {
                    Finding(format!("did no work on its {all}: {STALL}"), HUNG)
                }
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
            let what = format!("used only {} of its {all}", self.working);
            found.push(Finding(
                what,
                "Ask for fewer GPUs, or check that the program is set to use them all.",
            ));
        }
        let has_hung = self
            .stays
            .iter()
            .all(|stay| stay.work.is_none_or(|(_, end)| end < self.story.last_stall));
        let is_stalled = self.stalled() >= 0.1;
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
                found.extend(pause.map(|pause| {
                    Finding(format!("left its {all} idle for the last {pause}"), step)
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
    fn verdict(&self) -> String {
        let all = gpus(self.stays.len());
        match self.account.sm_coverage() > Some(0.0) {
            _ if self.is_shared() => format!("had its {all} at work"),
            true if !self.story.has_video => format!("made good use of its {all}"),
            _ => format!("kept its {all} at work"),
        }
    }

    fn figures(&self, row: &Row) -> Vec<String> {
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
                "On average, {mean:.1} of a GPU's {sms:.0} streaming multiprocessors were busy, and {:.0} were enough for 95% of the time.",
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

fn period((start, end): Span) -> Option<String> {
    let day = |millis| local_time(millis, "%F").map(|(text, _)| text);
    let (from, _) = local_time(start, "%F %T")?;
    let (to, _) = local_time(
        end,
        if day(start) == day(end) {
            "%T %Z"
        } else {
            "%F %T %Z"
        },
    )?;
    Some(format!(
        ", for {} from {from} to {to}",
        duration(end - start)
    ))
}

/// The subject of a row's sentences: its narrowest holder.
fn subject(by: &[String]) -> &'static str {
    const SUBJECTS: [(&[Key], &str); 7] = [
        (&[Key::Job, Key::Task], "this job"),
        (&[Key::Pod, Key::Container], "this pod"),
        (&[Key::Array], "this array"),
        (&[Key::User], "this user"),
        (&[Key::Account], "this account"),
        (&[Key::Namespace], "this namespace"),
        (&[Key::Partition], "this partition"),
    ];
    let found = SUBJECTS
        .iter()
        .find(|(keys, _)| by.iter().any(|key| Keys::of(keys).fit(key)));
    found.map_or("this group", |(_, subject)| subject)
}

fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// The lines for one row, whose keys are `by`. `None` for the time in which nobody held the GPUs.
pub fn lines(fleet: &Fleet<'_>, row: &Row, by: &[String]) -> Option<Vec<String>> {
    let story = fleet
        .story(&row.key)
        .filter(|_| row.key.names().any(|name| !matches!(name, "" | "NA")))?;
    let (teller, hosts, subject) = (Teller::new(fleet, story), fleet.hosts(story), subject(by));
    let text = |name: &str| shortened(&printable(name), 60);
    let names = Vec::from_iter(
        by.iter()
            .zip(row.key.names())
            .map(|(key, name)| format!("{key} {}", text(name))),
    );
    let place = match hosts.len() {
        0 => String::new(),
        1..=MOST_HOSTS => format!(
            " on {}",
            Vec::from_iter(hosts.iter().map(|host| text(host))).join(", ")
        ),
        count => format!(" on {count} hosts"),
    };
    let known = teller.knowledge.as_ref();
    let period = known
        .and_then(|known| period(known.span))
        .unwrap_or_default();
    let mut lines = vec![capitalized(&format!(
        "{}{place}{period}:",
        names.join(", ")
    ))];
    if teller.stays.is_empty() {
        lines.push("No reading tells what its GPUs did.".into());
        return Some(lines);
    }
    let missing = teller.missing();
    if missing > 0.0 {
        let most = if known.is_some_and(|known| known.may_miss_less) {
            "up to "
        } else {
            ""
        };
        lines.push(format!(
            "Readings are missing for {most}{} of that time, so this summary is only of the rest.",
            percent(missing)
        ));
    }
    let scope = match known {
        _ if missing > 0.0 => "in the recorded time, ".into(),
        _ if story.nodes > hosts.len().max(1) => {
            format!("on {} of its {} nodes, ", hosts.len().max(1), story.nodes)
        }
        Some(known) if !known.is_open => String::new(),
        _ => "as far as these readings go, ".into(),
    };
    let findings = teller.findings();
    if findings.is_empty() {
        lines.push(capitalized(&format!(
            "{scope}{subject} {}.",
            teller.verdict()
        )));
    }
    for (index, Finding(what, step)) in findings.into_iter().enumerate() {
        lines.push(match index {
            0 => capitalized(&format!("{scope}{subject} {what}.")),
            _ => format!("It also {what}."),
        });
        lines.extend((missing <= MOST_MISSING).then(|| step.into()));
    }
    lines.extend(teller.figures(row));
    Some(lines)
}
