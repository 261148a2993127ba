//! Holders as they are seen from a container, and in a cgroup.

use crate::support::{Machine, Outcome};

/// Runs a script in namespaces of its own, where it may mount.
fn contained(options: &str, script: &str) -> Outcome {
    let unshare = format!("unshare --mount {options} $([ $UID = 0 ] || echo --map-root-user)");
    Machine::new("h100")
        .file("script", script)
        .run(&format!("{unshare} bash script"))
}

#[test]
#[ignore = "needs unshare"]
fn in_a_container_a_hosts_pid_gets_no_local_processs_name() {
    let script = "sleep 600 & echo 0 processes=$!:c1 >>profile; gpu-ps -o user,command; echo 0 processes= >>profile
        gpu-allocate 0 2M -- gpu-ps -o user,kind 2>/dev/null | grep -v event=";
    contained("--pid --fork --mount-proc", script).gives("NA\tNA\nroot\tcompute\n");
}

#[test]
#[ignore = "needs unshare"]
fn a_slurm_job_is_known_by_its_cgroup_its_step_daemon_or_its_environment() {
    let script = r#"
        exec 9>nvidia-uvm
        in_cgroup() { echo "0::/system.slice/slurmstepd.scope/$2/step_0/user/task_0" >cgroup.$1; mount --bind cgroup.$1 /proc/$1/cgroup; }
        sleep 600 & first=$!
        SLURM_JOB_ID=12 sleep 600 & second=$!
        read -r third < <(exec -a 'slurmstepd: [13.0]' bash -c 'SLURM_JOB_ID=99 sleep 600 & echo $!; wait')
        in_cgroup $first job_11; in_cgroup $second sAAAA; in_cgroup $third sBBBB
        echo 0 processes=$third:c1,$second:c1,$first:c1 >>profile
        for pid in $first $second $third; do await 1 ^sleep /proc/$pid/comm; done
        gpu-ps -o job | sort | xargs; sm-active -o job; kill $first $second $third"#;
    contained("", script).gives("11 12 13\n11,12,13\n");
}

#[test]
#[ignore = "needs unshare"]
fn a_name_service_that_hangs_delays_no_window() {
    let script = "exec 9>nvidia-uvm; sleep 600 & echo 0 processes=$!:c1 >>profile
        mkfifo passwd; mount --bind passwd /etc/passwd
        sm-active -d 200ms -c 2 -o active,user; gpu-ps -o user; kill $!";
    contained("", script).gives("0.25000\t0\n0.25000\t0\n0");
}
