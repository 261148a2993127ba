//! `--jobs` and `--cut`, with allocation files that the tests write.

use crate::support::{Machine, eventually, field};

fn machine() -> Machine {
    let machine = Machine::new("h100").with("1 cc=9.0 sms=132 mig=0 active=0 name=NVIDIA H100");
    std::fs::create_dir(machine.path("jobs")).unwrap();
    machine
}

const ONCE: &str = "sm-active -d 100ms -c 1 --jobs jobs";

#[test]
fn an_allocated_gpu_has_its_job_although_no_process_has_it() {
    let machine = machine().file(
        "jobs/a",
        "gpus=GPU-ab010000 job=12 user=user1 account=\"a b\" partition=gpu array=10 task=1\n",
    );
    machine.run(&format!("{ONCE} -o gpu,processes,allocated,user,job,account,partition,array,task -f csv"))
        .gives("gpu,processes,allocated,user,job,account,partition,array,task\n0,0,0,\"\",\"\",\"\",\"\",\"\",\"\"\n1,0,1,user1,12,a b,gpu,10,1");
    machine
        .run("sm-active -d 100ms -c 1 -o allocated,account")
        .gives("NA\tNA\nNA\tNA");
    machine
        .run("sm-active -d 100ms -c 1 --jobs missing -o allocated")
        .gives("0\n0");
    let metrics = machine
        .run(&format!(
            "{ONCE} -i 1 | sm-effective -f prometheus | sed 's/host=[^,]*,//'"
        ))
        .ok();
    for line in [
        r#"gputools_allocated_jobs{gpu="1"} 1"#,
        r#"gputools_processes{gpu="1"} 0"#,
        r#"gputools_holder_info{gpu="1",user="user1",gpu_job="12",account="a b",partition="gpu"} 1"#,
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }
}

#[test]
fn files_as_editors_save_them_give_the_same_and_jobs_may_share_a_gpu() {
    let machine = machine()
        .file("jobs/a", "\u{feff}GPUS=0,1\r\njob=1\r\n")
        .file("jobs/b", "gpus=1 job=2")
        .file("jobs/b~", "gpus=0 job=3")
        .file("jobs/.draft", "gpus=");
    machine
        .run(&format!("{ONCE} -o allocated,job"))
        .gives("1\t1\n2\t1,2");
}

#[test]
fn a_bad_file_costs_one_message_and_no_reading() {
    for (text, words) in [
        ("job=1", "it needs gpus=LIST and job=NAME"),
        ("gpus=0 job=\"1", "a quote is not closed"),
        ("gpus=0 job=1\ngpus=1 job=2", "a file is for one job"),
        ("gpus=cuda:0 job=1", "name the GPUs by UUID"),
        ("gpus=GPU-ffff job=1", "names no GPU of this machine"),
        ("gpus=GPU-ab job=1", "jobs/bad"),
    ] {
        let machine = machine()
            .file("jobs/bad", text)
            .file("jobs/good", "gpus=1 job=5");
        let output = machine
            .run("sm-active -d 200ms -c 3 --jobs jobs -o job")
            .says(1, words);
        assert_eq!(output, "\n5\n".repeat(3));
    }
}

#[test]
fn a_cut_gives_each_job_its_own_windows_and_leaves_no_gap() {
    let machine = machine().with("0 active=0\nmachine tally=true");
    let sampler = machine.start("sm-active -i 0 -d 1h --cut --jobs jobs --log log");
    let has = |count: usize| eventually("a cut", || machine.read("log").lines().count() >= count);
    eventually("the start", || {
        machine.read("calls").contains("nvmlGpmSampleGet")
    });
    machine
        .run("await +3 ^sample calls; echo gpus=0 job=1 >draft; mv draft jobs/a")
        .ok();
    has(1);
    machine
        .run("await +3 ^sample calls; echo gpus=0 job=2 >draft; mv draft jobs/a")
        .ok();
    has(2);
    machine.run("rm jobs/a").ok();
    has(3);
    drop(sampler);
    let log = machine.read("log");
    assert_eq!(
        Vec::from_iter(log.lines().map(|line| field(line, "job"))),
        ["\"\"", "1", "2"]
    );
    assert!(
        log.lines()
            .all(|line| field(line, "window").parse::<f64>().unwrap() >= 0.09),
        "{log}"
    );
    let coverage = machine.run("sm-report -o coverage log").ok();
    assert!(coverage.trim().parse::<f64>().unwrap() > 0.98, "{log}");
}

#[test]
fn a_new_user_cuts_a_window_with_no_scheduler_too() {
    let machine = machine().with("0 active=kernels\nmachine tally=true");
    let sampler = machine.start("sm-active -i 0 -d 1h --cut --log log");
    eventually("the start", || {
        machine.read("calls").contains("nvmlGpmSampleGet")
    });
    machine
        .run("await +5 ^sample calls; sm-load 0 66 2s >/dev/null")
        .ok();
    eventually("two cuts", || machine.read("log").lines().count() >= 2);
    drop(sampler);
    let hours = machine
        .run("sm-report --where user=$(id -un) -o sm_hours log")
        .ok();
    let seconds = hours.trim().parse::<f64>().unwrap() * 3600.0;
    assert!((seconds - 132.0).abs() < 6.6, "{}", machine.read("log"));
}

#[test]
fn a_short_window_does_not_make_its_gpu_stale() {
    let line = |time: u32, gpu, window| {
        format!(
            "time={} host=a gpu={gpu} window={window} sms=10 active=0.5 interval=60\n",
            1_780_000_000 + time
        )
    };
    let log = [line(1, 0, 0.2), line(30, 1, 0.2), line(50, 1, 20.0)].concat();
    Machine::without_driver()
        .feed(
            log,
            "sm-effective -f prometheus | grep -c ^gputools_sm_effective",
        )
        .gives("2");
}

#[test]
fn tags_may_still_have_the_names_of_the_fields_of_allocations() {
    let line = machine()
        .run("sm-active -i 0 -d 100ms -c 1 -o all --tag account=x --tag partition=y")
        .ok();
    assert_eq!(line.matches("account=").count(), 1);
    assert_eq!(
        [field(&line, "account"), field(&line, "partition")],
        ["x", "y"]
    );
}
