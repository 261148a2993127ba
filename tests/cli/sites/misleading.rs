//! Exporters' metrics that would give a false figure if they were taken at face value.

use crate::support::{Machine, Outcome, side_by_side};

/// Two hourly samples of a series of host n1, unless its labels name another.
fn series(name: &str, labels: &str, value: f64) -> String {
    let host = if labels.contains("Hostname") {
        ""
    } else {
        ",Hostname=n1"
    };
    let labels = format!("{labels}{host}")
        .replace('=', "=\"")
        .replace(',', "\",")
        + "\"";
    let name = if name.contains(char::is_lowercase) {
        name.into()
    } else {
        format!("DCGM_FI_{name}")
    };
    let sample = |hour: u64| {
        format!(
            "{name}{{{labels}}} {value} {}\n",
            (1_780_272_000 + hour * 3600) * 1000
        )
    };
    sample(1) + &sample(2)
}

fn run(log: &str, command: &str) -> Outcome {
    let outcome = Machine::without_driver()
        .file("log", log)
        .run(&format!("{command} log"));
    outcome
        .ignoring("of the GPU time has SM")
        .ignoring("the input has no SM activity")
}

const A100: &str = "gpu=0,modelName=NVIDIA A100-SXM4-40GB";

#[test]
fn a_mig_device_has_its_size_and_price_from_its_profile_and_no_utilization() {
    let slice = |id, profile| format!("{A100},GPU_I_ID={id},GPU_I_PROFILE={profile},pod=p{id}");
    let log = series("PROF_SM_ACTIVE", &slice(1, "3g.20gb"), 0.5)
        + &series("PROF_SM_ACTIVE", &slice(9, "1g.5gb+me"), 0.5);
    run(&log, "sm-report --price 1.08 -o mean,cost").gives("21.00\t0.8400\n7.00\t0.2800");
    run(&log, "sm-report --sms 108 --price 1.08 -o cost").gives("0.8400\n0.2800");
    let unknown = series("PROF_GR_ENGINE_ACTIVE", &slice(1, "5g.33gb"), 0.5);
    assert_eq!(
        run(&unknown, "sm-report --price 108 -o cost").says(0, "has no price"),
        "NA\n"
    );
    let outcome = run(
        &series("DEV_GPU_UTIL", &slice(1, "3g.20gb"), 0.0),
        "sm-report -o held_idle_hours",
    );
    assert!(
        outcome.stderr.contains("GR_ENGINE_ACTIVE")
            && outcome.stdout.trim().parse::<f64>().is_err(),
        "{outcome:#?}"
    );
}

#[test]
fn mig_devices_count_in_place_of_their_card_if_only_they_name_holders() {
    let name = "nvidia_gpu_sm_util_percent";
    let card = series(name, "ordinal=0,name=NVIDIA A30", 0.2);
    let slice = series(name, "ordinal=0,name=NVIDIA A30,GPU_I_ID=1,jobid=5", 0.4);
    for log in [card.clone() + &slice, slice + &card] {
        assert_eq!(
            run(
                &log,
                "sm-report --sms 28 --by job --where job=5 -o gpu_hours,mean"
            )
            .says(0, "only one level"),
            "1.0000\t11.20\n"
        );
    }
}

#[test]
fn a_counter_at_0_beside_high_utilization_is_missing_in_every_tool() {
    let [active, engine, utilization] = [
        ("PROF_SM_ACTIVE", 0.0),
        ("PROF_GR_ENGINE_ACTIVE", 0.0),
        ("DEV_GPU_UTIL", 60.0),
    ]
    .map(|(name, value)| series(name, A100, value));
    let logs = [
        [&*utilization, &engine, &active].concat(),
        "#Entity GPUTL GRACT SMACT\nGPU 0 60 0.000 0.000\n".into(),
        "# gpu sm smutil\n0 60 0\n".into(),
        "gpu=0 sms=108 active=0.00000 busy=0.60000\n".into(),
    ];
    side_by_side(logs, |log| {
        let run = |command: &str| {
            run(&log, &format!("{command} --sms 108")).says(0, "utilization is 60%")
        };
        assert_eq!(run("sm-report -o mean,busy"), "NA\t0.60000\n");
        assert_eq!(run("sm-effective --summary -o mean"), "NA\n");
        assert!(
            run("sm-effective")
                .lines()
                .all(|line| line.contains("active=NA"))
        );
        assert!(!run("sm-effective -f prometheus").contains("gputools_sm_effective{"));
    });
    run(
        "#Entity GPUTL SMACT\nGPU 0 90 0.000\nGPU 0 90 0.500\n",
        "sm-fit",
    )
    .fails(3, "no SM count");
    run(
        &(active + &series("DEV_GPU_UTIL", A100, 49.0)),
        "sm-report -o mean",
    )
    .gives("0.00");
}

