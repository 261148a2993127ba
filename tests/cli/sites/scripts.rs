//! Tables that people's own scripts write. The reader takes from them only what they say.

use crate::support::{Machine, Outcome, side_by_side};

/// A header, and rows that come once an hour from 10:00. `T` in a row stands for that time, up to its minutes.
fn table(header: &str, rounds: &[&[&str]]) -> String {
    let round = |(hour, rows): (u32, &&[&str])| {
        let rows = rows
            .iter()
            .map(|row| row.replacen('T', &format!("2026-06-01 {hour}:00"), 1) + "\n");
        rows.collect::<String>()
    };
    format!("{header}\n") + &(10..).zip(rounds).map(round).collect::<String>()
}

fn report(log: &str, options: &str) -> Outcome {
    let outcome = Machine::without_driver()
        .file("log", log)
        .run(&format!("TZ=UTC sm-report {options} log"));
    outcome.ignoring("the input has no SM activity")
}

/// The first `--map` that a message advises, with its value as it is typed.
fn advice(message: &str) -> &str {
    let option = &message[message
        .find("--map ")
        .unwrap_or_else(|| panic!("no advice in {message}"))..];
    let length = match option.strip_prefix("--map '") {
        Some(quoted) => 8 + quoted.find('\'').unwrap(),
        None => 6 + option[6..].find([' ', ',', '\n']).unwrap(),
    };
    &option[..length]
}

#[test]
fn nvidia_smis_own_columns_name_the_gpu_wherever_they_stand() {
    for (column, [first, second]) in [
        ("index", ["0", "1"]),
        ("pci.bus_id", ["00000000:17:00.0", "00000000:AF:00.0"]),
    ] {
        let rows = [
            &*format!("{first}, T:00.001, P0, 20 %"),
            &format!("{second}, T:00.004, P0, 70 %"),
        ];
        let log = table(
            &format!("{column}, timestamp, pstate, utilization.gpu [%]"),
            &[&rows, &rows],
        );
        report(&log, "-o gpu,gpu_hours,busy").gives(&format!(
            "{first}\t2.0000\t0.20000\n{second}\t2.0000\t0.70000"
        ));
    }
}

#[test]
fn one_gpus_changing_columns_and_row_numbers_raise_no_doubt() {
    let rounds: [&[&str]; 3] = [
        &["0,T:00,35,P8,0"],
        &["1,T:00,61,P0,90"],
        &["2,T:00,35,P8,0"],
    ];
    let log = table("index,timestamp,temp,pstate,gpu_util (%)", &rounds);
    report(&log, "-o gpus,gpu_hours,busy").gives("1\t3.0000\t0.30000");
    let row = |step| {
        format!(
            "0, 2026/06/01 10:00:00.{:03}, P{}, {} MHz, 5 %\n",
            step * 20,
            step / 4 % 2,
            1400 + step % 2
        )
    };
    let fast = "index, timestamp, pstate, clocks.sm [MHz], utilization.gpu [%]\n".to_owned()
        + &(0..50).map(row).collect::<String>();
    report(&fast, "-o gpus,busy").gives("1\t0.05000");
}

