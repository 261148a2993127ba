use crate::support::{Machine, eventually, field, keys};

const MIB: u64 = 1 << 20;

#[test]
fn the_records() {
    let output = Machine::new("h100").run("gpu-allocate 0 512M 50ms").ok();
    let lines: Vec<&str> = output.lines().collect();
    assert_eq!(
        keys(lines[0]),
        "time host gpu event bytes overhead free until pid"
    );
    assert!(lines[0].contains(&format!(
        "event=held bytes={} overhead={} free={}",
        512 * MIB,
        262 * MIB,
        80305 * MIB
    )));
    assert_eq!(keys(lines[1]), "time host gpu event bytes reason");
    assert!(lines[1].ends_with("event=released bytes=536870912 reason=time"));
    assert!(field(lines[1], "time") >= field(lines[0], "until"));
}

#[test]
fn sizes() {
    let machine = Machine::new("h100");
    let held = |size: &str, name: &str| -> u64 {
        let output = machine.run(&format!("gpu-allocate 0 {size} 1ms")).ok();
        field(&output, name).parse().unwrap()
    };
    assert_eq!(held("1024", "bytes"), 1024);
    assert_eq!(held("2GB", "bytes"), 2_000_000_000);
    assert_eq!(held("50%", "bytes"), 81559 * MIB / 2);
    assert_eq!(held("all", "free"), 5 * MIB);
    assert_eq!(held("all-24G", "free"), 24577 * MIB);
    let calls = machine.calls();
    let allocations = calls
        .lines()
        .filter_map(|call| call.strip_prefix("allocation "));
    assert_eq!(
        allocations.map(|bytes| bytes.parse::<u64>().unwrap()).max(),
        Some(1024 * MIB)
    );
}

#[test]
fn bad_arguments_are_named_before_any_context() {
    let machine = Machine::new("h100");
    for (arguments, words) in [
        ("0 0 1", "SIZE '0': must be more than zero"),
        ("0 -1G 1", "SIZE '-1G'"),
        ("0 99999999999G 1", "SIZE '99999999999G': too large"),
        ("0 2Gigs 1", "SIZE '2Gigs'"),
        ("0 150% 1", "SIZE '150%'"),
        ("0 all-x 1", "SIZE 'all-x'"),
        ("0 1G 99999d", "DURATION '99999d'"),
        ("0 1G -5", "DURATION '-5'"),
        ("x 1G 1", "GPUS 'x'"),
        ("0 1G", "DURATION is missing"),
        ("0 1G --", "COMMAND is missing"),
        ("0 1G 5 -- true", "unexpected argument '5'"),
    ] {
        machine
            .run(&format!("gpu-allocate {arguments}"))
            .fails(2, words);
    }
    machine.run("gpu-allocate 0,1 1G 1").fails(3, "no GPU 1");
    assert!(!machine.calls().contains("Ctx"));
}

#[test]
fn too_little_memory_is_status_4_with_both_sizes() {
    let machine = Machine::new("h100").with("0 used_mib=79031");
    machine
        .run("gpu-allocate 0 3G 1")
        .fails(4, "GPU 0: not enough memory: 3 GiB wanted, 2 GiB free");
    machine
        .run("gpu-allocate 0 all-24G 1")
        .fails(4, "all but 24 GiB wanted, 2 GiB free");
    machine
        .run("gpu-allocate --wait inf 0 1T 1")
        .fails(4, "1 TiB wanted");
    assert!(!machine.calls().contains("Ctx"));
    machine
        .run("gpu-allocate 0 2G 1")
        .fails(4, "2 GiB wanted, 1.74 GiB free beside the CUDA context");
    machine.set("0 used_mib=81000");
    machine
        .run("gpu-allocate 0 1M 1")
        .fails(4, "no room for a CUDA context");
}

#[test]
fn all_gpus_or_none() {
    let machine = Machine::new("mixed");
    machine
        .run("gpu-allocate 1,2 1G 1ms -o gpu,event | xargs")
        .gives("1 held 2 held 1 released 2 released");
    machine.calls();
    machine.set("2 fail=cuMemAlloc:2");
    machine
        .run("gpu-allocate 1,2 1G 1")
        .fails(4, "GPU 2: not enough memory");
    let calls = machine.calls();
    assert!(
        calls.contains("CtxRelease_v2 1") && calls.contains("CtxRelease_v2 2"),
        "{calls}"
    );
}

#[test]
fn wait_holds_nothing_until_the_memory_is_free() {
    let machine = Machine::new("h100").with("0 used_mib=80000");
    machine
        .run("gpu-allocate --wait 50ms 0 4G 1")
        .fails(4, "4 GiB wanted");
    machine.calls();
    let live = machine.start("gpu-allocate --wait inf 0 4G 1ms -o event");
    eventually("a look at the memory", || {
        machine.read("calls").contains("MemoryInfo")
    });
    assert!(!machine.calls().contains("cuInit"));
    machine.set("0 used_mib=0");
    live.finish().gives("held\nreleased");
}

