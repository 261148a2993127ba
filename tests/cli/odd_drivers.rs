//! Drivers that answer otherwise than a data centre's: Jetson, WSL2, vGPU.

use crate::support::Machine;

const ONE_ROUND: &str = "sm-active -d 100ms -c 1";

#[test]
fn a_jetson_with_nvml_has_no_pci_address_and_no_prefix_to_its_uuid() {
    for uuid in ["", "fail=nvmlDeviceGetUUID:3"] {
        let machine = Machine::new("h100").without("libdcgm.so.4").with(&format!(
            "0 jetson=true cc=8.7 sms=16 mig= {uuid} name=Orin (nvgpu)"
        ));
        machine.run("sm-count").gives("gpu=0 sms=16");
        machine
            .run("CUDA_VISIBLE_DEVICES=0 sm-count")
            .gives("gpu=0 sms=16");
        machine
            .run("gpu-info -o pci_address,cuda_ordinal,sms")
            .gives("NA\t0\t16");
        machine
            .run("sm-load 0 all 10ms; gpu-allocate 0 1M 1ms")
            .ok();
    }
    Machine::new("mixed")
        .with("0 jetson=true")
        .run("sm-count -i GPU-ab00 -o uuid,sms")
        .gives("GPU-ab000000-0000-0000-0000-000000000000\t40");
}

#[test]
fn wsl2_garbles_the_name_and_cannot_tell_the_mig_mode() {
    let machine = Machine::new("h100").with("0 garbled=true fail=nvmlDeviceGetMigMode:999");
    machine
        .run("gpu-info -o name,mig_mode,sms")
        .gives("NVIDIA H100 80GB HBM3\tNA\t132");
    for source in ["gpm", "dcgm"] {
        machine
            .run(&format!("{ONE_ROUND} --source {source} -o name,active"))
            .gives("NVIDIA H100 80GB HBM3\t0.25000");
    }
    Machine::new("mig")
        .with("0 fail=nvmlDeviceGetMigMode:999")
        .run("sm-count -i 0 -o gpu | xargs")
        .gives("0:0 0:3");
}

#[test]
fn each_refusal_of_gpm_is_named_and_dcgm_is_tried() {
    for (code, cause, status) in [
        (3, "need Hopper", 3),
        (4, "denies this user", 3),
        (21, "vGPU", 3),
        (999, "cannot read the GPM counters: NVML", 1),
    ] {
        let machine = Machine::new("h100").with(&format!("0 fail=nvmlGpmSampleGet:{code}"));
        machine
            .run(&format!("{ONE_ROUND} -o source,active"))
            .gives("dcgm\t0.25000");
        machine.run("sm-active --source gpm").fails(status, cause);
        machine
            .without("libdcgm.so.4")
            .run("sm-active")
            .fails(3, cause);
    }
    let machine = Machine::new("h100").with("machine fail=nvmlGpmMetricsGet:21");
    assert_eq!(
        machine
            .run(&format!("{ONE_ROUND} -o active"))
            .says(1, "vGPU"),
        "NA\n"
    );
}

#[test]
fn a_geforce_before_the_50_series_has_no_source() {
    Machine::new("mixed")
        .with("5 name=NVIDIA GeForce RTX 3090")
        .run("sm-active -i 5")
        .fails(3, "no GeForce before the 50 series has one");
}

#[test]
fn cudas_errors_of_compatibility_and_mps_are_named() {
    for (code, cause) in [
        (804, "forward-compatibility"),
        (805, "cannot connect to MPS"),
    ] {
        let machine = Machine::new("h100").with(&format!("machine fail=cuInit:{code}"));
        machine.run("sm-load 0 1 1").fails(3, cause);
        machine.run("sm-count --source cuda").fails(3, cause);
    }
}

#[test]
fn a_measured_ratio_is_never_above_1() {
    let machine = Machine::new("h100").with("0 metric1=100.4 metric2=100.2");
    machine
        .run("sm-active -d 100ms -c 1 -o active,busy")
        .gives("1.00000\t1.00000");
}

#[test]
fn temperature_and_throttling_need_only_one_generation_of_calls() {
    for calls in [
        [
            "nvmlDeviceGetTemperature",
            "nvmlDeviceGetCurrentClocksThrottleReasons",
        ],
        [
            "nvmlDeviceGetTemperatureV",
            "nvmlDeviceGetCurrentClocksEventReasons",
        ],
    ] {
        let machine = Machine::new("h100").lacking(&calls);
        machine
            .run("sm-active -d 100ms -c 1 -o temperature,throttle")
            .gives("41\tnone");
    }
}

#[test]
fn a_gpu_that_shares_the_hosts_memory_has_what_is_free_there() {
    let machine = Machine::new("odd");
    machine
        .run("gpu-pick -i 1 --memory 10M -- echo picked")
        .gives("picked");
    machine
        .run("gpu-pick -i 1 --memory 121G")
        .fails(4, "is usable here");
}