#[test]
fn each_refusal_advises_an_option_that_then_works() {
    let twice = |header, rows: &[&str]| table(header, &[rows, rows]);
    let metric = |name: &str| {
        format!("{name}{{gpu=\"0\"}} 0.5 1780308000000\n{name}{{gpu=\"0\"}} 0.5 1780311600000\n")
    };
    let query = |name: &str, value| {
        format!(
            r#"{{"data":{{"result":[{{"metric":{{"__name__":"{name}"}},"values":[[1780308000,"{value}"],[1780311600,"{value}"]]}}]}}}}"#
        )
    };
    let cases = [
        (
            twice("time,slot,gpu_util%", &["T:00,0,20", "T:00,1,80"]),
            "",
            "2\t4.0000\t0.50000",
        ),
        (
            twice("time,Card No,gpu_util%", &["T:00,0,20", "T:01,1,80"]),
            "",
            "2\t4.0000\t0.50000",
        ),
        (
            twice("time,box,gpu,gpu_util%", &["T:00,a,0,20", "T:00,b,0,80"]),
            "",
            "2\t4.0000\t0.50000",
        ),
        (
            twice(
                "time,rig,gpu0_util%,gpu1_util%",
                &["T:00,a,20,20", "T:00,b,80,80"],
            ),
            "",
            "4\t8.0000\t0.50000",
        ),
        (
            twice("time,gpu0_util,gpu1_util", &["T:00,20,80"]),
            "",
            "2\t4.0000\t0.50000",
        ),
        (
            twice("time,gpu,GPU Utilization", &["T:00,0,1"]),
            "",
            "1\t2.0000\t0.01000",
        ),
        (
            table("time,gpu,load", &[&["T:00,0,1"], &["T:00,0,99"]]),
            "--map busy=load",
            "1\t2.0000\t0.50000",
        ),
        (
            table("time,gpu,sm_active", &[&["T:00,0,1"], &["T:00,0,99"]]),
            "",
            "1\t2.0000\tNA",
        ),
        (
            twice("time,gpu_0,gpu_1", &["T:00,0.2,0.8"]),
            "",
            "2\t4.0000\tNA",
        ),
        (
            twice(
                "time,device,gpu_util%",
                &["T:00,cuda:0,20", "T:00,cuda:1,80"],
            ),
            "",
            "2\t4.0000\t0.50000",
        ),
        (
            twice("time,gpu,fan,load", &["T:00,0,30,0.5"]),
            "",
            "1\t2.0000\tNA",
        ),
        (
            r#"{"gpu":0,"window":7200,"fan":3,"core_util":0.5}"#.to_owned() + "\n",
            "",
            "1\t2.0000\t0.50000",
        ),
        (query("load", 0.5), "", "1\t2.0000\tNA"),
        (metric("node:sm_active:avg1h"), "", "1\t2.0000\tNA"),
        (query("site:gpu_util:mean", 0.5), "", "1\t2.0000\t0.50000"),
        (query("load", 50.0), "--map busy=load", "1\t2.0000\t0.50000"),
    ];
    side_by_side(cases, |(log, options, figures)| {
        let run = |options| {
            report(
                &log,
                &format!("--sms 10 {options} --by all -o gpus,gpu_hours,busy"),
            )
        };
        let refusal = run(options);
        let message = refusal.stderr.clone();
        refusal.fails(1, "--map");
        run(advice(&message)).gives(figures);
    });
}

#[test]
fn rounds_of_rows_that_name_no_gpu_are_refused() {
    let header = "timestamp, utilization.gpu [%]";
    for rows in [
        ["T:00.001, 5 %", "T:00.004, 5 %"],
        ["T:00, 5 %", "T:00, 90 %"],
    ] {
        report(&table(header, &[&rows, &rows]), "").fails(1, "log index or uuid");
    }
    let fast = (0..50).map(|step| format!("2026/06/01 10:00:00.{:03}, {step} %\n", step * 20));
    report(
        &format!("{header}\n{}", fast.collect::<String>()),
        "-o gpus,busy",
    )
    .gives("1\t0.24500");
}

#[test]
fn a_unit_stands_in_the_header_in_the_cell_or_at_the_end_of_the_name() {
    let log = |column: &str, cell: &str| {
        format!(
            "gpu{0}window{0}gpu_util%{0}{1}\n0{0}60{0}50{0}{cell}\n",
            &column[..1],
            &column[1..]
        )
    };
    let cases = [
        (",Memory Used (MiB)", "\"12,288\"", ""),
        (",memory.used", "\"12,288 MiB\"", ""),
        (",gpu_mem_used_gb", "12", ""),
        (",memory_used", "12GiB", ""),
        (",memory_used", "12884901888", ""),
        (",vram_kb", "\"12,582,912\"", "--map memory_used=vram_kb"),
        (",vram", "12288", "--map memory_used=vram@MiB"),
        (";Memory Used (MiB)", "12.288,0", ""),
        (";Memory Used (GiB)", "12,0", ""),
        ("\tMemory Used (MiB)", "12 288", ""),
    ];
    side_by_side(cases, |(column, cell, options)| {
        report(&log(column, cell), &format!("{options} -o memory_peak")).gives("12884901888");
    });
    for (column, cell) in [
        (",power.draw", "250.5 W"),
        (",Power (W)", "250.5"),
        (",power_usage_mw", "250500"),
        (",Power (kW)", "0.2505"),
        ("\tpower.draw [W]", "250,500"),
    ] {
        report(&log(column, cell), "-o energy").gives("15030");
    }
    for column in [",Memory Used", ",memory_used"] {
        let (log, outcome) = (
            log(column, "12288"),
            report(&log(column, "12288"), "-o memory_peak"),
        );
        report(&log, &format!("{} -o memory_peak", advice(&outcome.stderr))).gives("12884901888");
        assert_eq!(outcome.says(0, "has no unit"), "NA\n");
    }
    for (separator, cell) in [('\t', "12,288"), (';', "12,288"), (';', "12.288")] {
        let log = log(&format!("{separator}Memory Used (MiB)"), cell)
            + &"0;60;50;640\n".replace(';', &separator.to_string());
        assert_eq!(
            report(&log, "-o busy,memory_peak").says(0, "thousands"),
            "0.50000\tNA\n"
        );
    }
    let zero_first = log(",Memory Used", "0") + "0,60,50,12288\n";
    assert_eq!(
        report(&zero_first, "-o memory_peak").says(0, "has no unit"),
        "NA\n"
    );
}

