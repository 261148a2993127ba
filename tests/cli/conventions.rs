//! What all tools have in common: options, formats, streams and statuses.

use std::process::Command;

use crate::support::{Machine, NEEDING_A_GPU, ROOT, TOOLS};

#[test]
fn help_and_version_need_no_driver() {
    let machine = Machine::without_driver();
    for tool in TOOLS {
        let help = machine.run(&format!("{tool} --help")).ok();
        assert!(help.starts_with(&format!("Usage: {tool} ")) && help.contains("Example:"));
        assert!(help.lines().all(|line| line.len() <= 80), "{help}");
        machine.run(&format!("{tool} -h")).gives(&help);
        let version = format!("{tool} (gputools) {}", env!("CARGO_PKG_VERSION"));
        machine.run(&format!("{tool} -V")).gives(&version);
        let fields = machine.run(&format!("{tool} --list-fields")).ok();
        let is_described = |line: &str| line.split_whitespace().count() > 2;
        assert!(
            fields.lines().count() > 1 && fields.lines().all(is_described),
            "{fields}"
        );
    }
}

#[test]
fn no_driver_is_one_line_and_status_3() {
    let machine = Machine::without_driver();
    for command in NEEDING_A_GPU.into_iter().chain([
        "sm-count",
        "gpu-info",
        "gpu-info --arch nvcc",
        "sm-active",
    ]) {
        machine.run(command).fails(3, "no NVIDIA driver");
    }
}

#[test]
fn wrong_usage_is_named_before_any_driver_call() {
    let machine = Machine::new("h100");
    for tool in TOOLS {
        machine
            .run(&format!("{tool} --bogus"))
            .fails(2, "unknown option --bogus");
        let first = if tool == "sm-top" { "table" } else { "logfmt" };
        machine
            .run(&format!("{tool} -f xml"))
            .fails(2, &format!("-f 'xml': choose from {first}"));
        machine
            .run(&format!("{tool} -o"))
            .fails(2, "-o needs a value");
        machine
            .run(&format!("{tool} --timeout 0"))
            .fails(2, "--timeout '0'");
        machine
            .run(&format!("{tool} --timeout $'\\xff'"))
            .fails(2, "not UTF-8");
    }
    machine
        .run("sm-count -o sms,bogus")
        .fails(2, "'bogus': no such field");
    machine
        .run("sm-count extra")
        .fails(2, "unexpected argument 'extra'");
    machine
        .run("sm-count -o sms,gpu,sms")
        .fails(2, "named twice");
    machine.run("sm-count --measure=yes").fails(2, "--measure");
    assert_eq!(machine.calls(), "");
    machine.run("sm-count").ok();
    assert_ne!(machine.calls(), "");
}

#[test]
fn fields_and_formats() {
    let machine = Machine::new("mixed");
    let gives = |options: &str, expected| {
        machine
            .run(&format!("sm-count -i 0,1 {options}"))
            .gives(expected)
    };
    gives("", "gpu=0 sms=40\ngpu=1 sms=132");
    gives("-o sms,gpu", "40\t0\n132\t1");
    gives("-o sms -f logfmt", "sms=40\nsms=132");
    gives(
        "-o +cores",
        "gpu=0 sms=40 cores=2560\ngpu=1 sms=132 cores=16896",
    );
    gives("-f csv", "gpu,sms\n0,40\n1,132");
    gives("-f csv -n", "0,40\n1,132");
    gives("-f table", "gpu  sms\n0     40\n1    132");
    gives(
        "-f json -o gpu,sms,block",
        "{\"gpu\":\"0\",\"sms\":40,\"block\":null}\n{\"gpu\":\"1\",\"sms\":132,\"block\":null}",
    );
}

