//! sm-active's DCGM source.

use crate::support::Machine;

const ONE_ROUND: &str = "sm-active -d 100ms -c 1";

#[test]
fn each_gpu_gets_the_right_source_and_its_own_figure() {
    Machine::new("mixed")
        .run(&format!(
            "{ONE_ROUND} -o +source | sm-effective -o gpu,source,effective"
        ))
        .gives(
            "0\tdcgm\t4.00\n1\tgpm\t33.00\n2\tdcgm\t54.00\n3\tgpm\t51.00\n\
         4\tdcgm\t81.00\n5\tdcgm\t0.00\n6\tgpm\t114.00\n7\tgpm\t29.60",
        );
}

#[test]
fn both_sources_give_the_same_record() {
    let machine = Machine::new("h100");
    let fields =
        "-o gpu,sms,active,uuid,occupancy,tensor,dram,busy,memory_used,power,clock,pcie_tx,pcie_rx";
    let gpm = machine.run(&format!("{ONE_ROUND} {fields}")).ok();
    assert!(!machine.calls().contains("dcgm"));
    machine
        .run(&format!("{ONE_ROUND} {fields} --source dcgm"))
        .gives(&gpm);
}

#[test]
fn another_clients_old_values_do_not_count() {
    let machine = Machine::new("mixed").with("2 old=0.9");
    machine
        .run("sm-active -i 2 -d 100ms -c 2 -o active")
        .gives("0.50000\n0.50000");
}

#[test]
fn active_is_the_mean_over_the_window() {
    let machine = Machine::new("mixed").with("2 swing=0.5");
    let mean: f64 = machine
        .run("sm-active -i 2 -d 2s -c 1 -o active")
        .ok()
        .trim()
        .parse()
        .unwrap();
    assert!((mean - 0.5).abs() < 0.04, "{mean}");
}

#[test]
fn addresses() {
    let machine = Machine::new("mixed");
    for (option, expected) in [
        ("", "127.0.0.1:5555 socket=0"),
        ("--dcgm localhost:7000", "localhost:7000 socket=0"),
        ("--dcgm /run/dcgm.sock", "/run/dcgm.sock socket=1"),
        ("--dcgm unix:///run/dcgm.sock", "/run/dcgm.sock socket=1"),
    ] {
        machine.run(&format!("{ONE_ROUND} -i 0 {option}")).ok();
        assert!(
            machine.calls().contains(&format!("address {expected}\n")),
            "{option}"
        );
    }
    for address in ["''", "host:", "host:99999", "http://host"] {
        machine
            .run(&format!("sm-active --dcgm {address}"))
            .fails(2, "not HOST:PORT");
    }
}

#[test]
fn an_older_libdcgm_serves() {
    let machine = Machine::new("mixed");
    machine
        .run(&format!(
            "mv libdcgm.so.4 libdcgm.so.2; : >libdcgm.so.4; {ONE_ROUND} -i 0 -o active"
        ))
        .gives("0.10000");
}

#[test]
fn nothing_is_left_in_the_engine() {
    let machine = Machine::new("mixed");
    for ending in [
        ONE_ROUND,
        "sm-active -d 100ms | head -1",
        "sm-active -d 100ms >/dev/full",
    ] {
        machine.run(ending);
        assert!(machine.calls().contains("groups left 0\n"), "{ending}");
    }
    let live = machine.start("sm-active -d 100ms");
    live.line();
    live.signal("TERM");
    live.finish().dies_of(15);
    assert!(machine.calls().contains("groups left 0\n"));
}

#[test]
fn each_error_becomes_advice() {
    let machine = Machine::new("mixed");
    for (code, advice) in [
        (-29, "run nv-hostengine as root"),
        (-33, "no profiling module"),
        (-37, "a profiler holds"),
        (-999, "see its log"),
    ] {
        machine.set(&format!("0 fail=dcgmWatch:{code}"));
        machine.run("sm-active -i 0").fails(3, advice);
        assert!(machine.calls().contains("groups left 0\n"));
    }
    let output = machine
        .run(&format!("{ONE_ROUND} -i 0,2 -o gpu,active"))
        .says(1, "GPU 0: ");
    assert_eq!(output, "2\t0.50000\n");
    machine.set("2 in_dcgm=false");
    machine.run("sm-active -i 2").fails(3, "does not list it");
    machine.set("machine engine=0");
    machine
        .run("sm-active -i 4")
        .fails(3, "start nv-hostengine");
}

