//! What must hold for any log. The logs are random, from fixed seeds.

use fastrand::Rng;

use super::START;
use crate::support::Machine;

const REPORTS: [&str; 3] = [
    "--by all",
    "--by user --every 1h",
    "--by host,gpu --every 7m",
];

/// A GPU's keys, and its window in seconds after the start.
struct Window(String, u64, u64);

/// Windows of six GPUs that do not overlap, with gaps, outages, changing users and a card that is replaced.
fn windows(random: &mut Rng) -> Vec<Window> {
    let mut windows = Vec::new();
    for gpu in 0..6 {
        let mut start = 0;
        while start < 10_000 {
            let end = start + random.u64(2..400);
            let active = ["NA".into(), "0".into(), format!("{:.5}", random.f64())]
                [random.usize(..8).min(2)]
            .clone();
            let keys = format!(
                "host=n{} gpu={} uuid=GPU-{gpu}{} sms={} active={active} busy={:.2} power={} user=\"{}\"",
                gpu / 2,
                gpu % 2,
                start / 6000,
                100 + gpu,
                random.f64() * if active == "0" { 0.4 } else { 1.0 },
                random.u32(50..700),
                ["", "ann", "ben"][random.usize(..3)],
            );
            windows.push(Window(keys, start, end));
            start = end + random.u64(..600) * u64::from(random.u8(..10) == 0);
        }
    }
    windows
}

fn text(windows: &[Window]) -> String {
    let line = |Window(keys, start, end): &Window| {
        format!("time={} window={} {keys}\n", START + end, end - start)
    };
    windows.iter().map(line).collect()
}

fn reports(machine: &Machine, files: &str) -> [(String, String); 3] {
    REPORTS.map(|options| {
        let outcome = machine.run(&format!("sm-report -o all {options} {files}"));
        assert!(
            outcome.status.success() && !outcome.stdout.is_empty(),
            "{outcome:#?}"
        );
        (outcome.stdout, outcome.stderr)
    })
}

#[test]
fn neither_the_order_of_readings_nor_their_splitting_changes_a_figure() {
    for seed in 0..8 {
        let random = &mut Rng::with_seed(seed);
        let whole = windows(random);
        let halves = whole.iter().flat_map(|Window(keys, start, end)| {
            let middle = random.u64(start + 1..*end);
            [
                Window(keys.clone(), *start, middle),
                Window(keys.clone(), middle, *end),
            ]
        });
        let mut halves: Vec<_> = halves.collect();
        random.shuffle(&mut halves);
        let machine = Machine::without_driver()
            .file("whole", text(&whole))
            .file("halves", text(&halves));
        machine
            .run("split -n l/7 halves part. && gzip part.a[bcf]")
            .ok();
        assert_eq!(
            reports(&machine, "whole"),
            reports(&machine, "part.*"),
            "seed {seed}"
        );
    }
}

#[test]
fn a_repeated_file_changes_nothing() {
    for seed in 0..8 {
        let random = &mut Rng::with_seed(seed);
        let machine = Machine::without_driver()
            .file("a", text(&windows(random)))
            .file("b", text(&windows(random)));
        machine
            .run("sed 's/ window=[0-9]*//' a >loose && head -n 1 loose >one")
            .ok();
        for (once, again) in [
            ("a b", "a a b a b"),
            ("loose", "loose loose"),
            ("one b", "one one b"),
        ] {
            assert_eq!(
                reports(&machine, once),
                reports(&machine, again),
                "seed {seed}: {again}"
            );
        }
    }
}
