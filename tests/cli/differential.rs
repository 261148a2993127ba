//! The same awkward logs give the same output on one core and on many, from a file and from a
//! pipe, and in any order of files.

use std::fmt::Write;

use crate::support::{Machine, Outcome, side_by_side};

const START: u32 = 1_780_272_000;
/// Keeps a command on the first core that this process may use.
const ONE_CORE: &str = "taskset -c $(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')";

/// The commands that sum readings up, whose output does not depend on the order of the input.
const SUMS: [&str; 6] = [
    "sm-report -o all -f csv",
    "sm-report --by job --every 1h -o all -f csv",
    "sm-report -f html",
    "sm-effective --summary -o all",
    "sm-effective --every 1h -o all",
    "sm-effective -f prometheus",
];

/// One host's readings of two GPUs in `steps`, which are ten seconds each. The host chooses the layout.
/// A value depends only on its GPU and time, so that logs which overlap agree.
fn log(host: u32, steps: std::ops::Range<u32>) -> String {
    let mut log = String::from(match host % 4 {
        1 => "time,host,gpu,window,sms,active,job,note\n",
        3 => "n3: 1780272000 #Entity   SMACT\n",
        _ => "",
    });
    for (step, gpu) in steps.flat_map(|step| [(step, 0), (step, 1)]) {
        let (time, job) = (START + step * 10, step / 500);
        let seed = u64::from(step * 8 + host * 2 + gpu);
        let active = format!("{:.5}", fastrand::Rng::with_seed(seed).f64());
        match host % 4 {
            _ if step % 3001 == 3000 && gpu == 0 => writeln!(log, "a line of junk, 1 2"),
            0 => writeln!(log, "time={time} host=n0 gpu={gpu} window=10 sms=132 active={active} uuid=GPU-{gpu} processes={gpu} job={job} power=300.5"),
            1 => writeln!(log, "{time},n1,{gpu},10,80,{active},{job},\"of two lines,\nwhich must stay together in any part\""),
            2 => writeln!(log, r#"{{"time":{time},"host":"n2","gpu":"{gpu}","sms":108,"active":{active},"job":"{job}","note":"no window"}}"#),
            _ => writeln!(log, "n3: {time} GPU {gpu}     {active}{:40}", ""),
        }
        .unwrap();
    }
    log
}

fn machine() -> Machine {
    Machine::without_driver()
        .with("machine tally=true")
        .file("counts", "gpu=0 sms=40\ngpu=1 sms=40\n")
}

/// Runs a command, and tells too whether it started a thread.
fn run(machine: &Machine, before: &str, command: &str, after: &str) -> (Outcome, bool) {
    let outcome = machine.run(&format!(
        "folder=$(mktemp -dp .) && cp profile $folder
        {before} env LD_PRELOAD={} LD_LIBRARY_PATH=$PWD/$folder:$PWD {command} --counts counts {after}
        echo status $?; grep -c pthread_create $folder/calls 2>/dev/null",
        Machine::fake_library().display()
    ));
    let has_threads = outcome.status.success();
    (outcome, has_threads)
}

/// The words of the output, since a pipe's pauses set the widths of a table.
fn words(outcome: &Outcome) -> Vec<&str> {
    let (output, status) = outcome.stdout.rsplit_once("status ").unwrap();
    let status = status.split_whitespace().take(1);
    output.split_whitespace().chain(status).collect()
}

fn has_cores() -> bool {
    std::thread::available_parallelism().unwrap().get() > 1
}

#[test]
fn a_large_file_gives_one_result_on_all_cores_on_one_core_and_through_a_pipe() {
    let hosts = (0..4).map(|host| log(host, 0..3200));
    let machine = machine().file("log", hosts.collect::<String>());
    let filters = [
        "sm-effective",
        "sm-effective -f csv",
        "sm-effective -f table",
    ];
    side_by_side(SUMS.into_iter().chain(filters), |command| {
        let (many, has_threads) = run(&machine, "", command, "<log");
        assert_eq!(has_threads, has_cores(), "{command}");
        assert!(words(&many).len() > 8, "{many:#?}");
        assert_eq!(many.stderr.matches("stdin:").count(), 4, "{}", many.stderr);
        for (before, after) in [(ONE_CORE, "<log"), ("cat log |", "")] {
            let (one, has_threads) = run(&machine, before, command, after);
            assert!(!has_threads, "{before} {command}");
            assert_eq!(one.stderr, many.stderr, "{before} {command}");
            assert!(words(&one) == words(&many), "{before} {command}");
        }
    });
}

#[test]
fn an_exporters_scrapes_give_one_result_on_all_cores_and_on_one() {
    let mut log = String::new();
    for scrape in 0..700 {
        for (metric, scale) in [
            ("DEV_GPU_UTIL", 100.0),
            ("PROF_SM_ACTIVE", 1.0),
            ("DEV_SM_CLOCK", 1900.0),
        ] {
            writeln!(log, "# TYPE DCGM_FI_{metric} gauge").unwrap();
            for (gpu, pod) in [(0, 0), (0, scrape / 90), (1, 9)]
                .into_iter()
                .skip(usize::from(scrape < 90))
            {
                let value = scale * f64::from(1 + (scrape * 7 + gpu) % 99) / 100.0;
                writeln!(log, "DCGM_FI_{metric}{{gpu=\"{gpu}\",Hostname=\"a\",pod=\"p{pod}\",padding=\"{:200}\"}} {value}", "x").unwrap();
            }
        }
    }
    let machine = machine().file("log", log);
    side_by_side(
        ["sm-effective -o gpu,pod,active", SUMS[0], SUMS[3]],
        |command| {
            let ((many, has_threads), (one, _)) = (
                run(&machine, "", command, "log"),
                run(&machine, ONE_CORE, command, "log"),
            );
            assert_eq!(has_threads, has_cores(), "{command}");
            assert!(
                words(&many).len() > 3 && words(&many).ends_with(&["0"]),
                "{many:#?}"
            );
            assert!(
                (words(&many), &many.stderr) == (words(&one), &one.stderr),
                "{command}"
            );
        },
    );
}

#[test]
fn many_files_give_one_result_on_any_cores_and_in_any_order() {
    let (mut machine, mut names) = (machine(), Vec::new());
    // The parts of a host overlap, and every third is compressed.
    for part in 0..48 {
        let (name, first) = (format!("part.{part}"), part / 4 * 100);
        machine = machine.file(&name, log(part % 4, first..first + 120));
        names.push(name + if part % 3 == 0 { ".gz" } else { "" });
    }
    machine.run("seq -f part.%g 0 3 47 | xargs gzip").ok();
    let in_order = names.join(" ");
    fastrand::Rng::with_seed(1).shuffle(&mut names);
    side_by_side(SUMS, |command| {
        let (many, has_threads) = run(&machine, "", command, &in_order);
        assert_eq!(has_threads, has_cores(), "{command}");
        assert!(
            words(&many).len() > 8 && words(&many).ends_with(&["0"]),
            "{many:#?}"
        );
        for (before, files) in [(ONE_CORE, &in_order), ("", &names.join(" "))] {
            let (other, _) = run(&machine, before, command, files);
            assert_eq!(other.stderr, many.stderr, "{before} {command} {files}");
            assert_eq!(words(&other), words(&many), "{before} {command} {files}");
        }
    });
}

#[test]
fn damaged_files_among_many_get_the_same_messages_on_any_cores() {
    let mut machine = machine();
    for part in 0..90 {
        let damage = match part % 30 {
            7 => "a line of junk, 1 2\n",
            11 => "gpu=3 sms=10 active=0.5\n",
            13 => "host=b gpu=7 active=0.5\n",
            17 => "host=c gpu=0 sms=10 active=1.2\n",
            _ => "",
        };
        machine = machine.file(
            &format!("part.{part}"),
            log(0, part * 40..part * 40 + 60) + damage,
        );
    }
    machine
        .run("gzip part.*[1-6] && truncate -s -20 part.44.gz")
        .ok();
    let files = "part.[0-4]* absent - part.[5-9]* <part.0";
    side_by_side(SUMS, |command| {
        let ((many, has_threads), (one, _)) = (
            run(&machine, "", command, files),
            run(&machine, ONE_CORE, command, files),
        );
        assert_eq!(has_threads, has_cores(), "{command}");
        assert!(
            one.stderr.contains("part.44.gz") && words(&one).len() > 2,
            "{one:#?}"
        );
        assert_eq!(
            (words(&many), &many.stderr),
            (words(&one), &one.stderr),
            "{command}"
        );
    });
    machine
        .run("sm-report part.12.gz part.10 part.20 >>part.20")
        .fails(2, "also the output");
}
