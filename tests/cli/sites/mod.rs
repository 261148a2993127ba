//! What sites already collect. This file has the series of exporters.

mod misleading;
mod scripts;
mod tables;

use serde_json::{Value, json};

use crate::support::{Machine, Outcome};

const START: u64 = 1_780_272_000;
const NO_SMS: &str = "the input has no SM activity";
const H100: &str = "NVIDIA H100 80GB HBM3";

fn run(input: impl AsRef<[u8]>, command: &str) -> Outcome {
    Machine::without_driver()
        .file("log", input)
        .run(&format!("TZ=UTC {command} log"))
        .ignoring("the host sets")
}

/// A series: its metric, its labels as `name=value` between commas, and a value for each quarter of an hour.
#[derive(Clone, Copy)]
struct Series<'a>(&'a str, &'a str, &'a [f64]);

impl Series<'_> {
    fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.1.split(',').filter_map(|pair| pair.split_once('='))
    }

    fn name(&self) -> String {
        let labels: Vec<_> = self
            .labels()
            .map(|(name, value)| format!("{name}=\"{value}\""))
            .collect();
        format!("{}{{{}}}", self.0, labels.join(","))
    }

    /// NaN stands for a time at which the series does not exist.
    fn points(&self) -> impl Iterator<Item = (u64, f64)> {
        let times = (1..).map(|quarter| START + quarter * 900);
        times
            .zip(self.2.iter().copied())
            .filter(|(_, value)| !value.is_nan())
    }

    fn json(&self, skew: u64) -> Value {
        let labels: serde_json::Map<_, _> = self
            .labels()
            .chain([("__name__", self.0)])
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        json!({"metric": labels, "values": self.points().map(|(time, value)| json!([time + skew, value.to_string()])).collect::<Vec<_>>()})
    }
}

