//! Random fleets, judged minute by minute by the rules of gpu-idle(1).

use std::collections::BTreeSet;

use super::NOW;
use crate::support::{Machine, side_by_side};

const MINUTES: usize = 90;
const HOSTS: usize = 4;
const GPUS: usize = 3 * HOSTS;

struct Job {
    gpus: Vec<usize>,
    /// The minutes in which it holds them, and for each GPU those in which it works.
    life: std::ops::Range<usize>,
    work: BTreeSet<(usize, usize)>,
    stalls: bool,
}

struct Fleet {
    jobs: Vec<Job>,
    /// The GPUs and minutes that have no reading.
    missing: BTreeSet<(usize, usize)>,
}

impl Fleet {
    fn new(random: &mut fastrand::Rng) -> Self {
        let mut job = || {
            let gpus = random.choose_multiple(0..GPUS, [1, 1, 1, 2, 3][random.clone().usize(..5)]);
            let start = random.usize(..MINUTES - 10);
            let end = if random.u8(..4) == 0 {
                random.usize(start + 1..MINUTES)
            } else {
                MINUTES
            };
            let work = (0..random.usize(..3))
                .map(|_| (gpus[random.usize(..gpus.len())], random.usize(start..end)))
                .collect();
            Job {
                gpus,
                life: start..end,
                work,
                stalls: random.u8(..5) == 0,
            }
        };
        let jobs = (0..9).map(|_| job()).collect();
        let mut missing = BTreeSet::new();
        for _ in 0..random.usize(..5) {
            let (first, start, length) = (
                random.usize(..GPUS),
                random.usize(..MINUTES),
                [1, 3, 5, 6, 8, 90][random.usize(..6)],
            );
            let gpus = if random.bool() {
                first..first + 1
            } else {
                first / 3 * 3..first / 3 * 3 + 3
            };
            missing.extend(gpus.flat_map(|gpu| {
                (start..MINUTES.min(start + length)).map(move |minute| (gpu, minute))
            }));
        }
        Self { jobs, missing }
    }

    fn on(&self, gpu: usize, minute: usize) -> impl Iterator<Item = (usize, &Job)> + Clone {
        self.jobs
            .iter()
            .enumerate()
            .filter(move |(_, job)| job.gpus.contains(&gpu) && job.life.contains(&minute))
    }

    fn line(&self, gpu: usize, minute: usize) -> String {
        let (jobs, works) = (self.on(gpu, minute), |job: &Job| {
            job.work.contains(&(gpu, minute))
        });
        let list =
            |names: BTreeSet<usize>| Vec::from_iter(names.iter().map(usize::to_string)).join(",");
        let (busy, stalled) = match (
            jobs.clone().any(|(_, job)| works(job)),
            jobs.clone().any(|(_, job)| job.stalls),
        ) {
            (true, true) => (1.0, 0.99),
            (true, false) => (0.0002, 0.0),
            (false, stalls) => (f64::from(stalls), f64::from(stalls)),
        };
        format!(
            "time={} host=n{} gpu={} window=60 busy={busy} stalled={stalled} job=\"{}\" nodes=\"{}\" asleep_jobs=\"{}\"\n",
            NOW - 60 * (MINUTES - 1 - minute) as u64,
            gpu / 3,
            gpu % 3,
            list(jobs.clone().map(|(id, _)| id).collect()),
            list(jobs.clone().map(|(_, job)| job.hosts()).collect()),
            list(
                jobs.filter(|(_, job)| !works(job) && !job.stalls)
                    .map(|(id, _)| id)
                    .collect()
            ),
        )
    }

