//! Logs of utilization, tables with a column for each GPU, and the SM count that a name gives.

use super::{NO_SMS, run};

#[test]
fn logs_of_utilization_are_for_the_report_and_not_for_sm_effective() {
    let rows = |header: &str, row: fn(&str, u32) -> String| {
        let rows = [("10:30:00", 0), ("11:00:00", 80)].map(|(time, percent)| row(time, percent));
        format!("{header}\n{}\n", rows.join("\n"))
    };
    let smi = "timestamp, index, name, utilization.gpu [%], utilization.memory [%], memory.used [MiB], power.draw [W]";
    for input in [
        rows(smi, |time, percent| {
            format!(
                "2026/06/01 {time}.120, 0, NVIDIA GeForce RTX 4090, {percent} %, 5 %, 9000 MiB, 100.00 W"
            )
        }),
        rows(smi, |time, percent| {
            format!(
                "2026/06/01 {time}.120, 0, NVIDIA GeForce RTX 4090, {percent}, [N/A], 9000, 100.00"
            )
        }),
        rows(
            &format!("\"{}\"", smi.replace(',', "\",\"")),
            |time, percent| {
                format!(
                    r#""2026/06/01 {time}.120"," 0"," NVIDIA GeForce RTX 4090"," {percent} %"," 5 %"," 9000 MiB"," 100.00 W""#
                )
            },
        ),
        rows(
            "time,gpu0_util (%),gpu0_memory_used_mib,gpu0_power_watts,",
            |time, percent| format!("2026-06-01 {time},{percent},9000,100,7"),
        ),
        rows(
            "#Date Time gpu pwr sm mem fb\n#YYYYMMDD HH:MM:SS Idx W % % MB",
            |time, percent| format!("20260601 {time} 0 100 {percent} 5 9000"),
        ),
        rows(
            "2026-06-01T10:00:00 #Entity GPUTL FBUSD POWER",
            |time, percent| format!("2026-06-01T{time} GPU 0 {percent} 9000 100.000"),
        ),
        rows("", |time, percent| {
            format!(
                "time=2026-06-01T{time} gpu=0 gpu_util_pct={percent} memory_used_mib=9000 power=100"
            )
        }),
        rows(
            "time;gpu0_util (%);gpu0_memory_used_mib;gpu0_power_watts",
            |time, percent| format!("2026-06-01 {time};{percent};9000;100,0"),
        ),
    ] {
        let output = run(
            &input,
            "sm-report -o gpu,gpu_hours,active,busy,idle_hours,held_idle_hours,memory_peak,energy",
        )
        .says(0, NO_SMS);
        assert_eq!(
            output, "0\t1.0000\tNA\t0.40000\t0.5000\tNA\t9437184000\t360000\n",
            "{input}"
        );
        let refusal = run(&input, "sm-effective --sms 10");
        assert!(
            refusal.stdout.is_empty() && refusal.status.code() == Some(1),
            "{refusal:#?}"
        );
    }
    assert_eq!(
        run("0 %\n80 %\n", "sm-report --sms 10 -o mean,busy").says(0, NO_SMS),
        "NA\t0.40000\n"
    );
    run("gpu=0 gpu_util=0.8", "sm-report").fails(1, "does not say that it is in percent");
    // This is sm-time's summary.
    run("gpu=0 elapsed=9 sms=10 mean=1 busy=0.5", "sm-report").fails(1, "no key 'active'");
}

#[test]
fn a_table_may_have_a_column_for_each_gpu() {
    const MEANS: &str = "sm-effective --sms 100 --summary -o gpu,samples,mean";
    let wandb = ",system.gpu.0.gpu,system.gpu.0.smActive,system.gpu.process.0.smActive,system.gpu.1.smActive,_timestamp\n\
                 0,100,1,99,60,1780272000.5\n1,100,0.5,99,,1780272015.5\n";
    run(wandb, MEANS).gives("0\t2\t0.75\n1\t1\t60.00");
    let legends =
        "\"Time\",\"GPU 0\",\"GPU 11\"\n2026-06-01 10:00:00,10%,60%\n2026-06-01 10:01:00,30%,80%\n";
    run(legends, MEANS).fails(
        1,
        "name GPUs and no metric; if 'GPU *' is SM activity, give --map 'active=GPU *'",
    );
    run(legends, &format!("{MEANS} --map 'active=GPU *'")).gives("0\t2\t20.00\n11\t2\t70.00");
    run(
        legends.replace('%', ""),
        &format!("{MEANS} --map 'active=gpu *%'"),
    )
    .gives("0\t2\t20.00\n11\t2\t70.00");
    let hosts = "host,sm_active_gpu0,sm_active_gpu1\na,0.1,0.2\nb,0.3,25\nc,0.5\n";
    let outcome = run(hosts, "sm-effective --sms 10 -o host,gpu,effective");
    assert!(
        outcome.stdout == "a\t0\t1.00\na\t1\t2.00\n"
            && outcome.stderr.contains("log:3: ")
            && outcome.stderr.contains("log:4: "),
        "{outcome:#?}"
    );
}

#[test]
fn only_the_exact_name_of_a_card_or_a_profile_gives_an_sm_count() {
    let of = |keys: &str| {
        run(
            format!("host=far gpu=0 active=0.5 {keys}")
                .replace("gpu=0 active=0.5 gpu=", "active=0.5 gpu="),
            "sm-effective -o sms",
        )
    };
    for (keys, sms) in [
        ("name=\"Tesla T4\"", "40"),
        ("modelName=\"NVIDIA GeForce RTX 4090\"", "128"),
        ("name=\"Tesla T4\" sms=7", "7"),
        ("name=\"NVIDIA H100 80GB HBM3 MIG 1g.10gb\"", "16"),
    ] {
        of(keys).gives(sms);
    }
    for keys in [
        "name=\"NVIDIA GeForce RTX 3080\"",
        "name=\"NVIDIA GeForce RTX 4090 Laptop GPU\"",
        "name=\"NVIDIA A10-4Q\"",
        "name=Orin",
        "name=\"NVIDIA H100 80GB HBM3 MIG 1c.3g.40gb\"",
        "gpu=0:gi3 name=\"NVIDIA H200\"",
        "uuid=MIG-1 name=\"NVIDIA H200\"",
        "vgpu=3 name=\"NVIDIA H200\"",
    ] {
        of(keys).fails(3, "no SM count");
    }
}
