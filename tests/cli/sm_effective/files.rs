//! Files as people keep them, and lines that are bad.

use super::{filter, record};
use crate::support::Machine;

const CLEAN: [&str; 6] = [
    "time=2026-12-25T10:00:00.000Z host=node-a gpu=0 window=1.000 sms=132 active=0.25000\n",
    "{\"host\":\"node\",\"gpu\":\"0\",\"active\":0.25}\n",
    "time,host,gpu,window,active\n2026-12-25T10:00:00.000Z,node-a,0,1.000,0.25000\n",
    "#Entity   GRACT        SMACT\nID\nGPU-I 1   0.900        0.250\nGPU-I 2   0.900        N/A\n",
    "# gpu     sm    smutil\n# Idx      %     GPM:%\n    0    100        25\n    0    100         -\n",
    "# TYPE DCGM_FI_PROF_SM_ACTIVE gauge\nDCGM_FI_PROF_SM_ACTIVE{gpu=\"0\",Hostname=\"node-a\"} 0.25\n",
];

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_layout_in_every_shape_gives_the_clean_result() {
    for clean in CLEAN {
        let expected = filter(clean, "--sms 132").ok();
        let crlf = clean.replace('\n', "\r\n");
        let shapes: [Vec<u8>; 15] = [
            format!("```\n{clean}```\n").into(),
            crlf.clone().into(),
            clean.replace('\n', "\r").into(),
            format!("\u{feff}{clean}").into(),
            utf16(&format!("\u{feff}{crlf}"), u16::to_le_bytes),
            utf16(&format!("\u{feff}{clean}"), u16::to_be_bytes),
            utf16(clean, u16::to_le_bytes),
            clean.replace('\n', "\n\n \t\n# a note\n").into(),
            format!("admin@node1:~$ cat gpu.log\n{clean}admin@node1:~$ ").into(),
            format!("PS C:\\logs> type gpu.log\n{clean}").into(),
            format!("    {}", clean.replace('\n', "  \n    ")).into(),
            clean.replace('-', "\u{2013}").into(),
            clean.replace(' ', "\u{a0}").into(),
            clean.trim_end().into(),
            format!("\0\0\0\0\0{clean}").into(),
        ];
        for shape in shapes {
            filter(shape, "--sms 132").gives(&expected);
        }
        filter(format!("\u{feff}{clean}\u{feff}{clean}"), "--sms 132").gives(&expected.repeat(2));
        let shouted = filter(clean.to_uppercase(), "--sms 132").ok();
        assert_eq!(shouted.to_lowercase(), expected.to_lowercase());
    }
}

#[test]
fn a_title_is_forgiven_above_a_header_only() {
    for clean in &CLEAN[2..] {
        let expected = filter(clean, "--sms 132").ok();
        filter(
            format!("GPU active report, week 52\n====\n{clean}"),
            "--sms 132",
        )
        .gives(&expected);
    }
    assert_eq!(
        filter("Week 52\n0.5", "--sms 2 -o effective").says(1, "stdin:1: 'Week 52'"),
        "1.00\n"
    );
}

#[test]
fn a_spreadsheets_export() {
    let input = "sep=;\r\nLoad;;;;;\r\n\"Host\";GPU;Window;SMs;Active;dram;\r\n;;;;;;\r\n;-;s;;;;\r\nn1;0,0;1;132,00;0,25;0,5;\r\nn1;0;0,5;132;50%;;\r\n";
    filter(input, "").gives(
        "host=n1 gpu=0 window=1.000 sms=132 active=0.25000 dram=0.5 effective=33.00\n\
         host=n1 gpu=0 window=0.500 sms=132 active=0.50000 dram=NA effective=66.00",
    );
    filter("gpu,active\n0,0,25", "--sms 1").fails(1, "3 cells under a header of 2");
    filter("gpu,active\n0,25", "--sms 1").fails(1, "a percentage needs its % sign");
}

#[test]
fn times_with_any_offset_become_utc() {
    for time in [
        "2026-12-25T11:23:17+01:00",
        "\"2026-12-25 04:53:17.000 -0530\"",
        "2026-12-26T00:23:17,000+14",
        "2026-12-25t10:23:17.000123z",
        "\"2026-12-25 10:23:17 UTC\"",
        "1798194197",
    ] {
        filter(format!("time={time} sms=1 active=1"), "-o time").gives("2026-12-25T10:23:17.000Z");
    }
    for time in [
        "01/02/2026",
        "2026-02-30T10:00:00.000Z",
        "2026-12-25T25:00:00.000Z",
        "2026-12-25T10:00:00+99:00",
        "2026-12-2\u{e9}T10:00:00Z",
    ] {
        filter(format!("time={time} sms=1 active=1"), "").fails(1, "not a time");
    }
}

#[test]
fn names_that_are_not_utf8_stay_apart() {
    let input = b"host=\xe9 sms=2 active=1\nhost=\xe8 sms=2 active=0\n";
    filter(input, "--summary -o host,max").gives("\u{e8}\t0.00\n\u{e9}\t2.00");
}

