//! In a run of sm-active, one bad GPU costs only its own readings.

use std::fs;

use crate::support::{Live, Machine, eventually, field};

/// The windows of one GPU, in milliseconds.
fn windows(log: &str, gpu: &str) -> Vec<u32> {
    let own = log.lines().filter(|line| field(line, "gpu") == gpu);
    own.map(|line| field(line, "window").replace('.', "").parse().unwrap())
        .collect()
}

/// Ends the run, and gives its messages.
fn messages(live: Live) -> Vec<String> {
    live.signal("TERM");
    live.finish()
        .dies_of(15)
        .stderr
        .lines()
        .map(String::from)
        .collect()
}

#[test]
fn a_hung_gpu_does_not_hold_up_the_others() {
    let hangs = [
        ("1,6", "6 hang=nvml"),
        ("1,2", "machine hang=dcgm"),
        ("1,2 -o +power", "2 hang=nvml"),
    ];
    for (gpus, hang) in hangs {
        let machine = Machine::new("mixed");
        let live = machine.start(&format!("sm-active -d 1s -t 5s --timeout inf -i {gpus}"));
        let first = live.line();
        machine.set(hang);
        let log = first
            + "\n"
            + &live
                .finish()
                .says(1, "no answer from the driver within 2s of the other GPUs");
        assert_eq!(windows(&log, "1").iter().sum::<u32>() / 1000, 5, "{log}");
        assert_eq!(log.matches("gpu=1 ").count(), 5, "{log}");
        assert_eq!(log.matches(" sms=132 active=0.25000").count(), 5, "{log}");
    }
}

#[test]
fn a_gpu_that_is_bad_at_the_start_joins_later() {
    let faults = [
        ("all", "6 fail=:15", "GPU 6: the GPU is lost"),
        ("6-7", "6 hang=nvml", "GPU 6: no answer"),
        ("6,7", "6 fail=nvmlGpm:15", "GPU 6: the GPU is lost"),
        ("6,7", "6 hang=nvmlGpm", "GPU 6: no answer"),
        (
            "6,7 --source gpm",
            "6 fail=nvmlGpm:999",
            "GPU 6: cannot read the GPM counters",
        ),
        ("GPU-ab06,GPU-ab07", "6 fail=:15", "GPU 6: the GPU is lost"),
    ];
    std::thread::scope(|scope| {
        for (gpus, fault, words) in faults {
            scope.spawn(move || {
                // On this driver the SM count needs CUDA, which must not have been started without it.
                let machine = Machine::new("mixed")
                    .with("machine driver=570.86.10")
                    .with(fault);
                let live = machine.start(&format!(
                    "sm-active -d 500ms -o gpu,sms,active --timeout inf -i {gpus}"
                ));
                let first = live.until("7\t148\t0.20000");
                assert!(!first.iter().any(|line| line.starts_with('6')), "{first:?}");
                machine.set("6 fail= hang=");
                live.until("6\t114\t1.00000");
                let by_uuid = gpus.starts_with("GPU");
                assert!(by_uuid || live.line() == "7\t148\t0.20000", "{gpus}");
                let messages = messages(live);
                assert_eq!(messages.len(), 1 + usize::from(by_uuid), "{messages:?}");
                assert!(messages.concat().contains(words), "{messages:?}");
            });
        }
    });
}

#[test]
fn a_hung_gpu_does_not_hold_up_the_start_of_those_on_dcgm() {
    let log = Machine::new("mixed")
        .with("6 hang=nvmlGpm")
        .run("sm-active -i 2,6 -d 500ms -c 1 -o gpu,active --timeout inf")
        .says(1, "GPU 6: no answer");
    assert_eq!(log, "2\t0.50000\n");
}

#[test]
fn a_long_window_outlasts_a_short_hang_at_its_end_and_a_missed_round() {
    let pause = |seconds| std::thread::sleep(std::time::Duration::from_secs(seconds));
    let (brief, long) = (Machine::new("mixed"), Machine::new("mixed"));
    let patient = brief.start("exec sm-active -i 1,6 -d inf -o active");
    let other = long.start("sm-active -i 1,6 -d 10s -c 3 -o active");
    pause(9);
    long.set("6 hang=nvml");
    pause(11);
    brief.set("6 hang=nvml");
    pause(1);
    long.set("6 hang=");
    patient.signal("TERM");
    pause(3);
    brief.set("6 hang=");
    assert_eq!(patient.finish().stdout, "0.25000\n1.00000\n");
    let log = other.finish().says(1, "GPU 6: no answer");
    assert!(log.ends_with("NA\n0.25000\n1.00000\n"), "{log}");
}

#[test]
fn mig_devices_that_are_made_later_join() {
    let machine = Machine::new("mixed").with("6 mig=1");
    let live = machine.start("sm-active -i 1,6 -d 500ms -o gpu,sms,active");
    assert_eq!([live.line(), live.line()], ["1\t132\t0.25000"; 2]);
    machine.set("6:0 gi=1 sms=16 active=0.5");
    live.until("6:0\t16\t0.50000");
    machine.set("6 mig=0");
    live.until("6\t114\t1.00000");
    assert_eq!(
        [live.line(), live.line()],
        ["1\t132\t0.25000", "6\t114\t1.00000"]
    );
}

