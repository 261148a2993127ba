//! The recipes of gputools-fleet(7), taken from the page and run on a fake H100.

use crate::support::{Machine, eventually, examples, manual};

/// The example that has `words`, with its paths moved into the machine's folder.
fn recipe(machine: &Machine, words: &str) -> String {
    let page = manual("gputools-fleet.7");
    let block = examples(&page).find(|block| block.contains(words)).unwrap();
    let folder = machine.path("").display().to_string();
    block
        .replace("/var/log/gputools", folder.trim_end_matches('/'))
        .replace("$ ", "")
}

#[test]
#[ignore = "needs faketime and flock"]
fn a_log_from_cron_names_who_held_a_gpu_idle() {
    let machine = Machine::new("h100").with("0 active=0");
    let holder = machine.start("gpu-allocate 0 1G inf");
    holder.line();
    let job = recipe(&machine, "flock")
        .replace("PATH=", "# ")
        .replace("* * * * * gputools", "")
        .replace("flock", "TZ=UTC faketime -f '+0 x20' flock")
        .replace("-d 1m", "-d 10");
    let _sampler = machine.start(&job);
    eventually("a holder", || {
        machine.read("gpu.log").contains("processes=1")
    });
    machine.run("stat -c %a gpu.log").gives("640");
    // cron's next minute leaves it to the run that is there.
    assert_eq!(machine.run(&job).status.code(), Some(1));
    let expected = format!("{}\t1", machine.run("id -un").ok().trim());
    for words in ["sm-report --by user", "0 7 * * 1 "] {
        // The logger's fast clock has run ahead.
        let report = recipe(&machine, words)
            .replace("0 7 * * 1 ", "")
            .replace("PATH=", ": ")
            .replace("# sm-report", "sm-report")
            .replace("sm-report", "faketime -f +1h sm-report -o user,gpus");
        assert!(machine.run(&report).stdout.contains(&expected), "{report}");
    }
}

#[test]
#[ignore = "needs pdsh"]
fn the_logs_of_many_hosts_make_one_page() {
    let machine = Machine::new("h100");
    machine.run("for n in 1 2 3 4; do sm-active -t 0.2 -o time,gpu,window,sms,active -f logfmt | gzip >node$n.gz; done").ok();
    // pdsh's exec module runs each host's command here, and with no shell.
    let script = recipe(&machine, "pdsh")
        .replace("'find", "sh -c 'find")
        .replace("-type f", "-name %h.gz");
    machine
        .run(&format!("export PDSH_RCMD_TYPE=exec; {script}"))
        .ok();
    assert!(
        machine.read("gpus.html").contains("4 GPUs, from")
            && machine.read("gpus.html").contains(">node4 0<")
    );
}

#[test]
#[ignore = "needs promtool"]
fn prometheus_gives_the_p95_of_each_gpu() {
    let machine = Machine::new("h100");
    let _pipeline = machine.start("sm-active -d 100ms | sm-effective --textfile gpu.prom");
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

#[test]
fn the_recipes_for_bills_and_for_waste_run() {
    let machine = Machine::without_driver();
    let script = r#"r="time=$(date +%s) window=3600 sms=100 busy=1"
        printf "$r %s\n" 'gpu=0 source=gpm active=0.25 user=u1,u2 account=chem,physics' 'gpu=1 source=none user=u1 account=chem' >all.log"#;
    machine.run(script).ok();
    let words = |start| {
        Vec::from_iter(
            machine
                .run(&recipe(&machine, start))
                .stdout
                .split_whitespace()
                .map(String::from),
        )
        .join(" ")
    };
    assert_eq!(
        words("--by account --split"),
        "account held_hours cost chem 1.50 3.75 physics 0.50 1.25"
    );
    assert!(
        machine
            .read("chem.html")
            .contains("<b>3.75 EUR</b>total cost")
    );
    assert_eq!(words("source=none").matches("unused_hours").count(), 2);
}

#[test]
fn a_workstations_line_mails_each_user_once() {
    let page = manual("gpu-idle.1");
    let line = examples(&page)
        .find(|block| block.contains("*/10"))
        .unwrap();
    let line = line
        .split_once("* * * * ")
        .unwrap()
        .1
        .replace("/var/log/gputools/", "")
        .replace("/root/", "");
    let script = format!(
        r#"echo "time=$(date +%s) window=4000 gpu=3 busy=0 user=user1" >gpu.log
        mail() {{ echo "$3: $(cat)"; }}
        {line}
        {line}"#
    );
    Machine::without_driver()
        .run(&script)
        .gives("user1: Please free GPU 3.");
}
