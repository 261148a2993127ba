//! Seeded random input, against calculations of the test's own.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::filter;
use crate::support::{Machine, field};

/// SMs and milliseconds.
type Samples = Vec<(f64, u64)>;

fn nearest_rank(sorted: &Samples, percent: u64) -> f64 {
    let total: u64 = sorted.iter().map(|(_, weight)| weight).sum();
    let up_to = |value: f64| {
        sorted
            .iter()
            .filter(|(other, _)| *other <= value)
            .map(|(_, weight)| weight)
            .sum::<u64>()
    };
    sorted
        .iter()
        .map(|&(value, _)| value)
        .find(|&value| up_to(value) * 100 >= total * percent)
        .unwrap()
}

fn check(line: &str, mut samples: Samples, missing: usize) {
    samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    assert_eq!(field(line, "samples"), samples.len().to_string());
    assert_eq!(field(line, "missing"), missing.to_string());
    let Some(&(max, _)) = samples.last() else {
        return assert_eq!(field(line, "mean"), "NA");
    };
    let sum: f64 = samples
        .iter()
        .map(|&(value, weight)| value * weight as f64)
        .sum();
    let total: u64 = samples.iter().map(|(_, weight)| weight).sum();
    for (key, expected, tolerance) in [
        ("mean", sum / total as f64, 0.0051),
        ("max", max, 0.0051),
        ("sm_hours", sum / 3.6e6, 0.000_051),
        ("p50", nearest_rank(&samples, 50), 0.15),
        ("p95", nearest_rank(&samples, 95), 0.15),
        ("p99", nearest_rank(&samples, 99), 0.15),
    ] {
        let found: f64 = field(line, key).parse().unwrap();
        assert!(
            (found - expected).abs() <= tolerance,
            "{key} should be {expected} in {line}"
        );
    }
}

#[test]
fn summaries_of_shuffled_logs() {
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let hourly = seed % 2 == 1;
        let mut groups: BTreeMap<(u32, u32, u32), (Samples, usize)> = BTreeMap::new();
        let mut log = String::new();
        let mut places = Vec::from_iter(0..3 * 59 * 3 * 2_u32);
        random.shuffle(&mut places);
        for place in places.into_iter().take(random.usize(50..1000)) {
            let (hour, minute) = (place % 3, 1 + place / 3 % 59);
            let (host, gpu) = (8 + place / 177 % 3, place / 531);
            let (sms, window) = (
                [132, 14, 40][host as usize - 8],
                [100, 1000, 59_999][random.usize(..3)],
            );
            let ratio = (random.f64().powi(random.i32(1..6)) * 1e5).round() / 1e5;
            let group = groups
                .entry((if hourly { hour } else { 0 }, host, gpu))
                .or_default();
            let active = if random.u8(..20) == 0 {
                group.1 += 1;
                "NA".into()
            } else {
                group.0.push((ratio * f64::from(sms), window));
                format!("{ratio:.5}")
            };
            let window = window as f64 / 1e3;
            log += &format!(
                "time=2026-12-25T{hour:02}:{minute:02}:00.000Z host=n{host} gpu={gpu} window={window:.3} sms={sms} active={active}\n"
            );
        }
        let options = if hourly { "--every 1h" } else { "--summary" };
        let machine = Machine::without_driver().file("log", log);
        let output = machine.run(&format!("sm-effective {options} log")).ok();
        assert_eq!(output.lines().count(), groups.len(), "seed {seed}");
        for (line, ((_, host, gpu), (samples, missing))) in output.lines().zip(groups) {
            assert!(
                line.starts_with(&format!("host=n{host} gpu={gpu} ")),
                "{line}"
            );
            check(line, samples, missing);
        }
    }
}

fn text(random: &mut Rng) -> String {
    const PIECES: [&str; 37] = [
        " ",
        "  ",
        "\"",
        "'",
        ",",
        ";",
        "=",
        "\\",
        "\n",
        "\r",
        "\r\n",
        "\t",
        "\0",
        "\u{1b}",
        "#",
        "{",
        ":",
        "$ ",
        "@",
        "-",
        "NA",
        "null",
        "true",
        "12",
        "0,5",
        "1e3",
        "a",
        "\u{e9}",
        "\u{2013}",
        "\u{a0}",
        "\u{feff}",
        "\u{2028}",
        "\u{1f600}",
        "\nsms=1 active=1\n",
        "Error ",
        " active=1",
        "\ngpu,active\n",
    ];
    (0..random.usize(..5))
        .map(|_| PIECES[random.usize(..PIECES.len())])
        .collect()
}

#[test]
fn any_text_survives_a_round_trip() {
    for seed in 0..30 {
        let mut random = Rng::with_seed(seed);
        let key = text(&mut random) + "k";
        let mut record = |_| {
            json!({&key: text(&mut random), "host": text(&mut random), "gpu": text(&mut random),
            "note": text(&mut random), "none": null, "job": 7, "sms": 4, "active": 0.5, "effective": 2.0})
        };
        let records: Vec<Value> = (0..60).map(&mut record).collect();
        let input: String = records.iter().map(|record| format!("{record}\n")).collect();
        let chain = "-f logfmt | sm-effective -f csv | sm-effective -f json | sm-effective -f csv | sm-effective | sm-effective -f json";
        let output = filter(input, chain).ok();
        let read: Vec<Value> = output
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        assert_eq!(read.len(), records.len(), "seed {seed}");
        read.iter()
            .zip(&records)
            .for_each(|(read, written)| assert_eq!(read, written, "seed {seed}"));
    }
}

