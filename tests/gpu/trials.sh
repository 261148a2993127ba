# shellcheck shell=bash disable=SC2154
# sm-try. No MPS client is ever killed.

# timed_slowdown FOLDER TRIAL: by the timers of bench/small.cu, whose output sm-try has kept in FOLDER.
timed_slowdown() {
    awk -F= '
        /^step/ { if (alone) { sum += $2; count++ } else alone = $2 }
        END { print sum / count / alone }' "$1/alone.0.out" "$1/$2".*
}

# The job's kernels take about 40% of its time, on all SMs. Its timer is in each copy's output.
check_sm_try_finds_the_counts_that_the_jobs_timer_gives() {
    need nvidia-cuda-mps-control
    need nvcc
    need_activity
    need_root
    local before start share copies fits
    before=$(settings)
    nvcc -O2 -arch=native -o small "$here/../bench/small.cu"
    install -d -o nobody kept
    start=$EPOCHREALTIME
    as nobody sm-try -i "$GPU" --share timeslice,mps --slowdown 1.5 --output kept -o share,copies,fits,slowdown -- ./small >trials
    awk -F= -v all="$(awk "BEGIN { print $EPOCHREALTIME - $start }")" '
        /^life/ { split(FILENAME, name, "."); if ($2 > life[name[1]]) life[name[1]] = $2 }
        END { for (run in life) { all -= life[run]; runs++ }; print all / runs }' kept/* | near "seconds added to a trial" 1 1
    cat trials
    while read -r share copies fits _; do
        same "$copies in $share, by the timer" "$fits" \
            "$(timed_slowdown kept "$share-$copies" | awk '{ print ($1 <= 1.5 ? "yes" : "no") }')"
    done < <(tail -n +2 trials)
    ends_with 1 pgrep -r R,S,D nvidia-cuda-mps
    same "what is left" "$(echo /tmp/sm-try.*)" '/tmp/sm-try.*'
    same "the card's settings" "$(settings)" "$before"
}

check_sm_try_measures_open_mps_and_imitated_mig() {
    need nvidia-cuda-mps-control
    need nvcc
    need_activity
    local share profile slowdown files
    nvcc -O2 -arch=native -o small "$here/../bench/small.cu"
    sm-try -i "$GPU" --share mps-open,mig --copies 2 --output ways -o share,profile,slowdown -- ./small >trials
    same "the ways" "$(cut -f1 trials | uniq | xargs)" "alone mps-open mig"
    while read -r share profile slowdown; do
        files=$share-2
        [ "$share" != mig ] || files=mig-$profile
        timed_slowdown ways "$files" | awk -v slowdown="$slowdown" '{ print slowdown / $1 }' |
            near "$share at $slowdown, over the job's timer" 1 0.1
    done < <(tail -n +2 trials)
    ends_with 1 pgrep -r R,S,D nvidia-cuda-mps
}

check_sm_try_ends_its_copies_after_a_time_or_a_signal() {
    need_activity
    local options=(-i "$GPU" --share timeslice --copies 2 --rate '([0-9]+)' -o copies)
    same "trials under --for" "$(sm-try "${options[@]}" --for 2s -- sh -c "sm-load $GPU 8 inf >/dev/null & while sleep 0.2; do echo 1; done" | xargs)" "1 2"
    ends_with 124 timeout -s INT 2 sm-try "${options[@]}" -- sm-load "$GPU" 8 inf
    same "the holders afterwards" "$(gpu-ps -i "$GPU" -o pid | wc -l)" 0
}

# Makes a project's folder and a home that belong to nobody, and goes into the first.
enter_project() {
    need nvidia-cuda-mps-control
    need_module torch
    need_module tqdm
    need_activity
    need_root
    rm -rf project
    install -d -o nobody project home
    install -o nobody "$here"/../bench/{train,serve}.py project
    cd project || exit
}

in_project() {
    as nobody env HOME="$scratch/home" "$@"
}

# steps_a_second FILE [FROM TO]: by the timer of bench/train.py, between two times or else after its fifth step.
steps_a_second() {
    tr '\r' '\n' <"$1" | awk -v from="${2:-0}" -v to="${3:-1e12}" '/^steps/ {
        for (i = 7; i <= NF; i++) if ($i >= from && $i <= to) { if (!count++) first = $i; last = $i }
        print (count - 1) / (last - first) }'
}

check_sm_try_leaves_a_training_scripts_folder_as_it_was() {
    enter_project
    local before share slowdown open=(--writable /)
    echo weights | in_project tee checkpoint.pt >/dev/null
    before=$(tar c --sort=name . | cksum)
    in_project sm-try -i "$GPU" --share timeslice,mps --copies 2 --output ../home/kept -o share,slowdown -- python3 train.py 70 --compile >../trials
    same "the folder" "$(tar c --sort=name . | cksum)" "$before"
    same "the ways" "$(cut -f1 ../trials | xargs)" "alone timeslice mps"
    while read -r share slowdown; do
        share "$slowdown" "$(steps_a_second "../home/kept/$share-2.0.out") / $(steps_a_second ../home/kept/alone.0.out)" |
            near "$share at $slowdown, over the job's timer" 1 0.1
    done < <(tail -n +2 ../trials)
    # The command holds no GPU, so sm-try proves its guard, runs it once, and ends.
    share 1 "$(added in_project sm-try -i "$GPU" --) - $(added in_project sm-try -i "$GPU" "${open[@]}" --)" | near "seconds that the guard adds" 0 0.3
}

# slowdowns SERVER TRAINER: both slowdowns by the jobs' own timers, given the files of their output.
slowdowns() {
    local from to p95 alone
    read -r _ from to p95 < <(grep ^served "$1")
    read -r _ _ _ alone < <(grep ^served ../home/kept/alone.0.out)
    echo "$(share "$p95" "1 / $alone") $(share "$(steps_a_second ../home/kept/alone.beside.out)" "1 / $(steps_a_second "$2" "$from" "$to")")"
}

check_sm_try_measures_a_server_beside_a_trainer() {
    enter_project
    local share profile server trainer timed answer
    in_project sm-try -i "$GPU" --latency 'p95=([0-9.]+)' --slowdown 2 --beside 'python3 train.py 280' --beside-rate '([0-9.]+)it/s' \
        --output ../home/kept -o share,profile,slowdown,beside_slowdown,value,fits -- python3 serve.py 4 >../trials 2>../answer
    cat ../trials ../answer
    while read -r share profile server trainer _; do
        read -ra timed < <(slowdowns ../home/kept/"$share-${profile%\%}".{0,beside}.out)
        { share "$server" "1 / ${timed[0]}" && share "$trainer" "1 / ${timed[1]}"; } | near "$share at $profile, over the jobs' timers" 1 0.15
    done < <(tail -n +2 ../trials)
    read -ra answer < <(grep 'the command had' ../answer | grep -oE '[0-9]+\.[0-9]+' | xargs)
    grep '^    ' ../answer | in_project sh -e >../pasted 2>/dev/null
    read -ra timed < <(slowdowns ../pasted ../pasted)
    { share "${answer[0]}" "1 / ${timed[0]}" && share "${answer[1]}" "1 / ${timed[1]}"; } | near "the answer, over its shell lines" 1 0.15
    ends_with 1 pgrep -r R,S,D nvidia-cuda-mps
}
