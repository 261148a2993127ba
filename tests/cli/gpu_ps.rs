//! gpu-ps, and the holders in sm-active's records.

use crate::support::{Machine, field};

/// No Linux has such a pid.
const ABSENT: u32 = 5_000_000;

fn user(machine: &Machine) -> String {
    machine.run("id -un").ok().trim().into()
}

#[test]
fn a_holder_is_listed_with_its_user_memory_and_command() {
    let machine = Machine::new("mixed");
    machine.run("gpu-ps").gives("");
    machine
        .run("gpu-ps -f csv")
        .gives("gpu,pid,user,job,memory,command");
    let holder = machine.start("gpu-allocate 6 1G inf");
    holder.line();
    let (user, pid, bytes) = (user(&machine), holder.pid(), (1024 + 262) << 20);
    machine
        .run("gpu-ps -o gpu,pid,user,memory,kind,command")
        .gives(&format!(
            "6\t{pid}\t{user}\t{bytes}\tcompute\tgpu-allocate 6 1G inf"
        ));
    machine.run("age=$((EPOCHSECONDS - $(date +%s -d $(gpu-ps -o started)))); ((age >= 0 && age < 300))").ok();
    machine.run("gpu-ps -i 0-5").gives("");
}

#[test]
fn a_process_that_cannot_be_seen_keeps_its_line() {
    let machine = Machine::new("mig").with(&format!("0:3 processes={ABSENT}:c,0:c5,0:c6"));
    machine.run("gpu-ps -o gpu,pid,user,job,memory,command").gives(&format!("0:3\tNA\tNA\tNA\t5242880\tNA\n0:3\tNA\tNA\tNA\t6291456\tNA\n0:3\t{ABSENT}\tNA\tNA\tNA\tNA"));
    machine
        .run("sm-active -i 0 -o gpu,processes,user,job")
        .gives("0:0\t0\t\t\n0:3\t3\tNA\tNA");
    let many: String = (0..300)
        .map(|index| format!("{}:c1,", ABSENT + index))
        .collect();
    Machine::new("h100")
        .with(&format!("0 processes={many}"))
        .run("gpu-ps | wc -l")
        .gives("300");
}

#[test]
fn graphics_and_the_mps_server_are_listed_but_hold_nothing() {
    let machine = Machine::new("h100");
    machine
        .run("cp $(type -p sleep) nvidia-cuda-mps-server")
        .ok();
    let [server, client, desktop] = [
        "nvidia-cuda-mps-server",
        "-a $'secret\\e[2J' sleep",
        "sleep",
    ]
    .map(|name| machine.start(&format!("exec 9>nvidia-uvm; exec {name} 600")));
    machine.set(&format!(
        "0 processes={}:c66,{}:m100,{}:g9",
        server.pid(),
        client.pid(),
        desktop.pid()
    ));
    crate::support::eventually("three commands", || {
        machine.run("gpu-ps -o command | grep -vc bash").stdout == "3\n"
    });
    machine.run("gpu-ps -o kind,command | sort").gives(
        "graphics\tsleep 600\nmps\tsecret\\u001b[2J 600\nmps-server\tnvidia-cuda-mps-server 600",
    );
    let record = machine.run("sm-active -o all").ok();
    assert_eq!(
        [field(&record, "processes"), field(&record, "user")],
        ["1", &user(&machine)]
    );
    assert!(!record.contains("secret"));
}

#[test]
fn a_window_has_whoever_held_the_gpu_at_any_time_in_it() {
    let machine = Machine::new("h100").with("machine tally=true");
    let script = "sm-active -d inf -o processes >out & look='await +3 ^list calls'
        $look; for _ in 1 2; do gpu-allocate 0 2M -- $look; done; $look; kill $!; wait; cat out";
    machine.run(script).gives("2");
    machine.calls();
    machine.run("sm-active -d 100ms -c 1").ok();
    assert!(!machine.calls().contains("Processes"));
}

#[test]
fn a_list_that_hangs_delays_no_window() {
    let machine = Machine::new("mixed").with("1 hang=nvmlDeviceGetCompute");
    machine
        .run("sm-active -i 1,6 -o gpu,active,processes")
        .gives("1\t0.25000\tNA\n6\t1.00000\t0");
    machine
        .run("gpu-ps --timeout 1")
        .fails(1, "GPU 1: no answer");
    Machine::new("h100")
        .with("0 fail=nvmlDeviceGetCompute:3")
        .run("gpu-ps")
        .fails(3, "does not list its processes");
}

#[test]
fn tags_are_added_to_each_record() {
    let machine = Machine::new("h100");
    machine
        .run("sm-active -d 100ms -c 1 --tag rack=7 --tag 'note=a b' | cut -d' ' -f6-")
        .gives("active=0.25000 rack=7 note=\"a b\"");
    machine
        .run("sm-active -d 100ms -c 1 --tag rack=7 -o rack,gpu")
        .gives("7\t0");
    for (tag, words) in [
        ("User=x", "name of a field"),
        ("rack", "not KEY=VALUE"),
        ("a.b=1", "a key is"),
        ("a=1 --tag a=2", "given twice"),
    ] {
        machine
            .run(&format!("sm-active --tag {tag}"))
            .fails(2, words);
    }
}

#[test]
fn a_slurm_job_with_no_cgroup_is_known_by_its_step_daemon() {
    let machine = Machine::new("h100");
    let step = machine.start("exec -a 'slurmstepd: [77.batch]' bash -c 'gpu-allocate 0 1G inf; :'");
    step.line();
    machine.run("gpu-ps -o job").gives("77");
}
