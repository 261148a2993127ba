//! sm-try's figures and its search. A trial takes seconds, so the cases of a test run side by side.

mod beside;
mod endings;
mod false_fits;
mod guard;

use crate::support::{Machine, Outcome, field, side_by_side};

const NO_COUNTERS: &str = "cc=8.9\nmachine engine=0";

const RATE: &str = "--rate '([0-9.]+)it/s'";
const TWO_IN_TURNS: &str = "--share timeslice --copies 2";

fn machine() -> Machine {
    Machine::new("h100").with_mps().with_jobs()
}

/// Runs sm-try, which must leave no folder. The fake driver keeps its state in the working folder, so the guard is off.
fn try_on(machine: &Machine, arguments: &str) -> Outcome {
    let outcome = machine.run(&format!("TMPDIR=$PWD/tmp sm-try --writable / {arguments}"));
    machine.run("ls -A tmp").gives("");
    outcome
}

/// The records after the first have these values of `key`, to within a tenth.
#[track_caller]
fn has_figures(outcome: &Outcome, key: &str, expected: &[f64]) {
    let figure = |line| field(line, key).parse().unwrap_or(f64::NAN);
    let figures: Vec<f64> = outcome.stdout.lines().skip(1).map(figure).collect();
    let are_near = figures
        .iter()
        .zip(expected)
        .all(|(figure, truth)| (figure / truth - 1.0).abs() < 0.1);
    assert!(
        outcome.status.success() && are_near && figures.len() == expected.len(),
        "{outcome:#?}"
    );
}

#[test]
fn the_search_finds_the_most_copies_of_each_way() {
    // In turns, 1.2 and 1.6 times slower. Under MPS, 1 + 0.4 x (100 / 66 - 1) and 1 + 0.4 x (100 / 42 - 1).
    let outcome = try_on(
        &machine(),
        "--share timeslice,mps --slowdown 1.35 --for 2s -- job busy=0.4 width=100 work=99",
    );
    let trial = |line| {
        ["share", "profile", "sms", "fits", "limit", "by"]
            .map(|key| field(line, key))
            .join(" ")
    };
    assert_eq!(
        outcome.stdout.lines().map(trial).collect::<Vec<_>>(),
        [
            "alone whole 132 yes none counters",
            "timeslice 1/2 132 yes none counters",
            "timeslice 1/4 132 no slowdown counters",
            "timeslice 1/3 132 yes none counters",
            "mps 50% 66 yes none counters",
            "mps 25% 32 no slowdown counters",
            "mps 33% 42 no slowdown counters",
        ],
        "{outcome:#?}"
    );
    has_figures(&outcome, "slowdown", &[1.0, 1.6, 1.2, 1.21, 1.85, 1.55]);
    has_figures(&outcome, "throughput", &[2.0, 2.5, 2.5, 1.66, 2.16, 1.93]);
    for words in [
        "timeslice: 3 copies fit, at a slowdown of 1.",
        "; 3 copies had a slowdown of 1.",
        "--latency",
    ] {
        assert!(outcome.stderr.contains(words), "{words} in {outcome:#?}");
    }
}

#[test]
fn each_method_and_each_way_gives_the_slowdown() {
    let summary =
        "--latency 'took ([0-9.]+)' -- sh -c 'job work=2.6 2>/dev/null; echo took $SM_TRY_COPIES.'";
    let cases = [
        (
            NO_COUNTERS,
            format!("{TWO_IN_TURNS} {RATE} -- job work=2.6"),
            2.0,
        ),
        (
            NO_COUNTERS,
            format!("{TWO_IN_TURNS} --latency 'p95=([0-9.]+)' --for 2s -- job busy=0.8 work=99"),
            1.6,
        ),
        (
            NO_COUNTERS,
            format!("{TWO_IN_TURNS} --time -- job load=1 work=2.6"),
            2.0,
        ),
        (NO_COUNTERS, format!("{TWO_IN_TURNS} {summary}"), 2.0),
        (
            "",
            "--share mps --copies 8 --for 2s -- job width=16 work=99".into(),
            1.14,
        ),
        (
            "metric5=0",
            format!("{TWO_IN_TURNS} --for 2s -- job work=99"),
            2.0,
        ),
        (
            "",
            "--share mps-open --copies 3 --for 2s -- job width=66 work=99".into(),
            1.5,
        ),
        (
            "",
            "--share mig --copies 7 --for 2s -- job width=32 busy=0.5 work=99".into(),
            1.5,
        ),
        (
            "cc=8.9",
            format!("{TWO_IN_TURNS} --for 2s -- job work=99"),
            2.0,
        ),
        // The tensor cores read 0.0006, and single precision less than 0.0003.
        (
            "",
            format!("{TWO_IN_TURNS} --for 2s -- job busy=0.0024 work=99"),
            1.0,
        ),
        // The job loads for longer than it works, and its second copy for longer still.
        (
            "",
            format!("{TWO_IN_TURNS} -- sh -c 'job busy=0.2 work=3.5 load=$((4 + SM_TRY_COPY))'"),
            1.0,
        ),
    ];
    side_by_side(cases, |(gpu, arguments, slowdown)| {
        has_figures(
            &try_on(&machine().with(&format!("0 {gpu}")), &arguments),
            "slowdown",
            &[slowdown],
        );
    });
}

