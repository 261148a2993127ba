use crate::support::Machine;

#[test]
fn nvml_alone_answers_where_that_has_been_checked() {
    let machine = Machine::new("h100");
    machine.run("sm-count").gives("gpu=0 sms=132");
    assert!(!machine.calls().contains("cuInit"));
    machine.run("sm-count --source nvml -o sms").gives("132");
}

#[test]
fn elsewhere_nvmls_core_count_is_not_trusted() {
    for change in [
        "machine driver=535.104.05\n0 cores=8448",
        "0 cores=16900",
        "0 cc=8.0 cores=8192",
    ] {
        let machine = Machine::new("h100").with(change);
        machine.run("sm-count -o sms").gives("132");
        machine
            .run("sm-count --source nvml")
            .fails(3, "use --source cuda");
    }
}

#[test]
fn threads_by_block_size() {
    let machine = Machine::new("h100");
    machine
        .run("sm-count -o cores,threads")
        .gives("16896\t270336");
    for (block, threads) in [
        (1, 4224),
        (32, 135168),
        (96, 266112),
        (100, 211200),
        (768, 202752),
        (1024, 270336),
    ] {
        let expected = format!("gpu=0 sms=132 block={block} threads={threads}");
        machine
            .run(&format!("sm-count --block {block}"))
            .gives(&expected);
    }
    machine
        .run("sm-count --block 1025")
        .fails(2, "at most 1024 threads");
    machine.run("sm-count --block 0").fails(2, "--block '0'");
}

#[test]
fn threads_per_sm_differ_by_generation() {
    let machine = Machine::new("mixed");
    machine
        .run("sm-count -i 0,5,2 -o threads | xargs")
        .gives("40960 125952 221184");
    machine
        .run("sm-count -i 5 --block 1024 -o threads")
        .gives("83968");
}

#[test]
fn measured_is_what_the_kernel_counted() {
    let machine = Machine::new("h100");
    machine
        .run("sm-count --measure --block 96 -o threads,measured")
        .gives("266112\t266112");
    machine.set("0 measured=1234");
    machine
        .run("sm-count --measure")
        .gives("gpu=0 sms=132 threads=270336 measured=1234");
    machine
        .run("sm-count -o MEASURED")
        .fails(2, "needs --measure");
}

#[test]
fn with_no_nvidia_driver_opencl_lists_other_gpus_but_no_cpu() {
    let machine = Machine::new("h100")
        .without("libnvidia-ml.so.1")
        .without("libcuda.so.1");
    machine.set("0 cuda=-1\ncl0 cpu=true sms=16 name=A CPU\ncl1 sms=104 vendor=AMD name=gfx90a");
    machine
        .run("sm-count -o +name,cores")
        .gives("gpu=opencl:0:1 sms=104 name=gfx90a cores=NA");
    machine
        .run("sm-count -i opencl:0:0")
        .gives("gpu=opencl:0:0 sms=16");
    machine
        .run("gpu-info -o vendor,sms,compute_capability")
        .gives("AMD\t104\tNA");
    machine
        .run("sm-count --measure")
        .fails(3, "not a CUDA device");
}

#[test]
#[ignore = "needs clinfo and PoCL"]
fn a_real_opencl_device_agrees_with_clinfo() {
    let machine = Machine::without_driver();
    let run = |command: &str| {
        machine.run(&format!(
            "rm -f libOpenCL.so.1; HOME=$PWD OCL_ICD_VENDORS=pocl.icd {command}"
        ))
    };
    let clinfo = run("clinfo -d 0:0 --raw").ok();
    let property = |name: &str| {
        let mut lines = clinfo
            .lines()
            .filter_map(|line| line.split_once(&format!("{name} ")));
        lines.next().unwrap().1.trim()
    };
    run("sm-count -i opencl:0:0 -o sms").gives(property("CL_DEVICE_MAX_COMPUTE_UNITS"));
    for (field, name) in [
        ("name", "CL_DEVICE_NAME"),
        ("vendor", "CL_DEVICE_VENDOR"),
        ("driver_version", "CL_DRIVER_VERSION"),
        ("threads_per_block", "CL_DEVICE_MAX_WORK_GROUP_SIZE"),
        ("shared_per_block", "CL_DEVICE_LOCAL_MEM_SIZE"),
    ] {
        run(&format!("gpu-info -i opencl:0:0 -o {field}")).gives(property(name));
    }
    run("sm-count").fails(3, "no NVIDIA driver");
}
