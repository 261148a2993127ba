//! Every tool that reads logs gets the same awkward ones, and must give the same answers.

use crate::support::{Machine, Terminal, field};

const START: u64 = 1_780_272_000;

/// A reading of a card of 132 SMs, so many seconds after the start.
fn at(second: u64, keys: &str) -> String {
    format!("time={} sms=132 {keys}\n", START + second)
}

struct Case {
    name: &'static str,
    log: String,
    /// The truth: the time that has SM activity, the mean of `active`, and the words of each tool's note.
    seconds: f64,
    active: f64,
    note: Option<&'static str>,
}

fn cases() -> Vec<Case> {
    let case = |name, log: String, seconds, active, note| Case {
        name,
        log,
        seconds,
        active,
        note,
    };
    let windows = |keys: &str| -> String {
        let line = |step: u64| {
            at(
                step * 10,
                &format!("window=10 {keys} active={}", [0.2, 0.6][step as usize % 2]),
            )
        };
        (1..=6).map(line).collect()
    };
    let uneven = |half: u64| {
        at(half * 30 + 5, "gpu=0 active=0.02") + &at(half * 30 + 30, "gpu=0 active=0.4")
    };
    let burst = |hour: u64| {
        (0..5).map(move |second| {
            at(
                hour * 3600 + second,
                ["gpu=0 active=0", "gpu=0 active=0.5"][second.min(1) as usize],
            )
        })
    };
    let pair = |first: &str, second: &str| {
        at(10, &format!("window=10 {first}")) + &at(20, &format!("window=10 {second}"))
    };
    let overlapping: String = (1..=5)
        .map(|step| at(step * 10 + 5, "window=10 gpu=0 active=0.4"))
        .collect();
    let coarse = |step: u64| {
        at(
            step / 2 * 10,
            ["uuid=GPU-1 active=0.1", "uuid=GPU-1 active=0.3"][step as usize % 2],
        )
    };
    vec![
        case("clean", windows("gpu=0"), 60.0, 0.4, None),
        case("twice", windows("gpu=0").repeat(2), 60.0, 0.4, None),
        case(
            "two samplers",
            windows("gpu=0") + &overlapping,
            60.0,
            0.4,
            None,
        ),
        case(
            "half an overlap",
            at(10, "window=10 active=0.1") + &at(15, "window=10 active=0.4"),
            15.0,
            0.2,
            None,
        ),
        case(
            "again with a UUID",
            windows("host=a gpu=0") + &windows("host=a gpu=0 uuid=GPU-1"),
            60.0,
            0.4,
            None,
        ),
        case(
            "again with none",
            windows("host=a gpu=0 uuid=GPU-1") + &windows("host=a gpu=0"),
            60.0,
            0.4,
            None,
        ),
        case(
            "upgraded",
            pair(
                "host=a gpu=0 active=0.2",
                "host=a gpu=0 uuid=GPU-1 active=0.6",
            ),
            20.0,
            0.4,
            None,
        ),
        case(
            "moved",
            pair(
                "host=a gpu=0 uuid=GPU-1 active=0.2",
                "host=b gpu=3 uuid=GPU-1 active=0.6",
            ),
            20.0,
            0.4,
            None,
        ),
        case(
            "down for a while",
            pair("gpu=0 active=NA", "gpu=0 active=0.3"),
            10.0,
            0.3,
            None,
        ),
        case(
            "uneven gaps",
            (0..20).map(uneven).collect(),
            600.0,
            10.1 / 30.0,
            None,
        ),
        case(
            "uneven gaps, backwards",
            (0..20).rev().map(uneven).collect(),
            600.0,
            10.1 / 30.0,
            None,
        ),
        case(
            "bursts",
            (0..12).flat_map(burst).collect(),
            60.0,
            0.4,
            Some("11 long gaps are taken for outages"),
        ),
        case(
            "a coarse clock",
            (0..20).map(coarse).collect(),
            100.0,
            0.2,
            None,
        ),
        case(
            "a stray pair",
            (1..=300)
                .map(|second| at(second, "window=1 active=0.2"))
                .collect::<String>()
                + &at(7, "window=1 active=1"),
            300.0,
            0.2,
            Some("a few readings of one GPU and time disagree"),
        ),
        case(
            "no time",
            "window=30 sms=132 active=0.1\nwindow=10 sms=132 active=0.5\n".into(),
            40.0,
            0.2,
            None,
        ),
    ]
}

