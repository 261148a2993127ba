//! Holds this version to the flags, fields, formats, statuses and logs of those before it.
//!
//! A transcript in tests/released has commands and what a release printed for them. They must still
//! print just that, except that lists of options, fields and metrics may grow. With `RELEASE=FOLDER`, the binaries in that
//! folder write their transcript and their log instead.

use std::fs;

use crate::support::{Machine, ROOT};

/// For each tool, its options and its fields; then the cases.
fn commands(tools: &str) -> Vec<String> {
    let of_tool = |tool| {
        [
            format!("{tool} --help | grep -oE '^  (-[a-zA-Z],|   ) --[a-z-]+'"),
            format!("{tool} --list-fields | awk '{{ print $1, $2 }}'"),
        ]
    };
    let cases = fs::read_to_string(format!("{ROOT}/tests/released/cases")).unwrap();
    tools
        .lines()
        .flat_map(of_tool)
        .chain(cases.lines().map(String::from))
        .collect()
}

fn run(command: &str, setup: &str) -> String {
    let outcome = Machine::new("mixed").run(&format!("{setup}; {command}"));
    format!(
        "{}status {}\n",
        outcome.stdout,
        outcome.status.code().unwrap()
    )
}

fn record(folder: &str) {
    const WRITE_LOG: &str = "for format in logfmt json csv; do sm-active -d 100ms -c 1 -o all -f $format; sm-load 1 8 1ms -f $format; done";
    let (machine, path) = (Machine::new("mixed"), format!("PATH={folder}:$PATH"));
    let version = machine
        .run(&format!("{path}; sm-count -V | cut -d' ' -f3"))
        .ok();
    let base = format!("{ROOT}/tests/released/{}", version.trim());
    machine
        .run(&format!("{path}; {WRITE_LOG} >{base}.log"))
        .ok();
    let tools = machine
        .run(&format!("ls {folder} | grep -E '^(gpu|sm)-[a-z]+$'"))
        .ok();
    let case = |command: &String| {
        format!(
            "$ {command}\n{}",
            run(command, &format!("{path} LOG={base}.log"))
        )
    };
    fs::write(
        format!("{base}.txt"),
        commands(&tools).iter().map(case).collect::<String>(),
    )
    .unwrap();
}

/// An output without what the changelog has changed on purpose: sm-fit's MPS shares that are not whole percents.
fn kept_part(output: &str) -> String {
    let whole = ["100%", "50%", "25%", "20%", "10%"];
    let is_kept = |line: &&str| {
        !line.contains("mps")
            || !line.contains('%')
            || whole.iter().any(|share| {
                line.contains(&format!(",{share}")) || line.contains(&format!("={share}"))
            })
    };
    Vec::from_iter(output.lines().filter(is_kept)).join("\n")
}

#[test]
fn what_a_release_printed_is_still_printed() {
    if let Ok(folder) = std::env::var("RELEASE") {
        record(&folder);
    }
    let paths = fs::read_dir(format!("{ROOT}/tests/released"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let transcripts: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "txt"))
        .collect();
    assert!(!transcripts.is_empty());
    for path in transcripts {
        for case in format!("\n{}", fs::read_to_string(&path).unwrap())
            .split("\n$ ")
            .skip(1)
        {
            let (command, released) = case.split_once('\n').unwrap();
            let now = run(
                command,
                &format!("LOG={}", path.with_extension("log").display()),
            );
            let (now, released) = (kept_part(&now), kept_part(released));
            let may_grow = ["--help", "--list-fields", "| tr ", "prometheus"];
            if !may_grow.iter().any(|words| command.contains(words)) {
                assert_eq!(now.trim_end(), released.trim_end(), "{command}");
            }
            let mut lines = now.lines();
            for line in released.lines() {
                assert!(
                    lines.any(|own| own == line),
                    "{command}: no {line:?} in\n{now}"
                );
            }
        }
    }
}

#[test]
fn every_reading_in_a_releases_log_is_read() {
    for log in ["0.1.0", "0.2.0", "0.2.0-sm-time", "0.3.0"] {
        let path = format!("{ROOT}/tests/released/{log}.log");
        let is_event = |line: &&str| {
            ["event", "started", "stopped"]
                .iter()
                .any(|word| line.contains(word))
        };
        let text = fs::read_to_string(&path).unwrap();
        let readings = text
            .lines()
            .filter(|line| !is_event(line) && !line.starts_with("time,"));
        let output = Machine::without_driver()
            .run(&format!("sm-effective -o effective {path}"))
            .ok();
        assert_eq!(output.lines().count(), readings.count(), "{log}");
    }
}

/// The log is of an H100, on which sm-load kept 132 and then 16 SMs busy.
#[test]
fn the_runs_in_a_log_of_an_early_sm_time_are_told_apart() {
    let command = format!(
        "sm-fit -f csv -n -o share,copies,profile,slowdown {ROOT}/tests/released/0.2.0-sm-time.log"
    );
    Machine::without_driver().run(&command).gives(
        "mig,1,7g.80gb,1.00\nmps,1,100%,1.00\ntimeslice,1,1/1,1.00\nmig,2,3g.40gb,1.13\nmps,3,33%,1.23\ntimeslice,1,1/1,1.00",
    );
}
