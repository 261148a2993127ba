use crate::support::{Machine, Outcome};

const H100: &str = "name=\"NVIDIA H100 80GB HBM3\"";
const ADVICE: &str = "-f csv -n -o share,profile,copies,slowdown,fits,limit";

pub fn log(active: f64, busy: f64, dram: f64, gib: u64) -> String {
    format!(
        "gpu=0 window=1 sms=132 active={active} busy={busy} dram={dram} memory_used={} {H100}\n",
        gib << 30
    )
}

/// The note on jobs that wait for the host has a test of its own.
pub fn fit(log: impl AsRef<[u8]>, options: &str) -> Outcome {
    Machine::without_driver()
        .feed(log, &format!("sm-fit {options}"))
        .ignoring("the host sets")
}

#[test]
fn each_way_gets_the_most_copies_that_fit_and_names_its_limit() {
    // 1 + 0.07 x (132 / 32 - 1), and 2.3 x 4 x 0.12 is within 1.25.
    fit(log(0.07, 0.12, 0.02, 1), ADVICE)
        .gives("mig,2g.20gb,3,1.22,yes,sms\nmps,25%,4,1.22,yes,sms\ntimeslice,1/4,4,1.00,yes,time");
    fit(log(0.95, 0.98, 0.2, 1), ADVICE).gives(
        "mig,7g.80gb,1,1.00,yes,sms\nmps,100%,1,1.00,yes,sms\ntimeslice,1/1,1,1.00,yes,time",
    );
    fit(log(0.01, 0.02, 0.0, 18), ADVICE).gives(
        "mig,3g.40gb,2,1.01,yes,memory\nmps,33%,3,1.02,yes,memory\ntimeslice,1/3,3,1.00,yes,memory",
    );
    // 0.5 / (0.9 x 1/2).
    fit(log(0.02, 0.6, 0.5, 1), ADVICE).gives("mig,3g.40gb,2,1.11,yes,bandwidth\nmps,50%,2,1.11,yes,bandwidth\ntimeslice,1/1,1,1.00,yes,time");
    fit(log(0.001, 0.01, 0.0, 1), "-o copies,limit,extrapolated")
        .gives("7\tnone\tyes\n16\tnone\tyes\n16\tnone\tyes");
}

/// PyTorch jobs on an H100: the means of active, busy and dram, and the slowdowns
/// that were measured for the candidates in `MEASURED_ON`.
const MEASURED: [([f64; 3], [f64; 6]); 5] = [
    (
        [0.94742, 0.98000, 0.23220],
        [5.54, 2.83, 1.59, 4.06, 2.06, 4.15],
    ),
    (
        [0.96977, 0.97333, 0.88286],
        [2.65, 1.42, 1.07, 3.91, 2.33, 4.66],
    ),
    (
        [0.06848, 0.08667, 0.02416],
        [1.50, 1.21, 1.07, 1.23, 1.00, 1.01],
    ),
    (
        [0.81152, 0.98667, 0.35936],
        [3.90, 2.28, 1.55, 2.92, 2.18, 4.37],
    ),
    (
        [0.06091, 0.27167, 0.00301],
        [1.00, 1.01, 1.06, 1.05, 1.13, 1.22],
    ),
];
const MEASURED_ON: [&str; 6] = ["1g.10gb", "2g.20gb", "3g.40gb", "25%", "1/2", "1/4"];

#[test]
fn the_estimates_bound_what_was_measured_and_turns_are_within_a_fifth() {
    for ([active, busy, dram], slowdowns) in MEASURED {
        let all = fit(log(active, busy, dram, 1), "--all -o profile,slowdown").ok();
        for (profile, measured) in MEASURED_ON.into_iter().zip(slowdowns) {
            let row = all
                .lines()
                .find_map(|line| line.strip_prefix(&format!("{profile}\t")));
            let ratio = row.unwrap().parse::<f64>().unwrap() / measured;
            let allowed = if profile.contains('/') {
                0.8..1.2
            } else {
                0.95..3.1
            };
            assert!(allowed.contains(&ratio), "{profile} at {active}: {ratio}");
        }
    }
}

#[test]
fn the_goal_can_be_changed() {
    fit(log(0.01, 0.02, 0.0, 18), "--headroom 0 -o copies").gives("4\n4\n4");
    fit(log(0.95, 0.98, 0.2, 1), "--slowdown 2.2 -o sms,copies").gives("60\t2\n66\t2\n132\t1");
    fit("", "--slowdown 0.5").fails(2, "not a factor from 1 up");
    fit("", "--headroom 15").fails(2, "with its % sign");
}