#[test]
fn a_bad_line_is_named_and_the_rest_is_read() {
    let good = record(0, "a", 0, "0.50000");
    for (bad, words) in [
        ("sms=132 active=nan", "active 'nan': not a ratio"),
        ("sms=132 active=inf", "active 'inf'"),
        ("sms=132 active=-0.2", "active '-0.2'"),
        ("sms=132 active=\u{2212}0.2", "not a ratio"),
        ("nan", "active 'nan'"),
        ("-0.2", "active '-0.2'"),
        ("1e999", "not a ratio"),
        ("0.250.5", "not a reading"),
        ("sms=0 active=1", "sms '0'"),
        ("sms=1.5 active=1", "sms '1.5'"),
        ("sms=1,000 active=1", "sms '1,000'"),
        ("sms=1 window=0.000 active=1", "window '0.000'"),
        ("sms=1 active=1 \u{1b}[31mgpu=0\u{1b}[m", "not key=value"),
        ("sms=1 active=1 active=0", "'active' comes twice"),
        ("sms=1 active=1 note=\"open", "not key=value"),
        ("{\"sms\":1,\"active\":0.", "not one JSON object"),
        (
            "time=2026-12-25T10:00:00.000Z host=a gpu=0 window=1.",
            "no key 'active'",
        ),
        ("DCGM_FI_PROF_SM_ACTIVE{gpu=\"0\"} -1", "active '-1'"),
    ] {
        let outcome = filter(format!("{good}{bad}\r\n{good}"), "-o effective");
        assert!(
            outcome.stderr.starts_with("sm-effective: stdin:2: "),
            "{outcome:?}"
        );
        assert_eq!(outcome.says(1, words), "66.00\n66.00\n");
    }
    filter(format!("{}{good}", good.trim_end()), "").fails(1, "two lines may have run together");
}

#[test]
fn a_row_that_is_cut_short_is_no_bare_number() {
    for input in [
        "gpu,sms,active\n0,1,0.5\n0,1\n",
        "gpu,sms,active\n0,1,0.5\n0\n",
        "# gpu sm smutil\n0 9 50\n0\n",
    ] {
        assert_eq!(
            filter(input, "--sms 2 -o effective").says(1, "stdin:3: "),
            "1.00\n"
        );
    }
}

#[test]
fn a_last_line_that_was_cut_off_is_no_smaller_figure() {
    let log = record(0, "a", 0, "0.25000").repeat(2);
    for cut in 2..8 {
        let output = filter(&log[..log.len() - cut], "-o effective").says(1, "stdin:2: ");
        assert_eq!(output, "33.00\n");
    }
    filter(
        "gpu=0 active=0.25\ngpu=0 active=0.5",
        "--sms 4 -o effective",
    )
    .gives("1.00\n2.00");
}

#[test]
fn a_stray_quote_costs_only_its_line() {
    let input = "note,active\r\n\"open,0.1\r\nb,0.2\r\nc,nan\r\n\"d\",0.4\r\n";
    let outcome = filter(input, "--sms 10 -o note,effective");
    assert_eq!(outcome.stdout, "b\t2.00\nd\t4.00\n");
    assert!(
        outcome.stderr.contains("stdin:2: a quote is not closed")
            && outcome.stderr.contains("stdin:4: "),
        "{outcome:?}"
    );
}

#[test]
fn a_stray_quote_does_not_hold_up_a_live_pipeline() {
    let machine = Machine::without_driver();
    let mut live = machine.start("sm-effective --sms 2 -o effective");
    live.write("\"open\n0.5\n");
    assert_eq!(live.line(), "1.00");
    live.finish().fails(1, "stdin:1: a quote is not closed");
}

#[test]
fn a_file_that_cannot_be_read_does_not_stop_the_others() {
    let machine = Machine::without_driver()
        .file("good", "0.5")
        .file("log.gz", b"\x1f\x8b\x08\0\0\0")
        .file("log.1", b"\x1f\x8b\x08\0\0\0");
    for (name, words) in [
        ("absent", "absent: No such file"),
        (".", "Is a directory"),
        ("log.gz", "log.gz: unexpected end of file"),
        ("log.1", "pipe it through zcat"),
    ] {
        let script = format!("echo 1 | sm-effective --sms 2 -o effective good {name} -");
        assert_eq!(machine.run(&script).says(1, words), "1.00\n2.00\n");
    }
    machine
        .run("sm-effective --sms 2 good >>good")
        .fails(2, "also the output");
    assert_eq!(machine.read("good"), "0.5");
}

#[test]
fn a_missing_reading_with_no_digit_in_its_row_is_no_row_of_units() {
    let input = "host,active\na,N/A\nb,\nc,-\nd,1";
    filter(input, "--sms 2 -o effective").gives("NA\nNA\nNA\n2.00");
}
