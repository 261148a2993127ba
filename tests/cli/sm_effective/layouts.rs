//! Each layout of input.

use super::filter;
use crate::support::Machine;

const PAIRS: &str = "--sms 100 -f csv -n -o gpu,effective";

#[test]
fn the_recorded_log() {
    let script = "sm-effective -o effective $ROOT/tests/logs/h200.log | xargs";
    let expected = "0.00 0.00 0.97 1.00 1.52 33.00 33.00 33.00 33.00 21.01 130.19 94.21";
    Machine::without_driver().run(script).gives(expected);
}

#[test]
fn own_records_keep_their_keys_and_load_no_driver() {
    let machine = Machine::new("h100");
    let line = r#"job=7 gpu=0 sms=132 active=0.25000 note="a \"b\"" id="12" none=NA"#;
    machine
        .feed(line, "sm-effective")
        .gives(&format!("{line} effective=33.00"));
    machine.feed(line, "sm-effective -f json").gives(
        r#"{"job":7,"gpu":"0","sms":132,"active":0.25000,"note":"a \"b\"","id":"12","none":null,"effective":33.00}"#,
    );
    machine
        .feed(
            line,
            "sm-effective | sm-effective --sms 4 -o job,sms,effective,time",
        )
        .gives("7\t4\t1.00\tNA");
    machine
        .feed(line, "cat >one; sm-effective -o efective one")
        .fails(2, "'efective': no such field");
    machine
        .feed("sms=1 active=1", "sm-effective -o +uuid")
        .gives("sms=1 active=1.00000 effective=1.00 uuid=NA");
    assert_eq!(machine.calls(), "");
}

#[test]
fn every_format_of_sm_active_reads_back() {
    let machine = Machine::new("mixed");
    for format in ["-f json", "-f csv", "-f table", "-f csv | tr , '\\t'"] {
        let script = format!(
            "sm-active -i 1,6 -d 100ms -c 1 -o +name {format} | sm-effective -o name,effective"
        );
        machine
            .run(&script)
            .gives("NVIDIA H100 80GB HBM3\t33.00\nNVIDIA H100 PCIe\t114.00");
    }
}

#[test]
fn a_map_keeps_a_known_unit_and_a_misspelt_one_merges_nothing_in_silence() {
    let machine = Machine::without_driver();
    machine
        .feed(
            "#Entity SMACT FBUSD\nGPU 0 0.5 2",
            "sm-effective --sms 8 --summary -o memory_peak --map memory_used=FBUSD",
        )
        .gives("2097152");
    machine
        .feed(
            "unit,active\n0,0.1\n1,0.9",
            "sm-effective --sms 8 --summary --map gpu=unti",
        )
        .says(0, "differ in 'unit'");
}

#[test]
fn a_list_of_numbers_is_no_decimal_comma() {
    let machine = Machine::without_driver();
    machine
        .feed(
            "sms=8 active=1 job=4711,4712 rack=1,5",
            "sm-effective -f table | sm-effective -o job,rack",
        )
        .gives("4711,4712\t1,5");
    machine
        .feed(
            "sms;active;user;power\n8;0,5;1001,1002;70,5",
            "sm-effective -o user,power",
        )
        .gives("1001,1002\t70.5");
}

#[test]
fn what_is_rounded_for_eyes_is_not_logged_or_read() {
    let machine = Machine::new("h100");
    machine
        .run("sm-active --human --log log")
        .fails(2, "--human");
    machine
        .run("sm-active -d 100ms -c 1 --human | sm-effective")
        .fails(1, "--human");
}

#[test]
fn events_in_the_same_log_are_passed_over() {
    let machine = Machine::new("h100");
    for format in ["logfmt", "json", "csv"] {
        let tools = [
            "sm-load 0 1 1ms",
            "sm-active -d 100ms -c 1",
            "gpu-allocate 0 1M 1ms",
        ];
        let log = tools.map(|tool| format!("{tool} -f {format};")).concat();
        machine
            .run(&format!("{{ {log} }} | sm-effective -o effective"))
            .gives("33.00");
    }
}

#[test]
fn bare_numbers() {
    filter(
        "0.25\n25%\n1\n0\nNA\n.5\n2.5e-1\n0,25\n12,5 %",
        "--sms 132 -o effective | xargs",
    )
    .gives("33.00 33.00 132.00 0.00 NA 66.00 33.00 33.00 16.50");
    filter("0.25", "--sms 132").gives("sms=132 active=0.25000 effective=33.00");
    filter("25", "--sms 132").fails(1, "stdin:1: '25' is ambiguous");
    filter("0\t0.25", "--sms 132").fails(1, "columns need their header");
}

#[test]
fn dcgmi_of_each_age() {
    let old =
        "  # Entity  GRACT  SMACT\n        Id\n   GPU 0  0.900  0.400\n   GPU-I 10  0.800  N/A\n";
    filter(old, PAIRS).gives("0,40.00\nGPU-I:10,NA");
    let header =
        "#Entity   POWER             SMACT        \nID         W                             \n";
    let rows =
        "GPU 1     70.125            0.125        \nGPU-CI 2  N/A               N/W          \n";
    let input =
        format!("{header}{rows}{header}{rows}dmon was stopped due to receiving a signal.\n");
    filter(input, PAIRS).gives("1,12.50\nGPU-CI:2,NA\n1,12.50\nGPU-CI:2,NA");
}

