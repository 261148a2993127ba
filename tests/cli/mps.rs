//! Inside a job that MPS limits, CUDA and OpenCL state the job's share as if it were the GPU.

use crate::support::Machine;

const LIMITED: &str = "mkdir -p mps; : >mps/control
    export CUDA_MPS_PIPE_DIRECTORY=$PWD/mps CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=25;";

#[test]
fn the_count_is_the_gpus_from_every_tool() {
    // NVML's count is trusted on the first alone, and the last does not say that MPS is on.
    for driver in ["580.178.04", "570.86.10", "535.104.05"] {
        let machine = Machine::new("h100").with(&format!("machine driver={driver}"));
        for command in [
            "sm-count -o sms",
            "sm-count --source cuda -o sms",
            "CUDA_VISIBLE_DEVICES=0 sm-count --source cuda -o sms",
            "gpu-info -o cuda_ordinal,sms | cut -f2",
            "gpu-info -f devicequery | grep -oP '[0-9]+(?=. Multiprocessors)'",
            "sm-active -d 100ms -c 1 -o sms",
            "echo 0.5 | sm-effective -o sms",
        ] {
            machine.run(&format!("{LIMITED} {command}")).gives("132");
        }
    }
    Machine::new("h100")
        .without("libnvidia-ml.so.1")
        .run(&format!("{LIMITED} sm-count -o sms"))
        .gives("132");
}

#[test]
fn a_count_does_not_start_an_mps_server() {
    let machine = Machine::new("mixed");
    machine.run(&format!("{LIMITED} sm-count")).ok();
    assert!(!machine.calls().contains("MPS client"));
}

#[test]
fn a_jobs_own_numbers_are_those_of_its_daemon() {
    let machine = Machine::new("mixed").with("3 in_mps=false");
    machine
        .run(&format!("{LIMITED} CUDA_VISIBLE_DEVICES=0 sm-count"))
        .gives("gpu=7 sms=148");
}

#[test]
fn what_sees_only_the_share_names_the_limit() {
    let machine = Machine::new("h100");
    let limit = "GPU 0: MPS limits this process to 32 of its 132 SMs";
    let run = |command: &str| machine.run(&format!("{LIMITED} {command}"));
    run("sm-count --source opencl").fails(3, limit);
    assert_eq!(
        run("sm-count --measure -o sms,measured").says(0, limit),
        "132\t65536\n"
    );
    run("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=100 sm-count --source opencl -o sms").gives("132");
}

#[test]
fn sm_load_makes_the_load_that_it_states_or_refuses() {
    for driver in ["580.178.04", "535.104.05"] {
        let machine = Machine::new("h100").with(&format!("machine driver={driver}"));
        let load = |sms: &str| machine.run(&format!("{LIMITED} sm-load 0 {sms} 10ms -o loaded"));
        for sms in ["all", "25%", "33"] {
            load(sms).fails(3, "32 of its 132 SMs; ask for 32 or fewer");
        }
        assert!(!machine.calls().contains("spin"));
        load("32").gives("32\n32");
        load("10%").gives("13\n13");
    }
}
