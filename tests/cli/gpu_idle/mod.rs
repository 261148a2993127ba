//! Who gpu-idle lists. A wrong listing costs someone their job, so most cases are of holders that must be spared.

mod live;
mod property;

use crate::support::{Machine, Outcome};

/// Noon, as seconds since 1970, at which the logs are judged.
const NOW: u64 = 1_780_315_200;

/// A reading for each of the minutes that ended from `first` to `last` minutes before noon.
fn minutes(first: u64, last: u64, pairs: &str) -> String {
    let line = |ago| format!("time={} window=60 {pairs}\n", NOW - 60 * ago);
    (last..=first).rev().map(line).collect()
}

fn idle(log: &str, options: &str) -> Outcome {
    Machine::without_driver()
        .file("log", log)
        .run(&format!("gpu-idle --at {NOW} {options} log"))
}

#[test]
fn a_hung_job_is_listed_and_one_with_a_spare_card_is_not() {
    let log = [
        minutes(
            89,
            0,
            "host=a gpu=0 busy=1 stalled=1 pcie_rx=8e8 job=1 user=ann",
        ),
        minutes(89, 0, "host=b gpu=0 busy=0 stalled=0 job=1 user=ann"),
        minutes(89, 0, "host=a gpu=1 busy=0.9 job=2 user=bob"),
        minutes(89, 0, "host=a gpu=2 busy=0 job=2 user=bob"),
        minutes(
            119,
            0,
            "host=a gpu=3 busy=0 processes=0 allocated=1 job=3 user=cy",
        ),
        minutes(69, 0, "host=b gpu=1 busy=0 processes=1 job=\"\" user=di"),
        minutes(69, 0, "host=b gpu=2 busy=1 processes=1 job=\"\" user=di"),
        minutes(69, 0, "host=b gpu=3 busy=0 processes=0 job=\"\" user=\"\""),
    ];
    idle(&log.concat(), "").gives(
        "host=a job=3 user=cy gpus=1 state=unopened since=2026-06-01T10:00:00.000Z idle=7200.000\n\
         host=a,b job=1 user=ann gpus=2 state=stalled since=2026-06-01T10:30:00.000Z idle=5400.000\n\
         host=b job=NA user=di gpus=1 state=idle since=2026-06-01T10:50:00.000Z idle=4200.000",
    );
}

#[test]
fn the_thinnest_work_starts_the_clock_again() {
    let with = |pairs: &str| {
        let quiet = |first, last| minutes(first, last, "gpu=0 busy=0 job=1");
        idle(
            &[
                quiet(120, 31),
                minutes(30, 30, &format!("gpu=0 job=1 {pairs}")),
                quiet(29, 0),
            ]
            .concat(),
            "--for 1m -o idle",
        )
    };
    for work in [
        "busy=0.0001",
        "busy=1 stalled=0.9999",
        "busy=1 stalled=NA",
        "busy=0 video=0.01",
        "busy=0 pcie_tx=11e6",
        "busy=NA sms=9 active=0.1",
        "busy=0 smi_utilization=0.02 active=0",
    ] {
        with(work).gives("1800.000");
    }
    for none in [
        "busy=0.00009",
        "busy=1 stalled=1 pcie_tx=1e9",
        "busy=0 pcie_rx=2e6 video=0",
    ] {
        with(none).gives("7260.000");
    }
    with("busy=NA").gives("7200.000");
}

