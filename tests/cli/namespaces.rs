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

#[test]
#[ignore = "needs unshare"]
fn the_memory_of_a_container_counts_once_if_a_claims_command_has_started_it() {
    let script = r#"
        exec 9>nvidia-uvm; cp $(type -P sleep) docker
        fits() { gpu-pick --shared --memory 30G -- true 2>/dev/null; echo $?; }
        for command in sleep ./docker; do
            echo 0 processes= used_mib=0 >>profile
            gpu-pick --shared --memory 30G -- sh -c "echo >started; exec $command 600" & picker=$!
            await 1 '' started; rm started
            sleep 600 & inside=$!
            echo 0::/system.slice/docker-$(printf %064d 7).scope >cgroup; mount --bind cgroup /proc/$inside/cgroup
            echo 0 processes=$inside:c30720 used_mib=30720 >>profile
            fits; kill $picker $inside; wait
        done"#;
    contained("", script).gives("4\n0");
}

#[test]
#[ignore = "needs unshare and tmux"]
fn sm_top_knows_of_the_hooks_allocations_and_of_hidden_holders() {
    let script = r#"
        mount -t tmpfs none /run; mkdir /run/gputools-jobs
        echo 0 active=0 busy=0 >>profile
        shows() { tmux -S socket new -d -x 120 sm-top; until tmux -S socket capture-pane -p | grep -Eo "$1"; do sleep 0.1; done; tmux -S socket kill-server; rm socket; }
        echo 'gpus=0 job=12 user=user1' >/run/gputools-jobs/slurm-12
        shows 'HELD .* user1 +12' | awk '{ print $1, $NF }'
        rm /run/gputools-jobs/*; echo 0 used_mib=60000 >>profile
        shows '1 HELD idle'"#;
    contained("", script).gives("HELD 12\n1 HELD idle");
}