#[test]
fn an_engine_with_only_blanks_gives_na() {
    let machine = Machine::new("mixed").with("0 active=");
    assert_eq!(
        machine
            .run(&format!("{ONE_ROUND} -i 0 -o active"))
            .says(1, "has no value"),
        "NA\n"
    );
}

#[test]
fn a_restart_gives_na_and_one_message_and_then_recovers() {
    let machine = Machine::new("mixed");
    let live = machine.start("sm-active -i 1,2 -d 100ms -o gpu,active");
    let mut lines = live.until("2\t0.50000");
    machine.set("machine engine=0");
    lines.extend(live.until("2\tNA"));
    machine.set("machine engine=2");
    lines.extend(live.until("2\t0.50000"));
    live.signal("TERM");
    let errors = live.finish().dies_of(15).stderr;
    assert!(
        errors.lines().count() == 1 && errors.contains("GPU 2: no connection"),
        "{errors}"
    );
    assert!(
        lines
            .iter()
            .all(|line| ["1\t0.25000", "2\t0.50000", "2\tNA"].contains(&line.as_str())),
        "{lines:?}"
    );
}

#[test]
fn a_gpu_that_cannot_count_everything_at_once_has_busy_polled() {
    Machine::new("mixed")
        .with("2 most_fields=2 busy=0.6")
        .run("sm-active -i 2,4 -d 500ms -c 1 -o active,tensor,busy,pcie_tx")
        .gives("0.50000\t0.12500\t0.60000\tNA\n0.75000\t0.18750\t1.00000\t3145728000");
}

#[test]
fn the_engine_is_asked_only_when_it_should_have_a_value() {
    let machine = Machine::new("mixed").with("machine tally=true");
    machine.run("sm-active -i 2 -d 1s -t 4s").ok();
    let fetches = machine.calls().matches("fetch #").count();
    assert!((4..=20).contains(&fetches), "{fetches}");
}

#[test]
fn a_refused_gpu_does_not_cost_the_others_of_its_model() {
    let machine = Machine::new("mixed").with("2 fail=dcgmWatch:-37");
    let output = machine
        .run(&format!("{ONE_ROUND} -i 2,4 -o gpu,active"))
        .says(1, "GPU 2: ");
    assert_eq!(output, "4\t0.75000\n");
}

#[test]
fn a_gpu_that_returns_to_the_engine_late_is_watched_again() {
    let machine = Machine::new("mixed");
    let live = machine.start("sm-active -i 0,2 -d 100ms -o gpu,active");
    live.until("2\t0.50000");
    machine.set("machine engine=2\n2 in_dcgm=false");
    live.until("0\tNA");
    live.until("0\t0.10000");
    assert_eq!(live.line(), "2\tNA");
    machine.set("2 in_dcgm=true");
    live.until("2\t0.50000");
}

#[test]
fn a_restart_within_a_long_window_is_reported_and_costs_only_its_own_time() {
    let machine = Machine::new("mixed").with("machine tally=true");
    let live = machine.start("sm-active -i 2 -d 10s -c 1 -o active");
    machine.run("await 3 ^fetch calls").ok();
    machine.set("machine engine=2");
    assert_eq!(live.finish().says(1, "no connection"), "0.50000\n");
}

#[test]
fn counters_that_stick_at_0_are_missing_until_they_move_again() {
    let machine = Machine::new("old").with("machine engine=1\n0 active=0");
    let once = machine.run("sm-active -i 0 -d 400ms -c 1 -o active,busy");
    assert_eq!(
        once.says(1, "stuck at 0 while the utilization is 60%"),
        "NA\t0.60000\n"
    );
    let live = machine.start("sm-active -i 0 -d 300ms -o active");
    live.until("NA");
    machine.set("0 active=0.2");
    live.until("0.20000");
    machine.set("0 active=0 busy=0.1");
    live.until("0.00000");
}

#[test]
fn utilization_that_shows_work_before_the_counters_do_is_no_fault() {
    let machine = Machine::new("old").with("machine engine=1\n0 active=0 busy=0");
    let live = machine.start("sm-active -i 0 -d 100ms -o active");
    live.until("0.00000");
    let began = std::time::Instant::now();
    machine.set("0 busy=1");
    live.until("NA");
    machine.set("0 active=0.2");
    live.until("0.20000");
    live.signal("TERM");
    let outcome = live.finish();
    // On a loaded machine the lag may last so long that the counters do count as stuck.
    assert!(
        outcome.stderr.is_empty() || began.elapsed().as_millis() > 700,
        "{outcome:#?}"
    );
}
