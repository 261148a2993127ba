# shellcheck shell=bash disable=SC2154
# sm-active and sm-effective against sm-load.

effective() {
    sm-active -i "$GPU" "$@" | sm-effective -o effective
}

check_effective_equals_the_known_load() {
    need_activity
    for busy in 1 8 "$(quarter)" $(($(sms) / 2)) "$(sms)"; do
        load "$busy"
        effective -c 2 | near "$busy SMs" "$busy" 0.05
        stop_jobs
    done
}

check_effective_follows_the_duty() {
    need_activity
    load --duty 50% all
    effective -c 2 | near "all SMs, half of the time" $(($(sms) / 2)) 1
}

check_effective_needs_no_root() {
    need_activity
    local as=()
    if [ "$(id -u)" -eq 0 ]; then
        need setpriv
        as=(setpriv --reuid=65534 --regid=65534 --clear-groups)
    fi
    start started "${as[@]}" sm-load "$GPU" "$(quarter)" 1m
    sleep 0.2
    "${as[@]}" sh -c "sm-active -i $GPU | sm-effective -o effective" | near "unprivileged" "$(quarter)" 0.05
}

check_effective_of_an_idle_gpu_is_zero() {
    need_activity
    effective -d 100ms -c 10 | near idle 0 0
}

check_short_windows_survive_being_stopped() {
    need_activity
    load "$(quarter)"
    sm-active -i "$GPU" -d 100ms -t 10s >short &
    local reader=$!
    for pause in 0.02 0.07 0.13 0.35 0.19 1.01 0.09 0.26; do
        sleep 0.53
        kill -STOP "$reader"
        sleep "$pause"
        kill -CONT "$reader"
    done
    wait "$reader"
    sm-effective -o effective short | near "at 100 ms" "$(quarter)" 0.5
    sm-effective -o window short | near "windows" 0.7 0.601
}

check_every_field_has_a_value() {
    need_activity
    load "$(quarter)"
    has_every_field -d 200ms
}

check_lines_pass_at_once_and_head_ends_them() {
    need_activity
    local began=$SECONDS
    sm-active -i "$GPU" -d 1s 2>errors | sm-effective 2>>errors | head -1 | grep effective=
    if [ $((SECONDS - began)) -gt 4 ] || [ -s errors ]; then fail "slow or noisy: $(cat errors)"; fi
}

check_queries_are_not_gpu_processes() {
    need_activity
    start effective sh -c "sm-active -i $GPU -d 100ms -t 2s | sm-effective"
    same "processes" "$(smi --query-compute-apps=pid | wc -l)" 0
    wait
}

check_a_signal_ends_the_load() {
    need_activity
    load all
    kill -INT "$job"
    ends_with 130 wait "$job"
    grep -o 'event=stopped.*signal' out
    sleep 0.2
    effective -d 100ms -c 2 | near afterwards 0 0
}

check_nvidia_smi_dmon_needs_no_option() {
    sm-active -i "$GPU" --source gpm -d 100ms -c 1 >/dev/null || skip "no GPM"
    load "$(quarter)"
    nvidia-smi dmon -i "$GPU" --gpm-metrics 2 -o DT -c 4 | sm-effective -o effective |
        grep -v NA | near "in whole percents" "$(quarter)" 1.5
}
