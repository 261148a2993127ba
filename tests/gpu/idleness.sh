# shellcheck shell=bash disable=SC2154
# stalled, the sleepers, and gpu-idle.

waiter() {
    exec python3 "$here/../bench/waiters.py" "$@"
}

# record SECONDS: logs the GPU to ./idle.log.
record() {
    rm -f idle.log
    sm-active -i "$GPU" -d 1s -t "$1" -o all --log idle.log
}

check_a_late_rank_stalls_its_peer_and_an_exchange_does_not() {
    need_module torch
    need_activity
    (waiter late 23 1 >/dev/null) &
    start started waiter late 23 0
    sleep 1
    record 20
    echo "nvidia-smi's utilization: $(smi --query-gpu=utilization.gpu)%"
    sm-effective -o stalled idle.log | near stalled 1 0.01
    gpu-idle --for 19s idle.log | tee listed
    grep -q state=stalled listed || fail "gpu-idle does not list it"
    wait
    (waiter exchange 4 1 >/dev/null) &
    start started waiter exchange 4 0
    record 3
    sm-effective -o stalled idle.log | near "stalled, in an exchange" 0 0.01
    same "the holders listed" "$(gpu-idle --for 1s idle.log | wc -l)" 0
}

# Each job runs alone, and its loading and its end are in the log too.
check_no_job_that_works_is_stalled() {
    need_module torch
    need_module cupy
    need_activity
    start active sm-active -i "$GPU" -d 200ms -o all
    for name in product add double train loader loading llm serve; do
        python3 "$here/../bench/jobs.py" "$name" --seconds 1 >/dev/null
    done
    (waiter integers 1.5 >/dev/null)
    sm-load "$GPU" 1 1s >/dev/null
    sm-effective -o stalled out | grep -v NA | near stalled 0 0.01
    sm-effective -o video out | grep -v NA | near video 0 0
}

check_sm_load_stalls_on_request() {
    need_activity
    load --stall "$(quarter)"
    record 3
    sm-effective -o stalled idle.log | near stalled 1 0.01
    sm-effective -o effective idle.log | near SMs "$(quarter)" 0.1
}

# Each process belongs to a user of its own, whose number is its name.
check_only_a_sleeper_is_listed_beside_a_job_that_fills_the_card() {
    need_module torch
    need_activity
    need_root
    local user=61000 kind
    cp "$here"/../bench/{jobs,waiters}.py .
    as_next() { exec setpriv --reuid "$user" --regid "$user" --clear-groups env HOME=/tmp python3 "$@"; }
    for kind in sleep thin blocking; do
        user=$((user + 1))
        (as_next waiters.py "$kind" 42 >"$kind.out") &
    done
    user=$((user + 1))
    (as_next jobs.py product --seconds 42 >/dev/null) &
    until [ "$(cat {sleep,thin,blocking}.out 2>/dev/null | wc -l)" = 3 ]; do sleep 0.2; done
    # The driver remembers for ten seconds who has worked.
    sleep 13
    rm -f idle.log
    sm-active -i "$GPU" -d 5s -c 4 -o all --log idle.log
    sm-effective -o busy,user,asleep_users idle.log
    same "the sleepers" "$(gpu-idle --asleep --for 19s -o user,state idle.log | xargs)" "61001 asleep"
    same "the holders listed without --asleep" "$(gpu-idle --for 1s idle.log | wc -l)" 0
    stop_jobs
    start started waiter thin 20
    sm-active -i "$GPU" -d 2s -c 4 -o all --source none --log smi.log &
    sm-active -i "$GPU" -d 2s -c 4 -o all --log thin.log
    wait $!
    echo "thin work alone: busy $(mean busy thin.log), and by utilization $(sm-effective -o busy smi.log | xargs)"
    same "the holders listed for thin work" "$(gpu-idle --asleep --for 2s thin.log | wc -l)" 0
}

check_the_shipped_logger_takes_under_a_hundredth_of_a_core() {
    need_activity
    load 8
    TIMEFORMAT='%U %S'
    { time sm-active -i "$GPU" -d 1m -t 20s -o all --jobs no-jobs --cut >/dev/null; } 2>long
    { time sm-active -i "$GPU" -d 1m -t 1s -o all --jobs no-jobs --cut >/dev/null; } 2>short
    paste long short | awk '{ print ($1 + $2 - $3 - $4) / 19 * 100 }' | near "percent of a core" 0.5 0.5
}