#[test]
fn what_was_not_seen_lists_nobody() {
    let quiet = |first, last, place: &str| minutes(first, last, &format!("{place} busy=0 job=1"));
    let (own, other) = ("host=a gpu=0", "host=b gpu=0");
    let cases = [
        // A gap of six minutes, and a logger that has died.
        quiet(200, 37, own) + &quiet(30, 0, own),
        quiet(200, 0, own) + &quiet(200, 6, other),
        quiet(200, 0, own) + &quiet(200, 10, other) + &minutes(9, 0, "host=b gpu=0 busy=NA job=NA"),
        // A node whose log is missing.
        quiet(200, 0, "host=a gpu=0 nodes=2"),
        // Work whose owner is not known, and work that only a second logger has seen.
        quiet(200, 31, own) + &minutes(30, 30, "host=a gpu=0 busy=1 job=NA") + &quiet(29, 0, own),
        quiet(200, 0, "host=a gpu=0 uuid=GPU-1")
            + &format!(
                "time={} window=1 {own} uuid=GPU-1 busy=0.003 job=1\n",
                NOW - 90
            ),
        // The job has ended, or has let a GPU go during a gap.
        quiet(200, 2, own) + &minutes(1, 0, "host=a gpu=0 busy=0 job=\"\""),
        quiet(200, 0, own)
            + &quiet(200, 100, other)
            + &minutes(20, 0, "host=b gpu=0 busy=0 job=\"\""),
        // Readings with no window, a quarter of an hour apart.
        (0..20)
            .map(|ago| format!("time={} gpu=0 busy=0 job=1\n", NOW - 900 * ago))
            .collect(),
    ];
    for log in cases {
        idle(&log, "").gives("");
    }
    idle(&(quiet(200, 36, own) + &quiet(30, 5, own)), "-o idle").gives("11460.000");
    idle(
        &(quiet(200, 0, "host=a gpu=0 nodes=2") + &quiet(200, 0, "host=b gpu=0 nodes=2")),
        "-o host,nodes",
    )
    .gives("a,b\t2");
}

#[test]
fn input_that_cannot_tell_is_an_error() {
    idle(&minutes(200, 6, "gpu=0 busy=0 job=1"), "").fails(1, "five minutes before --at");
    idle(&minutes(200, 0, "gpu=0 busy=0"), "").fails(1, "name no job, pod or user");
    idle(&minutes(200, 0, "gpu=0 active=0 job=1"), "").fails(1, "no utilization");
    let log = minutes(200, 0, "gpu=0 busy=0 job=1");
    idle(&log, "--except partiton=debug").fails(2, "no key 'partiton'");
    idle(&log, "--except account=chem").fails(2, "no key 'account'");
    idle(&log, "-i 0").fails(2, "unknown option");
    Machine::without_driver()
        .feed(log, "gpu-idle")
        .fails(1, "check the logger");
}

#[test]
fn a_clock_that_is_ahead_hides_no_work() {
    let script = r#"awk -v now=$(date +%s) 'BEGIN { for (m = -90; m <= 60; m++) printf "time=%d window=60 gpu=0 job=1 busy=%d\n", now + 60 * m, (m > 30) }' | gpu-idle"#;
    Machine::without_driver()
        .run(script)
        .fails(1, "check the logger");
}

#[test]
fn where_and_except_choose_holders_and_hide_no_gpu() {
    let log = [
        minutes(89, 0, "host=a gpu=0 busy=0 job=1 user=ann partition=gpu"),
        minutes(89, 0, "host=b gpu=0 busy=1 job=1 user=ann partition=gpu"),
        minutes(89, 0, "host=a gpu=1 busy=0 job=2 user=bob partition=debug"),
        minutes(89, 80, "host=a gpu=2 busy=0 job=3 user=cy partition=gpu"),
        minutes(
            79,
            0,
            "host=a gpu=2 busy=0 job=3,4 user=cy,di partition=gpu",
        ),
    ];
    for (options, listed) in [
        ("--where host=a", "2\tbob\n3\tcy\n4\tNA"),
        ("--except partition=debug", "3\tcy\n4\tNA"),
        ("--where job=4 --where job=2", "2\tbob\n4\tNA"),
        ("--where partition=gpu --except user=di", ""),
    ] {
        idle(&log.concat(), &format!("-o job,user {options}")).gives(listed);
    }
}

