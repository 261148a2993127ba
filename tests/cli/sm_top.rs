//! sm-top, in a real terminal.

use crate::support::{Machine, Terminal, eventually};

/// 500 GPUs, of which node7's GPU 3 is held idle.
fn fleet() -> String {
    let line = |index| {
        let (active, user) = if index == 59 {
            (0.0, "ann")
        } else {
            (0.5, "ben")
        };
        format!(
            "host=node{} gpu={} window=1 sms=132 active={active} busy={active} processes=1 user={user} job=4711\n",
            index / 8,
            index % 8
        )
    };
    (0..500).map(line).collect()
}

#[test]
fn with_no_terminal_it_points_to_sm_effective() {
    Machine::new("h100")
        .run("sm-top")
        .fails(2, "use sm-active -d 1s | sm-effective");
}

#[test]
#[ignore = "needs tmux"]
fn one_look_tells_work_from_waste() {
    let machine = Machine::new("mixed").with("2 active=0");
    let holder = machine.start("gpu-allocate 2 1G inf");
    holder.line();
    let user = machine.run("id -un").ok();
    let terminal = Terminal::open(machine, "sm-top");
    terminal.shows("1 HELD idle 1 idle");
    let screen = terminal.shows("33/132 100%");
    let row = |gpu: usize| screen.lines().nth(2 + gpu).unwrap();
    assert!(
        row(1).contains("thin")
            && row(6).contains("works")
            && row(6).contains("\u{2588}\u{2588} 114/114"),
        "{screen}"
    );
    assert!(
        row(2).contains("HELD") && row(2).ends_with(user.trim()) && screen.contains("q quit"),
        "{screen}"
    );
    assert!(terminal.tmux("capture-pane -pe").contains("[3"));
    terminal.tmux("send q");
    terminal.is_given_back(0);
}

#[test]
#[ignore = "needs tmux"]
fn a_fleet_scrolls_sorts_filters_and_follows_the_size() {
    let terminal = Terminal::open(
        Machine::without_driver().file("log", fleet()),
        "cat log | NO_COLOR=1 sm-top",
    );
    terminal.shows("the input has ended");
    assert!(
        terminal
            .shows("500 GPUs: 499 working 1 HELD idle")
            .contains("1-20 of 500")
    );
    assert!(!terminal.tmux("capture-pane -pe").contains("[38"));
    for (keys, words) in [
        ("Down", "2-21 of"),
        ("NPage", "22-41 of"),
        ("End", "node62 3 works"),
        ("s", "USER node7 3 HELD"),
        ("r", "USER node62 3"),
        ("/ a n n Enter", "1 GPU: 1 HELD idle"),
        ("Escape", "500 GPUs"),
    ] {
        terminal.tmux(&format!("send {keys}"));
        terminal.shows(words);
    }
    for (size, words) in [
        ("-x 140 -y 40", "ben 4711"),
        ("-x 3 -y 2", "q q"),
        ("-x 40 -y 10", "66/132 50% ben"),
    ] {
        terminal.tmux(&format!("resize-window {size}"));
        terminal.shows(words);
    }
}

#[test]
#[ignore = "needs tmux"]
fn ctrl_z_and_ctrl_c_reach_the_pipeline_and_give_the_terminal_back() {
    let terminal = Terminal::open(Machine::new("h100"), "sm-active -d 200ms -o all | sm-top");
    terminal.suspend_and_continue("33/132");
    terminal.tmux("send C-c");
    terminal.is_given_back(130);
}

#[test]
#[ignore = "needs tmux"]
fn a_host_whose_log_ends_early_is_stale() {
    let line = |host, time: u32| {
        format!(
            "time={} host={host} gpu=0 window=60 sms=1 active=1\n",
            1_780_272_000 + time
        )
    };
    let log = line("a", 0) + &line("b", 120) + &line("c", 240);
    Terminal::open(
        Machine::without_driver().file("log", log),
        "sm-top -o host,state log",
    )
    .shows("a stale b works c works");
}

#[test]
#[ignore = "needs tmux"]
fn a_silent_host_is_stale_and_text_stays_text() {
    let log = "host=a.example.org gpu=0 window=0.1 sms=1 active=0\n\u{1b}]2;junk\u{7} 1 2\nhost=b gpu=0 window=600 sms=1 active=1 user=\"\\u001b]2;own\\u0007\"\n";
    let terminal = Terminal::open(
        Machine::without_driver().file("log", log),
        "{ cat log; sleep 600; } | sm-top -o host,state,user",
    );
    let screen = terminal.shows("a stale b works \\u001b]2;own\\u0007");
    assert!(screen.contains("stdin:2: '\\u001b]2;junk"), "{screen}");
    assert!(!["own\n", "junk\n"].contains(&&*terminal.tmux("display -p '#{pane_title}'")));
}

#[test]
#[ignore = "needs tmux"]
fn input_with_no_reading_and_a_machine_with_no_source_end_it() {
    for (command, words, status) in [
        (": | sm-top", "no reading in the input", 1),
        ("sm-top", "no NVIDIA driver", 3),
    ] {
        let terminal = Terminal::open(Machine::without_driver(), command);
        terminal.shows(words);
        terminal.is_given_back(status);
    }
}

