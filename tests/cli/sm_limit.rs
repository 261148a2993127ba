use std::path::Path;

use crate::support::{Machine, eventually};

/// Holds the GPU as a client, and logs the signal that ends it.
pub const CLIENT: &str = r#"gpu-allocate 0 2M -- sh -c 'for s in INT TERM HUP; do trap "echo got $s >>calls; exit 9" $s; done; echo ready; while sleep 0.05; do :; done' 2>/dev/null"#;

pub fn machine() -> Machine {
    Machine::new("h100").with_mps()
}

/// The daemon's folder and its process are gone.
fn is_clean(calls: &str) -> bool {
    let word = |start| {
        calls
            .lines()
            .find_map(|line| line.strip_prefix(start)?.split(' ').next())
    };
    let runs = |pid| {
        std::fs::read_to_string(format!("/proc/{pid}/stat"))
            .is_ok_and(|stat| !stat.contains(") Z "))
    };
    word("mps start ").is_some_and(|folder| !Path::new(folder).exists())
        && word("mps quit ").is_some_and(|pid| !runs(pid))
}

#[test]
fn the_command_gets_what_was_asked_and_nothing_is_left() {
    let machine = machine();
    for (amount, sms) in [("32", 32), ("8", 8), ("50%", 66), ("130", 130)] {
        machine
            .run(&format!("sm-limit 0 {amount} -- sm-load 0 all 1ms"))
            .fails(3, &format!("limits this process to {sms} of"));
        assert!(is_clean(&machine.calls()));
    }
    machine
        .run("sm-limit -o sms 0 whole -- true 2>&1")
        .gives("132");
    machine.feed("in", "sm-limit 0 32 -- cat").gives("in");
    machine
        .run("sm-limit -o sms,memory --memory 2G 0 32 -- true 2>&1")
        .gives("32\t2147483648");
    Machine::new("mixed")
        .with_mps()
        .run("sm-limit 6 16 -- gpu-info -o gpu")
        .gives("6");
}

#[test]
fn it_never_gets_more_and_is_told_when_it_gets_fewer() {
    let machine = machine();
    machine
        .run("sm-limit 0 33 -- true")
        .says(0, "gets 32 SMs, not 33");
    machine
        .run("sm-limit 0 200 -- true")
        .says(0, "gets 132 SMs, not 200");
    for (arguments, words) in [
        ("0 7 -- true", "no fewer than 8"),
        ("0 5% -- true", "no fewer than 8"),
        ("0 9g.1gb -- true", "choose from 1g.10gb"),
        ("--memory 100G 0 32 -- true", "--memory: more than its"),
        ("0 32", "COMMAND is missing"),
        ("0 32 true", "put --"),
    ] {
        machine
            .run(&format!("sm-limit {arguments}"))
            .fails(2, words);
    }
}

#[test]
fn a_profile_limits_the_memory_too() {
    let hold = |size| {
        machine().run(&format!(
            "sm-limit 0 1g.10gb -- gpu-allocate 0 {size} 1ms 2>&1 >/dev/null"
        ))
    };
    assert!(hold("9G").ok().contains("a real MIG slice can be slower"));
    assert_eq!(hold("10G").status.code(), Some(4));
}

#[test]
fn the_command_does_not_start_without_proof() {
    for (machine, words) in [
        (Machine::new("h100"), "cannot find nvidia-cuda-mps-control"),
        (
            machine().with("machine mps_ignores=THREAD"),
            "still gives 132 SMs",
        ),
        (
            machine().with("machine mps_ignores=MEM"),
            "still gives 78.92 GiB",
        ),
        (machine().with("0 fail=cuInit:805"), "MPS does not serve it"),
    ] {
        machine
            .run("TMPDIR=$PWD sm-limit --memory 1G 0 32 -- echo ran")
            .fails(3, words);
        machine.run("echo sm-limit.*").gives("sm-limit.*");
    }
}

#[test]
fn a_limit_that_is_lost_turns_success_into_failure() {
    let machine = machine();
    let lose = "echo quit | nvidia-cuda-mps-control";
    machine
        .run(&format!("sm-limit 0 32 -- sh -c '{lose}'"))
        .fails(1, "the limit is lost");
    machine
        .run(&format!("sm-limit 0 32 -- sh -c '{lose}; exit 7'"))
        .fails(7, "the limit is lost");
    machine
        .run("sm-limit 0 32 -- env -u CUDA_MPS_PIPE_DIRECTORY gpu-allocate 0 2M 3s")
        .says(1, "outside MPS");
}

#[test]
fn a_process_that_starts_cuda_and_makes_no_context_holds_nothing() {
    // sm-time is one: it has CUDA read CUDA_VISIBLE_DEVICES.
    let listed = "sh -c 'await 1 nvmlGpmMetricsGet calls; gpu-ps -o kind,memory | sort -u; sm-active -o processes'";
    let script = format!("sm-limit 0 32 -- sm-time -o others gpu-allocate 0 2M -- {listed} 2>&1");
    // Two are listed, one holds the GPU, and none is foreign to the command.
    machine().run(&script).gives("mps\t0\nmps\t276824064\n1\n0");
}

