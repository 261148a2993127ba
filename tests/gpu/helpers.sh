# shellcheck shell=bash
# What the checks share. Each check runs in a subshell of its own, under set -e.

skip() {
    echo "$*"
    exit 77
}

fail() {
    echo "$*"
    exit 1
}

need() {
    command -v "$1" >/dev/null || skip "needs $1"
}

need_module() {
    python3 -c "import importlib.util as u; exit(not u.find_spec('$1'))" 2>/dev/null || skip "needs Python's $1"
}

need_activity() {
    sm-active -i "$GPU" -d 100ms -c 1 >/dev/null || [ $? -ne 3 ] || skip "no source of SM activity"
}

stop_jobs() {
    jobs -p | xargs -r kill 2>/dev/null || true
    wait
}

# same WHAT FOUND EXPECTED
same() {
    if [ -z "$2" ] || [ "$2" != "$3" ]; then fail "$1: '$2', not '$3'"; fi
}

# ends_with STATUS COMMAND...
ends_with() {
    local status=0
    "${@:2}" || status=$?
    same "the status of $2" "$status" "$1"
}

# near WHAT EXPECTED TOLERANCE: every line of input is such a number. Prints their range.
near() {
    awk -v what="$1" -v want="$2" -v slack="$3" '
        $0 !~ /^-?[0-9.]+$/ || $0 < want - slack || $0 > want + slack { bad = bad " " $0 }
        NR == 1 || $0 < low { low = $0 }
        NR == 1 || $0 > high { high = $0 }
        END {
            print what ": " (low == high ? low : low " to " high) (NR > 1 ? " in " NR " readings" : "")
            if (bad != "" || !NR) { print "not within " slack " of " want ":" bad; exit 1 }
        }'
}

# start WORD COMMAND...: runs COMMAND in the background as $job, until it has printed WORD in ./out.
start() {
    : >out
    # With job control, a background job keeps its SIGINT.
    set -m
    "${@:2}" >out &
    job=$!
    set +m
    until grep -q "$1" out; do
        kill -0 "$job" 2>/dev/null || fail "$2 ended early"
        sleep 0.05
    done
}

# load ARGUMENT...: starts sm-load, and waits for the counters, which lag by up to 100 ms.
load() {
    start started sm-load "$GPU" "$@" 2m
    sleep 0.2
}

# has_every_field OPTION...
has_every_field() {
    sm-active -i "$GPU" -c 1 -o all --jobs no-jobs --cut "$@" | tee all
    # Only a MIG device has a card_power, and only GPM tells of stalls.
    if [ ! -s all ] || sed 's/card_power=NA//; /source=dcgm/s/stalled=NA//' all | grep -q =NA; then fail "a field is NA"; fi
}

# mean FIELD LOG: by time, over all its windows.
mean() {
    sm-effective -o "window,$1" "$2" | awk '
        $2 == "NA" { missing = 1 }
        { time += $1; sum += $1 * $2 }
        END { if (missing) print "NA"; else printf "%.3f\n", sum / time }'
}

# share OF FRACTION
share() {
    awk "BEGIN { print $1 * $2 }"
}

sms() {
    sm-count -i "$GPU" -o sms
}

quarter() {
    echo $(($(sms) / 4))
}

smi() {
    nvidia-smi -i "$GPU" "$@" --format=csv,noheader,nounits
}

need_root() {
    [ "$(id -u)" -eq 0 ] || skip "needs root, to become other users"
}

# as USER COMMAND...
as() {
    setpriv --reuid "$1" --regid "$(id -g "$1")" --clear-groups env HOME=/tmp "${@:2}"
}

# added COMMAND...: how many seconds longer `sleep 1` takes under it.
added() {
    local start=$EPOCHREALTIME
    "$@" sleep 1 >/dev/null 2>&1
    awk "BEGIN { printf \"%.2f\n\", $EPOCHREALTIME - $start - 1 }"
}
