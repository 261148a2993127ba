//! What Prometheus and its kin keep, and figures that are not what they seem.

use serde_json::{Value, json};

use super::filter;
use crate::support::Machine;

const MEANS: &str = "--sms 100 --summary -o host,gpu,samples,mean";

fn labels(name: &str, gpu: &str) -> Value {
    json!({"__name__": name, "Hostname": "n7", "gpu": gpu, "job": "dcgm"})
}

fn activity(gpu: &str) -> Value {
    labels("DCGM_FI_PROF_SM_ACTIVE", gpu)
}

/// On one line, and indented.
fn answer(result: Value) -> [String; 2] {
    let answer = json!({"status": "success", "data": {"resultType": "matrix", "result": result}});
    [format!("{answer}"), format!("{answer:#}")]
}

#[test]
fn the_results_of_prometheus_queries() {
    let matrix = json!([
        {"metric": activity("0"), "values": [[1780315200, "0.2"], [1780315230.5, "0.4"]]},
        {"metric": activity("1"), "values": [[1780315200, "NaN"], [1780315230.5, "0.9"]]},
    ]);
    for input in answer(matrix) {
        filter(&input, MEANS).gives("n7\t0\t2\t30.00\nn7\t1\t1\t90.00");
        filter(&input, "--sms 1 -i 0 -o time")
            .gives("2026-06-01T12:00:00.000Z\n2026-06-01T12:00:30.500Z");
    }
    for input in answer(json!([{"metric": activity("2"), "value": [1780315200, "0.5"]}])) {
        filter(input, MEANS).gives("n7\t2\t1\t50.00");
    }
}

#[test]
fn victoriametrics_export() {
    let series = |gpu| json!({"metric": activity(gpu), "values": [0.2, null, 0.6], "timestamps": [1780315200000u64, 1780315230000u64, 1780315260000u64]});
    filter(format!("{}\n{:#}\n", series("0"), series("1")), MEANS)
        .gives("n7\t0\t2\t40.00\nn7\t1\t2\t40.00");
}

#[test]
fn a_document_may_be_longer_than_any_line() {
    let values: Vec<Value> = (0..50_000)
        .map(|second| json!([1_780_315_200 + second, "0.250000"]))
        .collect();
    let [input, _] = answer(json!([{"metric": activity("0"), "values": values}]));
    assert!(input.len() > 1 << 20);
    filter(input, MEANS).gives("n7\t0\t50000\t25.00");
}

#[test]
fn no_number_is_picked_out_of_a_document_that_is_not_understood() {
    let of = |metric: Value| answer(json!([{"metric": metric, "value": [1780315200, "1"]}]));
    for input in of(labels("DCGM_FI_DEV_GPU_UTIL", "0")) {
        filter(input, "--sms 100").fails(1, "'DCGM_FI_DEV_GPU_UTIL' is not SM activity");
    }
    for input in of(json!({"gpu": "0"})) {
        filter(&input, "--sms 100").fails(1, "--map active=value");
        filter(&input, "--sms 100 --map active=value -o effective").gives("100.00");
    }
    filter(format!("{:#}", json!({"weights": [0.25, 1]})), "--sms 100")
        .fails(1, "neither a record");
    filter(
        r#"{"status":"error","errorType":"timeout","error":"query timed out"}"#,
        "",
    )
    .fails(1, "query timed out");
    let [_, indented] = of(activity("0"));
    let lines: Vec<&str> = indented.lines().collect();
    for cut in 1..lines.len() - 8 {
        for part in [&lines[..cut], &lines[cut..]] {
            let outcome = filter(part.join("\n"), "--sms 100");
            assert!(
                outcome.stdout.is_empty() && !outcome.status.success(),
                "{outcome:?}"
            );
        }
    }
}

