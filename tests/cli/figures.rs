//! Logs that invite a false figure. Each gets the right one, `NA` with a note, or a refusal.

use std::fmt::Write;

use crate::support::{Machine, Outcome, field, side_by_side};

/// 2026-06-01T00:00:00Z.
const START: u64 = 1_780_272_000;

fn run(log: impl AsRef<[u8]>, command: &str) -> Outcome {
    Machine::without_driver()
        .file("log", log)
        .run(&format!("export TZ=UTC; {command}"))
}

/// Readings of a card of 100 SMs, each so many seconds after the start.
fn log<K: AsRef<str>>(readings: impl IntoIterator<Item = (u64, K)>) -> String {
    let line =
        |(second, keys): (u64, K)| format!("time={} sms=100 {}\n", START + second, keys.as_ref());
    readings.into_iter().map(line).collect()
}

#[test]
fn a_window_is_split_at_the_edge_of_a_period() {
    let log = log([
        (5400, "window=3600 active=0.2"),
        (7200, "window=1800 active=0.8"),
    ]);
    for tool in ["sm-effective", "sm-report"] {
        run(
            &log,
            &format!("{tool} --every 1h -o from,mean,sm_hours log log"),
        )
        .gives(
            "2026-06-01T00:00:00.000Z\t20.00\t10.0000\n2026-06-01T01:00:00.000Z\t50.00\t50.0000",
        );
    }
}

#[test]
fn readings_with_neither_a_time_nor_a_window_weigh_the_same() {
    run(
        "0.1\n0.1\n0.7\n",
        "sm-effective --sms 100 --summary -o samples,mean,sm_hours log",
    )
    .gives("3\t30.00\tNA");
}

#[test]
fn two_loggers_of_one_card_do_not_disagree() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut load = 0.0;
        let seconds = Vec::from_iter((0..1800).map(|_| {
            load = if random.u8(..7) == 0 {
                random.f64()
            } else {
                load
            };
            load
        }));
        let logger = |first: usize, window: usize| {
            let windows = seconds[first..].chunks_exact(window).zip(1..);
            log(windows.map(|(loads, count): (_, usize)| {
                let active = loads.iter().sum::<f64>() / window as f64;
                (
                    (first + count * window) as u64,
                    format!("host=a gpu=0 window={window} active={active:.5}"),
                )
            }))
        };
        let (one, other) = (
            logger(0, 10),
            logger(random.usize(1..10), [1, 10, 60][seed as usize % 3]),
        );
        let alone = run(&one, "sm-report -o gpu_hours,mean log").ok();
        run(one.clone() + &other, "sm-report -o gpu_hours,mean log").gives(&alone);
        let outcome = run(
            one + &logger(0, 1).replace("window=1 ", ""),
            "sm-report -o gpu_hours,mean log",
        );
        outcome.gives(&alone);
        // One of them has its times cut to whole seconds.
        let late = logger(1, 1)
            .lines()
            .map(|line| {
                let (time, rest) = line.split_once(' ').unwrap();
                format!(
                    "time={} {rest}\n",
                    field(time, "time").parse::<u64>().unwrap() - 1
                )
            })
            .collect::<String>();
        let both = (logger(0, 1) + &late).replace("gpu=0", "uuid=GPU-1");
        run(both, "sm-report -o gpu_hours,mean log").gives(&alone);
    }
}

#[test]
fn machines_with_one_name_are_refused_unless_uuids_tell_them_apart() {
    let machine = |name: &str, active: f64| {
        log((1..=5000).map(|minute| {
            (
                minute * 60,
                format!("host=ubuntu gpu=0 {name} window=60 active={active}"),
            )
        }))
    };
    let command = "sm-report --by all -o gpus,mean log";
    run(machine("", 0.1) + &machine("", 0.9), command).fails(1, "of GPU 0 of host ubuntu disagree");
    run(
        machine("uuid=GPU-1", 0.1) + &machine("uuid=GPU-2", 0.9),
        command,
    )
    .gives("2\t50.00");
    // Readings that are not asked for do not spoil those that are.
    let others = machine("", 0.1) + &machine("", 0.9) + &machine("", 0.5).replace("ubuntu", "b");
    run(others, "sm-report --where host=b -o mean log").gives("50.00");
}