#[test]
fn dcgmi_cells_may_hold_spaces_or_be_blank() {
    let input = "\
#Entity         DVNAM                       GRACT        SMACT        SMOCC
ID
GPU 0           NVIDIA H100 80GB HBM3       0.900        0.250        0.100
GPU 1           Tesla T4                                 0.500        0.100
GPU 2           Tesla T4                    0.900                     0.100
GPU 0 LINK 1                                0.900        0.700        0.100
Switch 3                                    N/A          N/A          N/A
GPU 3           NVIDIA RTX PRO 6000 Blackwell Server Edition 0.900        0.750        0.100
";
    filter(input, PAIRS).gives("0,25.00\n1,50.00\n2,NA\n3,75.00");
}

#[test]
fn a_dcgmi_row_that_has_lost_a_cell_and_its_spacing_is_refused() {
    filter("#Entity GRACT SMACT SMOCC\nGPU 0 0.9 0.25 0.1", PAIRS).gives("0,25.00");
    filter("#Entity GRACT SMACT SMOCC\nGPU 0 0.9 0.1", PAIRS)
        .fails(1, "stdin:2: its cells do not fit");
    filter(
        "#Entity DVNAM GRACT SMACT SMOCC\nGPU 0 Tesla T4 0.25 0.1",
        PAIRS,
    )
    .fails(1, "do not fit");
    filter("#Entity DVNAM SMACT SMOCC\nGPU 0 Tesla T4 0.1", PAIRS).fails(1, "do not fit");
}

#[test]
fn a_ratio_above_one_is_kept_with_one_warning() {
    let output =
        filter("#Entity   SMACT\nGPU-I 4   1.200\nGPU-I 4   1.100", PAIRS).says(0, "above 1");
    assert_eq!(output, "GPU-I:4,120.00\nGPU-I:4,110.00\n");
}

#[test]
fn nvidia_smi_dmon() {
    let plain = "# gpu     sm    smutil\n# Idx      %     GPM:%\n    0    100         -\n    1    100        25\n";
    filter(plain, PAIRS).gives("0,NA\n1,25.00");
    filter("#gpu, sm, smutil\n#Idx, %, GPM:%\n 0, 100, 1\n", PAIRS).gives("0,1.00");
    let mig = "# gpu mig_id gi_id ci_id sm smutil\n 0 - - - - 30\n 0 1 5 0 - 60\n";
    filter(mig, PAIRS).gives("0,30.00\n0:1,60.00");
    filter("#Time gpu smutil\n 10:00:00 0 5", "--sms 100")
        .gives("gpu=0 sms=100 active=0.05000 effective=5.00");
}

#[test]
fn dmons_times_are_local_even_in_the_hour_that_comes_twice() {
    let rows = [
        "20260701 12:00:00",
        "20261025 02:59:59",
        "20261025 02:00:00",
    ]
    .map(|time| format!("{time} 0 5\n"));
    let input = format!(
        "#Date Time gpu smutil\n#YYYYMMDD HH:MM:SS Idx GPM:%\n{}",
        rows.concat()
    );
    Machine::without_driver()
        .feed(
            input,
            "TZ=CET-1CEST,M3.5.0,M10.5.0/3 sm-effective --sms 1 -o time",
        )
        .gives("2026-07-01T10:00:00.000Z\n2026-10-25T00:59:59.000Z\n2026-10-25T01:00:00.000Z");
}

#[test]
fn dcgm_exporter() {
    let input = r#"# HELP DCGM_FI_DEV_GPU_UTIL Utilization.
DCGM_FI_DEV_GPU_UTIL{gpu="0",Hostname="a"} 100
go_goroutines 12
DCGM_FI_PROF_SM_ACTIVE{gpu="0",UUID="GPU-1",Hostname="a",pod="x,\"y\"} 1",job=""} 0.25 1798194197000
DCGM_FI_PROF_SM_UTIL_RATIO{gpu="1",uuid="GPU-2",GPU_I_ID="3",hostname="b",sms="9"} 5e-01
"#;
    filter(input, "--sms 100").gives(
        r#"time=2026-12-25T10:23:17.000Z host=a gpu=0 sms=100 active=0.25000 uuid=GPU-1 pod="x,\"y\"} 1" effective=25.00
host=b gpu=1:gi3 sms=100 active=0.50000 uuid=GPU-2 effective=50.00"#,
    );
}