#[test]
#[ignore = "needs tmux"]
fn it_lists_processes_and_shows_the_model_the_temperature_and_throttling() {
    let machine = Machine::new("mixed")
        .with("1 celsius=88 throttle=64")
        .with("6 throttle=2 processes=5000000:c700");
    let user = machine.run("id -un").ok();
    let holder = machine.start(
        "exec $(command -v gpu-allocate) 2 1G -- sh -c 'echo \"\u{1b}]2;own\u{7}\"; read x'",
    );
    holder.line();
    let terminal = Terminal::open(machine, "sm-top");
    terminal.shows(&format!("2 {} {} 1286 0%", holder.pid(), user.trim()));
    terminal.shows("6 5000000 NA NA 700 NA NA NA");
    let screen = terminal.shows(" gpu-allocate 2 1G -- sh -c echo");
    let row = |gpu: usize| screen.lines().nth(2 + gpu).unwrap();
    for (gpu, words) in [
        (1, "H100"),
        (1, "thin!"),
        (1, "88C"),
        (3, "RTX 5090"),
        (6, "works "),
    ] {
        assert!(row(gpu).contains(words), "{words} in\n{screen}");
    }
    assert!(screen.contains("1 throttled"), "{screen}");
    assert_ne!(terminal.tmux("display -p '#{pane_title}'"), "own\n");
    terminal.tmux("send / a l l o c Enter");
    assert!(!terminal.shows("1 GPU:").contains("5000000"));
    let lacks = |word| eventually(word, || !terminal.tmux("capture-pane -p").contains(word));
    terminal.tmux("send p");
    lacks("COMMAND");
    terminal.shows("1 GPU:");
    terminal.tmux("send p Escape");
    terminal.shows("8 GPUs");
    drop(holder);
    lacks("gpu-allocate");
}

#[test]
#[ignore = "needs tmux"]
fn a_busy_process_shows_its_cpu_and_a_long_list_scrolls() {
    let others: Vec<_> = (0..40).map(|n| format!("{}:c1", 5_000_000 + n)).collect();
    let machine = Machine::new("h100");
    let busy = machine.start("exec 9>nvidia-uvm; while :; do :; done");
    machine.set(&format!(
        "0 processes={}:c1,{}",
        busy.pid(),
        others.join(",")
    ));
    let terminal = Terminal::open(machine, "sm-top -d 500ms");
    terminal.shows("COMMAND 1-18 of 41");
    eventually("its CPU", || {
        let screen = terminal.tmux("capture-pane -p");
        let mut words = screen.lines().nth(5).unwrap().split(' ');
        let percent = words.find_map(|word| word.strip_suffix('%')?.parse::<u32>().ok());
        percent.is_some_and(|percent| (1..=105).contains(&percent))
    });
    drop(busy);
    terminal.tmux("send End");
    terminal.shows("0 5000039 NA");
    terminal.tmux("resize-window -x 50 -y 24");
    terminal.shows("CPU 23-40 of 40");
}

#[test]
#[ignore = "needs tmux"]
fn a_mig_device_with_no_counters_is_not_said_to_show_utilization() {
    let machine = Machine::new("mig").with("machine engine=0");
    Terminal::open(machine, "sm-top -i 1").shows("shows only memory and processes");
}

#[test]
#[ignore = "needs tmux"]
fn a_log_gives_the_model_and_throttling_and_an_allocation_holds_a_gpu() {
    let log = "gpu=0 window=1 sms=108 active=1 name=\"NVIDIA A100-SXM4-80GB\" temperature=71 throttle=gpu_idle,sw_power_cap\n";
    Terminal::open(
        Machine::without_driver().file("log", log),
        "sm-top -o name,state,temperature log",
    )
    .shows("A100-SXM4 works! 71C");
    let machine = Machine::new("h100").with("0 active=0");
    machine
        .run("mkdir jobs; echo gpus=0 job=12 user=user1 account=chem >jobs/12")
        .ok();
    Terminal::open(machine, "sm-top --jobs jobs -o state,user,job,account")
        .shows("HELD user1 12 chem");
}

#[test]
#[ignore = "needs tmux"]
fn a_summary_of_many_states_fits_80_columns() {
    let states = [
        "active=1 throttle=sw_power_cap",
        "active=0.1 busy=1",
        "busy=1",
        "active=0 user=a",
        "active=0",
        "active=NA",
    ];
    let lines = states.iter().enumerate();
    let log: String = lines
        .map(|(gpu, keys)| format!("gpu={gpu} sms=100 {keys}\n"))
        .collect();
    Terminal::open(Machine::without_driver().file("log", log), "sm-top log")
        .shows("1 working 1 thin 1 busy 1 HELD idle 1 idle 1 down 1 throttled");
}

#[test]
#[ignore = "needs tmux"]
fn it_ends_when_its_terminal_closes_also_if_sighup_is_ignored() {
    for trap in [":", "trap \"\" HUP"] {
        let command = format!("sh -c '{trap}; echo pid=$$ >&2; read x; exec sm-top'");
        let terminal = Terminal::open(Machine::new("h100"), &command);
        let mut pid = 0u32;
        eventually("its pid", || {
            let screen = terminal.tmux("capture-pane -p");
            let number = screen
                .lines()
                .find_map(|line| line.strip_prefix("pid=")?.parse().ok());
            pid = number.unwrap_or(0);
            pid > 0
        });
        terminal.tmux("send Enter");
        terminal.shows("33/132");
        terminal.tmux("kill-server");
        eventually("its end", || {
            std::fs::read_to_string(format!("/proc/{pid}/stat"))
                .map_or(true, |stat| stat.contains(") Z "))
        });
    }
}

#[test]
#[ignore = "needs script"]
fn a_terminal_that_claims_to_be_huge_costs_little_memory() {
    let script = "script -qec 'stty rows 65535 cols 65535; ulimit -v 2000000; timeout --foreground 3 sm-top' /dev/null";
    let outcome = Machine::new("h100").run(&format!("sleep 4 | TERM=xterm {script}"));
    assert_eq!(outcome.status.code(), Some(124), "{}", outcome.stdout);
    assert!(outcome.stdout.contains("thin"), "{}", outcome.stdout);
}
