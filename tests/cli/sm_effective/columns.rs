//! Other programs' names for our keys, and the times in their columns.

use super::filter;
use crate::support::Machine;

const BERLIN: &str = "TZ=CET-1CEST,M3.5.0,M10.5.0/3";

#[test]
fn the_usual_names_are_read_in_any_layout() {
    for [time, host, gpu, active] in [
        ["ts", "node", "gpu_id", "sm_active"],
        ["Timestamp", "Hostname", "GPU Index", "SMACT"],
        [
            "timestamp_ms",
            "nodeName",
            "device",
            "DCGM_FI_PROF_SM_ACTIVE",
        ],
        ["datetime", "machine", "index", "sm_activity"],
    ] {
        for input in [
            format!("{time},{host},{gpu},{active}\n1780315200000,n1,3,0.25"),
            format!(r#"{{"{time}":1780315200000,"{host}":"n1","{gpu}":3,"{active}":0.25}}"#),
        ] {
            filter(input, "--sms 8 -o time,host,gpu,effective")
                .gives("2026-06-01T12:00:00.000Z\tn1\t3\t2.00");
        }
    }
    for name in ["SM Active (%)", "% SM Active", "sm_active_pct"] {
        filter(format!("gpu,{name}\n0,1"), "--sms 200 -o effective").gives("2.00");
    }
    filter("index,active\n0,0\n1,1", "--sms 2 -o gpu").gives("NA\nNA");
    filter(
        r#"{"gpu_id": 1.0, "sm_active": 1, "dram": NaN}"#,
        "--sms 2 -o gpu,effective",
    )
    .gives("1\t2.00");
    filter("ts,sm_active\nTotal,0.9", "--sms 1").fails(1, "time 'Total'");
    filter(
        "__name__,Value\nDCGM_FI_DEV_GPU_UTIL,1",
        "--sms 1 --map active=Value",
    )
    .fails(1, "is not SM activity");
}

#[test]
fn a_column_that_is_read_is_still_passed_through() {
    filter("gpu_index,active\n1,0.5", "--sms 2")
        .gives("gpu=1 gpu_index=1 sms=2 active=0.50000 effective=1.00");
}

#[test]
fn map_names_any_other_column() {
    let input = "slot,box,load\n0,a,10\n1,a,50\n";
    filter(
        input,
        "--sms 10 --map gpu=slot --map host=box --map active=load% --summary -o host,gpu,mean",
    )
    .gives("a\t0\t1.00\na\t1\t5.00");
    filter("", "--map colour=red").fails(2, "choose a key from time, host, gpu");
    filter("", "--map gpu").fails(2, "not KEY=COLUMN");
}

#[test]
fn readings_that_may_be_of_several_gpus_are_not_merged_in_silence() {
    let summary = |input: &str, options: &str| {
        filter(input, &format!("--sms 10 --summary -o mean {options}"))
    };
    let input = "slot,active\n0,0.1\n1,0.5\n";
    assert_eq!(summary(input, "").says(0, "differ in 'slot'"), "3.00\n");
    summary(
        "ts,ip,gpu,active\n1780315200.1,10.0.0.1,0,0\n1780315200.2,10.0.0.2,0,1",
        "",
    )
    .says(0, "differ in 'ip'");
    summary(input, "--map gpu=").gives("3.00");
    summary("ts,active\n1780315200,0.1\n1780315200,0.5\n", "").fails(1, "log index or uuid");
    summary(
        "ts,gpu,rack,active\n1780315200,0,a,0.1\n1780315200,0,b,0.5\n",
        "",
    )
    .fails(1, "--map host=rack");
    summary(
        "ts,watts,active\n1780315200,300,0.1\n1780315201,410,0.5\n",
        "",
    )
    .gives("3.00");
}

#[test]
fn lesser_metrics_are_summed_up_and_a_bad_one_is_no_bad_line() {
    let input = "window,sms,active,gr_engine_active,tensor,DRAMA,fb_used\n\
                 3,10,0.5,1,0.2,oops,100\n1,10,0.1,0.2,7000,0.4,300\n9,10,NA,NA,NA,NA,200\n";
    filter(input, "--summary -o seconds,busy,tensor,dram,memory_peak")
        .gives("4.000\t0.80000\t0.20000\t0.40000\t314572800");
    filter("0.5", "--sms 1 --summary -o seconds,busy,memory_peak").gives("NA\tNA\tNA");
}

#[test]
fn a_time_with_no_zone_is_local() {
    let read = |zone: &str, time: &str| {
        let input = format!("time,active\n{time},1");
        Machine::without_driver().feed(input, &format!("{zone} sm-effective --sms 1 -o time"))
    };
    read(BERLIN, "2026-07-01 12:00:00").gives("2026-07-01T10:00:00.000Z");
    read(BERLIN, "2026/01/01 12:00:00.500").gives("2026-01-01T11:00:00.500Z");
    read(BERLIN, "2026-03-29 02:30:00").fails(1, "not a time in this time zone");
    read(BERLIN, "2026-10-25 02:30:00 CET").gives("2026-10-25T01:30:00.000Z");
    read(BERLIN, "2026-10-25 02:30:00 +0000 UTC").gives("2026-10-25T02:30:00.000Z");
    read(BERLIN, "2026-10-25 02:30:00 PST").fails(1, "not a time");
    for input in [
        "timestamp_utc,active\n2026-07-01 10:00:00,1",
        "date,time,active\n2026-07-01,12:00:00,1",
    ] {
        Machine::without_driver()
            .feed(input, &format!("{BERLIN} sm-effective --sms 1 -o time"))
            .gives("2026-07-01T10:00:00.000Z");
    }
    read("TZ=Europe/Berlni", "2026-07-01 12:00:00").fails(1, "Europe/Berlni");
    read("TZ=Europe/Berlni", "2026-07-01T12:00:00Z").gives("2026-07-01T12:00:00.000Z");
}

#[test]
fn a_repeated_header_does_not_send_the_repeated_hour_back() {
    let header = "#Date Time gpu smutil\n#YYYYMMDD HH:MM:SS Idx GPM:%\n";
    let input =
        ["02:59:59", "02:00:00", "02:30:00"].map(|time| format!("{header}20261025 {time} 0 5\n"));
    Machine::without_driver()
        .feed(
            input.concat(),
            &format!("{BERLIN} sm-effective --sms 1 -o time"),
        )
        .gives("2026-10-25T00:59:59.000Z\n2026-10-25T01:00:00.000Z\n2026-10-25T01:30:00.000Z");
}

#[test]
fn two_vgpus_of_one_device_stay_apart() {
    let input = "# gpu vgpu mig_id smutil\n# Idx Id Idx %\n0 41 1 10\n0 42 1 30\n";
    filter(input, "--sms 10 --summary -o gpu,vgpu,mean").gives("0:1\t41\t1.00\n0:1\t42\t3.00");
}

#[test]
fn a_tie_is_rounded_up() {
    filter("0.125\n0.375\n0.625", "--sms 1 -o effective | xargs").gives("0.13 0.38 0.63");
    filter("0\n0.25", "--sms 1 --summary -o mean").gives("0.13");
}
