# shellcheck shell=bash disable=SC2154
# Windows in which the GPU idles, works and idles, so that its clock changes.

# burst TOLERANCE OPTION...: 3 s on all SMs within 20 s, read at each interval at once.
burst() {
    local intervals=(100ms 1s 5s 20s inf) readers=()
    # An idle clock to begin with.
    sleep 2.5
    for interval in "${intervals[@]}"; do
        sm-active -i "$GPU" -d "$interval" -t 20s -o +busy,occupancy "${@:2}" >"burst-$interval" &
        readers+=($!)
    done
    sleep 6.3
    sm-load "$GPU" all 3s >/dev/null
    for reader in "${readers[@]}"; do wait "$reader"; done
    for interval in "${intervals[@]}"; do
        mean effective "burst-$interval" | near "-d $interval" "$(share "$(sms)" 0.15)" "$1"
    done
    for interval in "${intervals[@]}"; do mean busy "burst-$interval"; done | near busy 0.15 0.01
}

check_a_burst_reads_the_same_at_every_interval() {
    need_activity
    burst 0.5
}

check_a_burst_reads_the_same_through_dcgm() {
    start_engine
    burst 0.5 --source dcgm --dcgm "$socket"
}

check_five_mixed_minutes_in_one_window() {
    need_activity
    local all sm_seconds=0 busy_seconds=0 began=$SECONDS
    all=$(sms)
    sm-active -i "$GPU" -d inf -t 5m -o +busy >mixed &
    local reader=$!
    RANDOM=1
    while [ $((SECONDS - began)) -lt 265 ]; do
        local count=$((RANDOM % all + 1)) duty=$((RANDOM % 2 ? 100 : 40)) seconds=$((RANDOM % 8 + 1))
        sleep "$((RANDOM % 12)).$((RANDOM % 10))"
        sm-load --duty "$duty%" "$GPU" "$count" "$seconds" >/dev/null
        sm_seconds=$((sm_seconds + count * duty * seconds)) busy_seconds=$((busy_seconds + duty * seconds))
    done
    wait "$reader"
    same windows "$(sm-effective -o window mixed)" 300.000
    local truth busy
    truth=$(share "$sm_seconds" 1/30000) busy=$(share "$busy_seconds" 1/30000)
    mean effective mixed | near "for $truth SMs" "$truth" "$(share "$truth" 0.02)"
    mean busy mixed | near "busy, for $busy" "$busy" "$(share "$busy" 0.02)"
}
