//! A made-up month of a mixed fleet, against a calculation minute by minute.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::{Machine, field};

/// 2026-03-01T00:00:00 in Berlin, whose clocks go forward on the 29th.
const START: u64 = 1_772_319_600;
const MINUTES: u64 = 31 * 1440 - 60;
const BERLIN: &str = "TZ=CET-1CEST,M3.5.0,M10.5.0/3";
/// Host, GPU, SMs, and the minutes of a window.
const FLEET: [(&str, u32, u32, u64); 5] = [
    ("n1", 0, 132, 35),
    ("n1", 1, 132, 35),
    ("n2", 0, 108, 7),
    ("n2", 1, 40, 7),
    ("n10", 0, 148, 50),
];

#[derive(Clone, Copy)]
struct Minute {
    gpu: usize,
    number: u64,
    user: &'static str,
    sms: f64,
}

fn day(minute: u64) -> u64 {
    (minute + if minute >= 28 * 1440 + 120 { 60 } else { 0 }) / 1440
}

/// The machine with the logs, and every minute that has a reading.
fn fleet() -> (Machine, Vec<Minute>) {
    let (mut random, mut minutes) = (fastrand::Rng::with_seed(9), Vec::new());
    let mut files = BTreeMap::<String, String>::new();
    for (gpu, (host, number, sms, step)) in FLEET.into_iter().enumerate() {
        let (mut start, mut user) = (0, "");
        while start < MINUTES {
            let end = MINUTES.min(start + step);
            if random.u8(..20) == 0 {
                user = ["", "ann", "ben", "ann,ben"][random.usize(..4)];
            }
            let active = if user.is_empty() || random.u8(..4) == 0 {
                0.0
            } else {
                f64::from(random.u32(..1000)) / 1000.0
            };
            let (is_down, is_na) = (
                host == "n2" && (9000..13_000).contains(&start),
                start > 0 && random.u8(..50) == 0,
            );
            if !is_down {
                let value = if is_na {
                    "NA".into()
                } else {
                    format!("{active:.5}")
                };
                let line = |early: u64| {
                    format!(
                        "time={} host={host} gpu={number} window={}.000 sms={sms} active={value} processes={} user=\"{user}\" note={}\n",
                        START + end * 60,
                        (end - start - early) * 60,
                        user.len() / 3,
                        "x".repeat(40)
                    )
                };
                *files
                    .entry(format!("{host}.log.{}", 4 - start / 10_080))
                    .or_default() += &line(0);
                // A second sampler, with shorter windows.
                if random.u8(..10) == 0 && end - start > 1 {
                    *files.entry("extra.log".into()).or_default() += &line(1);
                }
                minutes.extend((start..end).filter(|_| !is_na).map(|number| Minute {
                    gpu,
                    number,
                    user,
                    sms: active * f64::from(sms),
                }));
            }
            start = end;
        }
    }
    let machine = files
        .into_iter()
        .fold(Machine::without_driver(), |machine, (name, text)| {
            machine.file(&name, text)
        });
    machine
        .run("cp n1.log.2 copy.log && cat n2.log.* n1.log.* >whole.log && gzip *.log.[34]")
        .ok();
    (machine, minutes)
}

fn check(line: &str, own: &[Minute], all: &[Minute], span: u64) {
    let hours = |counts: &dyn Fn(&Minute) -> bool| {
        own.iter().filter(|minute| counts(minute)).count() as f64 / 60.0
    };
    let gpus: BTreeSet<usize> = own.iter().map(|minute| minute.gpu).collect();
    let mut sms: Vec<f64> = own.iter().map(|minute| minute.sms).collect();
    sms.sort_by(f64::total_cmp);
    let (sum, offered) = (
        sms.iter().sum::<f64>(),
        own.iter()
            .map(|minute| f64::from(FLEET[minute.gpu].2))
            .sum::<f64>(),
    );
    let count: f64 = field(line, "gpus").parse().unwrap();
    assert!(
        count == gpus.len() as f64 || line.starts_with("from") && count == 5.0,
        "{line}"
    );
    for (key, expected, slack) in [
        ("gpu_hours", hours(&|_| true), 1e-4),
        ("idle_hours", hours(&|minute| minute.sms < 0.5), 1e-4),
        (
            "held_idle_hours",
            hours(&|minute| minute.sms < 0.5 && !minute.user.is_empty()),
            1e-4,
        ),
        ("sm_hours", sum / 60.0, 1e-4),
        (
            "coverage",
            all.iter()
                .filter(|minute| gpus.contains(&minute.gpu))
                .count() as f64
                / count
                / span as f64,
            1e-5,
        ),
        ("active", sum / offered, 1e-5),
        ("mean", sum / sms.len() as f64, 0.0051),
        ("p95", sms[(sms.len() * 95).div_ceil(100) - 1], 0.15),
    ] {
        assert!(
            (field(line, key).parse::<f64>().unwrap() - expected).abs() <= slack,
            "{key} should be {expected} in {line}"
        );
    }
}

#[test]
fn every_grouping_agrees_with_a_count_of_minutes() {
    let (machine, minutes) = fleet();
    let group = |options: &str, key: &dyn Fn(&Minute) -> String| {
        let mut groups = BTreeMap::<String, Vec<Minute>>::new();
        minutes
            .iter()
            .for_each(|minute| groups.entry(key(minute)).or_default().push(*minute));
        let output = machine
            .run(&format!("{BERLIN} sm-report -f logfmt {options} *.log*"))
            .ok();
        assert_eq!(output.lines().count(), groups.len(), "{options}");
        (output, groups.into_values())
    };
    type Key<'a> = &'a dyn Fn(&Minute) -> String;
    for (options, key) in [
        ("--by all", (&|_: &Minute| String::new()) as Key<'_>),
        ("", &|minute| minute.gpu.to_string()),
        ("--by user", &|minute| minute.user.into()),
    ] {
        let (output, groups) = group(options, key);
        output
            .lines()
            .zip(groups)
            .for_each(|(line, own)| check(line, &own, &minutes, MINUTES));
    }
    let (output, days) = group("--by all --every day", &|minute| {
        format!("{:02}", day(minute.number))
    });
    for (index, (line, own)) in output.lines().zip(days).enumerate() {
        check(line, &own, &own, if index == 28 { 1380 } else { 1440 });
    }
    let starts = |period| {
        machine.run(&format!(
            "{BERLIN} sm-report --by all --every {period} -o from n10.* | cut -c6-13 | xargs"
        ))
    };
    starts("week").gives("02-22T23 03-01T23 03-08T23 03-15T23 03-22T23 03-29T22");
    starts("month").gives("02-28T23");
}
