//! A command under one of the wrappers runs as it would alone.

use crate::support::{Live, Machine, eventually, side_by_side};

/// Prints each signal that it gets, until its input ends.
const COUNTER: &str = r#"perl -e '$| = 1; $SIG{$_} = sub { print "@_\n" } for qw(HUP INT QUIT TERM USR1 USR2 PWR);
    print "ready\n"; 1 until defined sysread STDIN, $_, 1'"#;

/// gpu-allocate's children: its command, and the probe of signals.
fn children(live: &Live) -> Vec<String> {
    let path = format!("/proc/{0}/task/{0}/children", live.pid());
    let children = std::fs::read_to_string(path).unwrap();
    children.split_whitespace().map(String::from).collect()
}

/// Does something, and gives the signals that the command has had for it. SIGPWR is
/// passed on after all earlier ones, so it also follows any that is passed on in error.
fn signals_after(live: &Live, act: impl FnOnce()) -> String {
    let has_traps = |pid: &String| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let caught = status
            .lines()
            .find_map(|line| line.strip_prefix("SigCgt:\t"));
        // Until it has become the shell, the new process shows its parent's handlers.
        status.starts_with("Name:\tsh\n")
            && u64::from_str_radix(caught.unwrap(), 16).unwrap() & 1 << 29 != 0
    };
    eventually("a probe", || children(live).get(1).is_some_and(has_traps));
    act();
    live.signal("PWR");
    let mut names = live.until("PWR");
    names.pop();
    names.join(" ")
}

#[test]
fn each_signal_reaches_it_once_however_it_was_sent() {
    let machine = Machine::new("h100");
    let live = machine.start(&format!("exec gpu-allocate 0 1G -- {COUNTER}"));
    live.until("ready");
    for name in ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"] {
        for send in [Live::signal_all, Live::signal] {
            assert_eq!(signals_after(&live, || send(&live, name)), name);
        }
    }
    let after = |script: String| signals_after(&live, || drop(machine.run(&script).ok()));
    let (own, children) = (live.pid(), children(&live));
    // As systemd does.
    assert_eq!(after(format!("kill {own} {}", children.join(" "))), "TERM");
    // Two at once, as with its SendSIGHUP.
    assert_eq!(
        after(format!("kill -HUP -{own}; sleep 0.02; kill -USR2 -{own}")),
        "HUP USR2"
    );
    // A signal to the probe alone must not pass for a later one.
    assert_eq!(after(format!("kill -USR1 {}", children[1])), "");
    assert_eq!(after(format!("kill -USR1 {own}")), "USR1");
    live.finish().gives("");
}

#[test]
fn one_in_a_group_of_its_own_gets_the_groups_signal() {
    let machine = Machine::new("h100");
    let live = machine.start(&format!("exec gpu-allocate 0 1G -- setsid {COUNTER}"));
    live.until("ready");
    assert_eq!(signals_after(&live, || live.signal_all("TERM")), "TERM");
    live.finish().gives("");
}

#[test]
fn a_script_needs_no_first_line() {
    Machine::new("h100")
        .file("job", "echo \"$1\"")
        .run("chmod +x job; gpu-allocate 0 1G -- ./job 'a b'; PATH=$PWD:$PATH gpu-allocate 0 1G -- job c")
        .gives("a b\nc");
}

#[test]
fn blocked_and_ignored_signals_are_its_own_and_do_not_hide_its_end() {
    let machine = Machine::new("h100");
    let masks = "grep -E '^Sig(Blk|Ign)' /proc/self/status";
    for state in ["--block-signal=CHLD,TERM", "--ignore-signal=CHLD,HUP"] {
        let alone = machine.run(&format!("env {state} {masks}")).ok();
        machine
            .run(&format!("env {state} gpu-allocate 0 1G -- {masks}"))
            .gives(&alone);
        let outcome = machine.run(&format!(
            "env {state} gpu-allocate 0 1G -- perl -e 'sleep 1; exit 7'"
        ));
        assert_eq!(outcome.status.code(), Some(7));
        machine
            .run(&format!("env {state} sm-count --source cuda -o sms"))
            .gives("132");
    }
}

#[test]
fn a_tool_that_starts_itself_anew_keeps_its_name_and_its_variables_to_itself() {
    Machine::new("mixed")
        .run("gpu-allocate 1 1G -- sh -c 'cat /proc/$PPID/comm; env | grep -c -e ^CUDA -e ^GPUTOOLS; :'")
        .gives("gpu-allocate\n0");
}

#[test]
fn a_tool_that_is_run_through_the_loader_can_start_itself() {
    let loader = "$(ldd /bin/sh | grep -o '/[^ ]*/ld-[^ ]*' | head -1)";
    Machine::new("mixed")
        .run(&format!(
            "{loader} $(which sm-count) -i 1 --source cuda -o sms; \
             {loader} $(which gpu-allocate) 1 1G -- echo ran"
        ))
        .gives("132\nran");
}

const WRAPPERS: [&str; 4] = [
    "gpu-allocate 0 1G --",
    "gpu-pick --shared",
    "sm-time --report /dev/null",
    "sm-limit 0 16 --",
];

#[test]
fn every_signal_that_would_kill_a_wrapper_reaches_the_command() {
    let names = "ALRM XCPU XFSZ VTALRM PROF IO PWR STKFLT ABRT RTMIN RTMAX";
    let counter = COUNTER.replace("HUP INT QUIT TERM USR1 USR2 PWR", names);
    side_by_side(WRAPPERS, |wrapper| {
        let machine = Machine::new("h100").with_mps().with_jobs();
        let live = machine.start(&format!("exec {wrapper} {counter}"));
        live.until("ready");
        for name in names.split(' ') {
            live.signal(name);
            assert_eq!(live.line(), name, "{wrapper}");
        }
        assert!(live.finish().status.success(), "{wrapper}");
        // A timer outlives exec, so its signal comes to the wrapper from the kernel.
        machine
            .run(&format!(
                "exec perl -e 'alarm 2; exec @ARGV' {wrapper} sleep 600"
            ))
            .dies_of(14);
    });
}

#[test]
fn a_log_that_reaches_the_file_size_limit_does_not_cost_the_command() {
    let machine = Machine::new("h100")
        .with("machine tally=true")
        .file("log", "#".repeat(999_999) + "\n");
    let command = "gpu-allocate 0 2M -- sh -c 'await 1 . said; await +3 ^sample calls; echo done'";
    machine
        .run(&format!(
            "ulimit -f 977; printf %0440d 0 >>log; sm-time -d 100ms --log log {command} 2>said"
        ))
        .gives("done");
    assert!(
        machine
            .read("said")
            .starts_with("sm-time: --log: cannot write")
    );
    // The command itself still meets the limit as it would alone.
    machine
        .run("ulimit -f 1 -c 0; exec sm-time -- sh -c 'exec yes >>log'")
        .dies_of(25);
}