#[test]
fn a_gpu_that_pods_share_is_read_once_in_each_scrape() {
    let scrape = |pods: &[&str], value| {
        let line =
            |pod: &&str| format!("DCGM_FI_PROF_SM_ACTIVE{{gpu=\"0\",pod=\"{pod}\"}} {value}\n");
        "# TYPE DCGM_FI_PROF_SM_ACTIVE gauge\n".to_owned()
            + &pods.iter().map(line).collect::<String>()
    };
    let input = [
        scrape(&["a", "b", "c"], 0.9),
        scrape(&["b"], 0.9),
        scrape(&[""], 0.1),
    ];
    filter(input.concat(), PAIRS).gives("0,90.00\n0,90.00\n0,10.00");
}

#[test]
fn gpus_whose_names_run_together_are_not_taken_for_one_that_pods_share() {
    let input = r#"# TYPE DCGM_FI_PROF_SM_ACTIVE gauge
DCGM_FI_PROF_SM_ACTIVE{Hostname="n1",gpu="10",pod="a"} 0.5
DCGM_FI_PROF_SM_ACTIVE{Hostname="n11",gpu="0",pod="b"} 0.5
"#;
    filter(input, PAIRS).gives("10,50.00\n0,50.00");
}

#[test]
fn the_wrong_figure_is_refused_with_the_way_to_the_right_one() {
    for (input, words) in [
        (
            "#Entity   GRACT\nID\nGPU 0     0.900\nGPU 0     0.900",
            "dcgmi dmon -e 1002",
        ),
        (
            "# gpu sm mem\n# Idx % %\n 0 100 0\n 0 100 0",
            "--gpm-metrics 2",
        ),
        (
            "DCGM_FI_DEV_GPU_UTIL{gpu=\"0\"} 100",
            "add it to dcgm-exporter's counters",
        ),
        (
            "time,gpu,busy\n2026-12-25T10:00:00Z,0,1",
            "lacks the column",
        ),
        (
            "utilization.gpu [%]\n100 %\n100 %",
            "utilization.gpu is not SM activity",
        ),
        (
            "#Entity SMACT #Entity SMACT\nGPU 0 0.250 GPU 0 0.750",
            "two SMACT columns",
        ),
        ("GPU 0     0.250", "columns need their header"),
        ("gpu=0 sms=132", "no key 'active'"),
        (
            "#Entity   SMACT\nID\nError setting watches. Result: -33",
            "stdin:3: the input says: Error setting watches",
        ),
        (
            "Failed to initialize NVML: Unknown Error",
            "the input says: Failed to initialize NVML",
        ),
        ("", "no reading in the input"),
    ] {
        filter(input, "--sms 100").fails(1, words);
    }
    assert_eq!(
        filter("NA", "--sms 1 -o effective").says(1, "every one is NA"),
        "NA\n"
    );
}

#[test]
fn layouts_may_follow_each_other() {
    let input = "gpu,active\n1,0.1\ngpu=2 active=0.2\n#Entity   SMACT\nGPU 3     0.300\n{\"gpu\":4,\"active\":0.4}\n\
                 # gpu smutil\n5 50\nactive;gpu\n0,6;6\n0.7\n0\n";
    filter(input, PAIRS)
        .gives("1,10.00\n2,20.00\n3,30.00\n4,40.00\n5,50.00\n6,60.00\nNA,70.00\nNA,0.00");
}

#[test]
fn gpu_picks_records() {
    let input = "gpu=0 active=0.1\ngpu=1:2 active=0.2\ngpu=2 uuid=GPU-abc active=0.3\n";
    filter(input, &format!("{PAIRS} -i 1,GPU-ab")).gives("1:2,20.00\n2,30.00");
    filter(input, "--sms 1 -i 5").fails(1, "none has a gpu or uuid of 5");
    filter(input, "-i cuda:0").fails(2, "by number or UUID");
}

#[test]
fn live_lines_pass_at_once() {
    let machine = Machine::without_driver();
    for (options, expected) in [
        ("", "effective=2.00"),
        ("-f table -n", "2.00"),
        ("--chart", "2.00/4"),
    ] {
        let mut live = machine.start(&format!("sm-effective --sms 4 {options}"));
        for text in [
            "0.5\n",
            "#Entity   SMACT\r\nGPU 0     0.500\r",
            "\nactive=0.5\nactive=0.",
        ] {
            live.write(text);
            assert!(live.line().contains(expected));
        }
        live.signal("INT");
        assert_eq!(
            live.wait().dies_of(2).stdout,
            "",
            "half a line is no reading"
        );
    }
}

#[test]
fn a_key_that_comes_late_in_a_live_stream_is_no_misspelling() {
    let machine = Machine::without_driver();
    let mut live = machine.start("sm-effective --sms 4 -o effective,job");
    live.write("active=1\n");
    assert_eq!(live.line(), "4.00\tNA");
    live.write("active=0 job=a\n");
    assert_eq!(live.finish().says(0, "so far, --fields 'job'"), "0.00\ta\n");
}

#[test]
fn dcgmis_rows_of_a_switchs_links_are_passed_over() {
    let capture = "#Entity         SMACT\nID\nGPU 0           0.250\nSW 12 LINK 3    N/A\n";
    Machine::without_driver()
        .feed(capture, "sm-effective --sms 132 -o gpu,effective")
        .gives("0\t33.00");
}
