# shellcheck shell=bash disable=SC2154
# The DCGM source, against a fresh host engine on a socket of our own.

start_engine() {
    need nv-hostengine
    [ "$(id -u)" -eq 0 ] || skip "nv-hostengine needs root"
    [ -n "${engine:-}" ] || ! pgrep -x nv-hostengine >/dev/null || skip "another DCGM engine runs"
    socket=$PWD/engine.sock
    rm -f "$socket"
    start Started stdbuf -oL nv-hostengine -n -d "$socket" --pid "$PWD/engine.pid" -f "$PWD/engine.log"
    engine=$job
}

through_dcgm() {
    sm-active -i "$GPU" --source dcgm --dcgm "$socket" "$@"
}

check_dcgm_equals_the_known_load() {
    start_engine
    load "$(quarter)"
    through_dcgm | sm-effective -o effective | near "a fresh engine" "$(quarter)" 0.2
    through_dcgm -d 100ms -c 20 | sm-effective -o effective | near "at 100 ms" "$(quarter)" 0.2
    has_every_field -d 2s --source dcgm --dcgm "$socket"
    kill "$job"
    wait "$job" || true
    load 8
    through_dcgm -d 250ms -c 2 | sm-effective -o effective | near "no old value" 8 0.2
}

# Groups are asked for one by one, as their list fails in an engine with no NvSwitch module.
our_groups() {
    {
        for id in 2 3 4 5; do dcgmi group --host "unix://$socket" -g "$id" -i || true; done
        dcgmi fieldgroup --host "unix://$socket" -l
    } | grep -c gputools
}

check_dcgm_keeps_nothing_of_ours() {
    need dcgmi
    start_engine
    through_dcgm -d 100ms -c 1 >/dev/null
    start active sm-active -i "$GPU" --source dcgm --dcgm "$socket" -d 100ms
    same "groups while it runs" "$(our_groups)" 2
    kill -KILL "$job"
    wait "$job" 2>/dev/null || true
    sleep 0.5
    same "groups afterwards" "$(our_groups)" 0
}

check_dcgm_recovers_from_a_restart() {
    start_engine
    load "$(quarter)"
    through_dcgm -d 500ms -t 9s >restart 2>errors &
    local reader=$!
    sleep 2
    kill "$engine"
    wait "$engine" || true
    sleep 1
    start_engine
    ends_with 1 wait "$reader"
    cat errors
    same messages "$(wc -l <errors)" 1
    grep -q active=NA restart || fail "no NA"
    tail -n 1 restart | sm-effective -o effective | near "the last" "$(quarter)" 0.2
    grep -v =NA restart | sm-effective -o effective | near "all but NA" "$(quarter)" 0.2
}

check_dcgmi_dmon_needs_no_option() {
    need dcgmi
    start_engine
    load "$(quarter)"
    dcgmi dmon --host "unix://$socket" -i "$GPU" -e 1002 -d 250 -c 8 | sm-effective -o effective |
        grep -v NA | near dcgmi "$(quarter)" 0.2
}