#[test]
fn the_pod_that_serves_the_metrics_holds_nothing() {
    for (name, labels) in [
        ("nvidia_smi_utilization_gpu_ratio", "gpu=0,pod=smi-x1"),
        ("gputools_busy_ratio", "gpu=0,pod=metrics-x1"),
        (
            "DEV_GPU_UTIL",
            "gpu=0,job=monitoring/gpu-metrics,pod=gpu-metrics-x1",
        ),
    ] {
        let held = series(
            "DEV_GPU_UTIL",
            "gpu=1,job=gpu-metrics,pod=gpu-metrics-x1,exported_pod=train",
            0.0,
        );
        run(
            &(series(name, labels, 0.0) + &held),
            "sm-report -o held_idle_hours",
        )
        .gives("0.0000\n2.0000");
    }
}

#[test]
fn memory_that_no_listed_process_has_shows_a_hidden_holder() {
    let line = |(gpu, used): (u32, u64)| {
        format!(
            "gpu={gpu} window=3600 sms=10 active=0 processes=0 memory_used={} memory_total={}\n",
            used << 30,
            16u64 << 30
        )
    };
    let log = [(0, 9), (1, 2)].map(line).concat();
    run(&log, "sm-report -o held_idle_hours").gives("1.0000\n0.0000");
    let metrics = run(&log, "sm-effective -f prometheus").ok();
    assert!(
        metrics.contains("holder_info{gpu=\"0\"}") && !metrics.contains("holder_info{gpu=\"1\"}"),
        "{metrics}"
    );
}

#[test]
fn a_label_called_name_does_not_hide_the_cards_model() {
    let log = series("PROF_SM_ACTIVE", &format!("name=web,{A100},pod=web-0"), 0.5);
    run(&log, "sm-report --price A100=3 -o mean,cost").gives("54.00\t6.0000");
}

#[test]
fn each_machine_has_its_own_unit_of_utilization() {
    let scrapes = |host, values: [f64; 3]| {
        let line = |(hour, value)| {
            format!(
                "2026-06-01T0{hour}:00:00Z DCGM_FI_DEV_GPU_UTIL_RATIO{{gpu=\"0\",Hostname=\"{host}\"}} {value}\n"
            )
        };
        (1..).zip(values).map(line).collect::<String>()
    };
    let machine = Machine::without_driver()
        .file("new", scrapes("new", [0.5, 1.0, 0.9]))
        .file("old", scrapes("old", [1.0, 0.0, 29.0]));
    for command in [
        "sm-report new old",
        "sm-report old new",
        "cat old new | sm-report",
    ] {
        machine
            .run(&format!("{command} -o host,busy"))
            .ignoring("no SM activity")
            .gives("new\t0.80000\nold\t0.10000");
    }
}

#[test]
fn a_metrics_name_may_have_colons_or_stand_among_its_labels() {
    let plain = series("PROF_SM_ACTIVE", "gpu=0", 0.5);
    for start in [
        "{\"DCGM_FI_PROF_SM_ACTIVE\",\"k8s.zone\"=\"z\",",
        "{__name__=\"DCGM_FI_PROF_SM_ACTIVE\",",
        "a.prom:DCGM_FI_PROF_SM_ACTIVE{",
        "n:sm:mean{",
    ] {
        let log = plain.replace("DCGM_FI_PROF_SM_ACTIVE{", start);
        let map = if start.contains("DCGM") {
            ""
        } else {
            "--map active=n:sm:mean"
        };
        run(
            &log,
            &format!("sm-report --sms 10 {map} -o host,gpu_hours,mean"),
        )
        .gives("n1\t2.0000\t5.00");
    }
}
