//! `--explain`, as the owner of each kind of job reads it.

use super::{START, report};

const CARD: &str = "host=node1 sms=132 memory_total=85899345920";
const WORK: &str = "active=0.8 busy=0.98 stalled=0 processes=1 memory_used=21474836480";
const IDLE: &str = "active=0 busy=0 stalled=0 processes=1 memory_used=1073741824";
const UNOPENED: &str = "active=0 busy=0 stalled=0 processes=0 memory_used=0";
const HUNG: &str = "active=0.01 busy=1 stalled=1 processes=1 memory_used=1073741824";

/// Ten minutes of job 7 on each GPU, between two free ones. An empty minute has no reading.
fn log(gpus: &[&dyn Fn(u64) -> &'static str]) -> String {
    let mut text = String::new();
    for (gpu, figures) in gpus.iter().enumerate() {
        for minute in 0..12 {
            let keys = match minute {
                0 | 11 => format!("{UNOPENED} allocated=0 job=\"\""),
                _ if figures(minute).is_empty() => continue,
                _ => format!("allocated=1 job=7 {}", figures(minute)),
            };
            text += &format!(
                "time={} window=60 gpu={gpu} {CARD} {keys}\n",
                START + 60 * minute
            );
        }
    }
    text
}

fn explained(log: &str, options: &str) -> Vec<String> {
    let outcome = report(log, &format!("--explain {options}"));
    assert!(outcome.status.success(), "{outcome:#?}");
    outcome.stdout.lines().map(String::from).collect()
}

fn opening(gpus: &[&dyn Fn(u64) -> &'static str]) -> String {
    explained(&log(gpus), "--where job=7").swap_remove(1)
}

#[test]
fn a_good_job_is_told_with_its_time_and_its_memory() {
    assert_eq!(
        explained(&log(&[&|_| WORK]), "--price 3"),
        [
            "Job 7 on node1, for 10m from 2026-06-01 00:00:00 to 00:10:00 UTC:",
            "This job made good use of its GPU.",
            "Kernels ran for 98.0% of the time, which nvidia-smi calls utilization.",
            "On average, 105.6 of a GPU's 132 streaming multiprocessors were busy, and at most 106 for 95% of the time.",
            "Memory peaked at 20 GiB of the GPU's 80 GiB.",
            "The time for which it was held cost 0.50.",
        ]
    );
}

#[test]
fn it_starts_with_what_the_owner_can_act_on() {
    let at_end = |last: &'static str| move |minute| if minute <= 4 { WORK } else { last };
    let stall = "a kernel ran, but computed and moved nothing.";
    let first_only = |first: &'static str, rest: &'static str| {
        move |minute| if minute == 1 { first } else { rest }
    };
    for (said, expected) in [
        (
            opening(&[&first_only("active=0.001 busy=0.002 processes=0", UNOPENED)]),
            "never used its GPU: no process opened it.",
        ),
        (
            opening(&[&|_| WORK, &first_only("active=0.1 busy=0.2", IDLE)]),
            "did nearly all of its work on 1 of its 2 GPUs.",
        ),
        (
            opening(&[
                &|minute| if minute % 2 == 0 { WORK } else { IDLE },
                &|minute| if minute % 2 == 1 { WORK } else { IDLE },
            ]),
            "left its 2 GPUs waiting for 51.0% of the time.",
        ),
        (
            opening(&[&|minute| match minute {
                ..5 => WORK,
                5 => "active=0.01 busy=0.6 stalled=0.6",
                _ => IDLE,
            }]),
            "stalled, and did no work on its GPU for the last 6m.",
        ),
        (
            opening(&[&|_| UNOPENED]),
            "never used its GPU: no process opened it.",
        ),
        (
            opening(&[&|_| IDLE]),
            "never used its GPU: no work was seen on it.",
        ),
        (
            opening(&[&|_| "active=0.05 busy=1"]),
            "filled only 5.0% of its GPU while its kernels ran.",
        ),
        (
            opening(&[&|_| "active=0.16 busy=0.2"]),
            "left its GPU waiting for 80.0% of the time.",
        ),
        (
            opening(&[&|_| "active=0.0001 busy=0.003"]),
            "left its GPU waiting for 99.7% of the time.",
        ),
        (
            opening(&[&at_end(IDLE)]),
            "left its GPU idle for the last 6m.",
        ),
        (
            opening(&[&|minute| if minute > 3 { WORK } else { IDLE }]),
            "did no work on its GPU for the first 3m.",
        ),
        (
            opening(&[&at_end(HUNG)]),
            &format!("seems to have hung for its last 6m: {stall}"),
        ),
        (
            opening(&[&|_| HUNG]),
            &format!("did no work on its GPU: for 100.0% of the time, {stall}"),
        ),
        (
            opening(&[&|_| WORK, &|_| UNOPENED, &|_| IDLE, &|_| UNOPENED]),
            "used only 1 of its 4 GPUs.",
        ),
        (
            opening(&[&|_| "active=NA busy=0.9"]),
            "kept its GPU at work.",
        ),
        (
            opening(&[&|_| "active=0 busy=0 video=0.6"]),
            "kept its GPU at work.",
        ),
    ] {
        assert_eq!(said, format!("This job {expected}"));
    }
}

#[test]
fn it_claims_nothing_of_time_that_it_has_not_seen() {
    let late = log(&[&|minute| if minute > 8 { UNOPENED } else { "" }]);
    let rest = "of its time, so this summary is only of the rest.";
    let unused = "In the recorded time, this job did not use its GPU: no process opened it.";
    assert_eq!(
        explained(&late, &format!("--since {START} --until {}", START + 600))[1..],
        [&format!("Readings are missing for 80.0% {rest}"), unused]
    );
    assert_eq!(
        explained(&late, "")[1..],
        [
            &format!("Readings are missing for up to 80.0% {rest}"),
            unused
        ]
    );
    // One minute is enough to have done the work in, and so is a GPU that tells nothing.
    for gpus in [
        log(&[&|minute| if minute == 5 { "" } else { IDLE }]),
        log(&[&|_| IDLE, &|_| "active=NA busy=NA"]),
    ] {
        let said = explained(&gpus, "").concat();
        assert!(
            said.contains("Readings are missing") && !said.contains("never"),
            "{said}"
        );
    }
    let whole = log(&[&|_| IDLE]);
    let unfinished: String = whole.split_inclusive('\n').take(5).collect();
    assert!(
        explained(&unfinished, "")[1].starts_with("As far as these readings go, this job never")
    );
    assert_eq!(
        explained(&whole, &format!("--since {}", START + 300))[1..3],
        [
            "It also ran before or after that time, which this summary leaves out.",
            "In that time, this job did not use its GPU: no work was seen on it."
        ]
    );
    let of_two = whole.replace("job=7", "job=7 nodes=2");
    assert!(explained(&of_two, "")[1].starts_with("On 1 of its 2 nodes, this job never"));
}

#[test]
fn a_job_that_shared_its_gpu_is_not_praised_and_hears_no_other_name() {
    let said = explained(
        &log(&[&|_| WORK]).replace("job=7", "job=7,4711"),
        "--where job=7 --price 3",
    )
    .join("\n");
    assert!(
        said.contains("Others held the same GPU for 10m") && said.ends_with("cost 0.25."),
        "{said}"
    );
    assert!(
        !said.contains("4711") && !said.contains("good use"),
        "{said}"
    );
}

#[test]
fn what_it_cannot_tell_is_refused() {
    for options in [
        "--every 1h",
        "--split",
        "--by host",
        "-i 0",
        "-f csv",
        "-o gpus",
    ] {
        let outcome = report(log(&[&|_| WORK]), &format!("--explain {options}"));
        assert!(
            outcome.status.code() == Some(2) && outcome.stderr.contains("--explain"),
            "{outcome:#?}"
        );
    }
    let outcome = report(log(&[&|_| WORK]).replace("job=7", "job=\"\""), "--explain");
    assert!(
        outcome.status.code() == Some(1) && outcome.stderr.contains("name no job"),
        "{outcome:#?}"
    );
}

#[test]
fn a_condition_on_another_key_chooses_whole_jobs() {
    let two = log(&[&|_| IDLE, &|_| WORK]);
    assert_eq!(
        explained(&two, "--where gpu=0")[1],
        "This job used only 1 of its 2 GPUs."
    );
    let two = two
        .replace("job=7 active=0 ", "job=7,8 user=a,b active=0 ")
        .replace("job=7 ", "job=7 user=a ");
    let of_user = explained(&two, "--where user=a --price 3");
    assert_eq!(of_user, explained(&two, "--where job=7 --price 3"));
    assert_eq!(
        of_user.last().unwrap(),
        "The time for which it was held cost 0.75."
    );
}