#[test]
fn all_lists_every_candidate() {
    let all = fit(
        log(0.07, 0.12, 0.02, 1),
        "--all -o share,sms,slowdown,fits | grep mig | cut -f2- | xargs",
    )
    .ok();
    assert_eq!(
        all,
        "132 1.00 yes 64 1.07 yes 60 1.08 yes 32 1.22 yes 26 1.29 no 16 1.51 no\n"
    );
}

#[test]
fn a_long_rest_is_no_part_of_a_workload_whatever_the_interval() {
    for window in [1, 10, 30] {
        let stretch = |seconds: usize, active| {
            log(active, active, 0.0, 1)
                .replace("window=1", &format!("window={window}"))
                .repeat(seconds / window)
        };
        let input = [
            stretch(600, 0.0),
            stretch(30, 0.4),
            stretch(30, 0.0),
            stretch(60, 0.4),
            stretch(60, 0.001),
        ]
        .concat();
        // 0.3 on average, on half of the SMs.
        fit(input, "--all -o profile,slowdown | grep ^50%").gives("50%\t1.30");
    }
    fit(log(0.0, 0.0, 0.0, 1), "").fails(1, "its GPUs were idle");
}

#[test]
fn memory_that_is_held_during_a_rest_is_never_passed_over() {
    let of = |keys: &str| {
        let rest = format!("{keys} {}", log(0.0, 0.0, 0.0, 60)).repeat(60);
        format!("{keys} {}{rest}", log(0.01, 0.02, 0.0, 1))
    };
    for own in ["others=0", "job=7", "user=ann"] {
        fit(of(own), "-o copies,fits,limit").gives(&"1\tyes\tmemory\n".repeat(3));
    }
    assert_eq!(
        fit(of(""), "-o fits").says(0, "does not tell whose"),
        "NA\nNA\nNA\n"
    );
}

#[test]
fn small_kernels_take_their_turns_also_under_half_an_sm() {
    let thin = log(0.003, 0.4, 0.0, 1).repeat(60);
    for input in [thin.clone(), thin + &log(0.0125, 0.05, 0.0, 1)] {
        // 1.1 x 16 x 0.4.
        fit(input, "--all -o profile,slowdown,fits | tail -1").gives("1/16\t7.04\tno");
    }
}

#[test]
fn a_start_up_that_dilutes_the_estimates_is_pointed_out() {
    let input = log(0.0, 0.0, 0.0, 1).repeat(7) + &log(0.7, 0.8, 0.3, 1).repeat(3);
    fit(input, "").says(0, "a longer run can be slower than estimated");
}

#[test]
fn a_share_that_fits_only_thanks_to_the_start_up_is_not_said_to_fit() {
    // A training job on an H200. Two in turns would take twice as long.
    let training = log(0.0, 0.0, 0.0, 1).repeat(12) + &log(0.84, 0.92, 0.14, 3).repeat(18);
    let output = fit(training, "--all -o profile,slowdown,fits | grep 1/2").says(0, "fits is NA");
    assert_eq!(output, "1/2\t1.21\tNA\n");
    // 1 + 0.1 x (132 / 42 - 1) is within 1.25, and on 32 SMs only half of 0.1 is.
    let serving = log(0.0, 0.0, 0.0, 1).repeat(5) + &log(0.1, 0.1, 0.0, 1).repeat(5);
    let options = "--all -o profile,fits | grep -E '^(33|25|12)%'";
    assert_eq!(
        fit(serving, options).says(0, "fits is NA"),
        "33%\tyes\n25%\tNA\n12%\tno\n"
    );
}

#[test]
fn what_the_log_lacks_is_named_and_never_assumed() {
    let output = fit(format!("gpu=0 sms=132 active=0.07 {H100}"), ADVICE)
        .says(0, "lacks memory_used, busy, dram");
    assert_eq!(
        output,
        "mig,2g.20gb,3,1.22,NA,sms\nmps,25%,4,1.22,NA,sms\ntimeslice,NA,NA,NA,NA,NA\n"
    );
    let no_dram = log(0.07, 0.12, 0.5, 1).replace("dram=0.5", "dram=NA");
    assert_eq!(
        fit(&no_dram, "-o fits").says(0, "lacks dram,"),
        "NA\nNA\nyes\n"
    );
    assert_eq!(
        fit(&no_dram, "--slowdown 20 -o fits").says(0, "lacks dram,"),
        "yes\nyes\nyes\n"
    );
}

