//! Cards that have no SM counters give all else, and their utilization never passes for SM activity.

use crate::support::{Machine, ROOT, Terminal, eventually, field};

const ONCE: &str = "sm-active -d 400ms -c 1";

#[test]
fn a_card_has_records_if_a_reading_that_needs_no_counters_is_asked_for() {
    let machine = Machine::new("old");
    let run = |options: &str| machine.run(&format!("{ONCE} {options}"));
    run("-i 0").fails(3, "need no counters: see sm-top");
    run("-i 0 -o +uuid,name,dram").fails(3, "no DCGM");
    assert_eq!(
        run("-i 0 -o sms,active,source,busy,tensor").says(3, "start nv-hostengine"),
        "40\tNA\tnone\t0.60000\tNA\n"
    );
    assert_eq!(
        run("-i 0,3 -o active,source,busy").says(1, "GPU 0: no GPM"),
        "NA\tnone\t0.60000\n0.25000\tgpm\t1.00000\n"
    );
    run("-o gpu,source,processes").gives("0\tnone\t0\n1\tnone\t0\n2\tnone\t1\n3\tgpm\t0");
    run("-i 2 -o busy,memory_used,memory_total").gives("0.00000\t9437184000\t25757220864");
}

#[test]
fn the_message_advises_dcgm_only_where_that_can_help() {
    let machine = Machine::new("old").with("1 cc=6.0 name=Tesla P100-PCIE-16GB");
    for options in ["-i 1", "-i 2", "-i 2 --source gpm", "-i 2 -o all"] {
        let outcome = machine.run(&format!("{ONCE} {options}"));
        assert!(
            !outcome.stderr.to_lowercase().contains("dcgm"),
            "{outcome:#?}"
        );
        outcome.says(3, "need no counters");
    }
}

#[test]
fn source_none_reads_no_counters_and_says_nothing() {
    let machine = Machine::new("old");
    machine
        .run(&format!(
            "{ONCE} -i 0,3 --source none -o active,source,busy,dram"
        ))
        .gives("NA\tnone\t0.60000\tNA\nNA\tnone\t1.00000\tNA");
    let calls = machine.calls().to_lowercase();
    assert!(
        calls.contains("nvml") && !calls.contains("gpm") && !calls.contains("dcgm"),
        "{calls}"
    );
    machine
        .run(&format!(
            "{ONCE} -i 3 --source none -o all -f csv | sm-effective -o effective"
        ))
        .gives("NA");
}

#[test]
fn a_run_goes_on_through_a_fault_and_takes_dcgm_up_when_it_comes() {
    let machine = Machine::new("old");
    let live = machine.start("sm-active -i 0 -d 300ms -o active,source,busy");
    live.until("NA\tnone\t0.60000");
    machine.set("0 fail=nvmlDeviceGetUtil:15");
    live.until("NA\tnone\tNA");
    machine.set("0 fail=none:0\nmachine engine=1");
    live.until("0.10000\tdcgm\t0.60000");
    live.signal("TERM");
    let messages = live.wait().dies_of(15).stderr;
    assert!(
        messages.matches("no GPM counters").count() == 1
            && messages.matches("the GPU is lost").count() == 1,
        "{messages}"
    );
}

#[test]
fn the_report_and_its_page_have_every_card() {
    let machine = Machine::new("old");
    machine.run("sm-active -d 500ms -c 4 -o all --log log");
    let fields = "gpu,active,busy,idle_hours,held_idle_hours,sm_coverage";
    assert_eq!(
        machine
            .run(&format!("sm-report -f csv -n -o {fields} log"))
            .says(0, "only 25.0% of the GPU time has SM activity"),
        "0,NA,0.60000,0.0000,0.0000,0.00000\n1,NA,0.00000,0.0006,0.0000,0.00000\n2,NA,0.00000,0.0006,0.0006,0.00000\n3,0.25000,1.00000,0.0000,0.0000,1.00000\n"
    );
    let page = machine.run("sm-report -f html log").says(0, "only 25.0%");
    for words in [
        "4 GPUs",
        "<b>25.0%</b>of the SM time",
        "that has SM figures",
        "working, SM use unknown",
        "Utilization, where SM use is unknown",
    ] {
        assert!(page.contains(words), "{words} in {page}");
    }
    let page = machine
        .run("sm-report -i 0 -f html log")
        .says(0, "has no SM activity");
    assert!(
        page.contains("<b>60.0%</b>utilization") && !page.contains("SMs at work"),
        "{page}"
    );
}

