//! The shipped hook and logger under a real Slurm, whose GPUs are the fake driver's.

use crate::support::{Machine, field};

/// Runs a script on tests/slurm/cluster. The device files are not in the driver's order, and Slurm lacks GPU 2.
fn on_cluster(tracking: &str, script: &str) -> (Machine, String) {
    on_site(tracking, "", script)
}

/// `site` changes the cluster's settings.
fn on_site(tracking: &str, site: &str, script: &str) -> (Machine, String) {
    let mut machine = Machine::new("h100")
        .file("script", script)
        .file("site", site);
    for (gpu, minor) in [3, 4, 0, 1, 2].into_iter().enumerate() {
        machine = machine.with(&format!(
            "{gpu} cc=9.0 sms=132 mig=0 active=kernels minor={minor} name=NVIDIA H100"
        ));
    }
    let output = machine
        .run(&format!("$ROOT/tests/slurm/cluster {tracking} ./script"))
        .ok();
    (machine, output)
}

/// The seconds from each of the job's prologs to its epilog.
fn allocated_seconds(machine: &Machine, job: &str) -> f64 {
    let clock = machine.read("clock");
    let lines = clock.lines().map(|line| Vec::from_iter(line.split(' ')));
    let signed = |words: Vec<&str>| {
        words[2].parse::<f64>().unwrap()
            * if words[1] == "prolog_slurmd" {
                -1.0
            } else {
                1.0
            }
    };
    lines.filter(|words| words[0] == job).map(signed).sum()
}

fn figures_of(machine: &Machine, condition: &str) -> String {
    machine
        .run(&format!(
            "sm-report --where {condition} --by user,account,partition -f logfmt \
         -o user,account,partition,gpus,held_hours,unopened_hours,sm_hours log/gputools/gpu.log"
        ))
        .ok()
}

fn seconds(figures: &str, key: &str) -> f64 {
    field(figures, key).parse::<f64>().unwrap() * 3600.0
}

const QUICK_LOGGER: &str = "logger=${logger/1m/500ms}";

/// A job's `load GPU-PLACE SMS DURATION` runs on the device file that Slurm has given it, as CUDA would.
const JOBS: &str = r#"
    cat >local/bin/load <<'END'
#!/bin/bash
gpus=(3 4 0 1)
exec env -u CUDA_VISIBLE_DEVICES sm-load "${gpus[${SLURM_JOB_GPUS%%,*}]}" "$@"
END
    chmod +x local/bin/load
    submit() { as "$1" sbatch -Q -A "${1/user/account}" "${@:2}"; }
    summaries() { cat user?/*.gpu.txt user?/*/*.gpu.txt 2>/dev/null | grep -c '^Job ' || true; }
"#;