#[test]
fn a_drivers_text_stays_text() {
    let machine = Machine::new("h100").with("0 name==A1 \"x\",\t\u{1b}[2J");
    let gives = |format: &str, expected| {
        machine
            .run(&format!("sm-count -o name {format}"))
            .gives(expected)
    };
    gives("", r#"=A1 "x",\t\u001b[2J"#);
    gives("-f logfmt", r#"name="=A1 \"x\",\t\u001b[2J""#);
    gives("-f json", r#"{"name":"=A1 \"x\",\t\u001b[2J"}"#);
    gives("-f table -n", r#"=A1 "x",\t\u001b[2J"#);
    gives("-f csv -n", "\"'=A1 \"\"x\"\",\t\\u001b[2J\"");
    assert!(
        !machine
            .run("gpu-info; gpu-info -f devicequery")
            .ok()
            .contains('\u{1b}')
    );
}

#[test]
fn a_full_disk_is_an_error() {
    let machine = Machine::new("h100");
    for command in NEEDING_A_GPU.into_iter().chain(["sm-count --help"]) {
        machine
            .run(&format!("{command} >/dev/full"))
            .fails(1, "No space left");
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let machine = Machine::new("h100");
    for command in NEEDING_A_GPU {
        machine
            .run(&format!("exec 3> >(:); wait $!; {command} >&3"))
            .gives("");
        let probe = machine.run("exec 3> >(:); wait $!; echo >&3");
        assert!(!probe.status.success(), "the pipe is open");
    }
}

#[test]
fn crons_empty_environment_and_a_foreign_time_zone_change_nothing() {
    let machine = Machine::new("h100");
    for variables in ["", "TZ=JST-9"] {
        let bare = format!("env -i LD_LIBRARY_PATH=$PWD {variables}");
        let script = format!(
            "{bare} $(type -p sm-active) -d 100ms -c 1 <&- | {bare} $(type -p sm-effective) -o time,effective \
             | {{ read -r time sms; echo $(( ($(date +%s) - $(date +%s -d $time)) / 600 )) $sms; }}"
        );
        machine.run(&script).gives("0 33.00");
    }
}

/// A program that never calls `setlocale` has the C locale, whichever locales the machine has.
#[test]
fn no_tool_takes_up_the_users_locale() {
    let machine = Machine::without_driver();
    machine.run("grep -q setlocale $(type -p sort)").gives("");
    for tool in TOOLS {
        machine
            .run(&format!("! grep -q setlocale $(type -p {tool})"))
            .gives("");
    }
}

#[test]
fn reading_a_log_cannot_reach_a_driver() {
    let has_driver = |package: &str| {
        let arguments = [
            "tree",
            "--offline",
            "--edges",
            "normal",
            "--package",
            package,
        ];
        let output = Command::new(env!("CARGO"))
            .args(arguments)
            .current_dir(ROOT)
            .output()
            .unwrap();
        let tree = String::from_utf8(output.stdout).unwrap();
        assert!(
            tree.starts_with(package),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        ["cudarc", "nvml", "opencl", "libloading"]
            .iter()
            .any(|name| tree.contains(name))
    };
    // The crate of statistics depends on those of the core and of logs.
    assert!(!has_driver("gputools-stats") && has_driver("gputools-gpu"));
}

#[test]
fn queries_create_no_context() {
    let machine = Machine::new("mixed");
    machine
        .run("gpu-info; gpu-info -f devicequery; sm-count -o all; sm-active -d 100ms -c 1 -o all")
        .ok();
    let calls = machine.calls();
    assert!(
        calls.contains("cuDeviceGetAttribute") && !calls.contains("Ctx"),
        "{calls}"
    );
}

#[test]
fn human_gives_a_table_readable_units() {
    let machine = Machine::new("h100");
    let fields = "-n -o gpu,window,active,memory_total,clock,temperature";
    let expected = "0 0.1s 25.0% 79.6GiB 1.98GHz 41C";
    machine
        .run(&format!("sm-active -d 100ms -c 1 --human {fields} | xargs"))
        .gives(expected);
    machine
        .run(&format!(
            "sm-active -d 100ms -c 1 -o all | sm-effective --human {fields} | xargs"
        ))
        .gives(expected);
    machine
        .run("gpu-info --human -o memory_total")
        .gives("memory_total\n     79.6GiB");
    machine
        .run("sm-count --human -f csv")
        .fails(2, "--human is for tables");
}

#[test]
fn words_times_and_fields_are_read_alike_by_every_tool() {
    let log = "time=$((EPOCHSECONDS - 7200)) window=1 sms=2 active=0 job=a\ntime=$((EPOCHSECONDS - 60)) window=1 sms=2 active=1 job=b";
    let machine = Machine::new("h100").with_mps();
    machine.run(&format!("echo \"{log}\" >log")).gives("");
    for (command, output) in [
        ("sm-report --since 3600 -o mean log", "2.00"),
        (
            "sm-report --since $((EPOCHSECONDS - 3600)) -o mean log",
            "2.00",
        ),
        ("sm-effective -o JOB,Effective log", "a\t0.00\nb\t2.00"),
        ("sm-count -o ALL | grep -c cores=", "1"),
        (
            "echo time=1780300000 window=1 sms=1 active=1 | TZ=JST-9 sm-effective --every day -o from",
            "2026-05-31T15:00:00.000Z",
        ),
        ("gpu-pick --wait 0 -- echo picked", "picked"),
        ("sm-limit 0 ALL -- echo whole 2>/dev/null", "whole"),
    ] {
        machine.run(command).gives(output);
    }
    machine
        .run("sm-report --since 2026 log")
        .fails(2, "not a time");
}

#[test]
fn wide_characters_keep_a_tables_columns_in_line() {
    Machine::without_driver()
        .feed(
            "host=\u{8a08}\u{7b97} sms=1 active=1\nhost=abcd sms=1 active=1\n",
            "sm-effective -f table -n -o host,sms",
        )
        .gives("\u{8a08}\u{7b97}  1\nabcd  1");
}
