mod bills;
mod clocks;
mod explain;
mod identity;
mod month;
mod page;
mod properties;
mod waste;

use crate::support::{Machine, Outcome};

/// 2026-06-01T00:00:00Z, a Monday.
const START: u64 = 1_780_272_000;

fn report(input: impl AsRef<[u8]>, options: &str) -> Outcome {
    Machine::without_driver()
        .file("log", input)
        .run(&format!("TZ=UTC sm-report log {options}"))
}

/// A window of an hour that ends so many hours after the start.
fn hour(end: f64, keys: &str) -> String {
    format!("time={} window=3600 {keys}\n", START as f64 + end * 3600.0)
}

#[test]
fn who_held_a_gpu_idle_is_a_table() {
    let log = [
        (1.0, "active=0 processes=1 user=ann"),
        (2.0, "active=0.5 processes=1 user=ben"),
        (3.0, "active=0 processes=0 user=\"\""),
        (4.0, "active=NA processes=0 user=\"\""),
    ];
    let log = log
        .map(|(end, keys)| {
            hour(
                end,
                &format!("host=a gpu=0 sms=100 memory_used={end} {keys}"),
            )
        })
        .concat();
    report(&log, "--by user").gives(
        "user  gpus  gpu_hours  coverage   active   mean    p95  idle_hours  held_idle_hours  sm_hours  memory_peak\n\
         -        1       1.00   0.75000  0.00000   0.00   0.00        1.00             0.00      0.00            3\n\
         ann      1       1.00   0.75000  0.00000   0.00   0.00        1.00             1.00      0.00            1\n\
         ben      1       1.00   0.75000  0.50000  50.00  50.00        0.00             0.00     50.00            2",
    );
    report(&log, "--by all --idle 60 -o idle_hours,held_idle_hours").gives("3.0000\t2.0000");
    report(&log, "--by all --human -n -o coverage,memory_peak").gives("75.0%  3B");
}

#[test]
fn unlike_cards_add_up_by_their_sms() {
    let log = hour(1.0, "gpu=0 sms=100 active=1 power=300 busy=1")
        + &hour(1.0, "gpu=1 sms=300 active=0 power=100 busy=0");
    report(log, "--by all -o gpus,active,mean,energy,busy,tensor")
        .gives("2\t0.25000\t50.00\t1440000\t0.50000\tNA");
}

#[test]
fn a_moment_counts_once_and_a_window_is_split() {
    let log = [1.5, 1.0, 1.5, 4.0]
        .map(|end| hour(end, "host=a gpu=0 sms=10 active=1"))
        .concat();
    report(&log, "--every 1h -o gpu_hours,coverage,idle_hours").gives("1.0000\t1.00000\t0.0000\n0.5000\t0.50000\t0.0000\n0.0000\t0.00000\tNA\n1.0000\t1.00000\t0.0000");
    report(
        &log,
        "--since 2026-06-01T00:30Z --until '2026-06-01 03:30' -o from,gpu_hours,coverage",
    )
    .gives("2026-06-01T00:30:00.000Z\t1.5000\t0.50000");
}

#[test]
fn where_matches_one_of_a_shared_gpus_values() {
    let log = [
        (1.0, "4711"),
        (2.0, "4711,4712"),
        (3.0, "47110"),
        (4.0, "4712"),
    ]
    .map(|(end, job)| hour(end, &format!("gpu=0 sms=10 active=1 job={job}")))
    .concat();
    report(&log, "--by job --where job=4711 -o job,gpu_hours,coverage")
        .gives("4711\t1.0000\t1.00000\n4711,4712\t1.0000\t1.00000");
    report(
        &log,
        "--where job=4711 --where job=4712 --where gpu=0 -o gpu_hours",
    )
    .gives("3.0000");
    report(&log, "--where job=1").fails(1, "no reading in the input fits");
    report(&log, "--by jbo").fails(2, "no key 'jbo'");
    for (options, words) in [
        ("--since 2026", "not a time"),
        ("--since 1d --until 2d", "not before"),
        ("--every year", "day, week or month"),
        ("--where job", "not KEY=VALUE"),
    ] {
        report("", options).fails(2, words);
    }
}

#[test]
fn a_reading_with_no_window_covers_the_time_since_the_last_but_no_outage() {
    let part = |minutes: &[u64]| {
        minutes
            .iter()
            .map(|minute| format!("time={} gpu=0 sms=10 active=1\n", START + minute * 60))
            .collect::<String>()
    };
    let (early, late) = (part(&[6, 12, 18, 30]), part(&[120, 126]));
    for log in [early.clone() + &late, late + &early + &early] {
        assert_eq!(
            report(log, "-o gpu_hours,coverage").says(0, "1 long gap is taken for an outage"),
            "0.7000\t0.33333\n"
        );
    }
    let long: Vec<u64> = (1..=1200).collect();
    report(
        part(&long[600..]) + &part(&long[..598]),
        "-o gpu_hours,coverage",
    )
    .gives("20.0000\t1.00000");
}