fn each_job_gets_its_own_figures(tracking: &str) {
    let script = r#"
        as user2 mkdir out
        submit user1 --gres=gpu:2 --wrap 'sleep 4'
        submit user1 --gres=gpu:1 --wrap 'load 33 4s'
        submit user2 --gres=gpu:1 -o out/%j.txt --wrap 'load 99 3s'
        submit user2 --gres=gpu:1 --array 1-5 --wrap 'load $((SLURM_ARRAY_TASK_ID * 20)) 3s'
        wait_until '[ $(summaries) = 8 ]'
        cancelled=$(as user1 sbatch --parsable -A account1 --gres=gpu:1 -o cancelled.out --wrap 'load 66 2s; touch done; sleep 600')
        requeued=$(as user2 sbatch --parsable -A account2 --gres=gpu:1 --requeue --wrap 'load 10 2s; [ -e done ] || { touch done; sleep 600; }')
        wait_until '[ -e user1/done ] && [ -e user2/done ]'
        scancel $cancelled
        scontrol requeuehold $requeued
        wait_until '[ $(summaries) = 10 ]'
        # Slurm runs the prolog again only once its node has forgotten the job.
        sleep 6
        scontrol release $requeued
        wait_until '[ $(summaries) = 11 ]'
        echo $cancelled $requeued $(ls /run/gputools-jobs) $(sinfo -h -o %t)"#;
    let (machine, output) = on_cluster(tracking, &[JOBS, script].concat());
    assert_eq!(output, "9 10 idle\n");
    assert_eq!(machine.read("syslog") + &machine.read("logger.out"), "");
    let job_of = |task: u32| {
        machine
            .run(&format!(
                "sm-report --where array=4 --where task={task} --by job -o job log/gputools/gpu.log"
            ))
            .ok()
    };
    let tasks = (1..=5).map(|task| {
        (
            job_of(task).trim().to_owned(),
            2,
            1.0,
            f64::from(task) * 60.0,
        )
    });
    let others = [
        ("1", 1, 2.0, 0.0),
        ("2", 1, 1.0, 132.0),
        ("3", 2, 1.0, 297.0),
        ("9", 1, 1.0, 132.0),
        ("10", 2, 1.0, 40.0),
    ];
    let others = others.map(|(job, user, gpus, work)| (job.to_owned(), user, gpus, work));
    for (job, user, gpus, work) in tasks.chain(others) {
        let figures = figures_of(&machine, &format!("job={job}"));
        let owner = format!("user=user{user} account=account{user} partition=gpu ");
        assert!(
            figures.starts_with(&owner) && figures.lines().count() == 1,
            "{job}: {figures}"
        );
        let (held, truth) = (
            seconds(&figures, "held_hours") / gpus,
            allocated_seconds(&machine, &job),
        );
        assert!((held - truth).abs() < 1.0, "{job}: {held} s for {truth}");
        let seen = seconds(&figures, "sm_hours");
        assert!(
            (seen - work).abs() <= 0.05 * work,
            "{job}: {seen} SM-seconds for {work}"
        );
    }
    let unopened = figures_of(&machine, "job=1");
    assert_eq!(
        field(&unopened, "unopened_hours"),
        field(&unopened, "held_hours")
    );
    machine.run("stat -c '%u %n' user2/out/*.gpu.txt user2/slurm-4_2.*.txt user1/slurm-9.*").gives(
        "61002 user2/out/slurm-3.node1.gpu.txt\n61002 user2/slurm-4_2.node1.gpu.txt\n61001 user1/slurm-9.node1.gpu.txt",
    );
    let summary = machine.read("user2/out/slurm-3.node1.gpu.txt");
    assert!(
        summary.starts_with("Job 3 on node1, for ") && summary.contains("for 95% of the time"),
        "{summary}"
    );
    let summary = machine.read("user1/slurm-1.node1.gpu.txt");
    assert!(
        summary.contains("\nThis job never used its 2 GPUs: no process opened them.\n"),
        "{summary}"
    );
}

#[test]
#[ignore = "needs Slurm, root and cgroup v1"]
fn with_cgroups_each_job_gets_its_own_figures() {
    each_job_gets_its_own_figures("cgroup");
}

#[test]
#[ignore = "needs Slurm and root"]
fn on_a_node_with_no_cgroups_each_job_gets_its_own_figures() {
    each_job_gets_its_own_figures("linuxproc");
}