#[test]
fn every_tool_weighs_a_log_alike() {
    for Case {
        name,
        log,
        seconds,
        active,
        note,
    } in cases()
    {
        let machine = Machine::without_driver().file("log", log);
        let run = |command: &str| {
            let outcome = machine.run(command);
            let notes: Vec<_> = outcome
                .stderr
                .lines()
                .filter(|line| {
                    [
                        "no MIG answer",
                        "the log lacks",
                        "log has figures",
                        "the host sets",
                    ]
                    .iter()
                    .all(|words| !line.contains(words))
                })
                .collect();
            let has_note = match note {
                Some(words) => matches!(notes[..], [only] if only.contains(words)),
                None => notes.is_empty(),
            };
            assert!(outcome.status.success() && has_note, "{name}: {outcome:#?}");
            outcome.stdout
        };
        let check = |tool: &str, text: &str, truth: f64, slack: f64| {
            let figure: f64 = text
                .trim()
                .parse()
                .unwrap_or_else(|_| panic!("{name}: {tool} gives {text:?}"));
            assert!(
                (figure - truth).abs() <= slack,
                "{name}: {tool} gives {figure} for {truth}"
            );
        };
        let report = run("sm-report --by all -f logfmt log");
        check("sm-report", field(&report, "gpus"), 1.0, 0.0);
        check(
            "sm-report",
            field(&report, "gpu_hours"),
            seconds / 3600.0,
            5e-5,
        );
        check("sm-report", field(&report, "active"), active, 5e-6);
        let summary = run("sm-effective --summary -f logfmt -o seconds,sm_hours log");
        // A summary has a line for each place where a card has been.
        let sum = |key| {
            summary
                .lines()
                .map(|line| field(line, key).parse::<f64>().unwrap_or(0.0))
                .sum::<f64>()
        };
        check("--summary", &sum("seconds").to_string(), seconds, 5e-4);
        let sm_hours = seconds * active * 132.0 / 3600.0;
        check("--summary", &sum("sm_hours").to_string(), sm_hours, 1e-4);
        // On half of the SMs, the slowdown is 1 + active.
        check(
            "sm-fit",
            &run("sm-fit --all -o profile,slowdown log | sed -n 's/^50%//p'"),
            1.0 + active,
            0.005,
        );
        for metrics in [
            "sm-effective -f prometheus log",
            "sm-effective --textfile gpu.prom log >/dev/null && cat gpu.prom",
        ] {
            let total = |metric| {
                run(&format!(
                    "{metrics} | sed -n 's/^gputools_{metric}_total.* //p'"
                ))
            };
            check(metrics, &total("sampled_seconds"), seconds, 5e-4);
            check(
                metrics,
                &total("sm_seconds"),
                seconds * active * 132.0,
                5e-4,
            );
        }
    }
}

/// Logs whose figures cannot be told, and the cause that a refusal names.
fn refused() -> Vec<(&'static str, String)> {
    let minutes = |keys: &str, offset: u64| -> String {
        (1..=60)
            .map(|minute| at(minute * 60 + offset, keys))
            .collect()
    };
    let machines = |window: &str, offset| {
        minutes(&format!("host=a gpu=0 {window} active=0.1"), 0)
            + &minutes(&format!("host=a gpu=0 {window} active=0.9"), offset)
    };
    let cut_seconds = |step: u64| {
        at(
            step / 6 * 60,
            &format!("gpu=0 window=10 active={}", (step % 6).min(1)),
        )
    };
    vec![
        ("two machines with one name", machines("window=60", 0)),
        ("the same, out of step", machines("window=60", 17)),
        ("the same, with no window", machines("", 0)),
        ("the same, with neither", machines("", 1)),
        (
            "the same, and one window",
            minutes("window=60 active=0.1", 0) + &minutes("active=0.9", 0),
        ),
        (
            "two sizes of card",
            minutes("window=60 active=0.1", 0)
                + &minutes("window=60 active=0.1", 0).replace("132", "108"),
        ),
        ("the seconds cut off", (0..60).map(cut_seconds).collect()),
        (
            "the same, of a steady load",
            (0..60)
                .map(cut_seconds)
                .collect::<String>()
                .replace("active=", "active=0.500"),
        ),
    ]
}

