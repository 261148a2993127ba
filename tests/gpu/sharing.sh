# shellcheck shell=bash disable=SC2154
# sm-time and sm-limit. No MPS client is ever killed.

check_sm_time_tells_what_a_load_used() {
    need_activity
    local sms max hours memory others elapsed
    sms=$(quarter)
    sm-time -i "$GPU" --report used -o max,sm_hours,memory_peak,others,elapsed,held sm-load "$GPU" "$sms" 3s >/dev/null
    cat used
    read -r max hours memory others elapsed _ <used
    near max "$sms" 0.1 <<<"$max"
    share "$hours" 3600 | near SM-seconds $((sms * 3)) "$(share "$sms" 0.09)"
    near "MiB of memory" 500 400 <<<$((memory >> 20))
    same others "$others" 0
    local start=$EPOCHREALTIME
    elapsed=$(sm-time -i "$GPU" -o elapsed sm-load "$GPU" 1 500ms 2>&1 >/dev/null)
    awk "BEGIN { print $EPOCHREALTIME - $start - $elapsed }" | near "seconds added" 0.15 0.15
    added sm-time | near "seconds added with no GPU held" 0.15 0.15
    load 1
    sm-time -i "$GPU" --report beside -o others sm-load "$GPU" "$sms" 1s >/dev/null
    same "others beside a load" "$(cat beside)" 1
}

check_sm_time_under_sm_limit_is_no_holder() {
    need nvidia-cuda-mps-control
    need_activity
    sm-limit "$GPU" 32 -- sm-time --report nested -o max,others sm-load "$GPU" 16 4s >/dev/null
    cut -f1 nested | near max 16 0.1
    same others "$(cut -f2 nested)" 0
}

settings() {
    nvidia-smi -i "$GPU" -q | grep -E -A2 'Mode|Power Limit|Applications Clocks' | grep -Ev 'Draw|Temp'
}

check_sm_limit_gives_pytorch_fewer_sms_and_leaves_nothing() {
    need nvidia-cuda-mps-control
    need_module torch
    need_activity
    need_root
    local before profile sms memory
    before=$(settings)
    trap wait EXIT
    start started as nobody sm-limit "$GPU" 32 -- python3 -uc '
import time, torch
x = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
(x @ x).sum().item()
print("started", torch.cuda.get_device_properties(0).multi_processor_count)
end = time.time() + 3
while time.time() < end:
    (x @ x)[0, 0].item()'
    sleep 0.3
    gpu-ps -i "$GPU" -o kind,user,memory
    sm-active -i "$GPU" -c 2 | sm-effective -o effective | near "a matrix product" 30.05 2.05
    same "holders under MPS" "$(sm-active -i "$GPU" -d 100ms -c 1 -o processes,user | xargs)" "1 nobody"
    wait "$job"
    same "PyTorch's SMs" "$(cat out)" "started 32"
    read -r profile sms memory < <(
        echo "sms=$(sms) active=0.1 uuid=$(smi --query-gpu=uuid)" | sm-fit --all -o profile,sms,memory 2>/dev/null | grep '^1g' | tail -1
    )
    same "$profile" "$(as nobody sm-limit -o sms "$GPU" "$profile" -- true 2>&1 | tail -1)" "$sms"
    as nobody sm-limit "$GPU" "$profile" -- gpu-allocate "$GPU" $((memory - (1 << 30))) 1ms -o event
    ends_with 4 as nobody sm-limit "$GPU" "$profile" -- gpu-allocate "$GPU" "$memory" 1ms
    added as nobody sm-limit "$GPU" 32 -- | near "seconds added" 0.5 0.5
    echo "seconds added with a profile: $(added as nobody sm-limit "$GPU" "$profile" --)"
    ends_with 1 pgrep -r R,S,D nvidia-cuda-mps
    same "what is left" "$(echo /tmp/sm-limit.*)" '/tmp/sm-limit.*'
    same "the card's settings" "$(settings)" "$before"
}

check_sm_time_names_the_bottleneck() {
    need_module torch
    need_activity
    local job=(python3 "$here/../bench/jobs.py" --seconds 4)
    cause() { sm-time -i "$GPU" -o bottleneck "$@" 2>&1 >/dev/null | tail -n 1; }
    same "a matrix product" "$(cause "${job[@]}" product)" compute
    same "a sum of arrays" "$(cause "${job[@]}" add)" memory
    same "a slow loader" "$(cause "${job[@]}" loader)" host
    same "eight SMs" "$(cause sm-load "$GPU" 8 3s)" narrow
}