#[test]
fn a_gpus_series_of_changing_pods_are_one_history() {
    // Each hour has a minute with no pod, and then a pod of its own.
    let series = |pod: String, minutes: Vec<u64>, value: f64| {
        let values: Vec<_> = minutes
            .iter()
            .map(|minute| (START + minute * 60, value.to_string()))
            .collect();
        serde_json::json!({"metric": {"__name__": "DCGM_FI_PROF_SM_ACTIVE", "Hostname": "a", "gpu": "0", "pod": pod}, "values": values})
    };
    let mut all = vec![series(
        String::new(),
        (0..300).map(|hour| hour * 60).collect(),
        0.0,
    )];
    all.extend((0..300).map(|hour| {
        series(
            format!("p{hour}"),
            (hour * 60 + 1..hour * 60 + 60).collect(),
            0.6,
        )
    }));
    for _ in 0..2 {
        let result = serde_json::json!({"data": {"result": all}}).to_string();
        report(&result, "--sms 100 -o gpu_hours,idle_hours,mean").gives("300.0000\t5.0000\t59.00");
        Machine::without_driver()
            .feed(&result, "sm-effective --sms 100 --summary -o samples,mean")
            .gives("18000\t59.00");
        all.reverse();
    }
}

#[test]
fn readings_under_a_coarse_clock_share_their_time_only_if_they_are_of_one_card() {
    let line = |step: u64| {
        let (time, active) = (START + step / 4 * 60, (step % 4).min(1));
        format!("time={time} gpu=0 uuid=GPU-1 sms=100 active={active}\n")
    };
    let log: String = (0..240).map(line).collect();
    for log in [log.repeat(2), log] {
        report(&log, "-o gpu_hours,idle_hours,mean").gives("1.0000\t0.2500\t75.00");
        report(log.replace(" uuid=GPU-1", ""), "").fails(1, "disagree about the same time");
    }
}

#[test]
fn what_a_log_cannot_tell_is_na() {
    report(
        "#Entity SMACT\nGPU 0 0.25\nGPU 0 0.75",
        "--sms 100 -f csv -n",
    )
    .gives("NA,0,1,NA,NA,0.50000,50.00,75.00,NA,NA,NA,NA");
    report("0.5", "--sms 100 --every day").fails(1, "have no time");
    let old = hour(1.0, "gpu=0 sms=10 active=0");
    assert_eq!(
        report(&old, "--by user -o user,held_idle_hours").says(0, "no key user"),
        "NA\tNA\n"
    );
    let mixed = old + &hour(2.0, "gpu=0 sms=10 active=0 processes=1");
    assert_eq!(
        report(mixed, "-o held_idle_hours").says(0, "may be too low"),
        "1.0000\n"
    );
}

#[test]
fn a_mig_device_is_its_share_of_the_card_and_one_level_is_summed() {
    const FIGURES: &str = "--by all -o gpus,gpu_hours,coverage,sm_hours";
    let slices = |keys: &str| {
        hour(1.0, &format!("gpu=0:0 sms=60 active=1 {keys}"))
            + &hour(1.0, &format!("gpu=0:1 sms=6 active=0 {keys}"))
    };
    report(
        slices("name=\"NVIDIA H100 80GB HBM3 MIG 3g.40gb\""),
        FIGURES,
    )
    .gives("0.50\t0.5000\t1.00000\t60.0000");
    assert_eq!(
        report(slices(""), FIGURES).says(0, "each counts as a GPU"),
        "2\t2.0000\t1.00000\t60.0000\n"
    );
    report(hour(1.0, "gpu=0 sms=132 active=NA") + &slices(""), FIGURES)
        .gives("0.50\t0.5000\t1.00000\t60.0000");
    let both = hour(1.0, "gpu=0 sms=132 active=0.5") + &slices("");
    assert_eq!(
        report(both, FIGURES).says(0, "only one level"),
        "1\t1.0000\t1.00000\t66.0000\n"
    );
}

#[test]
fn two_samplers_or_a_change_of_interval_make_no_outage() {
    let at = |second: u64| format!("time={} gpu=0 sms=10 active=1\n", START + second);
    let two: String = (0..=60)
        .flat_map(|minute| [at(minute * 60), at(minute * 60 + 1)])
        .collect();
    let changed: String = (0..60)
        .map(|minute| minute * 60)
        .chain(3600..4200)
        .map(at)
        .collect();
    for log in [two, changed] {
        report(log, "-o coverage").gives("1.00000");
    }
}

#[test]
fn a_log_that_hides_anothers_holders_is_pointed_out() {
    let (plain, full) = (
        hour(1.0, "gpu=0 sms=10 active=0"),
        hour(1.0, "gpu=0 sms=10 active=0 processes=1"),
    );
    report(full.clone() + &plain, "-o held_idle_hours").gives("1.0000");
    report(plain + &full, "-o held_idle_hours").says(0, "put it last");
}