#[test]
fn what_it_cannot_vouch_for_is_said() {
    machine()
        .run("sm-limit 0 32 -- sh -c 'sleep 30 >/dev/null 2>&1 &'")
        .fails(1, "has left running");
    machine()
        .with("0 fail=nvmlDeviceGetCompute:3")
        .run("sm-limit 0 32 -- await 1 unnoticed said 2>said && cat said >&2")
        .says(0, "would go unnoticed");
}

#[test]
fn two_limits_are_said_to_take_turns() {
    let machine = machine();
    let first = machine.start("sm-limit 0 50% -- gpu-allocate 0 2M -- await 1 beside said 2>said");
    eventually("a holder", || !machine.run("gpu-ps").stdout.is_empty());
    let second = machine.run("sm-limit 0 50% -- gpu-allocate 0 2M -- await 1 beside said");
    assert!(second.stderr.contains("takes turns with it"), "{second:#?}");
    first.wait().ok();
}

#[test]
fn a_second_client_is_pointed_out() {
    let hold = "gpu-allocate 0 2M 2s";
    machine()
        .run(&format!("sm-limit 0 32 -- sh -c '{hold} & {hold}; wait'"))
        .says(0, "for each of them");
}

#[test]
fn clients_are_ended_before_a_signal_reaches_them() {
    for (signal, to_all) in [("INT", true), ("TERM", false), ("HUP", true)] {
        let machine = machine();
        let live = machine.start(&format!("exec sm-limit 0 32 -- {CLIENT}"));
        live.until("ready");
        if to_all {
            live.signal_all(signal)
        } else {
            live.signal(signal)
        }
        assert_eq!(live.wait().status.code(), Some(9));
        let calls = machine.calls();
        let events: Vec<_> = calls
            .lines()
            .filter(|line| line.starts_with("got") || line.starts_with("mps t"))
            .map(|line| &line[..5])
            .collect();
        assert_eq!(events, ["mps t", &format!("got {signal}")[..5]]);
        assert!(is_clean(&calls));
    }
}

#[test]
fn a_signal_that_the_command_catches_leaves_it_the_gpu() {
    let machine = machine();
    let client = "gpu-allocate 0 2M -- sh -c 'trap \"echo got XCPU\" XCPU; echo ready; until [ -e end ]; do sleep 0.05; done'";
    let live = machine.start(&format!("exec sm-limit 0 32 -- {client}"));
    live.until("ready");
    live.signal("XCPU");
    live.until("got XCPU");
    assert!(!machine.calls().contains("mps terminate"));
    machine.run("touch end").ok();
    live.finish().ok();

    let blocking = "env --block-signal=USR1 sm-load 0 1 2s";
    let live = machine.start(&format!("exec sm-limit 0 32 -- {blocking}"));
    live.line();
    live.signal("USR1");
    live.wait().ok();
    assert!(!machine.calls().contains("mps terminate"));

    let live = machine.start("exec sm-limit 0 32 -- sm-load 0 1 inf");
    live.line();
    live.signal("PROF");
    live.wait().dies_of(27);
    assert!(machine.calls().contains("mps terminate"));
}

#[test]
fn numbers_name_the_daemons_only_gpu_as_0() {
    machine()
        .run("sm-limit --numbers 0 16 -- printenv CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER")
        .gives("0\nPCI_BUS_ID");
}

#[test]
fn nothing_is_left_after_a_sigkill_and_two_runs_do_not_meet() {
    let machine = machine();
    let live = machine.start("sm-limit 0 16 -- sh -c 'echo $CUDA_MPS_PIPE_DIRECTORY; read x'");
    let (folder, calls) = (live.line(), machine.calls());
    assert_ne!(
        machine
            .run("sm-limit 0 32 -- printenv CUDA_MPS_PIPE_DIRECTORY")
            .ok()
            .trim(),
        folder
    );
    assert!(Path::new(&folder).join("control").exists() && is_clean(&machine.calls()));
    live.signal("KILL");
    eventually("a clean end", || {
        is_clean(&(calls.clone() + &machine.read("calls")))
    });
}

#[test]
fn the_users_choice_of_an_mps_protocol_does_no_harm() {
    Machine::new("h100")
        .with_mps()
        .run("CUDA_MPS_PROTOCOL_VERSION=3 sm-limit 0 16 -- true")
        .gives("");
}

#[test]
fn a_card_before_hopper_may_give_fewer_than_eight_sms() {
    let machine = Machine::new("old").with_mps();
    machine.run("sm-limit -o sms 0 4 -- true 2>&1").gives("4");
    machine
        .run("sm-limit 3 4 -- true")
        .fails(2, "no fewer than 8");
}

#[test]
fn a_profile_whose_size_is_not_known_is_called_that() {
    let machine = Machine::new("mixed").with_mps();
    machine
        .run("sm-limit 7 4g.90gb -- true")
        .fails(3, "the size of '4g.90gb' is not known");
    machine
        .run("sm-limit 7 5g.1gb -- true")
        .fails(2, "3g.90gb, as this card's profiles are not all known");
}

#[test]
fn an_error_of_mps_points_to_its_own_log() {
    for code in 806..=810 {
        let machine = Machine::new("h100").with(&format!("0 fail=cuDevicePrimaryCtxRetain:{code}"));
        machine
            .run("sm-load 0 1 10ms")
            .fails(1, "see its server.log");
    }
}
