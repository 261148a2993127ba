//! sm-limit as a job of a shell, although its command has a process group of its own.

use crate::sm_limit::{CLIENT, machine};
use crate::support::{Terminal, eventually, side_by_side};

#[test]
#[ignore = "needs script"]
fn the_command_reads_the_terminal_and_ctrl_c_waits_for_its_clients() {
    for shell in ["sh", "timeout 600 sh"] {
        let machine = machine().file(
            "job",
            format!("read -r line; echo \"$line\" >typed; exec {CLIENT}"),
        );
        let mut live = machine.start(&format!(
            "script -qec 'echo $$ >pid; exec sm-limit 0 32 -- {shell} job' /dev/null"
        ));
        live.write("hello\n");
        live.until("ready");
        eventually("the terminal is taken back", || {
            let stat = machine.run("cat /proc/$(cat pid)/stat").ok();
            // Its process group, and the terminal's.
            stat.split(' ').nth(4) == stat.split(' ').nth(7)
        });
        // No shell could continue this job, so Ctrl-Z must not stop it.
        live.write("\u{1a}");
        live.write("\u{3}");
        assert_eq!(live.wait().status.code(), Some(9));
        let calls = machine.calls();
        assert!(calls.find("mps terminate").unwrap() < calls.find("got INT").unwrap());
        assert_eq!(machine.read("typed"), "hello\n");
    }
}

#[test]
#[ignore = "needs tmux"]
fn in_the_background_it_stops_when_the_command_reads_the_terminal() {
    // timeout(1) itself runs on while its child is stopped.
    for reader in ["sed s/^/read:/", "timeout 600 sed s/^/read:/"] {
        let terminal = Terminal::open(machine(), &format!("set -b; sm-limit 0 16 -- {reader} &"));
        let type_line = |line: &str, answer: &str| {
            terminal.tmux(&format!("send '{line}' Enter"));
            terminal.shows(answer);
        };
        terminal.shows("Stopped");
        type_line("clear; echo shell:$((1 + 1))", "shell:2");
        type_line("fg", "sm-limit");
        type_line("one", "read:one");
        terminal.tmux("send C-z");
        terminal.shows("Stopped");
        type_line("clear; bg", "& ");
        terminal.shows("Stopped");
        type_line("clear; fg", "sm-limit");
        type_line("two", "read:two");
        terminal.tmux("send C-d");
        terminal.shows("two ready:");
        terminal.is_given_back(0);
    }
}

#[test]
#[ignore = "needs tmux"]
fn a_background_job_that_does_not_read_runs_on_and_a_stopped_one_can_be_killed() {
    let terminal = Terminal::open(machine(), "set -b; sm-limit 0 16 -- true &");
    terminal.shows("Done");
    terminal.tmux("send 'sm-limit 0 16 -- cat &' Enter");
    terminal.shows("Stopped");
    terminal.tmux("send 'kill %%' Enter");
    terminal.shows("Terminated");
    terminal.tmux(
        "send 'echo got:$(sm-limit 0 16 -- sh -c \"echo asks$? >&2; head -1 /dev/tty\")' Enter",
    );
    terminal.shows("asks0");
    terminal.tmux("send secret Enter");
    terminal.shows("got:secret");
}

#[test]
#[ignore = "needs tmux"]
fn a_full_screen_program_can_be_suspended_and_continued() {
    let terminal = Terminal::open(machine(), "sm-limit 0 16 -- sm-top");
    terminal.suspend_and_continue("33/132");
    terminal.tmux("send q");
    terminal.is_given_back(0);
}

#[test]
#[ignore = "needs tmux and top"]
fn a_program_that_catches_the_stop_signals_has_its_terminal_under_each_wrapper() {
    let wrappers = [
        "sm-limit 0 32",
        "sm-limit 0 32 -- gpu-allocate 0 2M",
        "sm-time",
        "gpu-pick --shared",
    ];
    side_by_side(wrappers, |wrapper| {
        let terminal = Terminal::open(machine().with_jobs(), &format!("{wrapper} -- top -d 0.2"));
        terminal.shows("load average");
        terminal.tmux("send C-z");
        terminal.shows("Stopped");
        terminal.tmux("send 'clear; fg' Enter");
        terminal.shows("load average");
        terminal.tmux("send q");
        terminal.shows("ready:");
        terminal.is_given_back(0);
    });
    let terminal = Terminal::open(
        machine().file(
            "script",
            "sm-limit 0 32 -- nothing; head -1 | sed s/^/read:/",
        ),
        "sh script",
    );
    terminal.shows("cannot run nothing");
    terminal.tmux("send one Enter");
    terminal.shows("read:one");
}

#[test]
#[ignore = "needs tmux"]
fn a_program_that_ignores_sigttin_can_read_under_a_limited_shell() {
    let machine = machine().file("deaf", "trap '' TTIN; echo asks$?; sed s/^/read:/");
    let terminal = Terminal::open(machine, "PS1=inner: sm-limit 0 16 -- bash --norc");
    terminal.shows("--norc inner:");
    terminal.tmux("send 'sh deaf' Enter");
    terminal.shows("asks0");
    terminal.tmux("send one Enter");
    terminal.shows("read:one");
}

#[test]
#[ignore = "needs tmux"]
fn another_reader_in_the_pipeline_gets_the_terminal_back() {
    let machine = machine()
        .file(
            "left",
            "stty -icanon; echo raw; await 1 . done; stty icanon",
        )
        .file(
            "right",
            "read x; echo asks >&2; read y </dev/tty; echo got:$y | tee done",
        );
    let terminal = Terminal::open(machine, "sm-limit 0 16 -- sh left | sh right");
    terminal.shows("asks");
    terminal.tmux("send one Enter");
    terminal.shows("got:one ready:");
    terminal.is_given_back(0);
}

#[test]
#[ignore = "needs tmux"]
fn ctrl_c_in_a_program_that_has_the_terminal_ends_the_calling_script() {
    let machine = machine()
        .file("raw", "stty -icanon; echo is:raw; exec sleep 600")
        .file("script", "sm-limit 0 16 -- sh raw; exit 3");
    let terminal = Terminal::open(machine, "sh script");
    terminal.shows("is:raw");
    terminal.tmux("send C-c");
    terminal.is_given_back(130);
}
