//! The readings that tell of no work, from the driver on.

use crate::support::{Machine, Terminal, side_by_side};

const ONCE: &str = "sm-active -d 400ms -c 1";

#[test]
fn a_kernel_is_stalled_only_if_it_computes_and_moves_nothing_without_a_pause() {
    let cases = [
        ("", "1.00000"),
        ("metric4=0.8", "1.00000"),
        ("metric60=none metric61=none", "1.00000"),
        ("stalls=false", "0.00000"),
        ("metric12=0.000001", "0.00000"),
        ("metric4=2", "0.00000"),
        ("metric10=0.01", "0.00000"),
        ("metric61=5", "0.00000"),
        ("busy=0.5", "0.00000"),
        ("active=0", "0.00000"),
        ("metric11=none", "NA"),
        ("cc=8.0", "NA"),
    ];
    side_by_side(cases, |(keys, stalled)| {
        Machine::new("h100")
            .with(&format!("0 stalls=true {keys}"))
            .run(&format!("{ONCE} -o stalled"))
            .gives(stalled);
    });
}

#[test]
fn a_stall_of_sm_load_is_reported_and_listed_and_its_usual_load_is_not() {
    side_by_side(
        [("--stall", "stalled", 1), ("", "", 0)],
        |(option, state, ratio)| {
            let machine = Machine::new("h100").with("0 active=kernels");
            let load = machine.start(&format!("exec sm-load {option} 0 33 inf"));
            load.line();
            machine
                .run("sleep 0.3; sm-active -d 1s -c 4 -o all --log log")
                .ok();
            // A load that is starved of the CPU has pauses.
            let is_near = |script: &str| {
                assert!(
                    (machine.run(script).ok().trim().parse::<f64>().unwrap() - f64::from(ratio))
                        .abs()
                        < 0.3,
                    "{script}"
                )
            };
            is_near("sm-report -o stalled_hours,gpu_hours log | awk '{ print $1 / $2 }'");
            is_near(
                "sm-effective -f prometheus log | awk '/^gputools_stalled_ratio/ { print $2 }'",
            );
            machine.run("gpu-idle --for 1s -o state log").gives(state);
            assert_eq!(
                machine
                    .run("sm-report -f html log")
                    .ok()
                    .contains("Stalled the longest"),
                ratio == 1
            );
        },
    );
    Machine::new("h100")
        .with("0 cc=6.0")
        .run("sm-load --stall 0 1 1s")
        .fails(3, "needs a V100");
    Machine::new("h100")
        .run("sm-load --stall --duty 50% 0 1 1s")
        .fails(2, "does not go with --duty");
}

#[test]
fn a_gpu_that_only_handles_video_is_not_idle() {
    let machine = Machine::new("h100").with("0 active=0 encoder=7 decoder=40 processes=1:c100");
    machine.run(&format!("{ONCE} -o video")).gives("0.40000");
    machine
        .run(&format!(
            "{ONCE} -o all | sm-report -o held_idle_hours,idle_hours"
        ))
        .gives("0.0000\t0.0000");
    let dmon = "# gpu sm enc dec\n# Idx % % %\n 0 0 0 9\n";
    let query = "index, utilization.gpu [%], utilization.encoder [%]\n0, 0 %, 9 %\n";
    for log in [dmon, query] {
        let dated = String::from_iter(["10", "11"].iter().flat_map(|hour| {
            log.lines()
                .map(move |line| format!("2026-06-01T{hour}:00:00Z {line}\n"))
        }));
        machine
            .feed(dated, "sm-report -o gpu_hours,idle_hours 2>/dev/null")
            .gives("2.0000\t0.0000");
    }
    Machine::new("mig")
        .run(&format!("{ONCE} -i 0:0 -o video"))
        .gives("NA");
}

#[test]
fn a_holder_sleeps_if_it_uses_no_cpu_and_the_driver_does_not_name_it() {
    let script = |second: &str, profile: &str| {
        format!(
            "exec 9>nvidia-uvm; sleep 60 & one=$!; {second} & two=$!; trap 'kill $one $two' EXIT; sleep 0.5
             echo 0 processes=$one:c9,$two:c9 {profile} >>profile; sm-active -d 2s -c 1 -o user,asleep_users | awk -F'\t' '{{ print ($1 == $2 && $1 != \"NA\" ? \"all\" : $2) }}'"
        )
    };
    let cases = [
        ("sleep 60", "", "all"),
        ("while :; do :; done", "", ""),
        ("sleep 60", "named=$two", ""),
        ("sleep 60", "named=4000000000", "all"),
        ("sleep 60", "processes=$one:c9,$two:m9,0:c9", "NA"),
        ("sleep 60", "processes=$one:c9,0:c9", "NA"),
        ("sleep 60", "fail=nvmlDeviceGetProcessUtilization:3", "NA"),
    ];
    side_by_side(cases, |(second, profile, asleep)| {
        assert_eq!(
            Machine::new("h100")
                .run(&script(second, profile))
                .ok()
                .trim(),
            asleep,
            "{second} {profile}"
        );
    });
    let machine = Machine::new("h100").with_mps();
    machine
        .run("sm-limit 0 32 -- gpu-allocate 0 2M -- sm-active -o asleep_users 2>/dev/null")
        .gives("NA");
}

#[test]
#[ignore = "needs tmux"]
fn sm_top_shows_a_stall_and_who_sleeps() {
    let start = "exec 9>nvidia-uvm; sleep 61 & one=$!; sleep 62 & echo 0 processes=$one:c9,$!:c9 named=$one >>profile; sm-top";
    let terminal = Terminal::open(
        Machine::new("h100")
            .with("0 stalls=true")
            .file("start", start),
        "sh start",
    );
    for words in ["1 STALLED", "works sleep 61", "asleep sleep 62"] {
        terminal.shows(words);
    }
}
