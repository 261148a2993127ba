//! `--summary`, `--every` and `--chart`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{filter, record};
use crate::support::{Machine, eventually};

#[test]
fn readings_are_weighted_by_their_windows_and_na_is_not_zero() {
    let input = "time=2026-12-25T11:00:00Z host=a gpu=0 window=3420 sms=100 active=0.1\n\
                 time=2026-12-25T12:00:00Z host=a gpu=0 window=3600 sms=100 active=NA\n\
                 time=2026-12-25T10:00:00Z host=a gpu=0 window=180 sms=100 active=0.9\n";
    filter(input, "--summary").gives(
        "host=a gpu=0 from=2026-12-25T10:00:00.000Z to=2026-12-25T12:00:00.000Z samples=2 missing=1 sms=100 \
         mean=14.00 p50=10.00 p95=10.00 p99=90.00 max=90.00 sm_hours=14.0000",
    );
    filter("0.1\n0.3", "--summary --sms 100")
        .gives("samples=2 missing=0 sms=100 mean=20.00 p50=10.00 p95=30.00 p99=30.00 max=30.00 sm_hours=NA");
    let output = filter("NA", "--summary --sms 9 -o samples,missing,mean,p50,max")
        .says(1, "every one is NA");
    assert_eq!(output, "0\t1\tNA\tNA\tNA\n");
}

#[test]
fn hosts_gpus_and_instances_are_never_merged() {
    let places = [
        "host=n10 gpu=0",
        "host=n2 gpu=10",
        "host=n2 gpu=2",
        "host=n2 gpu=2:1",
        "host=n gpu=22",
        "host=n2 gpu=GPU-I:2",
    ];
    let input = places
        .map(|place| format!("{place} active=1\n"))
        .concat()
        .repeat(2);
    filter(input, "--sms 1 --summary -f csv -n -o host,gpu,samples")
        .gives("n,22,2\nn2,GPU-I:2,2\nn2,2,2\nn2,2:1,2\nn2,10,2\nn10,0,2");
}

#[test]
fn another_card_under_the_same_number_is_another_gpu() {
    let options = "--summary -f csv -n -o uuid,sms,samples,missing";
    let (old, new) = (
        "gpu=0 uuid=GPU-a sms=40 active=1\n",
        "gpu=0 uuid=GPU-b sms=40 active=1\n",
    );
    filter([old, new, old].concat(), options).gives("GPU-a,40,2,0\nGPU-b,40,1,0");
    assert!(
        filter([old, new].concat(), "--summary")
            .ok()
            .starts_with("gpu=0 uuid=GPU-a ")
    );
    filter(
        format!("{old}gpu=0 sms=40 active=1\ngpu=0 sms=NA active=NA"),
        options,
    )
    .gives("GPU-a,40,2,1");
    filter("gpu=0 sms=40 active=1\ngpu=0 sms=80 active=1", options).gives("NA,40,1,0\nNA,80,1,0");
}

#[test]
fn files_that_name_no_host_are_not_merged_in_silence() {
    let machine = Machine::without_driver().file("a", "0.5").file("b", "1");
    let output = machine
        .run("sm-effective --sms 4 --summary -o mean a b")
        .says(0, "a and b name no host");
    assert_eq!(output, "3.00\n");
}

#[test]
fn nor_are_captures_under_titles() {
    let capture = |title| format!("==> {title} <==\n#Entity   SMACT\nGPU 0     0.500\n");
    filter(capture("a") + &capture("b"), "--sms 4 --summary")
        .says(0, "stdin:1 and stdin:4 name no host");
}

#[test]
fn other_words_for_host_keep_machines_apart() {
    filter(
        "Node,gpu,active\na,0,0\nb,0,1",
        "--sms 4 --summary -o host,mean",
    )
    .gives("a\t0.00\nb\t4.00");
}

#[test]
fn every_sorts_periods_of_utc_time() {
    let input = [
        (3601, "b", "1"),
        (3600, "a", "0.5"),
        (7201, "a", "0"),
        (1, "a", "0"),
        (2, "b", "0.25"),
    ];
    let input = input
        .map(|(seconds, host, active)| record(seconds, host, 0, active))
        .concat();
    filter(input, "--every 1h -f csv -n -o from,to,host,samples,mean | sed 's/2026-12-25T//g; s/:00.000Z//g'")
        .gives("10:00,11:00,a,2,33.00\n10:00,11:00,b,1,33.00\n11:00,12:00,b,1,132.00\n12:00,13:00,a,1,0.00");
    filter("0.5\n0.5", "--sms 1 --every 1h").fails(1, "have no time");
    filter("", "--every inf").fails(2, "--every 'inf'");
    filter("", "--every 1h --summary").fails(2, "does not go with");
    filter("", "--summary -o active").fails(2, "no such field");
}

#[test]
fn a_live_period_is_printed_as_it_closes_and_a_late_reading_is_reported() {
    let machine = Machine::without_driver();
    let mut live = machine.start("sm-effective --every 1s -o samples,mean --textfile now.prom");
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs();
    let at = |millis: u64, active| {
        let time = now * 1000 + millis;
        format!("time={time} window=0.25 gpu=0 sms=132 active={active}\n")
    };
    live.write(&(at(20_250, "0") + &at(20_500, "0.5")));
    eventually("a reading", || machine.path("now.prom").exists());
    std::thread::sleep(Duration::from_millis(200));
    live.write(&at(21_250, "1"));
    assert_eq!(live.line(), "2\t33.00");
    live.write(&at(20_750, "0"));
    let outcome = live.finish();
    assert!(
        outcome.status.code() == Some(1) && outcome.stderr.contains("after its period was printed"),
        "{outcome:#?}"
    );
    assert_eq!(outcome.stdout, "1\t0.00\n1\t132.00\n");
}

#[test]
fn ctrl_c_on_a_live_pipeline_prints_the_summary() {
    let machine = Machine::new("h100");
    let live =
        machine.start("sm-active -d 100ms | sm-effective --summary -o mean --textfile now.prom");
    eventually("a reading", || machine.path("now.prom").exists());
    live.signal_all("INT");
    assert_eq!(live.wait().dies_of(2).stdout, "33.00\n");
}

#[test]
fn bars_are_scaled_to_sms() {
    let bar = |marks: &str, figure: &str| format!("|{marks:40}| {figure}\n");
    let bars = [
        bar("", "  0.00/132"),
        bar(".", "  0.13/132"),
        bar(&"#".repeat(10), " 33.00/132"),
        bar(&"#".repeat(40), "132.00/132"),
        bar("", "    NA/132"),
    ];
    filter("0\n0.001\n0.25\n1\nNA", "--sms 132 --chart").gives(&bars.concat());
    let period = format!(
        "2026-12-25T10:00:00.000Z a 0 {}",
        bar(&"#".repeat(20), " 66.00/132")
    );
    filter(
        record(5, "a", 0, "0") + &record(6, "a", 0, "1"),
        "--every 1h --chart",
    )
    .gives(&period);
    filter("", "--chart -f csv").fails(2, "does not go with");
}

#[test]
fn ctrl_c_prints_the_summary_while_a_fifo_has_no_writer() {
    let machine = Machine::without_driver().file("log", "0.5\n");
    machine.run("mkfifo first second").ok();
    let live = machine.start("sm-effective --sms 4 --summary -o mean log first second");
    machine.run(": >first").ok();
    live.signal("INT");
    assert_eq!(live.wait().dies_of(2).stdout, "2.00\n");
}
