//! Drivers that are broken, old or hung. None may cause a panic, a hang, a false 0 or status 0.

use crate::support::{Machine, NEEDING_A_GPU, eventually};

#[test]
fn a_driver_that_does_not_start_is_named_on_standard_error() {
    for (code, words) in [
        (18, "version mismatch"),
        (9, "not loaded"),
        (4, "access denied"),
        (12345, "NVML error 12345"),
    ] {
        let machine = Machine::new("h100")
            .without("libcuda.so.1")
            .with(&format!("machine fail=nvmlInit:{code}"));
        for command in NEEDING_A_GPU.into_iter().chain(["gpu-info --arch nvcc"]) {
            machine.run(command).fails(3, words);
        }
    }
}

#[test]
fn a_toolkits_stub_is_named() {
    let machine = Machine::new("mixed").with("machine fail=cu:34");
    for command in ["sm-count -i 0", "gpu-allocate 0 1M 1", "sm-load 0 1 1"] {
        machine.run(command).fails(3, "stub");
    }
    assert_eq!(
        machine.run("gpu-info -i 0 -o name,sms").says(1, "stub"),
        "Tesla T4\tNA\n"
    );
    assert_eq!(
        machine
            .run("sm-active -i 0 -d 100ms -c 1 -o sms,active")
            .says(1, "stub"),
        "NA\t0.10000\n"
    );
}

#[test]
fn only_the_versioned_names_are_loaded() {
    let machine = Machine::new("mixed")
        .without("libcuda.so")
        .file("libnvidia-ml.so", "a stub");
    machine.run("sm-count -i 0 -o sms").gives("40");
}

#[test]
fn a_stub_beside_the_driver_does_no_harm() {
    // A copy is another library, in which CUDA has not been started.
    let stubs = "mkdir stubs; cp libcuda.so stubs; LD_LIBRARY_PATH=$PWD:$PWD/stubs; rm libcuda.so";
    Machine::new("h100")
        .run(&format!(
            "{stubs}; sm-load 0 1 10ms >/dev/null; sm-count --source cuda -o sms; \
             gpu-allocate 0 1G -- sh -c 'echo ${{LD_LIBRARY_PATH##*/}} $GPUTOOLS_LIBRARY_PATH'"
        ))
        .gives("132\nstubs");
}

#[test]
fn an_unknown_error_code_is_given_as_a_number() {
    let machine = Machine::new("mixed").with("0 fail=cuDevicePrimaryCtxRetain:31337");
    machine
        .run("gpu-allocate 0 1M 1")
        .fails(1, "GPU 0: CUDA error 31337");
    machine.set("0 fail=nvmlDeviceGetName:-7");
    assert_eq!(
        machine
            .run("gpu-info -i 0 -o name,sms")
            .says(1, "NVML error"),
        "NA\t40\n"
    );
}

#[test]
fn exclusive_mode_stops_no_query() {
    let machine = Machine::new("h100").with("0 compute_mode=3 fail=cuDevicePrimaryCtxRetain:46");
    machine
        .run("gpu-info -o compute_mode")
        .gives("exclusive_process");
    machine
        .run("sm-load 0 1 1")
        .fails(1, "compute mode admits no further process");
}

#[test]
fn an_old_driver_gives_what_it_has() {
    let symbols = [
        "nvmlDeviceGetMemoryInfo_v2",
        "nvmlDeviceGetNumGpuCores",
        "nvmlDeviceGetMigMode",
        "nvmlGpmSampleFree",
        "cuDeviceGetUuid_v2",
        "nvmlShutdown",
    ];
    let machine = Machine::new("h100").lacking(&symbols);
    machine
        .run("gpu-info -o sms,memory_free,memory_allocatable,mig_mode")
        .gives("132\t85017493504\t85017493504\tNA");
    machine
        .run("sm-active -d 100ms -c 1 -o source,active")
        .gives("dcgm\t0.25000");
    machine
        .run("sm-active --source gpm")
        .fails(3, "driver 520 or newer");
    let machine = Machine::new("h100").lacking(&["cuMemAlloc_v2", "dcgmGetValuesSince_v2"]);
    machine
        .run("gpu-allocate 0 1G 1")
        .fails(3, "the driver lacks cuMemAlloc_v2");
    machine
        .run("sm-active --source dcgm")
        .fails(3, "libdcgm lacks dcgmGetValuesSince_v2");
}

#[test]
fn free_memory_does_not_underflow() {
    let machine = Machine::new("h100").with("0 used_mib=81079");
    machine.run("gpu-info -o memory_free").gives("0");
    machine.run("gpu-allocate 0 all 1").fails(4, "0 B free");
}