    /// The minutes without work that the log shows of a job, or `None` if it is not to be judged.
    fn idle_minutes(&self, job: &Job, takes_sleep: bool) -> Option<usize> {
        let is_read = |gpu: usize, minute: usize| !self.missing.contains(&(gpu, minute));
        let seen = Vec::from_iter(
            job.gpus
                .iter()
                .copied()
                .filter(|&gpu| job.life.clone().any(|minute| is_read(gpu, minute))),
        );
        let readings = || {
            seen.iter()
                .flat_map(|&gpu| job.life.clone().map(move |minute| (gpu, minute)))
                .filter(|&(gpu, minute)| is_read(gpu, minute))
        };
        let (mut since, mut held) = (0, Vec::new());
        for &gpu in &seen {
            if let Some(released) = (job.life.end..MINUTES).find(|&minute| is_read(gpu, minute)) {
                since = since.max(released);
                continue;
            }
            let minutes = Vec::from_iter(job.life.clone().filter(|&minute| is_read(gpu, minute)));
            minutes.last().filter(|&&last| MINUTES - 1 - last <= 5)?;
            since = since.max(
                minutes
                    .windows(2)
                    .rfind(|pair| pair[1] - pair[0] > 6)
                    .map_or(minutes[0], |pair| pair[1]),
            );
            held.push(gpu);
        }
        for (gpu, minute) in readings() {
            let is_cleared = takes_sleep && !job.stalls && !job.work.contains(&(gpu, minute));
            if !is_cleared
                && self
                    .on(gpu, minute)
                    .any(|(_, other)| other.work.contains(&(gpu, minute)))
            {
                since = since.max(minute + 1);
            }
        }
        // The counts of a shared reading are not paired with its jobs.
        let nodes = match readings().any(|(gpu, minute)| self.on(gpu, minute).count() == 1) {
            true => job.hosts(),
            false => readings()
                .flat_map(|(gpu, minute)| self.on(gpu, minute))
                .map(|(_, other)| other.hosts())
                .max()?,
        };
        let is_whole = |&minute: &usize| held.iter().all(|&gpu| is_read(gpu, minute));
        (BTreeSet::from_iter(held.iter().map(|gpu| gpu / 3)).len() >= nodes)
            .then(|| (since..job.life.end).filter(is_whole).count())
    }
}

impl Job {
    fn hosts(&self) -> usize {
        BTreeSet::from_iter(self.gpus.iter().map(|gpu| gpu / 3)).len()
    }
}

#[test]
fn the_holders_that_the_rules_list_are_listed_and_none_that_was_seen_to_work() {
    side_by_side(0..4, |part| {
        let mut listed_in_all = 0;
        for seed in 40 * part..40 * (part + 1) {
            let mut random = fastrand::Rng::with_seed(seed);
            let (fleet, least, takes_sleep) =
                (Fleet::new(&mut random), random.usize(5..40), random.bool());
            // Each host's log is rotated once, its parts overlap, and the files come in any order.
            let (mut machine, mut files) = (Machine::without_driver(), Vec::new());
            for host in 0..HOSTS {
                let cut = random.usize(..MINUTES);
                for minutes in [0..MINUTES.min(cut + random.usize(..3)), cut..MINUTES] {
                    let readings = minutes
                        .flat_map(|minute| (3 * host..3 * host + 3).map(move |gpu| (gpu, minute)));
                    let lines = readings
                        .filter(|reading| !fleet.missing.contains(reading))
                        .map(|(gpu, minute)| fleet.line(gpu, minute));
                    files.push(format!("log{}", files.len()));
                    machine = machine.file(&files[files.len() - 1], lines.collect::<String>());
                }
            }
            random.shuffle(&mut files);
            let option = if takes_sleep { "--asleep" } else { "" };
            let output = machine
                .run(&format!(
                    "gpu-idle --at {NOW} --for {least}m {option} -o job,idle {}",
                    files.join(" ")
                ))
                .ok();
            let expected = fleet.jobs.iter().enumerate().filter_map(|(id, job)| {
                let minutes = fleet
                    .idle_minutes(job, takes_sleep)
                    .filter(|&minutes| minutes >= least)?;
                Some(format!("{id}\t{}.000", 60 * minutes))
            });
            assert_eq!(
                BTreeSet::from_iter(output.lines().map(String::from)),
                expected.collect(),
                "seed {seed}"
            );
            for line in output.lines() {
                let job = &fleet.jobs[line.split('\t').next().unwrap().parse::<usize>().unwrap()];
                assert!(
                    job.work
                        .iter()
                        .all(|work| work.1 < MINUTES - least || fleet.missing.contains(work)),
                    "seed {seed}"
                );
                listed_in_all += 1;
            }
        }
        assert!((40..300).contains(&listed_in_all), "{listed_in_all}");
    });
}
