//! Holds this version to the flags, fields, formats, statuses and logs of those before it.
//!
//! A transcript in tests/released has commands and what a release printed for them. Each of
//! those lines must still come, in its order. With `RELEASE=FOLDER`, the binaries in that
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
