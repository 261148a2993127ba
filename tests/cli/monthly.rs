//! The script, and the recipe of gputools-fleet(7), that takes a month from a Prometheus server to sm-report.

use std::net::TcpListener;

use crate::support::{Machine, Outcome, ROOT, eventually, examples, manual};

/// 2026-11-01T00:00:00Z, the first day of the recipe.
const START: u64 = 1_793_491_200;
const MINUTES: u64 = 1800;

/// A log of an H100, a T4 and a MIG device, with changing users and an outage. `host` may depend on the time.
fn log(host: fn(u64) -> String) -> String {
    let (mut random, mut log) = (fastrand::Rng::with_seed(6), String::new());
    for (gpu, sms, name) in [
        ("0", 132, "NVIDIA H100 80GB HBM3"),
        ("1", 40, "Tesla T4"),
        ("2:1", 60, "NVIDIA H100 80GB HBM3 MIG 3g.40gb"),
    ] {
        let (mut user, mut load) = ("", 0.0);
        for minute in (1..=MINUTES).filter(|minute| !(700..790).contains(minute)) {
            if random.u8(..40) == 0 {
                user = ["", "ann", "ben"][random.usize(..3)];
                load = f64::from(!user.is_empty() && random.bool());
            }
            let (time, busy) = (START + minute * 60, load * random.f64());
            let active = if gpu == "1" {
                "NA".into()
            } else {
                format!("{:.5}", busy / 2.0)
            };
            let power = if gpu == "2:1" {
                "NA".into()
            } else {
                format!("{:.1}", 70.0 + 300.0 * busy)
            };
            log += &format!(
                "time={time} host={} gpu={gpu} window=60 sms={sms} active={active} name=\"{name}\" busy={busy:.5} memory_used={} power={power} processes={} user=\"{user}\"\n",
                host(time),
                (busy * 1e10) as u64,
                user.len() / 3,
            );
        }
    }
    log
}

/// Fills a Prometheus server from the file `samples`, and runs the manual's commands against it.
fn follow_recipe(machine: &Machine) -> Outcome {
    machine.run("echo '# EOF' >>samples && promtool tsdb create-blocks-from openmetrics --max-block-duration=48h samples data && echo {} >settings").ok();
    let server = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let _running = machine.start(&format!("prometheus --config.file=settings --storage.tsdb.path=data --storage.tsdb.retention.time=100y --web.listen-address={server}"));
    eventually("Prometheus", || {
        machine
            .run(&format!("curl -sf {server}/-/ready"))
            .status
            .success()
    });
    let recipe = examples(&manual("gputools-fleet.7"))
        .find(|block| block.contains("prometheus-month"))
        .unwrap();
    let recipe = recipe.replace("/usr/share/gputools", &format!("{ROOT}/tools/fleet"));
    machine.run(&recipe.replace("localhost:9090", &server.to_string()))
}

#[test]
#[ignore = "needs prometheus, promtool and curl"]
fn pods_that_change_within_a_minute_raise_no_alarm_under_either_set_of_names() {
    let mut samples = String::new();
    for (host, [active, power]) in [
        ("old", ["SM_ACTIVE", "POWER_USAGE"]),
        ("new", ["SM_UTIL_RATIO", "BOARD_POWER_WATTS"]),
    ] {
        for step in 0..240 {
            // A pod lasts for 90 seconds, and every other one works.
            let (time, pod) = (START + 5 + step * 15, step / 6);
            let labels =
                format!("{{Hostname=\"{host}\",gpu=\"0\",modelName=\"Tesla T4\",pod=\"p{pod}\"}}");
            samples += &format!(
                "DCGM_FI_PROF_{active}{labels} {} {time}\nDCGM_FI_DEV_{power}{labels} 50 {time}\n",
                pod % 2
            );
        }
    }
    let machine = Machine::without_driver().file("samples", samples);
    follow_recipe(&machine).gives("");
    let report = machine.run("sm-report -o host,gpu_hours,mean,energy november/*");
    report.gives("new\t1.0000\t20.00\t180000\nold\t1.0000\t20.00\t180000");
}

#[test]
#[ignore = "needs prometheus, promtool and curl"]
fn the_report_from_prometheus_equals_that_of_the_logs() {
    let machine = Machine::without_driver().file("log", log(|_| "a".into()));
    // With the time in the host's name, one run gives the metrics of every minute.
    let backfill = r#"sm-effective -f prometheus | sed -E '/^#/d; /_total\{/d; s/host="a@([0-9]+)"(.*)/host="a"\2 \1/' >samples"#;
    machine.feed(log(|time| format!("a@{time}")), backfill).ok();
    let outcome = follow_recipe(&machine);
    assert!(
        outcome.status.success() && machine.read("november.html").contains("2.45 GPUs"),
        "{outcome:#?}"
    );
    for by in ["all", "user", "host,gpu --every 1d"] {
        let report = |files| {
            machine
                .run(&format!("sm-report --by {by} -o all -f csv {files}"))
                .stdout
        };
        let (truth, ours) = (report("log"), report("november/*.json.gz"));
        let cells = |report: &str| {
            report
                .split([',', '\n'])
                .map(String::from)
                .collect::<Vec<_>>()
        };
        let is_near = |(a, b): (&String, &String)| {
            a == b
                || a.parse::<f64>()
                    .ok()
                    .zip(b.parse::<f64>().ok())
                    .is_some_and(|(a, b)| (a - b).abs() <= a / 100.0)
        };
        assert!(
            truth.lines().count() > 1
                && cells(&truth).len() == cells(&ours).len()
                && cells(&truth).iter().zip(&cells(&ours)).all(is_near),
            "{truth}\n{ours}"
        );
    }
}