#[test]
fn every_tool_refuses_readings_that_disagree() {
    for (name, log) in refused() {
        let machine = Machine::without_driver().file(name, log);
        for tool in [
            "sm-report",
            "sm-report -f html",
            "sm-fit",
            "sm-effective --summary",
            "sm-effective --every 1h",
            "sm-effective -f prometheus",
        ] {
            machine
                .run(&format!("{tool} '{name}'"))
                .fails(1, "disagree about the same time");
        }
    }
}

/// The keys of an hour's reading; whether it is idle, if it counts; and whether it is held.
const STATES: [(&str, Option<bool>, Option<bool>); 15] = [
    ("active=0 job=42", Some(true), Some(true)),
    ("active=0 user=\"\" job=42", Some(true), Some(true)),
    ("active=0 pod=trainer", Some(true), Some(true)),
    ("active=0 pod=dcgm-exporter-x1", Some(true), Some(false)),
    ("active=0 processes=0 user=ann", Some(true), Some(false)),
    ("active=0 processes=0 allocated=1", Some(true), Some(true)),
    ("active=0 processes=2 user=NA", Some(true), Some(true)),
    ("active=0 processes=NA user=ann", Some(true), Some(true)),
    ("active=0 user=\"\" job=\"\"", Some(true), Some(false)),
    ("active=0 processes=NA user=NA job=NA", Some(true), None),
    ("active=0.003 busy=0.1 processes=1", Some(true), Some(true)),
    ("active=0.5 processes=1", Some(false), Some(true)),
    ("active=NA busy=0.009 processes=1", Some(true), Some(true)),
    ("active=NA busy=0.01 processes=1", Some(false), Some(true)),
    ("active=NA busy=NA processes=0", None, Some(false)),
];

fn states() -> Machine {
    let line = |(gpu, (keys, ..)): (usize, &(&str, _, _))| {
        at(3600, &format!("gpu={gpu} window=3600 {keys}"))
    };
    Machine::without_driver().file(
        "log",
        STATES.iter().enumerate().map(line).collect::<String>(),
    )
}

#[test]
fn the_report_and_the_metrics_agree_on_idle_and_held() {
    let machine = states();
    let report = machine
        .run("sm-report -o idle_hours,held_idle_hours log")
        .stdout;
    let metrics = machine.run("sm-effective -f prometheus log").ok();
    assert_eq!(report.lines().count(), STATES.len());
    for ((gpu, (keys, is_idle, is_held)), row) in STATES.into_iter().enumerate().zip(report.lines())
    {
        let hours = |is_so: Option<bool>| {
            is_so.map_or("NA", |is_so| if is_so { "1.0000" } else { "0.0000" })
        };
        let is_held_idle = is_idle
            .zip(is_held)
            .map(|(is_idle, is_held)| is_idle && is_held);
        assert_eq!(
            row,
            format!("{}\t{}", hours(is_idle), hours(is_held_idle)),
            "{keys}"
        );
        let has_holder = metrics.contains(&format!("gputools_holder_info{{gpu=\"{gpu}\""));
        assert_eq!(has_holder, is_held == Some(true), "{keys}");
    }
}

#[test]
#[ignore = "needs tmux"]
fn sm_top_agrees_too() {
    let row = |(gpu, (keys, is_idle, is_held)): (usize, (&str, _, _))| match (is_idle, is_held) {
        (None, _) => format!("{gpu} down"),
        (Some(true), Some(true)) => format!("{gpu} HELD"),
        (Some(true), _) => format!("{gpu} idle"),
        _ if keys.contains("active=NA") => format!("{gpu} busy"),
        _ => format!("{gpu} works"),
    };
    let rows: Vec<_> = STATES.into_iter().enumerate().map(row).collect();
    Terminal::open(states(), "sm-top -o gpu,state log").shows(&rows.join(" "));
    for Case { log, note, .. } in cases() {
        let terminal = Terminal::open(Machine::without_driver().file("log", log), "sm-top log");
        terminal.shows("the input has ended");
        terminal.shows("1 GPU: 1 working");
        if let Some(note) = note {
            terminal.tmux("resize-window -x 200");
            terminal.shows(note);
        }
    }
}
