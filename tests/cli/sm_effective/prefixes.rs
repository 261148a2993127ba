//! What other programs put in front of a line.

use super::{filter, record};

#[test]
fn prefixes_are_dropped_but_give_a_missing_host() {
    for (prefix, host) in [
        ("Dec 25 10:23:17 node1 sm-active[42]: ", "node1"),
        ("2026-12-25T10:23:17.1+01:00 node1 root: ", "node1"),
        (
            "<13>1 2026-12-25T10:23:17Z node1 root - - [timeQuality tzKnown=\"1\"] ",
            "node1",
        ),
        ("Dec 25 10:23:17 ", "NA"),
        ("1798194197.5 ", "NA"),
        ("Dec 25 10:23:17 node1: ", "node1"),
        ("node1: ", "node1"),
        ("10.0.0.1: ", "10.0.0.1"),
        ("node1: Dec 25 10:23:17 ", "node1"),
        ("node1: gpu.log:", "node1"),
        ("[node1] ", "node1"),
        ("node1\t", "node1"),
        ("node1  | ", "node1"),
        (" 3: ", "task3"),
        ("node1.log:12:", "node1.log"),
        ("12:", "NA"),
        ("INFO: ", "NA"),
        ("INFO:node1:", "node1"),
        ("EAST: ", "EAST"),
        ("[3] ", "task3"),
        ("monitoring dcgm-node1 exporter ", "dcgm-node1"),
        (
            "2026-12-25 10:23:17,004 - monitor - INFO - node1 - ",
            "node1",
        ),
        ("node1: 2026-12-25 10:23:17 MainThread monitor: ", "node1"),
        ("WARN: ", "NA"),
        ("INFO:root:", "NA"),
        ("2026-12-25 10:23:17,004 WARNING monitor: ", "NA"),
        ("node1: INFO: ", "node1"),
        ("Dec 25 10:23:17 10.1.2.3 sm-active[42]: ", "10.1.2.3"),
        ("Dec 25 10:23:17 fe80::1 root: ", "fe80::1"),
    ] {
        let line = record(0, "own", 0, "0.25000");
        filter(format!("{prefix}{line}"), "").gives(&line.replace('\n', " effective=33.00"));
        for bare in ["sms=4 active=0.5", r#"{"sms":4,"active":0.5}"#] {
            filter(format!("{prefix}{bare}"), "-o host,effective").gives(&format!("{host}\t2.00"));
        }
    }
}

/// A header, and rows of GPU 0 with `{}` for the percentage.
const LAYOUTS: [(&str, &str); 9] = [
    ("", "gpu=0 active=0.{}"),
    ("", r#"{"gpu":0,"active":0.{}}"#),
    ("gpu,active", "0,0.{}"),
    ("gpu\tactive", "0\t0.{}"),
    ("gpu  active", "0    0.{}"),
    ("#Entity   SMACT\nID", "GPU 0     0.{}0"),
    (
        "# gpu     sm smutil\n# Idx      %  GPM:%",
        "    0    100     {}",
    ),
    ("", r#"DCGM_FI_PROF_SM_ACTIVE{gpu="0"} 0.{}"#),
    ("", "0.{}"),
];

fn behind(prefix: &str, lines: &str) -> String {
    lines
        .lines()
        .map(|line| format!("{prefix}{line}\n"))
        .collect()
}

#[test]
fn any_layout_is_read_behind_any_prefix_with_its_time_and_host() {
    const NOON: &str = "2026-06-01T12:00:00.250Z";
    for (prefix, time, host) in [
        ("n1: ", "NA", "n1"),
        ("[n1] ", "NA", "n1"),
        ("Jun  1 12:00:00 n1 gpus[7]: ", "NA", "n1"),
        ("2026-06-01T14:00:00.250+02:00 n1 gpus: ", NOON, "n1"),
        ("2026-06-01 12:00:00.250 ", NOON, "NA"),
        ("[2026-06-01 12:00:00,250] INFO ", NOON, "NA"),
        ("1780315200.25 ", NOON, "NA"),
        ("1780315200250 ", NOON, "NA"),
        ("1780315200250000 ", NOON, "NA"),
        ("n1: 1780315200250000000 ", NOON, "n1"),
    ] {
        for (header, row) in LAYOUTS {
            let input = behind(prefix, header) + &behind(prefix, &row.replace("{}", "25"));
            let output = filter(&input, "--sms 100 -o time,host,effective");
            assert_eq!(output.ok(), format!("{time}\t{host}\t25.00\n"), "{input}");
        }
    }
}

#[test]
fn hosts_whose_lines_interleave_keep_their_own_headers() {
    for (first, second) in LAYOUTS.into_iter().zip(LAYOUTS.into_iter().cycle().skip(3)) {
        let row = |host, (_, row): (_, &str), percent| behind(host, &row.replace("{}", percent));
        let input = [
            behind("n1: ", first.0),
            behind("n2: ", second.0),
            row("n1: ", first, "10"),
            row("n2: ", second, "70"),
            row("n2: ", second, "90"),
            row("n1: ", first, "20"),
        ];
        filter(input.concat(), "--sms 100 --summary -o host,mean").gives("n1\t15.00\nn2\t80.00");
    }
    let swapped = "n1: gpu,active\nn2: active,gpu\nn1: 0,1\nn2: 0,1\n";
    filter(swapped, "--sms 2 -o host,gpu,effective").gives("n1\t0\t2.00\nn2\t1\t0.00");
}

#[test]
fn a_records_own_time_beats_its_prefixs() {
    let input = "1780315200 ts=1780315100 sms=1 active=1\n1780315200 time=NA sms=1 active=1\n";
    filter(input, "-o time").gives("2026-06-01T11:58:20.000Z\n2026-06-01T12:00:00.000Z");
}

#[test]
fn a_labelled_number_is_no_reading() {
    for line in [
        "loss: 0.35",
        "2026-06-01 12:00:00 INFO loss: 0.35",
        "Jun  1 12:00:00 n1 train[9]: loss: 0.35",
        "n1: loss: 0.35",
    ] {
        filter(line, "--sms 100").fails(1, "stdin:1: ");
    }
}

#[test]
fn a_prefixs_host_beats_a_key_that_may_be_one() {
    filter(
        "n1: gpu=0 server=triton active=1\ngpu=0 server=n2 active=1",
        "--sms 1 -o host",
    )
    .gives("n1\nn2");
}

#[test]
fn csv_is_read_behind_a_prefix_that_has_no_mark() {
    for prefix in [
        "n{}\t",
        "[  12.5] n{} mon[3]: ",
        "2026-06-01 12:00:00,250 - mon - INFO - n{} - ",
    ] {
        let of = |host, lines| behind(&prefix.replace("{}", host), lines);
        let input = of("1", "gpu,sm_active\n0,0.1") + &of("2", "gpu,sm_active\n0,0.6");
        filter(input, "--sms 10 -o host,gpu,effective").gives("n1\t0\t1.00\nn2\t0\t6.00");
    }
}

#[test]
fn prefixes_that_differ_are_not_merged_in_silence() {
    for input in [
        "[GPU 0] active=0\n[GPU 1] active=1",
        "INFO alpha: active=0\nINFO beta: active=1",
    ] {
        filter(input, "--sms 1 --summary").says(0, "prefixes that differ");
    }
}