#[test]
fn readings_with_no_window_are_sorted_or_else_refused() {
    let halves = |count: u32, second: f64| {
        let half = |first, active| {
            format!(
                "seq -f 'time=%.0f sms=100 active={active}' {first} 2 {}",
                START + u64::from(count) - 1
            )
        };
        run(
            "",
            &format!(
                "{{ {}; {}; }} | sm-report -o mean",
                half(START, 0.5),
                half(START + 1, second)
            ),
        )
    };
    halves(20_000, 0.52).gives("51.00");
    halves(20_000, 1.0).fails(1, "disagree about the same time");
    halves(560_000, 0.52).fails(1, "sort the input by time");
}

#[test]
fn parts_of_a_long_log_in_any_order_have_no_outage_between_them() {
    let part = |index: u64| {
        format!(
            "seq -f 'time=%.0f sms=1 active=1' {} {};",
            START + index * 200_000,
            START + index * 200_000 + 199_999
        )
    };
    run(
        "",
        &format!(
            "{{ {} {} {} }} | sm-report -o coverage",
            part(2),
            part(1),
            part(0)
        ),
    )
    .gives("1.00000");
}

#[test]
fn a_logger_that_is_faster_than_its_clock_is_read_with_a_note() {
    let mut random = fastrand::Rng::with_seed(1);
    let loads = Vec::from_iter((0..400).map(|_| random.u8(..5)));
    let log = log((0..)
        .zip(&loads)
        .map(|(step, load)| (step / 4, format!("gpu=0 active=0.{load}"))));
    let mean = loads.iter().map(|&load| f64::from(load)).sum::<f64>() / 40.0;
    let output = run(log, "sm-effective --summary -o seconds,mean log").says(0, "share that time");
    let (seconds, found) = output.trim().split_once('\t').unwrap();
    assert!(
        seconds == "100.000" && (found.parse::<f64>().unwrap() - mean).abs() < 0.006,
        "{output}"
    );
}

#[test]
fn the_peak_of_memory_is_that_of_any_logger() {
    let logger = |window: u64| {
        let memory = |second| if second == 30 { 7000 } else { 1000 };
        let seconds = (1..=7200 / window).map(|step| step * window);
        log(seconds.map(|second| {
            (
                second,
                format!("window={window} active=0.5 memory_used={}", memory(second)),
            )
        }))
    };
    for tool in ["sm-report", "sm-effective"] {
        for log in [logger(60) + &logger(10), logger(10) + &logger(60)] {
            run(log, &format!("{tool} --every 1h -o mean,memory_peak log"))
                .gives("50.00\t7000\n50.00\t1000");
        }
    }
}

#[test]
fn utilization_that_hides_sm_activity_gets_a_note() {
    let logger =
        |active| log((1..=9).map(|step| (step, format!("window=1 active={active} busy=0.9"))));
    let command = "sm-effective --summary -o mean log";
    run(logger("0.5") + &logger("NA"), command).gives("50.00");
    assert_eq!(
        run(logger("NA") + &logger("0.5"), command).says(0, "put it last"),
        "NA\n"
    );
}

#[test]
fn a_long_gap_counts_only_as_part_of_a_schedule() {
    let hours = |seconds: &[u64]| {
        run(
            log(seconds.iter().map(|&second| (second, "active=0.5"))),
            "sm-report -o gpu_hours log",
        )
    };
    assert_eq!(
        hours(&[0, 19 * 86_400]).says(0, "taken for an outage"),
        "NA\n"
    );
    assert_eq!(
        hours(&[0, 5 * 86_400, 10 * 86_400, 15 * 86_400]).says(0, "taken for outages"),
        "NA\n"
    );
    hours(&[0, 3600]).gives("2.0000");
    hours(&[0, 21_600, 43_200, 64_800]).gives("24.0000");
}

#[test]
fn the_power_of_a_card_in_mig_mode_counts_once_for_each_moment() {
    let device = |gpu: &str, window: u64| {
        let keys = format!("host=a gpu={gpu} window={window} active=0.5 card_power=200");
        log((1..=120 / window).map(|step| (step * window, &keys)))
    };
    let log = device("0:0", 60) + &device("0:1", 40) + &device("0:2", 1);
    let outcome = run(log, "sm-report --by host -o energy log").ignoring("MIG");
    outcome.gives("24000");
}

#[test]
fn a_mig_device_has_the_price_of_its_card_and_not_of_its_profile() {
    let log = format!(
        "time={START} gpu=0:0 window=3600 sms=54 active=0 processes=1 name=\"NVIDIA A100-SXM4-80GB MIG 4g.40gb\"\n"
    );
    let cost = |prices: &str| run(&log, &format!("sm-report {prices} -o cost log"));
    let unpriced = cost("--price 'A100 40GB=2'");
    assert!(
        unpriced.stdout == "NA\n" && unpriced.stderr.contains("no --price fits"),
        "{unpriced:#?}"
    );
    assert_eq!(
        cost("--price 'A100 40GB=2' --price 'A100 80GB=4'").says(0, "40GB=2 fits no card"),
        "2.0000\n"
    );
}

