//! Readings are shares of time, although the counters count cycles of a clock that changes.

use crate::support::{Machine, eventually, field};

/// The SM-seconds and busy seconds of the kernels that ran on GPU 0.
fn truth(machine: &Machine) -> (f64, f64) {
    let kernels = machine.read("kernels-0");
    kernels
        .lines()
        .fold((0.0, 0.0), |(sm_seconds, busy), line| {
            let numbers: Vec<f64> = line.split(' ').map(|word| word.parse().unwrap()).collect();
            let seconds = (numbers[1] - numbers[0]) / 1e6;
            (sm_seconds + seconds * numbers[2], busy + seconds)
        })
}

/// The sum of `name` times `window`.
fn seconds(log: &str, name: &str) -> f64 {
    let number = |line, name| field(line, name).parse::<f64>().unwrap();
    let part = |line| number(line, name) * number(line, "window");
    log.lines().map(part).sum()
}

/// As on the H100, a context raises the clock some time before its first kernel.
fn idle_h100() -> Machine {
    Machine::new("h100").with("0 active=kernels context_ms=400 hold_ms=500")
}

#[test]
fn a_burst_on_an_idle_gpu_reads_the_same_at_every_interval() {
    let machine = idle_h100();
    let runs = [
        "100ms",
        "250ms",
        "1s",
        "3s",
        "inf",
        "1s --source dcgm",
        "inf --source dcgm",
    ];
    let readers = runs.map(|run| {
        machine.start(&format!(
            "sm-active -d {run} -o +busy,occupancy,tensor,dram,pcie_rx"
        ))
    });
    readers[3].line();
    machine.run("sm-load 0 all 1.5s; sleep 2").ok();
    let (_, truth) = truth(&machine);
    for (run, reader) in runs.iter().zip(readers) {
        reader.signal("TERM");
        let log = reader.finish().dies_of(15).stdout;
        let shares = [
            ("active", 1.0),
            ("busy", 1.0),
            ("occupancy", 0.5),
            ("tensor", 0.25),
            ("dram", 1.0 / 9.0),
            ("pcie_rx", 8000.0 * 1_048_576.0),
        ];
        for (name, share) in shares {
            // Counting cycles gives over 3 s. A late wake can misplace a refresh at each edge.
            let found = seconds(&log, name) / share;
            assert!(
                (found - truth).abs() < 0.25,
                "-d {run}: {name} {found}, not {truth}\n{log}"
            );
        }
    }
}

#[test]
fn busy_power_and_the_clock_are_of_the_whole_window() {
    for source in ["", "0 metric1=none"] {
        let machine = idle_h100().with(source);
        let reader = machine.start("sm-active -d inf -o +busy,power,clock,throttle");
        eventually("sampling", || {
            machine.read("calls").contains("nvmlGpmMetricsGet")
        });
        machine.run("sm-load 0 33 2s; sleep 2").ok();
        reader.signal("TERM");
        let log = reader.finish().dies_of(15).stdout;
        let (sm_seconds, busy) = truth(&machine);
        let window: f64 = field(&log, "window").parse().unwrap();
        let joules = 70.0 * window + 600.0 * sm_seconds / 132.0;
        let cycles = 345e6 * window + 1635e6 * (busy + 0.9);
        assert!((seconds(&log, "busy") - busy).abs() < 0.4, "{log}");
        assert!((seconds(&log, "power") / joules - 1.0).abs() < 0.1, "{log}");
        assert!((seconds(&log, "clock") / cycles - 1.0).abs() < 0.2, "{log}");
        assert_eq!(field(&log, "throttle"), "gpu_idle");
    }
}

#[test]
fn a_stall_in_which_the_load_changed_has_no_value() {
    let machine = idle_h100();
    let reader = machine.start("sm-active -d 500ms -o active");
    assert_eq!(reader.line(), "0.00000");
    reader.signal("STOP");
    machine.run("sm-load 0 all 0.5s; sleep 2").ok();
    reader.signal("CONT");
    let lines = reader.until("NA");
    assert!(
        lines.iter().all(|line| line == "NA" || line == "0.00000"),
        "{lines:?}"
    );
    reader.until("0.00000");
    reader.signal("TERM");
    assert!(reader.finish().stderr.contains("was held up"));
}

#[test]
fn a_stall_with_nothing_before_it_is_not_taken_for_steady() {
    let machine = idle_h100();
    let reader = machine.start("exec sm-active -d inf -o active");
    eventually("the first sample", || {
        machine.read("calls").contains("nvmlGpmSampleGet")
    });
    reader.signal("STOP");
    machine.run("sm-load 0 all 0.5s; sleep 2").ok();
    reader.signal("CONT");
    machine.set("machine tally=true");
    machine.run("await 2 ^sample calls").ok();
    reader.signal("TERM");
    assert_eq!(reader.finish().stdout, "NA\n");
}

#[test]
fn a_stall_under_a_steady_load_has_its_value() {
    let machine = Machine::new("h100");
    let reader = machine.start("sm-active -d 500ms -c 3 -o active");
    reader.line();
    reader.signal("STOP");
    std::thread::sleep(std::time::Duration::from_secs(3));
    reader.signal("CONT");
    reader.finish().gives("0.25000\n0.25000");
}