#[test]
fn a_gpu_stays_with_dcgm_while_that_serves_it() {
    let machine = Machine::new("mixed").with("6 fail=nvmlGpm:999");
    let live = machine.start("sm-active -i 6 -d 6s -c 2 -o source,active");
    assert_eq!(live.line(), "dcgm\t1.00000");
    machine.set("6 fail=");
    live.finish().gives("dcgm\t1.00000");
}

#[test]
fn an_engine_or_a_libdcgm_that_comes_late_is_joined() {
    let down = Machine::new("mixed").with("machine engine=0");
    let absent = Machine::new("mixed").without("libdcgm.so.4");
    let runs = [&down, &absent]
        .map(|machine| machine.start("sm-active -i 1,2 -d 500ms -o gpu,source,active"));
    for live in &runs {
        assert_eq!([live.line(), live.line()], ["1\tgpm\t0.25000"; 2]);
    }
    down.set("machine engine=1");
    absent.run("ln -sf libcuda.so.1 libdcgm.so.4").ok();
    for live in runs {
        let lines = live.until("2\tdcgm\t0.50000");
        assert!(!lines.concat().contains("NA"), "{lines:?}");
        assert_eq!(messages(live).len(), 1);
    }
}

#[test]
fn a_gpu_joins_within_one_endless_window() {
    let machine = Machine::new("mixed").with("6 fail=:15");
    let _live = machine.start("sm-active -i 1,6 -d inf");
    eventually("sampling", || {
        machine.read("calls").contains("nvmlGpmMetricsGet")
    });
    machine.set("6 fail=");
    eventually("the GPU's counters", || {
        machine.read("calls").contains("nvmlGpmSampleGet 6")
    });
}

#[test]
fn a_gpu_whose_thread_could_not_be_started_joins_later() {
    let machine = Machine::new("mixed");
    // Preloaded, the fake driver can refuse threads: here, all from the second GPU's sampler thread on.
    machine.set("machine threads=6");
    let live =
        machine.start("LD_PRELOAD=libcuda.so.1 exec sm-active -i 1,6 -d 500ms -o gpu,active");
    assert_eq!([live.line(), live.line()], ["1\t0.25000"; 2]);
    machine.set("machine threads=");
    live.until("6\t1.00000");
    assert!(
        messages(live)
            .concat()
            .contains("GPU 6: cannot start a thread")
    );
}

#[test]
fn an_sm_count_that_fails_at_the_start_is_asked_for_again() {
    let machine = Machine::new("mixed").with("7 fail=cuInit:999");
    let live = machine.start("sm-active -i 3,7 -d 500ms -o gpu,sms");
    assert_eq!([live.line(), live.line()], ["3\t170", "7\tNA"]);
    machine.set("7 fail=");
    live.until("7\t148");
}

#[test]
fn the_log_follows_its_path_and_loses_no_line() {
    let machine = Machine::new("h100");
    let live = machine.start("exec sm-active -d 100ms -f csv -o time,window --log gpu.log >&-");
    let grown = || eventually("lines", || machine.read("gpu.log").lines().count() > 2);
    grown();
    fs::rename(machine.path("gpu.log"), machine.path("2")).unwrap();
    grown();
    machine.run("ln gpu.log 1; : >new; mv new gpu.log").ok();
    grown();
    assert_eq!(messages(live), [""; 0]);
    let mut end: Option<f64> = None;
    for part in ["2", "1", "gpu.log"].map(|name| machine.read(name)) {
        for line in part.strip_prefix("time,window\n").unwrap().lines() {
            let (second, window): (f64, f64) =
                (line[17..23].parse().unwrap(), line[25..].parse().unwrap());
            let gap = end.replace(second).map_or(0.0, |end| {
                (second - window - end + 30.0).rem_euclid(60.0) - 30.0
            });
            assert!(gap.abs() < 0.05, "{part}");
        }
    }
}

#[test]
fn a_log_is_appended_to_and_outlasts_a_path_that_cannot_be_opened() {
    let machine = Machine::new("h100").file("log", "old\n");
    machine
        .run("sm-active -d 100ms -c 1 -o active --log log")
        .gives("");
    assert_eq!(machine.read("log"), "old\n0.25000\n");
    machine
        .run("sm-active --log no/log")
        .fails(1, "cannot open no/log: No such file");

    fs::create_dir(machine.path("here")).unwrap();
    let live = machine.start("sm-active -d 100ms --log here/log");
    let lines = |name| machine.read(name).lines().count();
    eventually("a line", || lines("here/log") > 0);
    fs::rename(machine.path("here"), machine.path("there")).unwrap();
    let before = lines("there/log");
    eventually("more in the old file", || lines("there/log") > before + 3);
    fs::create_dir(machine.path("here")).unwrap();
    eventually("the new file", || lines("here/log") > 0);
    assert_eq!(messages(live).len(), 1);
}