#[test]
fn wait_knows_that_a_context_needs_room() {
    let machine = Machine::new("h100").with("machine tally=true");
    machine
        .run("gpu-allocate --wait inf 0 81000M 1")
        .fails(4, "beside the CUDA context");
    machine.run("gpu-allocate --wait 0 0 1M 1ms").ok();
    machine.set("0 used_mib=79031");
    machine.calls();
    let live = machine.start("gpu-allocate --wait inf 0 2G 1ms -o event");
    // The second shows that no rival was the cause.
    eventually("two tries", || {
        machine.read("calls").matches("release #").count() == 2
    });
    // Another context, while no more is free, would now end the run.
    machine.set("0 fail=cuDevicePrimaryCtxRetain:999");
    machine.run("await +3 ^memory calls").ok();
    machine.set("0 fail= used_mib=0");
    live.finish().gives("held\nreleased");
}

#[test]
fn wait_outlasts_a_rival_that_takes_the_memory_after_the_look() {
    for (used, size) in [(0, "40G"), (20000, "40G"), (0, "all"), (0, "79000M")] {
        let machine =
            Machine::new("h100").with(&format!("0 used_mib={used} rival_mib={}", 80816 - used));
        let live = machine.start(&format!("gpu-allocate --wait 1m 0 {size} 1ms -o event"));
        eventually("the first try", || {
            machine.read("calls").contains("CtxRelease_v2 0")
        });
        machine.set("0 rival_mib=0");
        live.finish().gives("held\nreleased");
    }
}

#[test]
fn a_small_rival_is_not_taken_for_the_contexts_own_size() {
    for (used, size) in [(0, "79500M"), (1000, "78500M")] {
        let machine = Machine::new("h100").with(&format!(
            "0 used_mib={used} rival_mib=5000\nmachine tally=true"
        ));
        let live = machine.start(&format!("gpu-allocate --wait 1m 0 {size} 1ms -o event"));
        machine.run("await 2 ^release calls").ok();
        machine.set("0 rival_mib=0");
        live.finish().gives("held\nreleased");
    }
}

#[test]
#[ignore = "needs script"]
fn ctrl_c_reaches_a_command_in_a_process_group_of_its_own() {
    let machine = Machine::new("h100");
    let mut live = machine.start("script -qec 'exec gpu-allocate 0 1G -- timeout 1h sh -c \"echo ready; exec sleep 1h\"' /dev/null");
    live.until("ready");
    live.write("\x03");
    assert_eq!(live.wait().status.code(), Some(130));
}

#[test]
fn a_signal_releases_and_is_died_of() {
    let machine = Machine::new("h100");
    for (name, number) in [("INT", 2), ("TERM", 15), ("HUP", 1)] {
        let live = machine.start("gpu-allocate 0 1G inf");
        assert_eq!(field(&live.line(), "until"), "NA");
        assert!(!machine.calls().contains("Release"));
        live.signal(name);
        assert_eq!(
            field(&live.finish().dies_of(number).stdout, "reason"),
            "signal"
        );
        assert!(machine.calls().contains("Release"));
    }
}

#[test]
fn a_command_has_the_streams_the_environment_and_the_status() {
    let machine = Machine::new("mixed");
    machine.feed("in", "gpu-allocate 1 1G -- cat").gives("in");
    machine
        .run("gpu-allocate 1 1G -- sh -c 'echo ${CUDA_VISIBLE_DEVICES-unset} $0' -h")
        .gives("unset -h");
    machine
        .run("CUDA_VISIBLE_DEVICES=2 gpu-allocate 1 1G -- printenv CUDA_VISIBLE_DEVICES")
        .gives("2");
    machine
        .run("gpu-allocate 1 1G -- sh -c 'echo no >&2; exit 42'")
        .fails(42, "no");
    machine
        .run("gpu-allocate 1 1G -- sh -c 'kill -USR1 $$'")
        .dies_of(10);
    machine
        .run("gpu-allocate 1 1G -- ./absent")
        .fails(127, "cannot run ./absent");
    machine
        .run("gpu-allocate 1 1G -- ./profile")
        .fails(126, "cannot run ./profile");
}

#[test]
fn signals_go_on_to_the_command() {
    let machine = Machine::new("h100");
    let script = "trap \"echo caught; exit 7\" TERM; echo ready; while sleep 0.02; do :; done";
    let live = machine.start(&format!("gpu-allocate 0 1G -- sh -c '{script}'"));
    live.line();
    assert!(!machine.calls().contains("Release"));
    live.signal("TERM");
    let outcome = live.finish();
    assert_eq!(
        (outcome.status.code(), outcome.stdout.as_str()),
        (Some(7), "caught\n")
    );
}

#[test]
fn shared_system_memory_is_announced() {
    let output = Machine::new("odd")
        .run("gpu-allocate 1 50% 1ms")
        .says(0, "takes system memory");
    assert_eq!(
        (field(&output, "bytes"), field(&output, "overhead")),
        ("64172851200", "NA")
    );
}

#[test]
#[ignore = "needs script"]
fn a_terminal_shows_the_time_left_and_a_commands_records() {
    let machine = Machine::new("h100");
    let shown = machine
        .run("script -qec 'gpu-allocate 0 1G 1.9 >log' /dev/null")
        .ok();
    assert!(
        shown.contains("\r\x1b[K2s left") && shown.ends_with("s left\r\x1b[K"),
        "{shown:?}"
    );
    assert_eq!(machine.read("log").lines().count(), 2);
    let shown = machine
        .run("script -qec 'gpu-allocate 0 1G -- echo out >log' /dev/null")
        .ok();
    assert!(
        shown.contains("event=held") && shown.contains("reason=command"),
        "{shown:?}"
    );
    assert_eq!(machine.read("log"), "out\n");
}