#[test]
fn a_sleeper_beside_a_worker_is_listed_only_on_request() {
    let shared = |first, last, asleep| {
        minutes(
            first,
            last,
            &format!("gpu=0 busy=1 job=\"\" user=ann,bob asleep_users={asleep}"),
        )
    };
    idle(&shared(89, 0, "bob"), "").gives("");
    idle(&shared(89, 0, "bob"), "--asleep -o user,state,idle").gives("bob\tasleep\t5400.000");
    for awake in ["NA", "\"\"", "ann"] {
        idle(
            &[
                shared(89, 31, "bob"),
                shared(30, 30, awake),
                shared(29, 0, "bob"),
            ]
            .concat(),
            "--asleep",
        )
        .gives("");
    }
}

#[test]
fn once_prints_a_holder_once_for_each_spell_and_replaces_no_other_file() {
    let log = minutes(300, 151, "gpu=0 busy=0 job=1")
        + &minutes(150, 150, "gpu=0 busy=1 job=1")
        + &minutes(149, 0, "gpu=0 busy=0 job=1");
    let machine = Machine::without_driver().file("log", &log);
    let at = |ago: u64| {
        machine.run(&format!(
            "gpu-idle --at {} --once seen -o idle log",
            NOW - 60 * ago
        ))
    };
    for (ago, printed) in [
        (240, "3660.000"),
        (200, ""),
        (140, ""),
        (90, "3600.000"),
        (0, ""),
    ] {
        at(ago).gives(printed);
    }
    machine
        .run(&format!("gpu-idle --at {NOW} --once log log"))
        .fails(2, "does not replace it");
    machine
        .run(&format!("gpu-idle --at {NOW} --once no/seen log"))
        .fails(1, "--once no/seen");
    assert_eq!(machine.read("log"), log);
}

#[test]
fn dcgm_exporters_pods_are_told_apart_by_their_namespaces() {
    let series = |metric: &str, gpu: u32, holder: &str, value: u32| {
        let (namespace, pod) = holder.split_once('/').unwrap();
        let sample = |ago: u64| {
            format!(
                "DCGM_FI_DEV_{metric}{{gpu=\"{gpu}\",Hostname=\"n1\",namespace=\"{namespace}\",pod=\"{pod}\"}} {value} {}000\n",
                NOW - 60 * ago
            )
        };
        (0..90).rev().map(sample).collect::<String>()
    };
    let log = [
        series("GPU_UTIL", 0, "lab/train", 0),
        series("GPU_UTIL", 1, "prod/train", 80),
        series("GPU_UTIL", 2, "prod/stream", 0),
        series("ENC_UTIL", 2, "prod/stream", 0),
        series("DEC_UTIL", 2, "prod/stream", 12),
        // Two pods share GPU 3, and one of them works on GPU 1.
        series("GPU_UTIL", 3, "prod/train", 0),
        series("GPU_UTIL", 3, "web/notebook", 0),
    ];
    idle(&log.concat(), "-o job,namespace,gpu").gives("train\tlab\t0\nnotebook\tNA\t3");
    let report = Machine::without_driver().feed(
        log.concat(),
        "sm-report --by pod --where pod=stream -o held_idle_hours 2>/dev/null",
    );
    report.gives("0.0000");
}

#[test]
fn a_log_of_the_last_release_is_read() {
    let log = "$ROOT/tests/released/0.3.0.log";
    let last = format!("$(sm-report --by all -o last {log} 2>/dev/null)");
    Machine::without_driver()
        .run(&format!("gpu-idle --for 100ms --at {last} {log}"))
        .gives("");
}

#[test]
fn a_gpu_that_is_held_idle_by_nobody_known_gets_a_message() {
    let script = r#"printf "time=$(date +%s) window=4000 busy=0 %s\n" 'gpu=0 processes=1 user=NA' 'gpu=1 processes=0 user=""' | gpu-idle"#;
    let outcome = Machine::without_driver().run(script);
    assert!(
        outcome.status.success() && outcome.stdout.is_empty(),
        "{outcome:#?}"
    );
    assert!(
        outcome
            .stderr
            .contains("1 GPU is held idle by processes that the logger cannot see"),
        "{outcome:#?}"
    );
}
