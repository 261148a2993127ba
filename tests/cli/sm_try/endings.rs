//! sm-try's claim on its GPU, and what it leaves however it ends.

use super::{machine, try_on};
use crate::support::{Terminal, eventually, side_by_side};

#[test]
fn a_signal_leaves_no_copy_daemon_or_folder_and_mps_ends_its_clients_first() {
    side_by_side(
        [("INT", 2), ("TERM", 15), ("KILL", 9)],
        |(signal, number)| {
            let script = "trap 'echo copy ends >>calls; exit' TERM; echo $$ >>pids; job work=99 & echo $! >>pids; wait";
            let machine = machine().file(
                "copy",
                format!("[ $SM_TRY_COPIES = 1 ] && exec job work=2.6; {script}"),
            );
            let live = machine
                .start("TMPDIR=$PWD/tmp exec sm-try --writable / --share mps --copies 2 sh copy");
            live.line();
            eventually("two clients", || {
                machine.run("ls tmp/*/client.* 2>/dev/null | wc -l").stdout == "2\n"
            });
            machine.calls();
            live.signal_all(signal);
            live.wait().dies_of(number);
            let left = "ls -A tmp; for pid in $(cat pids); do readlink /proc/$pid/exe; done";
            match signal {
                "KILL" => eventually("the cleanup", || machine.run(left).stdout.is_empty()),
                _ => assert_eq!(machine.run(left).stdout, ""),
            }
            let events =
                machine.run("grep -oE '^(mps terminate|mps quit|copy ends)' calls | xargs");
            events.gives("mps terminate mps terminate copy ends copy ends mps quit");
        },
    );
}

#[test]
fn a_copy_that_hangs_is_ended_with_what_it_started() {
    let machine = machine().file("copy", "setsid sleep 999 & echo $! >>pids; [ -e ran ] && { trap '' TERM; sleep 999; }; touch ran; job work=0.5");
    let outcome = try_on(&machine, "sh copy");
    assert!(
        outcome.status.code() == Some(1)
            && outcome
                .stderr
                .contains("far longer than its run alone explains"),
        "{outcome:#?}"
    );
    machine
        .run("for pid in $(cat pids); do readlink /proc/$pid/exe; done; wc -l <pids")
        .gives("2");
}

#[test]
fn it_takes_a_free_gpu_or_that_of_a_gpu_pick_above_it_and_keeps_others_off() {
    let machine = machine();
    for above in ["", "gpu-pick --", "gpu-pick --shared --"] {
        machine.run(&format!("{above} sm-try --writable / --share timeslice sh -c 'gpu-pick --shared -- true; echo $? >status'")).says(1, "none of the command's own");
        assert_eq!(machine.read("status"), "4\n", "{above}");
    }
    let holder = machine.start("gpu-pick -- sh -c 'echo claimed; cat'");
    holder.line();
    try_on(&machine, "job").fails(4, "no GPU is free");
}

#[test]
#[ignore = "needs tmux"]
fn a_terminal_shows_what_it_waits_for() {
    let terminal = Terminal::open(
        machine(),
        "sm-try --writable / --share timeslice sh -c 'sleep 1; job load=1 work=99'",
    );
    for words in [
        "waiting for the GPU to be opened (0 of 1)",
        "waiting for work on the GPU",
        "s measured",
    ] {
        terminal.shows(words);
    }
    terminal.tmux("send C-c");
    terminal.is_given_back(130);
}

#[test]
#[ignore = "needs tmux"]
fn ctrl_z_frees_the_gpu_and_the_run_begins_again() {
    let script = "echo $$ >>pids; [ $SM_TRY_COPIES = 1 ] || [ -e again ] || exec job work=999; exec job work=2.6";
    let terminal = Terminal::open(
        machine().file("copy", script),
        "sm-try --writable / --share timeslice --copies 2 -o copies,limit sh copy",
    );
    terminal.tmux("run-shell 'await 4 . pids'");
    terminal.tmux("send C-z");
    terminal.shows("Stopped");
    terminal.tmux("send 'clear; echo holders=$(gpu-ps | wc -l).' Enter");
    terminal.shows("holders=0.");
    terminal.tmux("send 'touch again; fg; echo copies=$(wc -l <pids).' Enter");
    terminal.shows("2 slowdown");
    // Two runs alone, and the two copies twice.
    terminal.shows("copies=6.");
}

#[test]
fn an_empty_tmpdir_is_tmp_and_a_missing_one_is_named() {
    let machine = machine();
    let command = "sm-try --writable / --share timeslice sh -c 'echo $SM_TRY_DIR >folder'";
    machine.run(&format!("TMPDIR= {command}"));
    assert!(machine.read("folder").starts_with("/tmp/sm-try."));
    for command in [command, "sm-limit 0 16 -- true"] {
        machine
            .run(&format!("TMPDIR=/no/such {command}"))
            .fails(1, "cannot make a folder in /no/such (see TMPDIR)");
    }
}