#[test]
fn sm_time_and_sm_fit_answer_from_utilization() {
    let machine = Machine::new("old").with("0 busy=0.2");
    let result = machine
        .run("sm-time --log log -f logfmt -- gpu-allocate 0 1G 2s >/dev/null")
        .stderr;
    let (message, record) = result.split_once('\n').unwrap();
    assert!(message.contains("GPU 0 has no figures of SMs"), "{result}");
    assert_eq!(
        ["mean", "sm_hours", "busy"].map(|key| field(record, key)),
        ["NA", "NA", "0.20000"]
    );
    let figure = |key| field(record, key).parse::<f64>().unwrap();
    let watts: f64 = machine
        .run(&format!("{ONCE} -i 0 --source none -o power"))
        .ok()
        .trim()
        .parse()
        .unwrap();
    let seconds = figure("energy") / watts;
    assert!(
        seconds >= 1.9 && seconds <= figure("elapsed") + 0.1,
        "{record}"
    );
    let fit = machine
        .run("sm-fit -o share,copies,slowdown,fits log")
        .says(0, "no MIG or MPS answer");
    assert_eq!(fit, "timeslice\t2\t1.00\tyes\n");
}

#[test]
#[ignore = "needs tmux"]
fn sm_top_has_a_row_for_each_card() {
    let terminal = Terminal::open(Machine::new("old"), "sm-top");
    terminal.shows("4 GPUs: 1 thin (only look busy) 1 busy (SMs unknown) 1 HELD idle 1 idle");
    let screen = terminal.shows("NA/40 60%");
    let t4 = screen.lines().find(|line| line.contains("NA/40")).unwrap();
    assert!(
        t4.contains("busy  ~~") && !t4.contains('\u{2588}'),
        "{screen}"
    );
    terminal.tmux("send q");
    terminal.is_given_back(0);
}

/// The series in a file of metrics, as promtool's input: each goes on for two hours as it began.
fn two_hours_of(metrics: &str) -> String {
    let sampled = metrics
        .lines()
        .find(|line| line.starts_with("gputools_busy_sampled_seconds_total"));
    let seconds: f64 = sampled
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let series = |line: &str| {
        let (name, value) = line.rsplit_once(' ').unwrap();
        let step = if name.contains("_total{") {
            value.parse::<f64>().unwrap() * 60.0 / seconds
        } else {
            0.0
        };
        format!("      - {{series: '{name}', values: {value}+{step}x120}}\n")
    };
    metrics
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(series)
        .collect()
}

#[test]
#[ignore = "needs promtool"]
fn the_held_card_alerts_and_no_rule_calls_a_card_lost() {
    const FIRING: &str = "[{labels: '{alertname=\"GpuHeldIdle\",gpu=\"2\"}', value: 1}]";
    let machine = Machine::new("old");
    for (gpus, count) in [("0-3", 4), ("0-2", 3)] {
        let live = machine.start(&format!(
            "sm-active -i {gpus} -d 500ms -o all | sm-effective --textfile {gpus}.prom"
        ));
        eventually("the metrics", || {
            machine
                .read(&format!("{gpus}.prom"))
                .contains("\ngputools_holder_info{")
        });
        let metrics = machine.read(&format!("{gpus}.prom"));
        drop(live);
        for metric in [
            "busy_ratio",
            "busy_seconds_total",
            "memory_used_bytes",
            "power_watts",
            "model_info",
        ] {
            let series = metrics.matches(&format!("\ngputools_{metric}{{")).count();
            assert_eq!(series, count, "{metric} in {metrics}");
        }
        let test = format!(
            "rule_files: [{ROOT}/tools/fleet/alerts.yml]\ntests:\n  - interval: 1m\n    input_series:\n{}    promql_expr_test:\n      \
             - {{expr: 'count by (alertname, gpu) (ALERTS{{alertstate=\"firing\"}})', eval_time: 110m, exp_samples: {FIRING}}}\n",
            two_hours_of(&metrics)
        );
        let verdict = machine.feed(test, "cat >test.yml && promtool test rules test.yml");
        assert!(verdict.ok().contains("SUCCESS"));
    }
}