#[test]
fn a_span_with_no_reading_or_with_too_many_periods_is_refused() {
    let log = hour(1.0, "gpu=0 sms=10 active=1");
    report(&log, "--since 2030-01-01").fails(1, "no reading in the input fits");
    report(&log, "--since 1970-01-01 --every 1m").fails(1, "more than 2000000 rows");
    report(
        log + &format!("time={START} gpu=1 sms=10 active=1"),
        "--by all -o gpu_hours",
    )
    .gives("1.0003");
}

#[test]
fn days_between_short_runs_are_outages() {
    let minutes = (0..60).chain([1440, 1441, 2880, 2881]).chain(4320..4380);
    let line = |minute: u64| {
        format!(
            "time={} sms=10 active={}\n",
            START + minute * 60,
            (minute % 1440).min(1)
        )
    };
    let output = report(
        minutes.map(line).collect::<String>(),
        "-o gpu_hours,idle_hours",
    );
    assert_eq!(
        output.says(0, "3 long gaps are taken for outages"),
        "2.0667\t0.0667\n"
    );
}

#[test]
fn utilization_counts_for_time_and_never_for_sms() {
    let log = hour(1.0, "gpu=0 sms=100 active=0.5 busy=1")
        + &hour(1.0, "gpu=1 sms=NA active=NA busy=0.6")
        + &hour(1.0, "gpu=2 sms=40 active=NA busy=0");
    let fields = "--by all -o gpus,gpu_hours,idle_hours,active,mean,sm_hours,sm_coverage";
    assert_eq!(
        report(log, fields).says(0, "only 33.3% of the GPU time has SM activity"),
        "3\t3.0000\t1.0000\t0.50000\t50.00\t50.0000\t0.33333\n"
    );
}

#[test]
fn a_label_that_some_series_have_is_empty_in_the_others() {
    let series = |labels: &str| {
        let line = |hour: u64| {
            format!(
                "DCGM_FI_PROF_SM_ACTIVE{{{labels}}} 0 {}000\n",
                START + hour * 3600
            )
        };
        line(1) + &line(2)
    };
    let (free, held) = (
        series(r#"gpu="0""#),
        series(r#"gpu="1",exported_pod="p",pod="dcgm-exporter-1""#),
    );
    for log in [free.clone() + &held, held + &free] {
        report(log, "--sms 10 --by pod -o pod,held_idle_hours").gives("\t0.0000\np\t2.0000");
    }
    report(free, "--sms 10 -o held_idle_hours").gives("NA");
}

#[test]
fn what_where_leaves_out_costs_no_rows() {
    let log = format!(
        "time={START} gpu=1 window=1e9 sms=1 active=1\ntime={START} gpu=0 window=2 sms=1 active=1\n"
    );
    report(log, "--every 1s --where gpu=0 -o coverage").gives("1.00000\n1.00000");
}

#[test]
fn a_result_that_the_server_doubts_gets_a_warning() {
    let result = |before: &str, after: &str| {
        let series = format!(
            r#"{{"metric":{{"__name__":"DCGM_FI_PROF_SM_ACTIVE"}},"values":[[{START},"0.5"]]}}"#
        );
        report(
            format!(r#"{{{before}"data":{{"result":[{series}]}}{after}}}"#),
            "--sms 10 -o mean",
        )
    };
    assert_eq!(
        result("", r#","warnings":["a store is down"]"#)
            .says(0, "may be partial: 'a store is down'"),
        "5.00\n"
    );
    assert_eq!(
        result(r#""isPartial":true,"#, "").says(0, "may be partial"),
        "5.00\n"
    );
    result(r#""isPartial":false,"#, r#","warnings":[],"infos":["x"]"#).gives("5.00");
}

#[test]
fn the_journals_own_lines_are_no_bad_lines() {
    let reading = hour(1.0, "host=a gpu=0 sms=132 active=0.25");
    for (prefix, own) in [
        (
            "Jun 01 01:00:00 a sm-active[7]: ",
            "Jun 01 00:00:00 a systemd[1]: ",
        ),
        ("", ""),
    ] {
        let log = format!(
            "-- Journal begins at Mon 2026-06-01 00:00:00 UTC. --\n{own}Started gputools-log.service - Log the GPUs.\n\
             {prefix}{reading}{own}Stopping gputools-log.service - Log the GPUs...\n\
             {own}gputools-log.service: Main process exited, code=killed, status=9/KILL\n\
             {own}gputools-log.service: Consumed 1.5s CPU time.\n-- Boot 5d41402abc4b --\n"
        );
        report(&log, "-o mean").gives("33.00");
        assert_eq!(
            report(log + prefix + "sm-active: GPU 1 is lost\n", "-o mean").says(1, "GPU 1 is lost"),
            "33.00\n"
        );
    }
}
