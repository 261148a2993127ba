use crate::support::{Machine, field, keys};

/// Commands that wait until sm-time measures, and until it has logged a reading.
const MEASURING: &str = "await 1 nvmlGpmMetricsGet calls";
const LOGGED: &str = "await 1 . log";

fn machine() -> Machine {
    Machine::new("h100").with("0 active=kernels")
}

fn number(line: &str, key: &str) -> f64 {
    field(line, key).parse().unwrap()
}

#[test]
fn the_figures_cover_only_the_time_in_which_the_gpu_was_held() {
    let machine = machine();
    // The two seconds without the GPU must not count.
    machine.run(&format!("sm-time --report report --log log -- sh -c '{MEASURING}; sleep 1; sm-load 0 33 3s >/dev/null; sleep 1'")).gives("");
    let report = machine.read("report");
    assert_eq!(
        keys(&report),
        "gpu elapsed held sms mean p95 max busy tensor dram memory_peak sm_hours energy others"
    );
    assert_eq!(
        [
            field(&report, "gpu"),
            field(&report, "others"),
            field(&report, "max")
        ],
        ["0", "0", "33.00"]
    );
    assert!(
        number(&report, "held") >= 2.7
            && number(&report, "held") < number(&report, "elapsed") - 1.5,
        "{report}"
    );
    assert!(
        (number(&report, "sm_hours") * 3600.0 / 99.0 - 1.0).abs() < 0.05,
        "{report}"
    );
    assert!(
        number(&report, "memory_peak") >= 262.0 * 1048576.0 && number(&report, "energy") > 100.0,
        "{report}"
    );
    let summary = machine.run("sm-effective --summary log").ok();
    assert!(
        (number(&summary, "mean") - number(&report, "mean")).abs() < 0.02,
        "{summary}"
    );
    machine
        .run("sm-fit -o share log")
        .gives("mig\nmps\ntimeslice");
}

#[test]
fn workers_count_as_the_command_also_when_their_parent_has_gone() {
    let machine = Machine::new("mixed").with("1 used_mib=9000");
    let hold = "gpu-allocate 1 1G 2s >>events";
    machine
        .run(&format!("sm-time -i 1,6 -o gpu,others --report report --log log sh -c '{MEASURING}; ({hold} &); {hold}; await 2 released events' && cat report"))
        .gives("1\t0");
    machine
        .run("sm-effective --summary -o gpu,memory_peak log")
        .gives(&format!("1\t{}", (2u64 * (1024 + 262)) << 20));
}

#[test]
fn another_holder_is_counted_and_warned_of() {
    let machine = machine();
    let other = machine.start("gpu-allocate 0 1G inf");
    other.line();
    let output = machine
        .run(&format!("sm-time --report report --log log -o others sh -c '{MEASURING}; gpu-allocate 0 2M -- {LOGGED}'; cat report"));
    assert_eq!(output.says(0, "include the work of 1 other process"), "1\n");
}

#[test]
fn a_command_that_holds_no_gpu_keeps_its_streams_and_status() {
    let machine = machine();
    assert_eq!(
        machine
            .feed("in", "sm-time sh -c 'cat; exit 7' -o")
            .says(7, "held no GPU"),
        "in"
    );
    assert_eq!(machine.run("sm-time -- absent").status.code(), Some(127));
    machine.run("sm-time").fails(2, "COMMAND is missing");
    machine
        .run("sm-time --log absent/log touch ran")
        .fails(1, "cannot open absent/log");
    assert!(!machine.path("ran").exists());
}

#[test]
fn a_failure_to_measure_is_a_message_and_na() {
    let run = |machine: Machine, command: &str, words| {
        let script = format!(
            "sm-time --timeout 1 --log log --report report -o gpu,mean,others sh -c '{command}; exit 5'"
        );
        machine.run(&script).says(5, words);
        machine.read("report")
    };
    assert_eq!(
        run(Machine::without_driver(), ":", "no NVIDIA driver"),
        "NA\tNA\tNA\n"
    );
    assert_eq!(
        run(machine().with("machine hang=nvmlInit"), ":", "no answer"),
        "NA\tNA\tNA\n"
    );
    let old = machine().with("0 cc=8.0").with("machine engine=0");
    assert_eq!(
        run(
            old,
            &format!("await 1 Processes calls; gpu-allocate 0 2M -- {LOGGED}"),
            "DCGM"
        ),
        "0\tNA\t0\n"
    );
    let silent = Machine::new("h100").with("0 fail=nvmlDeviceGetCompute:3");
    assert_eq!(
        run(silent, LOGGED, "cannot tell which processes"),
        "0\t33.00\tNA\n"
    );
}

#[test]
fn a_slow_start_gives_no_short_sums_and_no_claim_about_its_time() {
    let machine = Machine::new("mixed").with("7 hang=nvmlGpm");
    let run = |command| {
        let outcome = machine.run(&format!(
            "sm-time --timeout 1 -i 1,7 -o gpu,held,max,sm_hours,energy -- {command}"
        ));
        assert!(outcome.stderr.contains("s went unmeasured"), "{outcome:?}");
        outcome.stderr
    };
    assert!(run("gpu-allocate 1 2M 4s").ends_with("\n1\tNA\t33.00\tNA\tNA\n"));
    assert!(run("gpu-allocate 1 2M 1ms").contains("after that, the command held no GPU"));
}

#[test]
fn a_fault_in_mid_run_keeps_what_was_measured_and_no_sum_that_it_spoils() {
    for (fault, fields, words) in [
        (
            "fail=nvmlDeviceGetCompute:15",
            "max,held",
            "listed no processes",
        ),
        ("hang=nvmlGpm", "max,sm_hours", "no answer"),
    ] {
        let script = format!(
            "{MEASURING}; gpu-allocate 0 2M 4s & await 2 . log; echo 0 {fault} >>profile; wait"
        );
        let run = format!(
            "sm-time --log log --report report -o {fields} sh script >/dev/null; cat report"
        );
        let outcome = Machine::new("h100").file("script", script).run(&run);
        assert_eq!(outcome.says(0, words), "33.00\tNA\n");
    }
}

#[test]
fn a_signal_reaches_the_command_once_and_the_result_is_still_printed() {
    let machine = machine();
    let live = machine.start("sm-time -o gpu --log log --report report sm-load 0 33 inf");
    live.line();
    machine.run(LOGGED).ok();
    live.signal("TERM");
    assert!(live.wait().dies_of(15).stdout.contains("reason=signal"));
    assert_eq!(machine.read("report"), "0\n");
}
