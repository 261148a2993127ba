//! A command beside a different job, and a budget in place of a slowdown.

use super::{NO_COUNTERS, RATE, has_figures, machine, try_on};
use crate::support::{Outcome, field, side_by_side};

const LATENCY: &str = "--latency 'p95=([0-9.]+)'";
const NEIGHBOURS_RATE: &str = "--beside-rate '([0-9.]+)it/s'";

fn column(outcome: &Outcome, keys: &[&str]) -> Vec<String> {
    let values = |line| Vec::from_iter(keys.iter().map(|key| field(line, key))).join(" ");
    outcome.stdout.lines().map(values).collect()
}

#[test]
fn the_neighbours_cap_falls_until_the_command_fits_and_the_shell_lines_do_the_same() {
    let machine = machine();
    let arguments = format!(
        "{LATENCY} {NEIGHBOURS_RATE} --beside 'job load=0.5 work=4' -- job busy=0.5 load=0.5 work=2.3"
    );
    let outcome = try_on(&machine, &arguments);
    assert_eq!(
        column(&outcome, &["share", "profile", "fits"]),
        [
            "alone whole yes",
            "timeslice 100% no",
            "mps-open 100% no",
            "mps 100% no",
            "mps 75% no",
            "mps 50% yes"
        ],
        "{outcome:#?}"
    );
    has_figures(&outcome, "slowdown", &[1.5, 1.5, 1.4, 1.3, 1.2]);
    has_figures(&outcome, "beside_slowdown", &[1.5, 1.5, 1.5, 1.5, 2.0]);
    let answer = "mps with the neighbour at low priority on 50% of the SMs fits, and slows the neighbour least: \
                  the command had a slowdown of 1.20, and the neighbour a slowdown of 2.00";
    assert!(outcome.stderr.contains(answer), "{outcome:#?}");
    let lines = Vec::from_iter(
        outcome
            .stderr
            .lines()
            .filter(|line| line.starts_with("    ")),
    );
    let pasted = machine
        .file("lines", lines.join("\n"))
        .run("TMPDIR=$PWD/tmp sh -e lines 2>&1")
        .ok();
    assert!(
        pasted.contains("p95=6.00") && pasted.contains("5.00it/s"),
        "{pasted}"
    );
}

#[test]
fn each_method_measures_the_command_beside_an_endless_or_a_silent_neighbour() {
    let cases = [
        (
            NO_COUNTERS,
            "--time --beside 'job busy=0.6 work=5.5' -- job load=1 work=2.6".into(),
        ),
        (
            "",
            format!("{RATE} --for 2s --beside 'job busy=0.6 load=1 work=99' -- job work=99"),
        ),
    ];
    side_by_side(cases, |(gpu, arguments): (_, String)| {
        let outcome = try_on(
            &machine().with(&format!("0 {gpu}")),
            &format!("--share timeslice {arguments}"),
        );
        has_figures(&outcome, "slowdown", &[1.6]);
        assert_eq!(column(&outcome, &["beside_slowdown"]), ["NA", "NA"]);
        assert!(
            outcome
                .stderr
                .contains("no way fits, and the nearest is timeslice"),
            "{outcome:#?}"
        );
    });
}

#[test]
fn a_neighbour_that_ends_fails_or_only_sums_up_gives_no_figure() {
    let cases = [
        (
            "job work=3",
            "NA NA",
            "the neighbour's work ended before the command's; let it work for",
        ),
        (
            "echo >>runs; job work=3; [ $(wc -l <runs) -lt 3 ]",
            "failed NA",
            "the neighbour exited with status 1",
        ),
        (
            "job work=8 2>/dev/null; echo 7it/s",
            "slowdown NA",
            "prints its number only at its end",
        ),
        ("job mib=50000 work=3", "memory NA", "the two take"),
    ];
    side_by_side(cases, |(neighbour, expected, words)| {
        let arguments = format!(
            "--share timeslice {LATENCY} {NEIGHBOURS_RATE} --beside '{neighbour}' -- job mib=40000 work=5.5"
        );
        let outcome = try_on(&machine(), &arguments);
        assert!(
            column(&outcome, &["limit", "beside_slowdown"])
                .iter()
                .skip(1)
                .eq([expected])
                && outcome.stderr.contains(words),
            "{outcome:#?}"
        );
    });
}

#[test]
fn a_target_is_the_greatest_latency_or_the_least_rate() {
    let copies = "--share timeslice --copies 2,3 --for 2s -- job busy=0.6 work=99";
    let beside =
        "--share mps --beside-cap 25%,100 --for 2s --beside 'job work=99' -- job busy=0.5 work=99";
    let cases = [
        (
            format!("{LATENCY} --target 8 {copies}"),
            ["5.000 yes", "6.000 yes", "9.000 no"],
            "2 copies fit, at a latency of 6.000",
        ),
        (
            format!("{RATE} --target 11 {copies}"),
            ["10.00 no", "8.330 no", "5.560 no"],
            "misses --target even alone",
        ),
        (
            format!("{LATENCY} --target 6 {beside}"),
            ["5.000 yes", "7.000 no", "5.480 yes"],
            "on 25% of the SMs fits: the command had a latency of 5.480",
        ),
    ];
    side_by_side(cases, |(arguments, expected, words)| {
        let outcome = try_on(&machine(), &arguments);
        assert!(
            column(&outcome, &["value", "fits"]) == expected && outcome.stderr.contains(words),
            "{outcome:#?}"
        );
    });
}