#[test]
fn a_trial_that_cannot_be_trusted_has_no_figure_and_one_that_fails_shows_why() {
    let second = |command: &str| {
        format!(
            "-- sh -c 'if [ $SM_TRY_COPY = 1 ]; then {command}; else job busy=0.2 work=2.6; fi'"
        )
    };
    let cases = [
        (
            second("job busy=0.2 work=2.6 load=2.3"),
            "NA",
            "give a command that works for longer",
        ),
        (
            format!("{RATE} {}", second("job busy=0.2 work=2.6 2>/dev/null")),
            "NA",
            "never matched",
        ),
        (
            format!(
                "{RATE} {}",
                second("(sleep 0.5; echo 9it/s) & job busy=0.2 work=2.6 2>/dev/null")
            ),
            "NA",
            "from it/s to s/it",
        ),
        (
            second("echo \"0 processes=1:c9\" >>profile; job busy=0.2 work=2.6"),
            "NA",
            "another process held the GPU",
        ),
        (
            second("echo no such file; exit 3"),
            "failed",
            "| no such file\nsm-try: timeslice, 2 copies: copy 1 exited with status 3",
        ),
        (
            second("echo port in use"),
            "failed",
            "copy 1 ended without holding the GPU",
        ),
        (
            format!("--time {}", second("job busy=0.2 work=2.6 load=1")).replace("2.6", "3.4"),
            "NA",
            "began or ended far apart",
        ),
        (
            second("job mib=99999"),
            "memory",
            "2 copies ran out of memory",
        ),
    ];
    side_by_side(cases, |(arguments, limit, words)| {
        let outcome = try_on(&machine(), &format!("{TWO_IN_TURNS} {arguments}"));
        let last = outcome.stdout.lines().last().unwrap_or_default();
        assert!(
            outcome.status.success() && outcome.stderr.contains(words),
            "{outcome:#?}"
        );
        assert_eq!(
            [field(last, "slowdown"), field(last, "limit")],
            ["NA", limit],
            "{outcome:#?}"
        );
    });
}

#[test]
fn a_command_that_cannot_be_measured_stops_it_early() {
    let cases = [
        (
            "",
            "-- sh -c 'echo bad flag; exit 2'",
            "| bad flag\nsm-try: first run alone: the command exited with status 2",
        ),
        ("", "-- nothing", "cannot run nothing"),
        (
            "",
            "-- sleep 0.3",
            "none of the command's own processes held the GPU",
        ),
        (
            "",
            "-- sh -c 'test -e done || job work=2.6; touch done'",
            "as after a checkpoint",
        ),
        ("", "-- job work=1", "for under 2 s"),
        ("", "--rate '(x+)' -- job work=1", "--rate never matched"),
        (
            "",
            "--rate '(it)' -- job work=1",
            "captured 'it', which is no number",
        ),
        (
            "metric5=0 metric11=0 metric12=0.02",
            "-- job work=1",
            "too little arithmetic",
        ),
        (NO_COUNTERS, "-- touch ran", "it has no counters"),
    ];
    side_by_side(cases, |(gpu, arguments, words)| {
        let machine = machine().with(&format!("0 {gpu}"));
        let outcome = try_on(&machine, arguments);
        assert!(
            outcome.status.code() == Some(1)
                && outcome.stdout.is_empty()
                && outcome.stderr.contains(words),
            "{outcome:#?}"
        );
        assert!(!machine.path("ran").exists());
    });
}

