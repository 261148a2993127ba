//! Input that is too large, or no text at all.

use super::filter;
use crate::support::Machine;

#[test]
fn an_endless_line_is_refused() {
    let machine = Machine::without_driver();
    machine
        .run("sm-effective /dev/zero")
        .fails(1, "/dev/zero:1: a line of more than 1 MiB");
    let line = |length: usize| format!("sms=1 active=1 x={}\n", "y".repeat(length - 17));
    filter(line(1 << 20), "-o effective").gives("1.00");
    let machine = machine.file("log", line(99) + &line((1 << 20) + 1));
    assert_eq!(
        machine
            .run("sm-effective -o effective log")
            .says(1, "log:2: a line of more"),
        "1.00\n"
    );
}

#[test]
fn more_than_100_000_gpus_are_refused() {
    let run = |count: u32, options: &str| {
        Machine::without_driver().run(&format!(
            "sm-effective --sms 1 {options} <(seq -f 'host=n%.0f active=1' {count})"
        ))
    };
    assert_eq!(
        run(100_000, "--summary -o host").ok().lines().count(),
        100_000
    );
    for options in ["--summary", "-f prometheus"] {
        run(900_000_000, options).fails(1, "more than 100000 different GPUs");
    }
    filter(
        format!("host={} sms=1 active=1", "n".repeat(1001)),
        "--summary",
    )
    .fails(1, "more than 1000 bytes");
}

#[test]
fn too_many_keys_are_refused() {
    let keys: String = (0..5000).map(|index| format!("k{index}=1 ")).collect();
    filter(format!("sms=1 active=1 {keys}"), "").fails(1, "more than 1000 keys");
}

#[test]
fn binary_junk_gives_a_few_short_messages() {
    let mut random = fastrand::Rng::with_seed(1);
    for start in [&b"junk"[..], b"\xff\xfe", b"gpu,active\n\""] {
        let junk: Vec<u8> = start
            .iter()
            .copied()
            .chain((0..300_000).map(|_| random.u8(..)))
            .collect();
        let outcome = filter(junk, "--sms 1 --summary");
        assert_eq!(outcome.status.code(), Some(1));
        let tame = |line: &str| line.len() < 600 && !line.contains(char::is_control);
        assert!(
            outcome.stderr.lines().count() <= 12 && outcome.stderr.lines().all(tame),
            "{}",
            outcome.stderr
        );
    }
}