#[test]
fn pods_that_share_a_gpu_count_once() {
    let line =
        |pod| format!("DCGM_FI_PROF_SM_ACTIVE{{Hostname=\"n7\",gpu=\"0\",pod=\"{pod}\"}} 0.5\n");
    filter((line("a") + &line("b")).repeat(2), MEANS).gives("n7\t0\t2\t50.00");
    let series = |pod: &str, start: u64| {
        let mut metric = activity("0");
        metric["pod"] = pod.into();
        json!({"metric": metric, "values": [[start, "0.5"], [start + 30, "0.5"]]})
    };
    let [input, _] = answer(json!([
        series("a", 1_780_315_200),
        series("b", 1_780_315_230)
    ]));
    filter(input, MEANS).gives("n7\t0\t3\t50.00");
}

#[test]
fn dcgms_blank_value_is_missing() {
    let input = "DCGM_FI_PROF_SM_ACTIVE{gpu=\"0\"} 140737488355330.000000\nDCGM_FI_PROF_SM_ACTIVE{gpu=\"1\"} 0.5\n";
    filter(input, "--sms 4 -o effective").gives("NA\n2.00");
}

#[test]
fn a_figure_that_may_not_be_what_it_seems_is_read_with_one_warning() {
    let lines = [
        "DCGM_FI_DEV_GPU_UTIL{gpu=\"0\"} 100\n",
        "DCGM_FI_PROF_SM_ACTIVE{gpu=\"0\"} 0\n",
    ];
    for input in [lines.concat(), lines[1].to_owned() + lines[0]] {
        assert_eq!(
            filter(input, "--sms 4 -o effective").says(0, "can stick at 0"),
            "NA\n"
        );
    }
    for full in ["100", "1"] {
        let input = format!(
            "DCGM_FI_DEV_GPU_UTIL_RATIO{{gpu=\"0\"}} {full}\n{}",
            lines[1]
        );
        for tool in ["sm-effective", "sm-report"] {
            Machine::without_driver()
                .feed(&input, &format!("{tool} --sms 4"))
                .ignoring("the input has no SM activity")
                .says(0, "can stick at 0");
        }
    }
    let output =
        filter("50 %\n75 %\n", "--sms 4 -o effective").says(0, "how nvidia-smi writes utilization");
    assert_eq!(output, "2.00\n3.00\n");
}

#[test]
fn the_table_of_dcgmi_stats_is_refused_in_one_message() {
    let input = "+----------------+---------------------+\n| SM Utilization (%) | Avg: 97, Max: 100 |\n+----------------+---------------------+\n";
    Machine::without_driver()
        .feed(input, "sm-effective --sms 4")
        .fails(1, "is not SM activity");
}

#[test]
fn another_machines_series_is_no_pods_copy() {
    let series = |node: &str| json!({"metric": {"__name__": "DCGM_FI_PROF_SM_ACTIVE", "instance": "gateway", "node": node, "gpu": "0"}, "value": [1780315200, "0.5"]});
    let lines = |line: &str| {
        ["a", "b"]
            .map(|node| line.replace("{}", node) + "\n")
            .concat()
    };
    for input in [
        answer(json!([series("a"), series("b")]))[0].clone(),
        lines(r#"DCGM_FI_PROF_SM_ACTIVE{gpu="0",node="{}"} 0.5"#),
        lines(r#"{}: DCGM_FI_PROF_SM_ACTIVE{gpu="0",pod="{}"} 0.5"#),
        lines(r#"[{"host":"{}","data":[{"gpu":0,"sm_active":0.5}]}]"#),
    ] {
        filter(input, MEANS).gives("a\t0\t1\t50.00\nb\t0\t1\t50.00");
    }
}

#[test]
fn the_servers_label_job_is_no_users_job() {
    filter(r#"DCGM_FI_PROF_SM_ACTIVE{job="dcgm"} 1"#, "--sms 1")
        .gives("sms=1 active=1.00000 scrape_job=dcgm effective=1.00");
}
