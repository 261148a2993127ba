//! Logs that are rotated, damaged by a crash, or too large for memory.

use super::{filter, record};
use crate::support::Machine;

#[test]
fn a_file_named_gz_is_read_with_all_its_members() {
    let machine = Machine::without_driver().file("log", record(0, "a", 0, "0.50000"));
    machine
        .run("gzip -c log log >log.gz && sm-effective -o effective log.gz")
        .gives("66.00\n66.00");
}

#[test]
fn megabytes_of_nul_cost_one_line() {
    let (good, gap) = (record(0, "a", 0, "0.50000"), "\0".repeat(3 << 20));
    let input = format!("{good}{}{gap}\n{good}{good}", &good[..40]);
    assert_eq!(
        filter(input, "-o effective").says(1, "stdin:2: "),
        "66.00\n".repeat(3)
    );
}

#[test]
fn a_pause_between_rotated_parts_does_not_make_them_live() {
    let script = r#"
        at() { echo "time=$((now - $1)) window=0.5 gpu=0 sms=10 active=0.5"; }
        now=$EPOCHSECONDS
        { at 7200; at 3600; at 0; } >gpu.log
        { at 14400; at 7200; } >gpu.log.1
        at 18000 | gzip >gpu.log.2.gz
        for part in gpu.log*; do zcat -f $part; sleep 0.4; done | sm-effective --every 1h -o samples"#;
    Machine::without_driver().run(script).gives("1\n1\n1\n1\n1");
}

#[test]
fn periods_wait_on_disk_where_memory_is_short() {
    let script = "seq -f 'time=%.0f sms=4 active=0.5' 1780400000 -1 1780200001 >log
        (ulimit -v 100000; cat log log | sm-effective --every 1s -o from,samples) >periods
        sort -cu periods && cut -f2 periods | uniq -c";
    Machine::without_driver().run(script).gives(" 200000 1");
}

#[test]
fn stray_quotes_under_a_header_cost_no_more_than_their_lines() {
    let input = format!("note,active\n{}c,0.5\n", "a\", \"b\n".repeat(16_000));
    let outcome = filter(input, "--sms 2 -o effective");
    assert_eq!(outcome.stdout, "1.00\n");
    assert!(
        outcome
            .stderr
            .ends_with("15990 more bad lines are not shown\n"),
        "{}",
        outcome.stderr
    );
}
