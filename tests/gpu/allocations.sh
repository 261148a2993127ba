# shellcheck shell=bash disable=SC2154
# sm-active --jobs and --cut, with allocation files as a scheduler's hook writes them.

# allocated JOB COMMAND...
allocated() {
    echo "gpus=$uuid job=$1 account=test" >jobs/.draft
    mv jobs/.draft "jobs/$1"
    local start=$EPOCHREALTIME
    "${@:2}" >/dev/null
    rm "jobs/$1"
    awk "BEGIN { print $EPOCHREALTIME - $start }" >"held.$1"
}

# short_jobs SECONDS OPTION...: five jobs of 5 s under $logger, the last of which starts after SECONDS.
short_jobs() {
    local uuid job sms widths=(0 "$(quarter)" "$(sms)" 8 "$(($(sms) / 2))") start=$SECONDS
    uuid=$(smi --query-gpu=uuid)
    rm -rf jobs cut.log
    mkdir jobs
    sm-active -i "$GPU" -d 1m -o all --jobs jobs --cut --log cut.log "${@:2}" &
    logger=$!
    sleep 8
    allocated 0 sleep 5
    for job in 1 2 3; do allocated $job sm-load "$GPU" "${widths[job]}" 5s; done
    # The last comes after the clock has fallen.
    sleep $(($1 - SECONDS + start))
    allocated 4 sm-load "$GPU" "${widths[4]}" 5s
    sleep 1
    sm-report --by job -o job,held_hours,unopened_hours,sm_hours,memory_peak -f table cut.log
    for job in 0 1 2 3 4; do
        sms=${widths[job]}
        share "$(sm-report --where job=$job -o sm_hours cut.log)" 3600 | near "SM-seconds of job $job" $((sms * 5)) "$(share "$sms" 0.25)"
        share "$(sm-report --where job=$job -o held_hours cut.log)" 3600 | near "its seconds held" "$(cat held.$job)" 0.5
    done
}

check_short_jobs_get_their_own_figures_in_windows_of_a_minute() {
    need_activity
    local logger start=$SECONDS
    # The last job crosses the end of a whole window.
    short_jobs 57
    awk -v seconds=$((SECONDS - start)) -v ticks="$(getconf CLK_TCK)" '{ print 100 * ($14 + $15) / ticks / seconds }' "/proc/$logger/stat" |
        near "the logger's percent of a core" 0.5 0.5
}

check_short_jobs_get_their_own_figures_through_dcgm() {
    start_engine
    short_jobs 35 --source dcgm --dcgm "$socket"
}