/// The same series in each of the forms in which a site may have them.
fn forms(all: &[Series<'_>]) -> [String; 5] {
    let answer = |result: Vec<Value>| {
        json!({"status": "success", "data": {"result": result}}).to_string() + "\n"
    };
    let at = |time| {
        all.iter()
            .map(move |series| (series, series.points().find(|point| point.0 == time)))
    };
    let times = || (1..=4).map(|quarter| START + quarter * 900);
    let scrapes = |line: fn(u64, String, f64) -> String| -> String {
        times()
            .flat_map(at)
            .filter_map(|(series, point)| {
                point.map(|(time, value)| line(time, series.name(), value))
            })
            .collect()
    };
    let header: String = all
        .iter()
        .map(|series| format!(",\"{}\"", series.name().replace('"', "\"\"")))
        .collect();
    let cell = |(_, point): (_, Option<(u64, f64)>)| {
        point.map_or(",".into(), |(_, value)| format!(",{value}"))
    };
    let rows: String = times()
        .map(|time| format!("{time}000{}\n", at(time).map(cell).collect::<String>()))
        .collect();
    [
        answer(all.iter().map(|series| series.json(0)).collect()),
        // A query for each metric, begun a few seconds after that for the first.
        all.iter()
            .rev()
            .map(|series| answer(vec![series.json(7 * u64::from(series.0 != all[0].0))]))
            .collect(),
        scrapes(|time, name, value| format!("{name} {value} {time}000\n")),
        scrapes(|time, name, value| format!("{time} {name} {value}\n")),
        format!("\u{feff}\"Time\"{header}\n{rows}"),
    ]
}

#[track_caller]
fn check(all: &[Series<'_>], command: &str, note: Option<&str>, expected: &str) {
    for input in forms(all) {
        let outcome = run(&input, command);
        let output = match note {
            Some(words) => outcome.says(0, words),
            None => outcome.ok(),
        };
        assert_eq!(output.trim_end().replace('\t', " "), expected, "{input}");
    }
}

#[test]
fn the_series_of_a_gpu_and_time_make_one_reading() {
    let gpu = format!("Hostname=n1,gpu=0,UUID=GPU-1,modelName={H100},job=dcgm");
    let all = [
        Series("DCGM_FI_PROF_SM_ACTIVE", &gpu, &[0.02; 4]),
        Series("DCGM_FI_DEV_GPU_UTIL", &gpu, &[11.0; 4]),
        Series("DCGM_FI_PROF_GR_ENGINE_ACTIVE", &gpu, &[0.1; 4]),
        Series("DCGM_FI_PROF_DRAM_ACTIVE", &gpu, &[0.03; 4]),
        Series("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", &gpu, &[0.04; 4]),
        Series(
            "DCGM_FI_DEV_FB_USED",
            &gpu,
            &[100.0, 30_000.0, 100.0, 100.0],
        ),
        Series("DCGM_FI_DEV_POWER_USAGE", &gpu, &[100.5; 4]),
        Series("DCGM_FI_DEV_GPU_TEMP", &gpu, &[40.0; 4]),
    ];
    let fields = "gpu_hours,mean,busy,dram,tensor,memory_peak,energy,held_idle_hours";
    check(
        &all,
        &format!("sm-report -o {fields}"),
        None,
        "1.0000 2.64 0.10000 0.03000 0.04000 31457280000 361800 NA",
    );
    check(
        &all,
        "sm-fit -o profile,copies,fits",
        None,
        "3g.40gb 2 yes\n50% 2 yes\n1/2 2 yes",
    );
    // sm-effective goes on printing each sample of SM activity, and nothing else.
    check(
        &all,
        "sm-effective -o effective",
        None,
        "2.64\n2.64\n2.64\n2.64",
    );
}

#[test]
fn an_exporters_default_metrics_tell_who_holds_a_gpu_idle() {
    for (utilization, scale, used, free, unit) in [
        (
            "DCGM_FI_DEV_GPU_UTIL",
            1.0,
            "DCGM_FI_DEV_FB_USED",
            "DCGM_FI_DEV_FB_FREE",
            1.0,
        ),
        (
            "DCGM_FI_DEV_GPU_UTIL_RATIO",
            1.0,
            "DCGM_FI_DEV_FB_USED",
            "DCGM_FI_DEV_FB_FREE",
            1.0,
        ),
        (
            "DCGM_FI_DEV_GPU_UTIL_RATIO",
            0.01,
            "DCGM_FI_DEV_FB_USED_BYTES",
            "DCGM_FI_DEV_FB_FREE_BYTES",
            1_048_576.0,
        ),
    ] {
        let (idle, working) = (
            "hostname=n1,gpu=0,pod=dcgm-exporter-x,exported_pod=p0",
            "hostname=n1,gpu=1,pod=dcgm-exporter-x,exported_pod=p1",
        );
        let (busy, memory, rest) = ([20.0 * scale; 4], [4096.0 * unit; 4], [12_288.0 * unit; 4]);
        let all = [
            Series(utilization, working, &busy),
            Series(utilization, idle, &[0.0; 4]),
            Series(
                utilization,
                "hostname=n1,gpu=2,pod=dcgm-exporter-x",
                &[0.0; 4],
            ),
            Series(used, working, &memory),
            Series(free, working, &rest),
        ];
        check(
            &all,
            "sm-report --by pod -o pod,mean,busy,held_idle_hours",
            Some(NO_SMS),
            " NA 0.00000 0.0000\np0 NA 0.00000 1.0000\np1 NA 0.20000 0.0000",
        );
        check(
            &all,
            "sm-fit -o gpu,share,copies,limit",
            Some("no MIG or MPS answer"),
            "1 timeslice 2 time",
        );
    }
}

#[test]
fn jobs_that_share_a_gpu_are_one_group() {
    let all = [
        Series(
            "DCGM_FI_PROF_SM_ACTIVE",
            "Hostname=n1,gpu=0,hpc_job=8",
            &[f64::NAN, 0.5, 0.5, 0.5],
        ),
        Series(
            "DCGM_FI_PROF_SM_ACTIVE",
            "Hostname=n1,gpu=0,hpc_job=7",
            &[0.25, 0.5, 0.5, f64::NAN],
        ),
    ];
    check(
        &all,
        "sm-report --sms 8 --by job -o job,gpu_hours,mean",
        None,
        "7 0.2500 2.00\n7,8 0.5000 4.00\n8 0.2500 4.00",
    );
    check(
        &all,
        "sm-report --sms 8 --by all --where job=8 -o gpu_hours",
        None,
        "0.7500",
    );
}

#[test]
fn series_that_disagree_are_refused() {
    let scrape = "# TYPE DCGM_FI_PROF_SM_ACTIVE gauge\nDCGM_FI_PROF_SM_ACTIVE{Hostname=\"a\",gpu=\"0\",part=\"x\"} 0.25\nDCGM_FI_PROF_SM_ACTIVE{Hostname=\"a\",gpu=\"0\",part=\"y\"} 1\n";
    let all = ["x", "y"].map(|part| format!("Hostname=a,gpu=0,part={part}"));
    let [query, ..] = forms(&[
        Series("DCGM_FI_PROF_SM_ACTIVE", &all[0], &[0.25; 4]),
        Series("DCGM_FI_PROF_SM_ACTIVE", &all[1], &[1.0; 4]),
    ]);
    for input in [scrape.repeat(3), query] {
        run(input, "sm-report --sms 8 -o mean").fails(1, "disagree about the same time");
    }
    let agreeing = scrape.replace("} 1\n", "} 0.25\n").repeat(200);
    let outcome = run(agreeing + scrape, "sm-report --sms 8 -o mean");
    assert_eq!(outcome.says(0, "a few readings"), "2.00\n");
}

#[test]
fn jobstats_has_ratios_despite_its_names() {
    let gpu = format!("instance=n1:9445,job=gpus,minor_number=3,ordinal=0,uuid=GPU-1,name={H100}");
    let labelled = format!("{gpu},jobid=501,userid=2001");
    let of = |labels| {
        [
            Series("nvidia_gpu_sm_util_percent", labels, &[0.0, 0.0, 0.5, 0.5]),
            Series("nvidia_gpu_duty_cycle", labels, &[0.0, 0.0, 100.0, 60.0]),
            Series("nvidia_gpu_power_usage_milliwatts", labels, &[250_000.0; 4]),
        ]
    };
    let command = "sm-report --by gpu,job,user -o gpu,job,user,mean,busy,held_idle_hours,energy";
    check(
        &of(&labelled),
        command,
        None,
        "0 501 2001 33.00 0.40000 0.5000 900000",
    );
    // Older versions have the job as a value.
    let numbers = [Series(
        "nvidia_gpu_jobId",
        &gpu,
        &[0.0, 91_000_001.0, 91_000_001.0, 91_000_001.0],
    )];
    let all = [&of(&gpu)[..], &numbers].concat();
    check(
        &all,
        "sm-report --by job -o job,gpu_hours,held_idle_hours",
        None,
        " 0.2500 0.0000\n91000001 0.7500 0.2500",
    );
}

#[test]
fn each_job_of_slurm_job_exporter_has_its_own_gpu_0() {
    let of = |job, user| {
        format!(
            "instance=n1:9798,gpu=0,gpu_type=NVIDIA A100-SXM4-40GB,slurmjobid={job},user={user}"
        )
    };
    let (ann, ben) = (of(11, "ann"), of(12, "ben"));
    let all = [
        Series("slurm_job_utilization_gpu", &ann, &[50.0; 4]),
        Series("slurm_job_utilization_gpu", &ben, &[25.0; 4]),
    ];
    let map = "--map active=slurm_job_utilization_gpu%";
    check(
        &all,
        &format!("sm-report {map} --by user -o user,gpus,gpu_hours,mean"),
        None,
        "ann NA 1.0000 54.00\nben NA 1.0000 27.00",
    );
    check(
        &all,
        &format!("sm-effective {map} --summary -o samples"),
        None,
        "8",
    );
    run(&forms(&all)[0], "sm-report").fails(1, "none of its metrics is known");
}

#[test]
fn our_own_metrics_are_read_back() {
    let log = "host=a gpu=0 window=1 sms=10 active=0.5 busy=1 tensor=0.1 dram=0.2 memory_used=5 processes=1 user=ann job=7\n\
               host=a gpu=1 window=1 sms=10 active=0 processes=1 user=NA\nhost=a gpu=2 window=1 sms=10 active=0 processes=0";
    let fields = "gpu,user,job,mean,busy,tensor,dram,memory_peak";
    Machine::without_driver()
        .feed(
            log,
            &format!(
                "sm-effective -f prometheus | sm-report --by gpu,user,job -o {fields} | head -n 1"
            ),
        )
        .gives("0\tann\t7\t5.00\t1.00000\t0.10000\t0.20000\t5");
    let stamped = format!(
        "sm-effective -f prometheus >m; for t in {START} {}; do sed \"/^#/d; s/$/ $t/\" m; done | sm-report -o held_idle_hours",
        START + 1800
    );
    Machine::without_driver()
        .feed(log, &stamped)
        .gives("0.0000\n1.0000\n0.0000");
}

#[test]
fn metrics_in_files_of_their_own_are_joined() {
    let script = format!(
        r#"query() {{ seq {START} 60 $(({START} + 86399)) | awk -v metric=$1 -v day=$2 '{{ time[NR] = $1 + day * 86400 }} END {{
            for (gpu = 0; gpu < 8; gpu++) {{
                printf "%s{{\"metric\":{{\"__name__\":\"%s\",\"Hostname\":\"a\",\"gpu\":\"%d\"}},\"values\":[", gpu ? "," : "{{\"data\":{{\"result\":[", metric, gpu
                for (i = 1; i <= NR; i++) printf "%s[%d,\"0.%d\"]", (i > 1 ? "," : ""), time[i], i % 2 * 4 + 2
                printf "]}}"
            }}
            print "]}}}}" }}'; }}
        for day in 0 1 2; do for metric in SM_ACTIVE DRAM_ACTIVE; do query DCGM_FI_PROF_$metric $day | gzip >$metric.$day.gz; done; done
        sm-report --sms 10 --by all -o gpu_hours,coverage,mean,dram *.gz"#
    );
    Machine::without_driver()
        .run(&script)
        .gives("576.0000\t1.00000\t4.00\t0.40000");
}
