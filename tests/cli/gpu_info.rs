use crate::support::Machine;

#[test]
fn the_list_has_one_fact_a_line_in_readable_units() {
    let list = Machine::new("h100").run("gpu-info | tr -s ' '").ok();
    for line in [
        "0 name NVIDIA H100 80GB HBM3",
        "0 pci_address 0000:10:00.0",
        "0 cuda_ordinal 0",
        "0 mig_mode no",
        "0 compute_mode default",
        "0 specific_target sm_90a",
        "0 family_target NA",
        "0 clock 1980 MHz",
        "0 fp32_peak 66.91 TFLOP/s",
        "0 memory_total 79.65 GiB",
        "0 memory_used 0 B",
        "0 memory_bandwidth 3352.3 GB/s",
        "0 l2_cache 50 MiB",
        "0 copy_engines 3",
    ] {
        assert!(list.lines().any(|own| own == line), "{line} in {list}");
    }
}

#[test]
fn other_formats_give_one_record_in_base_units() {
    let json = Machine::new("h100").run("gpu-info -f json").ok();
    let record: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(record["memory_total"], 81559u64 << 20);
    assert_eq!(record["memory_allocatable"], 81079u64 << 20);
    assert_eq!(record["clock"], 1_980_000_000);
    assert_eq!(record["compute_capability"], "9.0");
    assert_eq!(record["ecc"], true);
}

#[test]
fn known_cards() {
    let fields = "architecture,sm_target,specific_target,family_target,toolkit_first,cores,threads,memory_bandwidth";
    Machine::new("mixed")
        .run(&format!("gpu-info -i 2,0,5,3 -f csv -n -o {fields}"))
        .gives(
            "Ampere,sm_80,NA,NA,11.0,6912,221184,1555200000000\n\
         Turing,sm_75,NA,NA,10.0,2560,40960,320064000000\n\
         Ampere,sm_86,NA,NA,11.1,10496,125952,936096000000\n\
         Blackwell,sm_120,sm_120a,sm_120f,12.8,21760,261120,1792128000000",
        );
    let volta = Machine::new("h100").with("0 cc=7.0 sms=80");
    volta
        .run("gpu-info -o toolkit_first,toolkit_last,cores")
        .gives("9.0\t12.9\t5120");
}

#[test]
fn what_is_not_known_is_na() {
    let machine = Machine::new("odd");
    let gives = |gpu, fields, expected| {
        machine
            .run(&format!("gpu-info -i {gpu} -f csv -n -o {fields}"))
            .gives(expected)
    };
    gives(
        0,
        "cores,clock,memory_clock,memory_bus,memory_bandwidth,fp32_peak",
        "2560,NA,NA,NA,NA,NA",
    );
    gives(
        1,
        "sms,memory_total,memory_used,memory_free,integrated",
        "48,128345702400,NA,NA,yes",
    );
    gives(
        2,
        "sm_target,ptx_target,architecture,cores,fp32_peak,toolkit_first,threads",
        "sm_152,compute_152,NA,NA,NA,NA,614400",
    );
    machine.run("gpu-info; gpu-info -f devicequery").ok();
}

#[test]
fn only_the_library_that_is_needed_starts() {
    let machine = Machine::new("mixed");
    machine
        .run("gpu-info -o name,uuid,memory_free,compute_capability; gpu-info --arch nvcc")
        .ok();
    assert!(machine.calls().lines().all(|call| call.starts_with("nvml")));
}

#[test]
fn arch_is_sorted_by_number_and_has_no_repeats() {
    let machine = Machine::new("mixed");
    machine
        .run("gpu-info --arch cmake")
        .gives("75;80;86;90;100;120");
    machine
        .run("gpu-info --arch torch")
        .gives("7.5;8.0;8.6;9.0;10.0;12.0");
    let nvcc = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_120,code=sm_120";
    machine.run("gpu-info --arch nvcc -i 3,2,4").gives(nvcc);
    machine
        .run("gpu-info --arch nvcc -f list")
        .fails(2, "does not go with --format");
    machine
        .run("gpu-info --arch nvcc -o sms")
        .fails(2, "does not go with --fields");
    machine.set("4 fail=nvml:15");
    machine
        .run("gpu-info --arch cmake")
        .fails(1, "GPU 4: the GPU is lost");
}

#[test]
fn devicequery_has_nvidias_layout_numbers_and_order() {
    let machine = Machine::new("mixed");
    let text = machine.run("gpu-info -f devicequery -i 0,2,4").ok();
    let expected = [
        "Detected 3 CUDA Capable device(s)",
        "Device 4: \"NVIDIA A100-PCIE-40GB\"",
        "  Total amount of global memory:                 40480 MBytes (42446356480 bytes)",
        "Device 7: \"Tesla T4\"",
        "  CUDA Driver Version / Runtime Version          13.0 / NA",
        "  (040) Multiprocessors, (064) CUDA Cores/MP:    2560 CUDA Cores",
        "  GPU Max Clock rate:                            1590 MHz (1.59 GHz)",
        "  Device has ECC support:                        Enabled",
        "  Device PCI Domain ID / Bus ID / location ID:   0 / 16 / 0",
        "> Peer access from NVIDIA A100-PCIE-40GB (GPU4) -> NVIDIA A100-PCIE-40GB (GPU5) : Yes",
        "> Peer access from Tesla T4 (GPU7) -> NVIDIA A100-PCIE-40GB (GPU4) : No",
        "Result = PASS",
    ];
    let mut lines = text.lines();
    for line in expected {
        assert!(lines.any(|own| own == line), "{line} in {text}");
    }
    machine.set("2 fail=nvml:15");
    assert!(
        machine
            .run("gpu-info -f devicequery")
            .says(1, "GPU 2")
            .ends_with("Result = FAIL\n")
    );
}

#[test]
fn specific_and_family_targets_and_ptx() {
    let machine = Machine::new("mixed");
    for (options, expected) in [
        ("cmake --targets plain", "80;90;120"),
        ("cmake --targets specific", "80;90a;120a"),
        ("cmake --targets family", "80;90a;120f"),
        ("cmake --ptx", "80;90;120"),
        ("cmake --targets family --ptx", "80;90a;120f;120-virtual"),
        ("torch --ptx", "8.0;9.0;12.0+PTX"),
        ("torch --targets specific --ptx", "8.0;9.0a;12.0a;12.0+PTX"),
        (
            "nvcc --targets family --ptx -i 3",
            "-gencode arch=compute_120f,code=sm_120f -gencode arch=compute_120,code=compute_120",
        ),
    ] {
        machine
            .run(&format!("gpu-info -i 1-3 --arch {options}"))
            .gives(expected);
    }
    machine.run("gpu-info --ptx").fails(2, "need --arch");
    Machine::new("odd")
        .run("gpu-info -i 2 --arch cmake --targets family")
        .gives("152");
}

#[test]
fn the_manuals_freest_gpu_is_the_one_that_cuda_then_shows() {
    let page = crate::support::manual("gpu-info.1");
    let example = crate::support::examples(&page)
        .find(|block| block.contains("sort -n"))
        .unwrap();
    Machine::new("mixed")
        .with("6 memory_mib=99000")
        .run(&(example.replace("$ export", "export") + "sm-count -o gpu"))
        .gives("6");
}