#[test]
fn no_trial_starts_without_room_and_a_machine_with_no_mps_tries_turns() {
    let machine = Machine::new("h100")
        .with_jobs()
        .file("nvidia-cuda-mps-control", "");
    let outcome = try_on(
        &machine,
        "--output kept --for 2s -o share,copies,fits,limit -- job mib=60000 work=99",
    );
    assert_eq!(
        outcome.stdout,
        "alone\t1\tyes\tnone\ntimeslice\t2\tno\tmemory\n"
    );
    assert!(
        ["cannot try mps:", "JAX and vLLM"]
            .iter()
            .all(|words| outcome.stderr.contains(words)),
        "{outcome:#?}"
    );
    machine.run("ls kept").gives("alone.0.out\nfirst.0.out");
    try_on(&machine, "--share mps -- job").fails(3, "cannot try mps");
}

#[test]
fn each_copy_has_its_own_variables_and_an_empty_folder() {
    let machine = machine().file("copy", "echo $SM_TRY_COPY $SM_TRY_COPIES $PYTHONUNBUFFERED $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER \
        $(ls -A $SM_TRY_DIR) $(cat); touch $SM_TRY_DIR/file; exec job work=99 busy=0.5 2>/dev/null");
    let outcome = machine.feed(
        "typed",
        "sm-try --writable / --share mps-open,timeslice --copies 2 --for 2s --numbers --output kept sh copy",
    );
    assert!(
        outcome.stderr.contains("differ by less than the noise"),
        "{outcome:#?}"
    );
    machine
        .run("cat kept/{alone,mps-open-2,timeslice-2}.*")
        .gives(&format!(
            "0 1 1 0 PCI_BUS_ID\n{}",
            "0 2 1 0 PCI_BUS_ID\n1 2 1 0 PCI_BUS_ID\n".repeat(2)
        ));
}

#[test]
fn a_job_with_phases_gets_a_warning_and_a_light_one_is_measured_by_its_numbers() {
    let cases = [
        (
            "-- sh -c 'job work=4 busy=0.5; job work=2.6'".into(),
            "of the command's work on the GPU, as it has phases",
        ),
        (
            format!("{RATE} --for 2s -- job busy=0.001 work=99"),
            "1 copy fits, at a slowdown of 1.00",
        ),
    ];
    side_by_side(cases, |(arguments, words): (String, _)| {
        let outcome = try_on(
            &machine(),
            &format!("--share mps --copies 1,99 {arguments}"),
        );
        let has = |words| outcome.stderr.contains(words);
        assert!(
            has(words) && has("cannot try mps with 99 copies"),
            "{outcome:#?}"
        );
    });
}

#[test]
fn bad_options_are_refused() {
    for (arguments, words) in [
        ("", "COMMAND is missing"),
        ("--time --for 3s true", "does not go with --for"),
        ("--time --rate '(a)' true", "only one of"),
        ("--rate a true", "in parentheses"),
        ("--rate '(' true", "--rate '('"),
        ("--for 1s true", "the least that can be measured"),
        ("--target 5 true", "--target needs --rate or --latency"),
        (
            "--target 5 --slowdown 2 --rate '(a)' true",
            "only one of --slowdown and --target",
        ),
        ("--beside true true", "whose work is whose"),
        (
            "--beside true --time --copies 2 true",
            "--copies does not go with --beside",
        ),
        (
            "--beside true --time --share mig true",
            "does not go with --beside",
        ),
        ("--beside-cap 50 true", "need --beside"),
        (
            "--beside true --time --beside-cap 101 true",
            "from 1 to 100",
        ),
        (
            "--writable nowhere true",
            "--writable nowhere: No such file",
        ),
        ("--copies 0 true", "not whole numbers from 1"),
        (
            "--share turns true",
            "choose from timeslice, mps, mps-open, mig",
        ),
        (
            "--share mig --copies 5 true",
            "its profiles have 1, 2, 3, 4, 7 instances",
        ),
    ] {
        try_on(&machine(), arguments).fails(2, words);
    }
}