#[test]
fn a_lost_gpu_does_not_hide_the_others() {
    let machine = Machine::new("mixed").with("2 fail=:15");
    for command in ["sm-count", "gpu-info", "sm-active -d 100ms -c 1"] {
        let output = machine
            .run(&format!("{command} -o gpu | xargs"))
            .says(1, "GPU 2: the GPU is lost");
        assert_eq!(output, "0 1 3 4 5 6 7\n");
    }
    assert_eq!(
        machine.run("sm-count -o sms | xargs").says(1, "GPU 2"),
        "40 132 170 108 82 114 148\n"
    );
    machine
        .feed("gpu=2 active=1", "sm-effective")
        .fails(3, "the GPU is lost");
    machine.run("sm-count -i 2").fails(1, "the GPU is lost");
    machine
        .run("gpu-allocate all 1M 1")
        .fails(1, "the GPU is lost");
}

#[test]
fn a_hung_gpu_is_named_and_left_behind() {
    let machine = Machine::new("mixed").with("6 hang=nvml");
    for command in ["sm-count", "gpu-info", "sm-active -d 100ms -c 1"] {
        let output = machine
            .run(&format!("{command} -i 1,6 -o gpu --timeout 2"))
            .says(1, "GPU 6: no answer from the driver within 2s");
        assert_eq!(output, "1\n");
    }
}

#[test]
fn every_hung_call_times_out() {
    for (hang, command) in [
        ("nvmlInit", "gpu-info"),
        ("cuInit", "sm-count --source cuda"),
        ("cuMemAlloc", "gpu-allocate 0 1G 1"),
        ("cuEventSync", "sm-load 0 1 1"),
        ("cuLaunch", "sm-count --measure"),
        ("dcgmConnect", "sm-active --source dcgm"),
        ("nvmlGpmSampleGet", "sm-active"),
    ] {
        let machine = Machine::new("h100").with(&format!("machine hang={hang}"));
        machine
            .run(&format!("{command} --timeout 300ms"))
            .fails(1, "no answer from the driver");
    }
}

#[test]
fn a_gpu_that_fails_in_a_long_run_is_na_until_it_recovers() {
    for (fault, cure, words) in [
        ("fail=nvml:15", "fail=", "the GPU is lost"),
        ("hang=nvml", "hang=", "no answer"),
    ] {
        let machine = Machine::new("mixed");
        let live = machine.start("sm-active -i 1,6 -d 100ms -c 40 -o gpu,active --timeout 2");
        let mut lines = live.until("6\t1.00000");
        machine.set(&format!("6 {fault}"));
        for _ in 0..3 {
            lines.extend(live.until("6\tNA"));
        }
        machine.set(&format!("6 {cure}"));
        lines.extend(live.until("6\t1.00000"));
        live.finish().says(1, &format!("GPU 6: {words}"));
        assert!(
            lines
                .iter()
                .all(|line| ["1\t0.25000", "6\t1.00000", "6\tNA"].contains(&line.as_str())),
            "{lines:?}"
        );
    }
}

#[test]
fn a_signal_ends_a_tool_whose_driver_hangs() {
    let machine = Machine::new("h100");
    let live = machine.start("gpu-allocate 0 1G inf --timeout inf");
    live.line();
    machine.set("0 hang=cu");
    live.signal("TERM");
    live.finish().dies_of(15);
}

#[test]
fn an_na_after_a_passing_fault_is_never_silent() {
    let machine = Machine::new("mixed").with("0 active=");
    let live = machine.start("sm-active -i 0,1 -d 100ms -c 1 -o gpu,active");
    // While DCGM warms up, GPM has been opened but its first window has not begun.
    eventually("the watch", || {
        machine.read("calls").contains("dcgmWatchFields")
    });
    machine.set("1 fail=nvmlGpmSampleGet:999\n0 active=0.5");
    eventually("the sample", || {
        machine.read("calls").contains("refused nvmlGpmSampleGet")
    });
    machine.set("1 fail=");
    assert_eq!(live.finish().says(1, "GPU 1: "), "0\t0.50000\n1\tNA\n");
}

#[test]
fn a_failing_extra_field_does_not_mask_an_outage() {
    let machine = Machine::new("h100").with("0 fail=nvmlDeviceGetTemp:999");
    let live = machine.start("sm-active -d 100ms -o active,temperature");
    live.until("0.25000\tNA");
    machine.set("0 fail=nvml:15");
    live.until("NA\tNA");
    live.signal("TERM");
    let errors = live.finish().stderr;
    assert!(
        errors.lines().count() == 2 && errors.contains("the GPU is lost"),
        "{errors}"
    );
}
