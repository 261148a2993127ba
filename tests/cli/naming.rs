//! One name means one GPU, whatever order each library has.

use crate::support::Machine;

#[test]
fn every_kind_of_name() {
    let machine = Machine::new("mixed");
    for (list, expected) in [
        ("2", "2"),
        ("5,0,5", "5 0"),
        ("1-3,7", "1 2 3 7"),
        ("ALL", "0 1 2 3 4 5 6 7"),
        ("GPU-ab030000-0000-0000-0000-000000000000", "3"),
        ("gpu-AB04", "4"),
        ("00000000:15:00.0", "5"),
        ("16:00.0", "6"),
        ("cuda:0,cuda:7", "3 0"),
        ("opencl:0:1", "7"),
    ] {
        machine
            .run(&format!("sm-count -i {list} -o gpu | xargs"))
            .gives(expected);
    }
}

#[test]
fn names_that_fit_nothing() {
    let machine = Machine::new("mixed");
    for name in [
        "8",
        "0-4000000000",
        "0:1",
        "GPU-ff",
        "99:00.0",
        "cuda:8",
        "opencl:1:0",
        "0,9",
    ] {
        machine
            .run(&format!("sm-count -i {name}"))
            .fails(3, " here; ");
    }
    for name in ["''", "-1", "3-1", "0,", "h100", "GPU-", "cuda:x"] {
        machine
            .run(&format!("sm-count -i {name}"))
            .fails(2, "not a list of GPUs");
    }
    machine.run("sm-count -i GPU-ab").fails(2, "fits several");
}

#[test]
fn libraries_are_joined_by_uuid() {
    let machine = Machine::new("mixed");
    for source in ["auto", "cuda", "opencl"] {
        let script = format!("sm-count --source {source} -o sms | xargs");
        machine.run(&script).gives("40 132 108 170 108 82 114 148");
    }
    machine
        .run("gpu-info -o cuda_ordinal | xargs")
        .gives("7 2 4 0 5 6 3 1");
    machine.run("gpu-info -i 2 -o cuda_ordinal").gives("4");
    machine
        .run("gpu-info -i 0-7 | grep ordinal | head -1 | xargs")
        .gives("0 cuda_ordinal 7");
    machine
        .run("gpu-info -i 2 | grep ordinal | xargs")
        .gives("2 cuda_ordinal NA");
    machine.calls();
    machine
        .run("gpu-allocate 0 1M 10ms; sm-load 0 1 10ms; sm-count -i 0 --measure")
        .ok();
    let calls = machine.calls();
    let contexts = calls
        .lines()
        .filter(|call| call.contains("CtxRetain") && !call.ends_with("machine"));
    assert_eq!(
        contexts.collect::<Vec<_>>(),
        ["cuDevicePrimaryCtxRetain 0"; 3]
    );
}

#[test]
fn cuda_visible_devices_hides_gpus_and_keeps_their_numbers() {
    let machine = Machine::new("mixed");
    let under = |value: &str, command: &str| {
        machine.run(&format!("CUDA_VISIBLE_DEVICES={value} {command}"))
    };
    under("0,7", "sm-count").gives("gpu=0 sms=40\ngpu=3 sms=170");
    under("GPU-ab05", "gpu-info -o gpu,cuda_ordinal").gives("5\t0");
    under("2", "sm-active -d 100ms -c 1 -o gpu,active").gives("1\t0.25000");
    under("0", "sm-count -i 0").fails(3, "GPU 0 is hidden by CUDA_VISIBLE_DEVICES='0'");
    under("0", "gpu-allocate 0 1M 1").fails(3, "hidden");
    under("", "gpu-info").fails(3, "every GPU is hidden");
    under("-1", "sm-active").fails(3, "every GPU is hidden");
}

#[test]
fn naming_one_gpu_touches_no_other() {
    let machine = Machine::new("mixed");
    for command in crate::support::NEEDING_A_GPU {
        machine.run(command).ok();
        let calls = machine.calls();
        let driver_calls = calls
            .lines()
            .filter(|call| call.starts_with("nvml") || call.starts_with("cu"));
        let others =
            driver_calls.filter(|call| !call.ends_with(" 0") && !call.ends_with(" machine"));
        assert!(
            calls.contains(" 0\n") && others.count() == 0,
            "{command}: {calls}"
        );
    }
}

#[test]
fn without_nvml_cudas_order_serves() {
    let machine = Machine::new("mixed").without("libnvidia-ml.so.1");
    machine
        .run("sm-count -i 0,1")
        .gives("gpu=0 sms=170\ngpu=1 sms=148");
    machine
        .run("gpu-info -i 7 -o name,sm_target,memory_free")
        .gives("Tesla T4\tsm_75\tNA");
    machine
        .run("gpu-allocate 0 1G 10ms -o event,overhead")
        .gives("held\tNA\nreleased\tNA");
    machine.run("sm-active -i 0").fails(3, "need NVML");
}

#[test]
fn another_jobs_gpu_is_left_out() {
    let machine = Machine::new("mixed").with("1 fail=nvml:4 cuda=-1");
    machine
        .run("sm-count -o gpu | xargs")
        .gives("0 2 3 4 5 6 7");
    machine.run("sm-count -i 1").fails(3, "no GPU 1");
}