#[test]
fn power_that_is_sampled_less_often_gives_the_whole_energy_or_none() {
    let mut metrics = String::new();
    for (metric, value, step) in [("PROF_SM_ACTIVE", 0.5, 1), ("DEV_POWER_USAGE", 100.0, 10)] {
        for minute in (0..60).step_by(step) {
            let time = (START + minute * 60) * 1000;
            writeln!(
                metrics,
                "DCGM_FI_{metric}{{Hostname=\"a\",gpu=\"0\"}} {value} {time}"
            )
            .unwrap();
        }
    }
    run(metrics, "sm-report --sms 100 -o energy log").gives("360000");
    let power = |minute| if minute % 5 == 0 { "100" } else { "NA" };
    let log = log((1..=60).map(|minute| {
        (
            minute * 60,
            format!("window=60 active=0.5 power={}", power(minute)),
        )
    }));
    assert_eq!(run(log, "sm-report -o energy log").says(0, "power"), "NA\n");
}

#[test]
fn local_times_that_begin_in_the_repeated_hour_are_refused_unless_they_tell_which() {
    let report = |times: &[&str]| {
        let line = |time| format!("time=\"2026-10-25 {time}:00\" window=1800 sms=1 active=1\n");
        run(
            times.iter().map(line).collect::<String>(),
            "TZ=Europe/Berlin sm-report -o coverage,first log",
        )
    };
    report(&["02:00", "02:30", "03:00"]).fails(1, "the hour that comes twice");
    report(&["02:00", "02:30", "02:00", "02:30", "03:00"])
        .gives("1.00000\t2026-10-24T23:30:00.000Z");
}

#[test]
fn every_key_of_a_holder_groups_and_selects_alike() {
    side_by_side(
        [
            "user",
            "account",
            "partition",
            "array",
            "task",
            "pod",
            "namespace",
        ],
        |key| {
            let log =
                log((1..=3)
                    .map(|hour| (hour * 3600, format!("window=3600 active=0.5 {key}=v{hour}"))));
            run(
                log,
                &format!("sm-report --by {key} --every 1h -o {key},gpu_hours log"),
            )
            .gives("v1\t1.0000\nv2\t1.0000\nv3\t1.0000");
            let mut metrics = String::new();
            for (minute, value) in (1..=60).flat_map(|minute| [(minute, "a"), (minute, "b")]) {
                let time = (START + minute * 60) * 1000;
                writeln!(metrics, "DCGM_FI_PROF_SM_ACTIVE{{Hostname=\"n\",gpu=\"0\",{key}=\"{value}\"}} 0.5 {time}").unwrap();
            }
            let command = format!(
                "sm-report --sms 100 --by {key} --where {key}=b -o {key},gpu_hours,mean log"
            );
            run(metrics, &command).gives("a,b\t1.0000\t50.00");
        },
    );
}

#[test]
fn memory_does_not_grow_with_jobs_that_are_not_asked_for() {
    let jobs = format!(
        "awk 'BEGIN {{ for (i = 1; i <= 40000; i++) printf \"time=%d window=60 sms=10 active=0.5 user=u%01500d job=%d\\n\", {START} + 60 * i, i, i }}'"
    );
    let commands = [
        ("sm-report --by user --where job=7 -o gpu_hours", "0.0167"),
        (
            "sm-effective -f prometheus | grep -c '^gputools_holder_info'",
            "1",
        ),
    ];
    side_by_side(commands, |(command, output)| {
        run("", &format!("{jobs} | (ulimit -v 50000; {command})")).gives(output);
    });
}

#[test]
fn json_with_no_end_is_refused_at_once() {
    let start = r#"{"status":"success","data":{"resultType":"matrix","result":[{"metric":{"#;
    let endless = [
        (r#""__name__":""#, "a"),
        (r#"""#, "a"),
        (r#""a":1"#, "1"),
        ("", r#""a":"b","#),
        (r#""a":"#, "["),
    ];
    side_by_side(endless, |(opening, repeated)| {
        let input = format!("printf %s '{start}{opening}'; yes '{repeated}' | tr -d '\\n'");
        run(
            "",
            &format!("{{ {input}; }} 2>/dev/null | (ulimit -v 400000; sm-report)"),
        )
        .fails(1, "the rest is not read");
    });
}
