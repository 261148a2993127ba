//! What sm-time takes for a command's bottleneck.

use crate::support::{Machine, field, side_by_side};

const NO_COUNTERS: &str = "cc=8.9\nmachine engine=0";

/// The record and the explanation of a job with these keys, on a GPU with those.
fn explained(gpu: &str, job: &str) -> String {
    let machine = Machine::new("h100").with_jobs().with(&format!("0 {gpu}"));
    let outcome = machine.run(&format!("sm-time -d 200ms --explain -o +width,occupancy,cpu,bottleneck sh -c 'job work=2 {job} 2>/dev/null'"));
    assert!(outcome.status.success(), "{outcome:#?}");
    outcome.stderr
}

#[test]
fn each_bottleneck_is_told_and_called_likely() {
    let cases = [
        (
            "",
            "busy=0.3",
            "host",
            "First try more workers in the data loader, and then pinned memory",
        ),
        (
            "",
            "busy=0.3 width=8",
            "host",
            "first try larger batches or CUDA graphs",
        ),
        (
            "",
            "busy=0.3 load=1",
            "host",
            " s from the first work to the last (busy is ",
        ),
        (
            NO_COUNTERS,
            "busy=0.3",
            "host",
            "likely waited for the host",
        ),
        (
            "",
            "width=8 load=1.5",
            "narrow",
            "on 8.0 of 132 SMs, so they are likely too small",
        ),
        ("metric10=85", "", "memory", "85% of the memory bandwidth"),
        (
            "metric11=70 throttle=4",
            "",
            "compute",
            "likely the limit. The clock was held down at times, by sw_power_cap",
        ),
        ("", "", "mixed", "likely no single unit"),
        (NO_COUNTERS, "", "NA", "this card has no counters"),
    ];
    side_by_side(cases, |(gpu, job, cause, words)| {
        let output = explained(gpu, job);
        assert!(
            field(&output, "bottleneck") == cause && output.contains(words),
            "{output}"
        );
    });
}

#[test]
fn cpu_is_the_cores_that_the_command_used() {
    let machine = Machine::new("h100").with_jobs();
    let command = "perl -e '1 until (times)[0] + (times)[1] >= 0.5'; job work=0.3 2>/dev/null";
    let output = machine
        .run(&format!("sm-time -o elapsed,cpu sh -c \"{command}\" 2>&1"))
        .ok();
    let seconds: f64 = output
        .split_whitespace()
        .map(|word| word.parse::<f64>().unwrap())
        .product();
    assert!((0.45..1.2).contains(&seconds), "{output}");
}