#[test]
fn a_card_that_is_not_known_gets_no_mig_answer() {
    let of = |name: &str| {
        log(0.07, 0.12, 0.02, 1).replace(H100, &format!("memory_total={} {name}", 80u64 << 30))
    };
    for (name, options, words) in [
        ("", "", "does not name its card; give --card"),
        ("name=X9", "", "no profile is known for 'X9'"),
        (
            "",
            "--card a30",
            "NVIDIA A30 has 56 SMs, and the log's GPU 132",
        ),
        (
            "name=\"NVIDIA H100 80GB HBM3 MIG 7g.80gb\"",
            "",
            "of a MIG device already",
        ),
    ] {
        assert_eq!(
            fit(of(name), &format!("-o share {options}")).says(0, words),
            "mps\ntimeslice\n"
        );
    }
    fit(of(""), "--card h200 -o profile | head -1").gives("2g.35gb");
    fit(of(""), "--card h100").fails(2, "choose from NVIDIA H100 NVL, NVIDIA H100 80GB HBM3");
}

#[test]
fn the_driver_tells_the_profiles_of_a_card_that_is_here() {
    let machine = Machine::new("h100")
        .with("0 profiles=half+me:1:66:40000,half:2:66:40000,all:1:132:80000 name=X9");
    machine
        .feed(
            log(0.07, 0.12, 0.02, 1).replace(H100, "name=X9"),
            "sm-fit -o profile,copies | head -1",
        )
        .ignoring("the host sets")
        .gives("half\t2");
}

#[test]
fn by_tells_jobs_apart() {
    let of = |job: &str, active| format!("job={job} {}", log(active, active, 0.0, 1));
    let input = [of("7", 0.9), of("\"\"", 0.0), of("8", 0.07)].concat();
    fit(&input, "--by job -o job,share,copies | grep mps").gives("7\tmps\t1\n8\tmps\t4");
    assert!(
        fit(&input, "--by job")
            .ok()
            .starts_with("job=7 gpu=0 share=mig ")
    );
    fit(&input, "--by jbo").fails(2, "'jbo': no such key");
}

#[test]
fn a_reading_that_comes_twice_counts_once() {
    let at = |second: u64, active| {
        format!(
            "time={} {}",
            1_780_272_000 + second,
            log(active, active, 0.0, 1)
        )
    };
    fit(
        [at(1, 0.1), at(2, 0.5), at(1, 0.1)].concat(),
        "--all -o profile,slowdown | grep ^50%",
    )
    .gives("50%\t1.30");
}

#[test]
fn a_log_that_may_mislead_gets_a_warning() {
    let light = log(0.07, 0.12, 0.02, 1);
    for (input, options, words) in [
        (
            log(0.0, 0.0, 0.0, 70).repeat(60) + &light,
            "",
            "more memory was in use",
        ),
        (
            format!("job=1 {light}job=2 {light}"),
            "",
            "several users, jobs or commands",
        ),
        (
            format!("others=1 {light}"),
            "",
            "on the GPU at the same time",
        ),
        (
            [1, 5, 2, 7, 3, 8, 4, 6]
                .map(|second| format!("time=178027200{second} {light}"))
                .concat(),
            "",
            "not in order of time",
        ),
        (light.clone(), "--card h200", "not of the --card"),
        (
            light.replace("=1073741824", "=70000"),
            "",
            "lacks memory_used",
        ),
    ] {
        fit(input, options).says(0, words);
    }
}

#[test]
fn a_card_whose_profiles_are_not_all_known_gets_no_claim_that_nothing_smaller_fits() {
    let of = |name: &str, sms: u32, gib| {
        log(0.02, 0.1, 0.02, gib)
            .replace(H100, &format!("name=\"NVIDIA {name}\""))
            .replace("sms=132", &format!("sms={sms}"))
    };
    let mig = "-o share,profile,copies,fits | sed -n 's/^mig\\t//p'";
    assert_eq!(
        fit(of("B200", 148, 60), mig).says(0, "not all known"),
        "3g.90gb\t2\tyes\n"
    );
    assert_eq!(
        fit(of("GH200 144G HBM3e", 132, 50), mig).says(0, "no answer for 3g.72gb"),
        "NA\tNA\tNA\n"
    );
    fit(of("GB200", 152, 60), mig).gives("3g.93gb\t2\tyes");
    fit(of("A800 80GB PCIe", 108, 25), mig).gives("3g.40gb\t2\tyes");
    fit(of("H200", 132, 5), &format!("--card gh200 {mig}")).says(0, "not of the --card");
}
