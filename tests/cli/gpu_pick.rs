use crate::support::Machine;

/// Claims are of the whole computer, so each test has UUIDs of its own.
fn machine(profile: &str) -> Machine {
    Machine::new(profile).with(&format!("machine serial={}", fastrand::u32(..)))
}

#[test]
fn the_command_sees_only_free_gpus() {
    let machine = machine("mixed")
        .with("0 processes=5000000:c1")
        .with("1 processes=5000000:g1")
        .with("2 compute_mode=2");
    machine.run("gpu-pick -- gpu-info -o gpu").gives("1");
    machine
        .run("gpu-pick --count 2 gpu-info -o gpu")
        .gives("1\n3");
    machine
        .run("gpu-pick --count 2")
        .gives(&machine.run("gpu-info -i 1,3 -o uuid | paste -sd,").ok());
    machine
        .run("gpu-pick -i 5,4 --memory 30G -o gpu")
        .gives("4");
    machine
        .run("CUDA_VISIBLE_DEVICES=7,5 gpu-pick -- gpu-info -o gpu")
        .gives("4");
    assert_eq!(
        machine.run("gpu-pick -- sh -c 'exit 7'").status.code(),
        Some(7)
    );
}

#[test]
fn with_none_free_it_exits_4_and_does_not_wait_for_the_impossible() {
    let machine = machine("h100").with("0 processes=5000000:c1");
    machine
        .run("gpu-pick --wait 300ms -- echo ran")
        .fails(4, "no GPU is free; see gpu-ps");
    machine
        .run("gpu-pick --wait inf --count 2")
        .fails(4, "only 1 of the 2 GPUs that are needed is usable here");
    machine
        .run("gpu-pick --wait inf --memory 1T")
        .fails(4, "no GPU with 1 TiB is usable here");
    machine
        .run("gpu-pick --wait inf --memory $(gpu-info -o memory_total)")
        .fails(4, "is usable here");
    Machine::without_driver()
        .run("gpu-pick")
        .fails(3, "no NVIDIA driver");
}

#[test]
fn shared_takes_the_least_busy_that_has_the_memory() {
    let machine = machine("mixed");
    for (gpu, keys) in [
        (0, "busy=0.1 used_mib=14000"),
        (1, "busy=0.9"),
        (2, "busy=0.3"),
        (3, "busy=0 compute_mode=3"),
    ] {
        machine.set(&format!("{gpu} processes=5000000:c1 {keys}"));
    }
    machine.run("gpu-pick -i 0-3 --shared -o gpu").gives("0");
    machine
        .run("gpu-pick -i 0-4 --shared --memory 8G --count 2 -o gpu")
        .gives("4\n2");
    machine
        .run("gpu-pick -i 0-3 --shared -- gpu-pick --shared -o gpu")
        .gives("0");
    machine.run("gpu-pick -i 0-3 --shared -- env -u CUDA_VISIBLE_DEVICES gpu-pick -i 0-3 --shared -o gpu").gives("2");
}

#[test]
fn a_mig_device_is_picked_alone() {
    let machine = machine("mig").with("0:0 processes=5000000:c1");
    machine.run("gpu-pick -- gpu-info -o gpu").gives("0:3");
    machine
        .run("gpu-pick --count 2")
        .fails(4, "only 1 of the 2");
}

#[test]
fn a_gpu_that_fails_is_passed_over() {
    let outcome = machine("mixed")
        .with("0 fail=nvmlDeviceGetCompute:15")
        .run("gpu-pick -o gpu");
    assert_eq!(outcome.says(0, "GPU 0: the GPU is lost"), "1\n");
}

#[test]
fn a_hung_gpu_holds_up_neither_gpu_pick_nor_gpu_ps() {
    for calls in ["nvml", "nvmlDeviceGetCompute"] {
        let machine = machine("mixed").with(&format!("0 hang={calls}"));
        let listing = machine.start("gpu-ps --timeout inf");
        assert_eq!(
            machine
                .run("gpu-pick --timeout inf -o gpu")
                .says(0, "GPU 0: no answer"),
            "1\n"
        );
        listing.finish().says(1, "GPU 0: no answer");
    }
}

#[test]
fn a_wait_finds_a_gpu_that_has_come_back() {
    let machine = machine("mixed")
        .with("0 fail=nvmlDeviceGetCompute:15")
        .with("1 processes=1:c512");
    let waiting = machine.start("gpu-pick -i 0,1 --wait 1m -o gpu 2>&1");
    assert!(waiting.line().contains("GPU 0: the GPU is lost"));
    machine.set("0 fail=");
    assert_eq!(waiting.line().trim(), "0");
}

#[test]
fn a_claim_dies_with_its_holder() {
    let machine = machine("h100");
    let first = machine.start("gpu-pick -- sh -c 'echo started; read x'");
    first.line();
    machine
        .run("gpu-pick")
        .fails(4, "no GPU is free; another gpu-pick has claimed");
    first.signal("KILL");
    machine.run("gpu-pick --wait 1m -o gpu").gives("0");
}

#[test]
fn twenty_at_once_run_eight_at_a_time_and_never_two_on_one_gpu() {
    // None ends before eight have begun.
    let job = r#"mkdir $CUDA_VISIBLE_DEVICES || exit; echo $CUDA_VISIBLE_DEVICES >>begun
        await 8 . begun; sleep 0.1; rmdir $CUDA_VISIBLE_DEVICES"#;
    let script = "for _ in {1..20}; do gpu-pick --wait 2m -- sh job & done; wait; wc -l <begun; head -8 begun | sort -u | wc -l";
    machine("mixed").file("job", job).run(script).gives("20\n8");
}

