use crate::support::{Machine, field, keys};

#[test]
fn one_block_for_each_sm_with_over_half_of_its_shared_memory() {
    let machine = Machine::new("h100");
    for (sms, blocks) in [("33", 33), ("25%", 33), ("all", 132), ("0.1%", 1)] {
        let output = machine.run(&format!("sm-load 0 {sms} 50ms")).ok();
        let lines: Vec<&str> = output.lines().collect();
        assert_eq!(keys(lines[0]), "time host gpu event loaded duty until pid");
        assert!(lines[1].ends_with(&format!(
            "event=stopped loaded={blocks} duty=1.00000 reason=time"
        )));
        assert!(
            machine
                .calls()
                .contains(&format!("spin 0 blocks={blocks} shared=117760 ns=50000000"))
        );
    }
}

#[test]
fn duty_shortens_the_slices() {
    let machine = Machine::new("h100");
    machine
        .run("sm-load --duty 25% 0 8 30ms -o duty | uniq")
        .gives("0.25000");
    assert!(machine.calls().contains("ns=2500000\n"));
}

#[test]
fn a_gpu_that_cannot_keep_blocks_apart_gets_a_warning() {
    let machine = Machine::new("h100").with("0 shared_optin=49152");
    machine
        .run("sm-load 0 8 10ms")
        .says(0, "two blocks may share an SM");
}

#[test]
fn a_signal_stops_it() {
    let machine = Machine::new("h100");
    let live = machine.start("sm-load 0 1 inf");
    assert_eq!(field(&live.line(), "until"), "NA");
    live.signal("TERM");
    assert_eq!(field(&live.finish().dies_of(15).stdout, "reason"), "signal");
}

#[test]
fn bad_arguments_are_named_before_any_context() {
    let machine = Machine::new("mixed");
    for (arguments, words) in [
        ("0 41 1", "SMS '41': it has only 40"),
        ("0 0 1", "SMS '0'"),
        ("0 -3 1", "SMS '-3'"),
        ("0 101% 1", "SMS '101%'"),
        ("0 1 soon", "DURATION 'soon'"),
        ("0 1", "DURATION is missing"),
        ("0 1 1 1", "unexpected argument"),
        ("0,1 1 1", "that is 2 devices"),
        ("--duty 50 0 1 1", "--duty '50'"),
    ] {
        machine.run(&format!("sm-load {arguments}")).fails(2, words);
    }
    assert!(!machine.calls().contains("Ctx"));
}

#[test]
fn a_gpu_that_fails_under_load_ends_it() {
    let machine = Machine::new("h100");
    let live = machine.start("sm-load 0 1 inf");
    live.line();
    machine.set("0 fail=cu:719");
    live.finish().fails(1, "GPU 0: CUDA error 719");
}