#[test]
fn a_spreadsheets_dates_are_read_or_named_as_the_cause() {
    let log = |date| {
        format!(
            "Timestamp;GPU;Utilization (%)\n;-;%\n{date} 9:00;0,00E+00;20\n{date} 10:00;０;40\n"
        )
    };
    for date in ["5.10.2026", "05 Oct 2026", "Oct 5, 2026"] {
        report(&log(date), "-o gpu,gpu_hours,last").gives("0\t2.0000\t2026-10-05T10:00:00.000Z");
    }
    let outcome = report(&log("05/10/2026"), "-o gpu_hours,busy");
    assert_eq!(
        outcome.says(0, "'05/10/2026 9:00' is not a time"),
        "NA\t0.30000\n"
    );
}

#[test]
fn a_word_before_a_colon_is_a_host_unless_it_is_a_level_in_capitals() {
    let line = |prefix| format!("{prefix}: gpu=0 window=60 sms=10 active=0.5\n");
    report(
        &["error", "INFO", "n1", "trace"].map(line).concat(),
        "-o host",
    )
    .gives("NA\nerror\nn1\ntrace");
}

#[test]
fn a_known_layout_that_is_not_read_gets_one_refusal_with_a_command() {
    let boxed = "Tue Jun  2 10:00:00 2026\n+------+\n| NVIDIA-SMI 580.1 |\n|   0  Tesla T4   12%   Default |\n+------+\n\n";
    for (log, words) in [
        ("# gpu   pid  type   sm   mem   command\n# Idx     #   C/G    %     %   name\n    0   77     C   40    10   python\n    0   78     C   30     5   python\n".into(), "pmon"),
        (boxed.repeat(30), "--query-gpu=timestamp,index"),
        ("x/gpu:0/gpu_utilization (%)/mean,x/timestamp\n40.0,1780308000\n50.0,1780311600\n".into(), "nvitop"),
    ] {
        let log: String = log;
        report(&log, "").fails(1, words);
    }
}

#[test]
fn json_with_a_key_for_each_gpu_is_read_as_such_a_table_is() {
    let line = |second| {
        format!(
            r#"{{"_timestamp": 178030800{second}.5, "system.gpu.0.smActive": 1, "system.gpu.3.smActive": 60, "system.cpu": 9}}"#
        )
    };
    for log in [
        format!("{}\n{}\n", line(1), line(2)),
        format!("[{},\n{}]", line(1), line(2)),
    ] {
        report(&log, "--sms 100 -o gpu,mean").gives("0\t1.00\n3\t60.00");
    }
}

#[test]
fn holders_stay_lists_and_text_in_any_table() {
    let tsv = "gpu\twindow\tsms\tactive\tjob_id\n0\t3600\t10\t0\t7,8\n";
    report(tsv, "--by all --where job=8 -o held_idle_hours").gives("1.0000");
    let own = "gpu  window  sms  active  hpc_job\n0      3600   10       0  -\n";
    report(own, "-o held_idle_hours").gives("0.0000");
    report(&tsv.replace("7,8", "N/A"), "-o held_idle_hours").gives("NA");
    let array = r#"[{"gpu": 0, "window": 3600, "sms": 10, "active": 0, "user": ["ann"]}]"#;
    report(array, "-o held_idle_hours").gives("1.0000");
}

#[test]
fn a_fault_that_every_line_has_is_told_once() {
    let outcome = report(&"{\"gpu\":0,\"load\":4}\n".repeat(50), "");
    let lines = Vec::from_iter(outcome.stderr.lines());
    assert!(
        matches!(lines[..], [first, count] if first.contains("log:1: ") && count.contains("49 more")),
        "{outcome:#?}"
    );
}
