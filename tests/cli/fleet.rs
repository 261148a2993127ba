//! The files in tools/fleet, each under the program that it is for.

use std::net::TcpListener;

use serde_json::Value;

use crate::support::{Machine, ROOT, eventually};

/// With its paths moved into the machine's folder.
fn shipped(machine: &Machine, name: &str) -> String {
    let text = std::fs::read_to_string(format!("{ROOT}/tools/fleet/{name}")).unwrap();
    let folder = machine.path("gputools").display().to_string();
    std::fs::create_dir_all(&folder).unwrap();
    text.replace("/var/log/gputools", &folder)
        .replace("/run/gputools", &folder)
}

fn command_of(machine: &Machine, unit: &str) -> String {
    let unit = shipped(machine, unit);
    let command = unit
        .lines()
        .find_map(|line| line.strip_prefix("ExecStart="));
    command
        .unwrap()
        .replace("$$", "$")
        .replace("-d 1m", "-d 100ms")
        .replace("-d 15s", "-d 500ms")
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_units_are_valid() {
    let script = r#"sed "s|^ExecStart=sm-active|ExecStart=$(type -p sm-active)|" $ROOT/tools/fleet/gputools-log.service >log.service
        systemd-analyze verify --man=no ./log.service $ROOT/tools/fleet/gputools-metrics.service"#;
    Machine::without_driver().run(script).gives("");
}

#[test]
#[ignore = "needs systemd-sysusers"]
fn the_services_can_open_the_device_files() {
    let machine = Machine::new("h100");
    machine.run("mkdir etc && systemd-sysusers --root=$PWD $ROOT/tools/fleet/gputools.sysusers 2>/dev/null && grep -c '^video:.*:gputools$' etc/group").gives("1");
    for unit in ["gputools-log.service", "gputools-metrics.service"] {
        // With `+` they run as root, whatever the unit forbids, and with `-` they may fail.
        let unit = shipped(&machine, unit);
        let first: Vec<_> = unit
            .lines()
            .filter_map(|line| line.strip_prefix("ExecStartPre=-+"))
            .collect();
        assert!(first[0].starts_with("nvidia-modprobe -u"));
        machine.run(first[1]).ok();
        assert!(machine.calls().contains("nvmlInit"));
    }
}

#[test]
#[ignore = "needs logrotate"]
fn a_rotation_in_mid_run_loses_no_line() {
    let machine = Machine::new("h100");
    let own = machine.run("echo su $(id -un) $(id -gn)").ok();
    let rotation = shipped(&machine, "gputools.logrotate").replace("su gputools gputools\n", &own);
    let machine = machine.file("rotation", rotation);
    let sampler = machine.start(&command_of(&machine, "gputools-log.service"));
    for _ in 0..3 {
        eventually("records", || {
            machine.read("gputools/gpu.log").lines().count() > 2
        });
        machine
            .run("chmod 600 rotation && logrotate -f -s state rotation")
            .ok();
    }
    sampler.signal("TERM");
    sampler.wait().dies_of(15);
    let coverage = machine
        .run("test -e gputools/gpu.log.3.gz && sm-report -o coverage gputools/gpu.log*")
        .ok();
    assert!(
        coverage.trim().parse::<f64>().unwrap() > 0.985,
        "{coverage}"
    );
}

#[test]
#[ignore = "needs promtool"]
fn the_alerts_fire_when_they_should() {
    assert!(
        Machine::without_driver()
            .run("promtool test rules $ROOT/tests/alerts.yml")
            .ok()
            .contains("SUCCESS")
    );
}

#[test]
#[ignore = "needs prometheus and node_exporter"]
fn prometheus_answers_every_query_of_the_board() {
    let free = || TcpListener::bind("127.0.0.1:0").unwrap();
    let [exporter, server] = [free(), free()].map(|listener| listener.local_addr().unwrap());
    let settings = format!(
        "scrape_configs: [{{job_name: node, scrape_interval: 1s, static_configs: [{{targets: ['{exporter}']}}]}}]"
    );
    let machine = Machine::new("old").file("settings", settings);
    let _running = [
        "gpu-allocate 3 1G inf".into(),
        command_of(&machine, "gputools-metrics.service"),
        format!("prometheus-node-exporter --web.listen-address={exporter} --collector.disable-defaults --collector.textfile --collector.textfile.directory=gputools"),
        format!("prometheus --config.file=settings --storage.tsdb.path=data --web.listen-address={server}"),
    ].map(|command| machine.start(&command));
    let ask = |query: &str| {
        machine
            .run(&format!("promtool query instant http://{server} '{query}'"))
            .stdout
    };
    let board: Value = serde_json::from_str(&shipped(&machine, "grafana.json")).unwrap();
    let targets = board["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    for target in targets {
        let query = target["expr"]
            .as_str()
            .unwrap()
            .replace("$host", ".*")
            .replace("$__rate_interval", "1m");
        eventually(&query, || {
            ask(&query).contains("=>") && !ask(&query).contains("NaN")
        });
    }
    let mean = "round(rate(gputools_sm_seconds_total{gpu=\"3\"}[1m]) / rate(gputools_sampled_seconds_total[1m]), 0.1)";
    eventually("the mean", || ask(mean).contains("=> 33 @"));
    for (panel, answer) in [
        ("GPUs with readings", "=> 4 @"),
        ("GPUs held idle", "=> 1 @"),
        ("GPUs that count their SMs", "=> 0.25 @"),
    ] {
        let panel = board["panels"]
            .as_array()
            .unwrap()
            .iter()
            .find(|one| one["title"] == panel)
            .unwrap();
        let query = panel["targets"][0]["expr"]
            .as_str()
            .unwrap()
            .replace("$host", ".*");
        eventually(&query, || ask(&query).contains(answer));
    }
    machine
        .run("promtool check metrics <gputools/gpu.prom")
        .ok();
}

#[test]
fn the_metrics_name_a_holder_only_on_request() {
    for (setting, is_named) in [("", false), ("user,job,account,partition", true)] {
        let machine = Machine::new("h100");
        let command = command_of(&machine, "gputools-metrics.service");
        let job = "mkdir gputools-jobs; echo gpus=0 job=7 user=user1 >gputools-jobs/7";
        machine.run(job).ok();
        let _service = machine.start(&format!("METRICS_NAMES={setting} {command}"));
        let metrics = || machine.read("gputools/gpu.prom");
        eventually("a holder", || metrics().contains("gputools_holder_info{"));
        assert_eq!(metrics().contains("user1"), is_named, "{}", metrics());
    }
}
