//! Scripts and faults that could make copies seem to fit, or blame a sound job.

use super::{NO_COUNTERS, RATE, has_figures, machine, try_on};
use crate::support::{Outcome, field, side_by_side};

fn try_script(gpu: &str, options: &str, script: &str) -> Outcome {
    let machine = machine().with(&format!("0 {gpu}")).file("script", script);
    try_on(
        &machine,
        &format!("--share timeslice {options} -- sh script"),
    )
}

/// A job on the whole GPU, which prints `alone` or `shared` while it works, and then `last`.
fn printing(alone: &str, shared: &str, last: &str) -> String {
    format!(
        "job work=2.8 2>/dev/null &
         while kill -0 $! 2>/dev/null; do [ $SM_TRY_COPIES = 1 ] && echo {alone} || echo {shared}; sleep 0.3; done
         sleep 0.4; echo {last}"
    )
}

#[test]
fn numbers_of_something_else_give_no_figure() {
    let latency = "--latency 't=([0-9.]+)'";
    let cases = [
        (
            NO_COUNTERS,
            RATE,
            printing("1.6it/s", "1.25s/it", "1.5it/s"),
            "from it/s to s/it",
        ),
        (
            "",
            latency,
            printing("t=0.9s", "t=1.0min", ""),
            "the unit behind the numbers has changed",
        ),
        (
            "",
            latency,
            printing("t=800", "t=1.6", ""),
            "much faster in company",
        ),
        (
            "",
            RATE,
            printing("9it/s", "10it/s", ""),
            "and the GPU's counters one of ",
        ),
    ];
    side_by_side(cases, |(gpu, method, script, words)| {
        let outcome = try_script(gpu, &format!("--copies 2 {method}"), &script);
        let last = outcome.stdout.lines().last().unwrap_or_default();
        assert!(
            field(last, "fits") == "NA" && outcome.stderr.contains(words),
            "{outcome:#?}"
        );
    });
    // A latency may stay as it is while the throughput halves.
    has_figures(
        &try_script(
            "",
            &format!("--copies 3 {latency}"),
            &printing("t=5", "t=5", ""),
        ),
        "slowdown",
        &[1.0],
    );
}

#[test]
fn a_copy_that_dies_behind_a_pipe_does_not_fit() {
    let script = |last: &str| {
        format!(
            "{{ job busy=0.3 work=$((6 - 2 * SM_TRY_COPY)); echo; [ $SM_TRY_COPY = 0 ] || echo {last}; }} 2>&1 | cat"
        )
    };
    let cases = [
        (
            "",
            "",
            script("ValueError: no batch"),
            "no",
            "although its status was 0",
        ),
        (
            "",
            "",
            script(""),
            "NA",
            "ended much sooner than it does alone",
        ),
        (
            NO_COUNTERS,
            RATE,
            script(""),
            "NA",
            "ended much sooner than it does alone",
        ),
        (
            "",
            "--for 5s",
            script(""),
            "NA",
            "ended much sooner than it does alone",
        ),
    ];
    side_by_side(cases, |(gpu, options, script, fits, words)| {
        let outcome = try_script(gpu, &format!("--copies 2 {options}"), &script);
        let last = outcome.stdout.lines().last().unwrap_or_default();
        assert!(
            field(last, "fits") == fits && outcome.stderr.contains(words),
            "{outcome:#?}"
        );
    });
}

#[test]
fn a_heavy_phase_counts_and_utilizations_lag_does_not() {
    let lag = "job work=2.4; printf '1 1 1 0' >\"job 0 $$\"; sleep 1; rm \"job 0 $$\"";
    let cases = [
        (
            "",
            "--copies 3".into(),
            "job work=1 width=33; job work=4 busy=0.3",
            7.0 / 5.0,
        ),
        (
            NO_COUNTERS,
            format!("--copies 3 {RATE}"),
            "job work=1.5 2>/dev/null; job work=9 busy=0.3",
            9.0 / 7.0,
        ),
        (NO_COUNTERS, "--copies 2 --time".into(), lag, 2.0),
    ];
    side_by_side(
        cases,
        |(gpu, options, script, slowdown): (_, String, _, _)| {
            has_figures(&try_script(gpu, &options, script), "slowdown", &[slowdown]);
        },
    );
}

#[test]
fn a_driver_that_hangs_is_not_blamed_on_the_job() {
    side_by_side(["nvml", "nvmlDeviceGetComputeRunningProcesses"], |calls| {
        let script = format!(
            "[ $SM_TRY_COPY = 1 ] && echo 0 hang={calls} >>profile; exec job busy=0.2 work=2.6"
        );
        let outcome = try_script("", "--copies 2 --timeout 3s", &script);
        let last = outcome.stdout.lines().last().unwrap_or_default();
        assert!(
            field(last, "limit") == "NA"
                && outcome.stderr.contains("the driver stopped answering")
                && !outcome.stderr.contains("copy 0"),
            "{outcome:#?}"
        );
    });
}

#[test]
#[ignore = "needs unshare"]
fn a_full_tmpdir_is_named() {
    for (before, during) in [
        ("cat /dev/zero >tmp/all", "true"),
        ("true", "cat /dev/zero >$SM_TRY_DIR/all"),
    ] {
        let script = format!(
            "mount -t tmpfs -o size=1M none tmp; {before} 2>/dev/null; TMPDIR=$PWD/tmp sm-try --writable / --share timeslice sh copy"
        );
        let machine = machine()
            .file("script", script)
            .file("copy", format!("{during}; job work=2.6"));
        machine
            .run("unshare -rm sh script")
            .fails(1, "TMPDIR is full");
    }
}

#[test]
fn the_answer_compares_only_trials_that_were_run_and_says_what_it_is_of() {
    // Two copies in turns are 2.00 times slower, and under MPS 1.00.
    let cases = [
        ("", "mps-open is the only way in which a trial fits"),
        ("--slowdown 2.5", "mps-open is best, with "),
    ];
    side_by_side(cases, |(options, words)| {
        let outcome = try_on(
            &machine(),
            &format!(
                "--share timeslice,mps-open --copies 2 --for 2s {options} job width=33 work=99"
            ),
        );
        assert!(
            outcome.stderr.contains(words) && outcome.stderr.contains("are of throughput, and not"),
            "{outcome:#?}"
        );
    });
}