#[test]
fn exclusive_mode_binds_an_mps_server_and_not_its_clients() {
    let machine = Machine::new("h100").file("control", "");
    machine
        .run("cp $(type -p sleep) nvidia-cuda-mps-server")
        .ok();
    let server = machine.start("exec 9>nvidia-uvm; exec nvidia-cuda-mps-server 600");
    machine.set(&format!("0 compute_mode=3 processes={}:c66", server.pid()));
    crate::support::eventually("the server", || {
        machine.run("gpu-ps -o kind").stdout == "mps-server\n"
    });
    let (outside, inside) = (
        "CUDA_MPS_PIPE_DIRECTORY=/nowhere",
        "CUDA_MPS_PIPE_DIRECTORY=$PWD",
    );
    machine
        .run(&format!("{outside} gpu-pick --shared"))
        .fails(4, "no GPU is free");
    machine.run(&format!("{inside} gpu-pick -o gpu")).gives("0");
    machine.set(&format!("0 processes={}:c66,3999991:m100", server.pid()));
    machine
        .run(&format!("{inside} gpu-pick --shared -o gpu,processes"))
        .gives("0\t1");
}

/// Two idle H100s.
fn two_cards() -> Machine {
    machine("h100")
        .with("0 active=0")
        .with("1 cc=9.0 sms=132 mig=0 active=0 name=NVIDIA H100 80GB HBM3")
}

#[test]
fn memory_of_no_listed_process_holds_a_gpu_if_it_is_much_or_the_gpu_is_busy() {
    for (keys, is_held) in [
        ("used_mib=70000 busy=0", true),
        ("used_mib=600 busy=0.9", true),
        ("used_mib=42000 busy=0 processes=5000000:g100", true),
        ("used_mib=40000 busy=0.4", false),
        ("used_mib=500 busy=1", false),
        ("used_mib=70000 busy=1 processes=5000000:g69900", false),
        ("used_mib=70000 busy=1 processes=5000000:gNA", false),
    ] {
        let machine = two_cards().with(&format!("0 {keys}"));
        let picked = machine.run("gpu-pick -i 0,1 -o gpu").ok();
        assert_eq!(picked, if is_held { "1\n" } else { "0\n" }, "{keys}");
        let listing = machine.run("gpu-ps");
        match is_held {
            true => listing.says(0, "GPU 0: no listed process accounts for"),
            false => listing.ok(),
        };
    }
    let machine = two_cards().with("0 used_mib=70000 busy=1");
    machine.run("gpu-pick -i 0").fails(4, "see gpu-ps");
    machine.run("sm-try -i 0 true").fails(4, "see gpu-ps");
    machine
        .run("gpu-pick -i 0 --shared -o gpu,processes")
        .gives("0\tNA");
}

#[test]
fn a_desktops_gpu_comes_last_unless_an_order_is_given() {
    let machine = two_cards().with("0 used_mib=1500 processes=5000000:g1500");
    machine.run("gpu-pick --count 2 -o gpu").gives("1\n0");
    machine.run("gpu-pick -i 0,1 -o gpu").gives("0");
    machine.set("1 processes=5000001:c1");
    machine.run("gpu-pick --shared -o gpu").gives("0");
}

#[test]
fn twelve_jobs_of_30_gb_at_once_start_two_on_each_card() {
    // None ends before all twelve have been answered.
    let job = "echo $CUDA_VISIBLE_DEVICES >>answers; await 12 . answers";
    let script = "for _ in {1..12}; do gpu-pick --shared --memory 30G -- sh job 2>>said || echo $? >>answers & done
        wait; sort answers | uniq -c | awk '{ print $1 }'; grep -c 'have claimed memory' said";
    two_cards().file("job", job).run(script).gives("8\n2\n2\n8");
}

#[test]
fn reserved_memory_counts_once_when_the_command_has_allocated_it() {
    let machine = machine("h100");
    let mut first = machine
        .start("gpu-pick --memory 50G -- sh -c 'echo started; read x; gpu-allocate 0 40G inf'");
    first.line();
    let fits = |size: &str| {
        let script = format!("gpu-pick --shared --memory {size} -- true");
        machine.run(&script).status.success()
    };
    assert!(fits("29G") && !fits("30G"));
    first.write("\n");
    first.line();
    // The fake driver shows a process's memory as used only to that process.
    machine.set(&format!("0 used_mib={}", 40 * 1024 + 262));
    assert!(fits("29G") && !fits("30G"));
    drop(first);
    machine
        .run("gpu-pick --shared --memory 38G --wait 1m -o gpu")
        .gives("0");
}

#[test]
fn numbers_name_the_same_gpus_although_cuda_has_another_order() {
    let show = "sh -c 'echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER; gpu-info -o gpu'";
    let mixed = machine("mixed").with("0 processes=5000000:c1");
    mixed
        .run(&format!("gpu-pick --numbers --count 2 -- {show}"))
        .gives("1,2 PCI_BUS_ID\n1\n2");
    mixed.run("gpu-pick --numbers").fails(2, "needs a COMMAND");
    let mig = machine("mig");
    mig.run("gpu-pick --numbers -i 0 true")
        .fails(2, "a MIG device has no number");
    mig.run("gpu-pick --numbers printenv CUDA_VISIBLE_DEVICES")
        .gives("2");
}
