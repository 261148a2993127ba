//! `-f prometheus` and `--textfile`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;

use super::{filter, record};
use crate::support::{Machine, eventually};

const AWKWARD: &str =
    "host=\"a\\\"b\\\\c\\nd\\r\" gpu=0:1 uuid=MIG-1 sms=14 active=0.5\nsms=2 active=1\n";

#[test]
fn each_gpus_latest_reading_and_no_figure_for_na() {
    let input = [
        record(9, "a", 0, "0.25"),
        record(1, "a", 0, "1"),
        record(1, "a", 1, "1"),
        record(2, "a", 1, "NA"),
    ];
    filter(input.concat(), "-f prometheus | grep -v -e '^#' -e _total").gives(
        r#"gputools_sm_active_ratio{host="a",gpu="0"} 0.25000
gputools_sm_effective{host="a",gpu="0"} 33.00
gputools_sm_count{host="a",gpu="0"} 132
gputools_sm_count{host="a",gpu="1"} 132"#,
    );
    filter(AWKWARD, "-f prometheus | grep ^gputools_sm_eff")
        .gives("gputools_sm_effective 2.00\ngputools_sm_effective{host=\"a\\\"b\\\\c\\nd\\\\r\",gpu=\"0:1\",uuid=\"MIG-1\"} 7.00");
    filter("", "-f prometheus --summary").fails(2, "not a summary");
}

#[test]
fn the_textfile_is_replaced_whole_as_readings_arrive() {
    let machine = Machine::without_driver();
    let mut live = machine.start("sm-effective --sms 4 --textfile gpu.prom -o effective");
    live.write("0.25\n");
    assert_eq!(live.line(), "1.00");
    eventually("the first reading", || {
        machine.read("gpu.prom").contains("effective 1.00\n")
    });
    let first = std::fs::File::open(machine.path("gpu.prom")).unwrap();
    live.write("0.5\n");
    eventually("the second reading", || {
        machine.read("gpu.prom").contains("effective 2.00\n")
    });
    assert_eq!(first.metadata().unwrap().nlink(), 0);
    live.finish().gives("2.00");
    machine.run("ls gpu.prom*").gives("gpu.prom");
}

#[test]
fn the_textfile_costs_no_other_file() {
    let machine = Machine::without_driver()
        .file("log", "0.5\n")
        .file("old.prom", "0.5\n");
    let run = |arguments: &str| {
        machine.run(&format!(
            "sm-effective --sms 4 -o effective --textfile {arguments}"
        ))
    };
    run("log").fails(2, "not a file of metrics");
    run("/dev/null log").fails(2, "not a file of metrics");
    run("old.prom old.prom").fails(2, "also the output");
    run("old.prom /dev/null").fails(1, "no reading");
    assert_eq!(
        (machine.read("log"), machine.read("old.prom")),
        ("0.5\n".into(), "0.5\n".into())
    );
    run("absent/gpu.prom log").fails(1, "No such file");
}

#[test]
fn the_textfile_outlasts_a_failed_write_and_a_clock_that_was_ahead() {
    let machine = Machine::new("h100");
    std::fs::create_dir(machine.path("metrics")).unwrap();
    let mut live = machine.start("sm-effective --textfile metrics/gpu.prom -o effective 2>errors");
    let now = |active| {
        machine
            .run(&format!("echo time=$(date +%s) sms=4 active={active}"))
            .ok()
    };
    live.write("time=2999-01-01T00:00:00Z sms=4 active=1\n");
    eventually("the first reading", || {
        machine.path("metrics/gpu.prom").exists()
    });
    std::fs::remove_dir_all(machine.path("metrics")).unwrap();
    live.write(&now(0.25));
    eventually("the failure", || {
        machine.read("errors").contains("cannot write")
    });
    std::fs::create_dir(machine.path("metrics")).unwrap();
    live.write(&now(0.75));
    assert_eq!(live.finish().status.code(), Some(1));
    assert!(
        machine
            .read("metrics/gpu.prom")
            .contains("effective 3.00\n")
    );
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics() {
    filter(
        record(0, "a", 0, "NA") + AWKWARD,
        "-f prometheus | promtool check metrics",
    )
    .gives("");
}

#[test]
#[ignore = "needs prometheus-node-exporter"]
fn node_exporter_serves_the_textfile() {
    let machine = Machine::new("h100");
    machine
        .run("sm-active -d 100ms -c 1 | sm-effective --textfile gpu.prom")
        .ok();
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let _exporter = machine.start(&format!(
        "prometheus-node-exporter --web.listen-address {address} --collector.disable-defaults \
         --collector.textfile --collector.textfile.directory ."
    ));
    eventually("node_exporter listens", || {
        TcpStream::connect(address).is_ok()
    });
    let (mut stream, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    let served = |line: &str| {
        line.starts_with("gputools_sm_effective{gpu=\"0\",host=") && line.ends_with("} 33")
    };
    assert!(
        page.lines().any(served) && page.contains("\nnode_textfile_scrape_error 0\n"),
        "{page}"
    );
}

#[test]
fn the_metrics_have_what_the_records_have() {
    let log = "gpu=0 window=2 sms=10 active=1\ngpu=0 window=5 sms=10 active=NA\n\
               gpu=0 window=1 sms=10 active=0.5 busy=1 tensor=0.1 dram=NA memory_used=5 memory_total=9 power=70.5 processes=2 user=a,b job=7\n\
               gpu=1 sms=10 active=NA processes=0 user=\"\"";
    filter(log, "-f prometheus | grep -v ^# | tail -n +5 | cut -c10-").gives(
        "sm_seconds_total{gpu=\"0\"} 25.000\nsampled_seconds_total{gpu=\"0\"} 3.000\nbusy_ratio{gpu=\"0\"} 1.00000\n\
         tensor_ratio{gpu=\"0\"} 0.10000\nmemory_used_bytes{gpu=\"0\"} 5\nmemory_total_bytes{gpu=\"0\"} 9\n\
         power_watts{gpu=\"0\"} 70.5\nbusy_seconds_total{gpu=\"0\"} 1.000\nbusy_sampled_seconds_total{gpu=\"0\"} 1.000\n\
         processes{gpu=\"0\"} 2\nprocesses{gpu=\"1\"} 0\nholder_info{gpu=\"0\",user=\"a,b\",gpu_job=\"7\"} 1",
    );
}

#[test]
fn a_gpu_with_no_reading_for_three_windows_leaves_the_textfile() {
    let line = |second, host, gpu| {
        format!("time=178027200{second} host={host} gpu={gpu} window=1 sms=10 active=1 user=u\n")
    };
    let machine = Machine::without_driver().file(
        "log",
        [
            line(0, "a", 0),
            line(1, "a", 1),
            line(4, "a", 2),
            line(0, "b", 3),
        ]
        .concat(),
    );
    machine.run("sm-effective --textfile gpu.prom log >/dev/null; grep ^gputools_holder gpu.prom | cut -d'\"' -f4 | xargs").gives("1 2 3");
    let mut live = machine.start("sm-effective --textfile live.prom");
    for total in ["10.000", "20.000"] {
        live.write(&line(0, "a", 0));
        crate::support::eventually("the counter", || {
            machine.read("live.prom").contains(&format!("}} {total}\n"))
        });
        crate::support::eventually("its end", || {
            !machine.read("live.prom").contains("gpu=\"0\"")
        });
    }
}
