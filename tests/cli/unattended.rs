//! Runs from cron, with nobody watching.

use std::fs;

use crate::support::{Live, Machine, eventually, field};

/// Preloads libfaketime without its wrapper, so that the tool keeps the shell's process id.
const FAKETIME: &str = "LD_PRELOAD=$(faketime -m -f +0 printenv LD_PRELOAD)";

#[test]
fn fifty_runs_append_only_whole_lines() {
    let machine = Machine::new("mixed");
    let run = "sm-active -i 1,6 -d 100ms -c 4 -o +uuid,name >>log";
    machine
        .run(&format!("for _ in $(seq 50); do {run} & done; wait"))
        .gives("");
    machine
        .run("sm-effective -o gpu,effective log | sort | uniq -c")
        .gives("    200 1\t33.00\n    200 6\t114.00");
}

#[test]
fn a_log_that_a_crash_has_cut_keeps_its_lines_apart_and_gives_no_false_figure() {
    let whole = "gpu=7 sms=100 active=0.50000\n";
    for cut in ["gpu=7 sms=100 act", "gpu=7 sms=100 active=0.1"] {
        let machine = Machine::new("h100").file("log", format!("{whole}{cut}"));
        machine.run("sm-active -d 100ms -c 1 --log log").gives("");
        assert!(machine.read("log").starts_with(&format!("{whole}{cut}")));
        let outcome = machine.run("sm-effective -o effective log");
        assert_eq!(outcome.says(1, "log:2: "), "50.00\n33.00\n");
    }
}

#[test]
fn a_line_that_does_not_fit_on_the_disk_is_taken_back() {
    let machine = Machine::new("h100").file("log", "#".repeat(999) + "\n");
    machine
        .run("ulimit -f 1; sm-active -d 100ms -c 1 >>log")
        .fails(1, "cannot write the output");
    assert_eq!(machine.read("log").len(), 1000);
}

#[test]
fn a_log_goes_on_when_there_is_room_again_and_has_its_header_after_truncation() {
    let machine = Machine::new("h100").file("log", "#".repeat(1019) + "\n");
    let live =
        machine.start("ulimit -f 1; exec sm-active -d 100ms -f csv -o gpu,sms --log log 2>&1");
    assert!(live.line().contains("cannot write the output"));
    for _ in 0..2 {
        fs::write(machine.path("log"), "").unwrap();
        eventually("a header and rows", || {
            machine
                .read("log")
                .contains("gpu,sms\n0,132\n0,132\n0,132\n")
        });
        assert_eq!(machine.read("log").matches("gpu").count(), 1);
    }
    live.signal("TERM");
    assert_eq!(live.wait().dies_of(15).stdout, "");
}

#[test]
fn a_header_that_fits_is_not_repeated_while_the_rows_do_not() {
    let machine = Machine::new("h100").file("log", "#".repeat(999) + "\n");
    machine
        .run("ulimit -f 1; sm-active -d 100ms -c 3 -f csv -o gpu,time --log log")
        .fails(1, "cannot write the output");
    assert!(machine.read("log").ends_with("#\ngpu,time\n"));
}

#[test]
fn a_log_named_by_a_dash_is_standard_output() {
    let machine = Machine::new("h100");
    machine
        .run("sm-active -d 100ms -o sms --log - | head -1")
        .gives("132");
    machine
        .run("sm-time -o sms --report - --log log gpu-allocate 0 2M -- await 1 . log 2>/dev/null")
        .gives("132");
    assert!(!machine.path("-").exists());
}

#[test]
#[ignore = "needs faketime"]
fn a_step_of_the_wall_clock_spoils_no_reading() {
    for source in ["gpm", "dcgm"] {
        let machine = Machine::new("h100").file("offset", "+0");
        let clock = "FAKETIME_TIMESTAMP_FILE=$PWD/offset FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1";
        let live = machine.start(&format!(
            "{FAKETIME} {clock} exec sm-active -d 100ms --source {source}"
        ));
        let mut last = live.line();
        for (offset, forwards) in [("-1h", false), ("+1h", true)] {
            fs::write(machine.path("next"), offset).unwrap();
            fs::rename(machine.path("next"), machine.path("offset")).unwrap();
            let hour = |line: &str| field(line, "time")[..13].to_owned();
            let before = hour(&last);
            let mut good = 0;
            while good < 3 {
                last = live.line();
                assert!(
                    ["0.25000", "NA"].contains(&field(&last, "active")),
                    "{last}"
                );
                assert!(
                    field(&last, "window").parse::<f64>().unwrap() < 600.0,
                    "{last}"
                );
                let stepped = hour(&last) != before && (hour(&last) > before) == forwards;
                good += usize::from(stepped && field(&last, "active") != "NA");
            }
        }
    }
}

/// Resident kilobytes, open files and threads: the least of several looks, as a round takes some of each.
fn footprint(live: &Live) -> [usize; 3] {
    let look = |_| {
        live.line();
        let path = |name| format!("/proc/{}/{name}", live.pid());
        let status = fs::read_to_string(path("status")).unwrap();
        let resident = status
            .split("VmRSS:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap();
        let count = |name| fs::read_dir(path(name)).unwrap().count();
        [resident.parse().unwrap(), count("fd"), count("task")]
    };
    (0..200)
        .map(look)
        .reduce(|a, b| [0, 1, 2].map(|at| a[at].min(b[at])))
        .unwrap()
}

#[test]
#[ignore = "needs faketime"]
fn memory_and_open_files_stay_flat_over_100_000_rounds() {
    std::thread::scope(|scope| {
        for source in ["gpm", "dcgm"] {
            scope.spawn(move || {
                let machine = Machine::new("h100");
                let command =
                    format!("sm-active -d 100ms -o active --timeout inf --source {source}");
                let live = machine.start(&format!("{FAKETIME} FAKETIME='+0 x500' exec {command}"));
                let valued = |rounds| (0..rounds).filter(|_| live.line() == "0.25000").count();
                valued(2000);
                let early = footprint(&live);
                assert!(valued(100_000) > 90_000);
                let late = footprint(&live);
                assert!(
                    late[0] < early[0] + 512 && late[1] <= early[1] + 2 && late[2] <= early[2] + 2,
                    "{source}: {early:?} {late:?}"
                );
            });
        }
    });
}