#[test]
#[ignore = "needs Slurm and root"]
fn the_hook_costs_no_job_and_no_node_whatever_fails() {
    let script = r#"
        run() { as user1 srun -Q --gres=gpu:1 "$@"; }
        echo 'machine fail=nvmlInit:9' >>profile; mv libcuda.so.1 libcuda.so libOpenCL.so.1 state
        run echo the driver fails
        wait_until '[ -s syslog ]'
        echo 'machine fail= hang=nvmlInit' >>profile; mv state/lib* .
        run echo the driver hangs
        echo 'machine hang=' >>profile

        wait_until '[ -z "$(squeue -h)" ]'; rm -f /run/gputools-jobs/.swept
        echo 'gpus=0 job=777' >/run/gputools-jobs/slurm-777
        ln -s $PWD/precious user1/slurm-3.node1.gpu.txt
        echo kept >precious
        run sleep 1
        wait_until 'grep -q "job 3: cannot write the summary" syslog && [ ! -e /run/gputools-jobs/slurm-777 ]'
        cat precious

        # The prolog's files are lost, as if it had never run.
        run sh -c 'touch waiting; while [ -e waiting ]; do sleep 0.1; done; env -u CUDA_VISIBLE_DEVICES sm-load 3 1 1s >/dev/null' &
        wait_until '[ -e user1/waiting ] && [ -e /run/gputools-jobs/slurm-4 ]'
        rm /run/gputools-jobs/{.job,slurm}-4 user1/waiting
        wait_until '[ -s user1/slurm-4.node1.gpu.txt ]'

        echo SUMMARY=no >/etc/default/gputools
        run sleep 1
        wait_until '[ -z "$(squeue -h)" ]'
        as user1 srun -Q echo no GPU
        wait_until '[ -z "$(squeue -h)" ] && ! grep -qs "gputool[s].--work" /proc/[0-9]*/cmdline'
        # The driver comes back while job 2 ends, which may or may not be recorded then.
        sed -i '/job 2:/d' syslog; rm -f user1/slurm-2.*
        ls user1 /run/gputools-jobs | grep slurm-
        sinfo -h -o %t"#;
    let (machine, output) = on_cluster("linuxproc", script);
    assert_eq!(
        output,
        "the driver fails\nthe driver hangs\nkept\nno GPU\nslurm-3.node1.gpu.txt\nslurm-4.node1.gpu.txt\nidle\n"
    );
    let syslog = machine.read("syslog");
    assert!(
        syslog.contains("job 1: gpu-info:") && syslog.lines().count() == 2,
        "{syslog}"
    );
}

#[test]
#[ignore = "needs Slurm and root"]
fn idle_and_stalled_jobs_are_warned_once_and_then_cancelled_and_no_other() {
    let script = r#"
        printf '#!/bin/sh\necho "$3: $2" >>%s/mails\n' $PWD >local/bin/mail; chmod +x local/bin/mail
        printf 'SUMMARY=no IDLE_WARN_MINUTES=0.05 IDLE_CANCEL_MINUTES=0.1 IDLE_EXCEPT="account=kept user=root" IDLE_STATE=%s/idle\n' $PWD >/etc/default/gputools
        sweep() { /usr/local/share/gputools/slurm-idle /var/log/gputools/gpu.log | sed 's/ for 0 minutes//'; }
        sweep_until() { wait_until "sweep >>said; $1"; }
        running() { squeue -h -r -o %i | sort | xargs; }
        has() { wait_until "[ \$(squeue -h -r -t R | wc -l) = $1 ]"; }
        clear() { scancel -p gpu; wait_until '[ -z "$(squeue -h)" ]'; }

        submit user1 --gres=gpu:1 --wrap 'sleep 600'
        submit user2 --gres=gpu:1 --wrap 'load --stall 2 inf'
        submit user1 --gres=gpu:2 --wrap 'load 1 inf'
        has 3
        sweep_until '[ $(sort -u said | grep -c "would cancel") = 2 ]'
        echo $(running) $(cat mails 2>/dev/null); sort -u said; rm said
        echo IDLE_ACT=yes >>/etc/default/gputools
        sweep_until '[ "$(running)" = 3 ]'
        sort mails; rm mails; clear

        submit user1 --gres=gpu:1 --array 1-2 --wrap '[ $SLURM_ARRAY_TASK_ID = 2 ] && sleep 600; load 1 inf'
        has 2; submit user1 --gres=gpu:1 -A kept --wrap 'sleep 600'
        suspended=$(as user2 sbatch --parsable --gres=gpu:1 --wrap 'sleep 600')
        has 4; scontrol suspend $suspended
        sweep_until '! running | grep -q 4_2'
        sleep 2; sweep; running; cat mails; rm mails; clear

        # The logger dies when the job has been warned.
        submit user1 --gres=gpu:1 --wrap 'sleep 600'
        sweep_until '[ -s mails ]'
        kill -STOP $(pgrep -f "^$PWD/real/sm-active"); sleep 4; sweep
        faketime -f +1h /usr/local/share/gputools/slurm-idle /var/log/gputools/gpu.log 2>&1 | grep -c 'check the logger'
        running"#;
    let (_, output) = on_site("linuxproc", QUICK_LOGGER, &[JOBS, script].concat());
    assert_eq!(
        Vec::from_iter(output.lines()),
        [
            "1 2 3",
            "would cancel job 1 of user1: unopened",
            "would cancel job 2 of user2: stalled",
            "would warn user1: job 1 on node1 has been unopened",
            "would warn user2: job 2 on node1 has been stalled",
            "user1: Job 1 does no work on its GPUs",
            "user2: Job 2 does no work on its GPUs",
            "4_1 6 7",
            "user1: Job 4_2 does no work on its GPUs",
            "1",
            "8",
        ]
    );
}

