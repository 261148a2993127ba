//! The recipes of gputools(7), taken from the page and run on a fake H100.

use crate::support::{Machine, eventually, examples, field, manual};

/// The example that has `words`, with its paths moved into the machine's folder.
fn recipe(machine: &Machine, words: &str) -> String {
    let page = manual("gputools.7");
    let block = examples(&page).find(|block| block.contains(words)).unwrap();
    let folder = machine.path("").display().to_string();
    let moved = |text: String, path| text.replace(path, &folder);
    ["/var/log/", "/run/", "/var/lib/node_exporter/"]
        .into_iter()
        .fold(block.replace("$ ", ""), moved)
}

#[test]
#[ignore = "needs faketime, flock and logrotate"]
fn a_log_from_cron_is_rotated_and_reported() {
    let machine = Machine::new("h100");
    let crontab = recipe(&machine, "flock");
    let job = crontab.split_once(" root ").unwrap().1.trim_end();
    let job = format!("TZ=UTC faketime -f '@2026-12-25 10:00:00 x20' {job}");
    let report = recipe(&machine, "zcat").replace("$(date -u +%F)", "2026-12-25");
    std::fs::write(machine.path("rotation"), recipe(&machine, "delaycompress")).unwrap();
    let sampler = machine.start(&job);
    let grown = || eventually("records", || machine.read("gpu.log").lines().count() > 1);
    for _ in 0..2 {
        grown();
        // cron's next minute leaves it to the run that is there.
        assert_eq!(machine.run(&job).status.code(), Some(1));
        machine
            .run("chmod 700 . && chmod 600 rotation && logrotate -f -s state rotation")
            .ok();
    }
    grown();
    drop(sampler);
    machine
        .run("echo gpu.log*")
        .gives("gpu.log gpu.log.1 gpu.log.2.gz");
    machine.run(&report).gives("from                      gpu   mean    p95    max\n2026-12-25T10:00:00.000Z  0    33.00  33.00  33.00");
    let log = machine.run("zcat -f gpu.log.2.gz gpu.log.1 gpu.log").ok();
    let number = |text: &str| text.parse::<f64>().unwrap();
    let end = |line: &str| {
        number(&field(line, "time")[14..16]) * 60.0 + number(&field(line, "time")[17..23])
    };
    for (before, line) in log.lines().zip(log.lines().skip(1)) {
        assert!(
            (end(line) - end(before) - number(field(line, "window"))).abs() < 1.0,
            "{log}"
        );
    }
}

#[test]
fn one_job_is_sized() {
    let machine = Machine::new("h100");
    let summary = machine
        .run(&recipe(&machine, "--pid").replace("python3 train.py", "sleep 1"))
        .ok();
    assert_eq!(field(&summary, "p95"), "33.00");
}

#[test]
#[ignore = "needs pdsh"]
fn many_hosts_are_summed_up() {
    let machine = Machine::new("h100");
    // pdsh's exec module runs each host's command here, so the test names the hosts itself.
    let command = "sh -c 'sm-active -t 0.2 | sed s/host=[[:graph:]]*/host=%h/'";
    let script = recipe(&machine, "pdsh").replace("sm-active -t 10s", command);
    let table = machine
        .run(&format!("export PDSH_RCMD_TYPE=exec; {script}"))
        .ok();
    let rows = table.lines().skip(1).filter(|row| row.contains(" 33.00 "));
    assert_eq!(
        rows.map(|row| &row[..5]).collect::<Vec<_>>(),
        ["node1", "node2", "node3", "node4"]
    );
}

#[test]
#[ignore = "needs promtool"]
fn prometheus_gives_the_p95_of_each_gpu() {
    let machine = Machine::new("h100");
    let _pipeline = machine.start(&recipe(&machine, "--textfile").replace("15s", "100ms"));
    eventually("the textfile", || machine.path("gpu.prom").exists());
    let metrics = machine.read("gpu.prom");
    let line = metrics
        .lines()
        .find(|line| line.starts_with("gputools_sm_effective"))
        .unwrap();
    let (series, value) = line.rsplit_once(' ').unwrap();
    let rules = serde_json::json!({"tests": [{
        "interval": "15s",
        "input_series": [{"series": series, "values": format!("0x50 {value}x48 132")}],
        "promql_expr_test": [{
            "expr": recipe(&machine, "quantile_over_time"),
            "eval_time": "1h",
            "exp_samples": [{"labels": &series[series.find('{').unwrap()..], "value": 33}],
        }],
    }]});
    assert!(
        machine
            .feed(rules.to_string(), "promtool test rules /dev/stdin")
            .ok()
            .contains("SUCCESS")
    );
}