/// A line that is spelt as ours is copied, and one with more spaces is written anew.
#[test]
fn spacing_makes_no_difference_to_logfmt() {
    let choices: [(&str, &[&str]); 8] = [
        (
            "time",
            &[
                "2026-12-25T10:00:01.250Z",
                "2026-12-25T10:00:60.000Z",
                "2026/12/25T10:00:01.250Z",
                "2026-12-25T10:00:01,250Z",
                "2026-12-25T10:00:01.25Z",
                "NA",
                "-",
            ],
        ),
        (
            "host",
            &[
                "a",
                "\"a\"",
                "\"a b\"",
                "NA",
                "a=b",
                "a\\b",
                "",
                "\u{e9}\u{2013}",
            ],
        ),
        ("gpu", &["0", "\"0\"", "NA", "0:1"]),
        ("gpu_i_id", &["NA", "3"]),
        ("window", &["1.000", "60.000", "1", "1,000", "NA", "null"]),
        ("sms", &["132", "64", "132.0", "+132", "NA"]),
        (
            "active",
            &[
                "0.25000", "0.25", "0,25000", "2.50e-1", "25.000%", "NA", "-",
            ],
        ),
        (
            "note",
            &[
                "\"a b\"",
                "12",
                "\"12\"",
                "\"a\\u0020b\"",
                "\"a\tb c\"",
                "a\"b",
                "\"a= b\"",
                "#",
            ],
        ),
    ];
    let mut random = Rng::with_seed(5);
    let mut pair = |(key, values): (&str, &[&str])| {
        let choice = if random.u8(..6) == 0 {
            random.usize(..values.len())
        } else {
            0
        };
        format!("{key}={}", values[choice])
    };
    let lines: Vec<_> = (0..4000).map(|_| choices.map(&mut pair)).collect();
    for prefix in ["", "n1: 1798194197 "] {
        let [tight, loose] = [" ", "  "].map(|gap| {
            let log: String = lines
                .iter()
                .map(|pairs| format!("{prefix}{}\n", pairs.join(gap)))
                .collect();
            filter(log, "--sms 132").ok()
        });
        assert_eq!(tight.lines().count(), lines.len());
        tight
            .lines()
            .zip(loose.lines())
            .for_each(|(tight, loose)| assert_eq!(tight, loose));
    }
}

/// Damage outside a line's figure costs that line or nothing: never another line, nor another figure.
#[test]
fn a_damaged_line_gives_its_own_figure_or_none() {
    // Around the ratio: what may be damaged, and what may not.
    let samples = [
        (
            "",
            "time=2026-12-25T10:00:00.000Z host=a gpu=0 window=1.000",
            " active=0.{} ",
            "name=\"a b\"",
        ),
        ("", "n1: {\"gpu\":\"0\"", ",\"active\":0.{},", "\"x\":[1]}"),
        (
            "time,gpu,active,note\n",
            "2026-12-25 10:00:00+01:00,\"0\"",
            ",0.{},",
            "idle",
        ),
        (
            "#Entity   DVNAM      SMACT\n",
            "GPU 0     Tesla T4",
            "   0.{}",
            "",
        ),
        ("#Date Time gpu smutil\n", "20261225 10:00:00 0", " {}", ""),
        (
            "",
            "DCGM_FI_PROF_SM_ACTIVE{gpu=\"0\",x=\"\\\"\"",
            "} 0.{} ",
            "1798194197000",
        ),
    ];
    let mut random = Rng::with_seed(7);
    for (header, before, figure, after) in samples {
        let mut input = header.to_owned();
        for _ in 0..2000 {
            let mut parts = [before, after].map(|part| part.chars().collect::<Vec<_>>());
            let part = &mut parts[usize::from(!after.is_empty() && random.bool())];
            let at = random.usize(..part.len());
            let noise = std::iter::repeat_with(|| text(&mut random))
                .find(|noise| !noise.contains(['\n', '\r']) && !noise.contains("active="));
            part.splice(
                at..part.len().min(at + random.usize(..4)),
                noise.unwrap().chars(),
            );
            let [start, end] = parts.map(String::from_iter);
            input += &format!("{start}{}{end}\n", figure.replace("{}", "25"));
            // Damage may make another metric of a line, which would be joined with those of its own GPU.
            let other_gpu = before.replace("gpu=\"0\"", "gpu=\"77\"");
            input += &format!("{other_gpu}{}{after}\n", figure.replace("{}", "75"));
        }
        let outcome = filter(input, "--sms 100 -o effective");
        assert_eq!(outcome.status.code(), Some(1), "{}", outcome.stderr);
        let count = |figure| {
            outcome
                .stdout
                .lines()
                .filter(|line| *line == figure)
                .count()
        };
        assert_eq!(
            (count("75.00"), count("25.00") + 2000),
            (2000, outcome.stdout.lines().count()),
            "{before}: {}",
            outcome.stderr
        );
        assert!(count("25.00") > 200, "{before}");
    }
}