#[test]
#[ignore = "needs Slurm, root and logrotate"]
fn a_user_learns_nothing_of_anothers_jobs_and_gets_their_own_summary() {
    let script = r#"
        install -d -o gputools -g gputools /run/gputools
        metrics=$(setting metrics ExecStart); as gputools sh -c "${metrics/15s/300ms}" &
        leaks() { as user2 grep -rlsE 'user1|account1|[Jj]ob[= ]"?[0-9]' /var/log/gputools /run/gputools* $PWD/user1/*.gpu.txt || as user2 ls /run/gputools-jobs /var/log/gputools 2>/dev/null || true; }
        hold() {
            job=$(as user1 sbatch --parsable -A account1 --gres=gpu:1 --wrap 'load 33 1s; sleep 600')
            wait_until "grep -qs job=$job /var/log/gputools/gpu.log && grep -q '^gputools_holder_info' /run/gputools/gpu.prom"
        }
        release() { scancel $job; wait_until "[ -s user1/slurm-$job.node1.gpu.txt ]"; leaks; }
        hold; leaks; as user2 squeue -h
        wait_until 'gpu-ps 2>&1 | grep -q "GPU 3: job 1 of user1 has been given it, but no process has opened it"'
        as user2 gpu-ps 2>&1; release

        install -m 600 $ROOT/tools/fleet/gputools.logrotate rotation
        # A reboot removes the jobs' folder, and an earlier release has left it open.
        for before in 'rm -r' 'chmod -R a+rX'; do
            logrotate -f -s rotations rotation; $before /run/gputools-jobs
            hold; leaks; release
        done
        stat -c '%a %G %n' /var/log/gputools/* /run/gputools-jobs
        as user1 cat slurm-3.node1.gpu.txt | grep -c '^Job 3 on node1'"#;
    let (machine, output) = on_site(
        "linuxproc",
        &format!("{QUICK_LOGGER}; echo PrivateData=jobs >>slurm.conf"),
        &[JOBS, script].concat(),
    );
    assert_eq!(
        output,
        "640 gputools /var/log/gputools/gpu.log\n640 gputools /var/log/gputools/gpu.log.1\n\
         640 gputools /var/log/gputools/gpu.log.2.gz\n2750 gputools /run/gputools-jobs\n1\n"
    );
    assert_eq!(machine.read("syslog"), "");
}

/// The GPUs of each job in the log, by nvidia-smi's numbers.
fn gpus_by_job(machine: &Machine) -> String {
    machine.run("sm-report --by job,gpu -o job,gpu log/gputools/gpu.log | awk 'NF == 2 { print $1 \":\" $2 }' | xargs").ok()
}

#[test]
#[ignore = "needs Slurm and root"]
fn all_gpus_are_recorded_on_a_node_with_several_types_and_another_name() {
    let site = r#"
        mknod -m 666 dev/card0 c 1 220
        printf 'NodeName=other Name=gpu Type=%s Flags=nvidia_gpu_env\n' \
            "one MultipleFiles=$PWD/dev/card0,$PWD/dev/nvidia1" "two File=$PWD/dev/nvidia[2-4]" >gres.conf
        sed -i 's/NodeName=node1/NodeName=other NodeHostname=elsewhere/; s/Nodes=node1/Nodes=other/; s/Gres=gpu:4/Gres=gpu:one:1,gpu:two:3/' slurm.conf
        slurmd_options='-N other'"#;
    let script = r#"
        submit user1 --gres=gpu:one:1,gpu:two:2 --wrap 'sleep 3'
        wait_until '[ $(summaries) = 1 ]'
        submit user1 --gres=gpu:4 --wrap 'sleep 3'
        wait_until '[ $(summaries) = 2 ]'
        submit user2 --gres=gpu:two:1 -J $'x\n     Nodes=other CPU_IDs=0 Mem=0 GRES=gpu:two:3(IDX:1-3)\n' --wrap 'sleep 3'
        wait_until '[ $(summaries) = 3 ]'"#;
    let (machine, _) = on_site("linuxproc", site, &[JOBS, script].concat());
    assert_eq!(machine.read("syslog"), "");
    assert_eq!(gpus_by_job(&machine), "1:0 1:3 1:4 2:0 2:1 2:3 2:4 3:4\n");
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_summary_finds_its_place_and_root_opens_nothing_of_others() {
    let script = r#"
        install -d -m 777 open; as user1 mkdir node1 gone
        as gputools mkfifo /var/log/gputools/gpu.log.7
        (umask 077; echo "time=$(date +%s) window=9 gpu=9 busy=1 job=1" >secret; touch -d +1hour secret)
        as gputools ln -s $PWD/secret /var/log/gputools/gpu.log.8
        as user2 sh -c 'umask 0; mkfifo ../open/slurm-3.node1.gpu.txt; touch ../open/slurm-4.node1.gpu.txt'
        submit user1 --gres=gpu:1 -o %N/%j.txt --wrap 'sleep 2'
        submit user1 --gres=gpu:1 -o gone/%j.txt --wrap 'sleep 2; rm -r gone'
        for _ in 3 4; do submit user1 --gres=gpu:1 -o ../open/%j.txt --wrap 'sleep 2'; done
        wait_until '[ $(summaries) = 2 ] && [ $(grep -c "cannot write the summary" syslog) = 2 ]'
        cat open/slurm-4.node1.gpu.txt; grep -c 'never used its GPU:' user1/node1/slurm-1.*.txt user1/slurm-2.*.txt

        # The node forgets the user, and the logger is down while the job works.
        submit user2 --gres=gpu:1 --wrap 'while [ ! -e go ]; do sleep 0.1; done; load 66 3s; sleep 1; touch done; while [ -e go ]; do sleep 0.1; done'
        wait_until '[ -e /run/gputools-jobs/slurm-5 ]'; pkill -KILL -f "^$PWD/real/sm-active"
        touch user2/go; wait_until '[ -e user2/done ]'
        as gputools sh -c "exec ${logger/1m/300ms}" &
        wait_until 'grep -q job=5 /var/log/gputools/gpu.log'
        grep -v ^user2: /etc/passwd >passwd; cat passwd >/etc/passwd; rm user2/go
        wait_until '[ -s user2/slurm-5.node1.gpu.txt ]'
        sed -n 's/[0-9.]*%/N/; 2,$p' user2/slurm-5.node1.gpu.txt | sed 's/up to //'"#;
    let (_, output) = on_cluster("linuxproc", &[JOBS, script].concat());
    assert_eq!(
        output,
        "user1/node1/slurm-1.node1.gpu.txt:1\nuser1/slurm-2.node1.gpu.txt:1\n\
         Readings are missing for N of its time, so this summary is only of the rest.\n\
         In the recorded time, this job did not use its GPU: no process opened it.\n"
    );
}
