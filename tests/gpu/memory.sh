# shellcheck shell=bash disable=SC2154
# gpu-allocate, as nvidia-smi and PyTorch see it.

free_mib() {
    smi --query-gpu=memory.free
}

check_allocate_holds_a_gib_and_little_more() {
    need_activity
    local before
    before=$(free_mib)
    start held gpu-allocate "$GPU" 1G 3s
    cat out
    smi --query-compute-apps=used_memory | near "MiB in nvidia-smi" $((1024 + 140)) 140
    echo $((before - $(free_mib) - 1024 - ($(grep -o 'overhead=[0-9]*' out | cut -d= -f2) >> 20))) |
        near "MiB not reported" 0 2
    sm-active -i "$GPU" -d 200ms -c 2 | sm-effective -o effective | near "SMs" 0 0
    wait "$job"
    grep -q 'released.*reason=time' out
    free_mib | near "MiB free afterwards" "$before" 0
}

check_allocate_sleeps_while_it_holds() {
    start held gpu-allocate "$GPU" 1G inf
    ticks() { awk '{ print $14 + $15 }' "/proc/$job/stat"; }
    local before
    before=$(ticks)
    sleep 3
    echo $(($(ticks) - before)) | near "clock ticks in 3 s" 0 2
}

check_allocate_takes_all() {
    start held gpu-allocate "$GPU" all inf
    free_mib | near "MiB free" 0 8
    ends_with 4 gpu-allocate "$GPU" 1G 1
    gpu-allocate --wait 1m "$GPU" 1G 0.1 >waited &
    sleep 1
    kill "$job"
    wait $!
    grep -q released waited
}

check_allocate_leaves_what_it_is_told() {
    [ "$(free_mib)" -gt 26000 ] || skip "needs 26 GB"
    gpu-allocate "$GPU" all-24G -- nvidia-smi -i "$GPU" --query-gpu=memory.free --format=csv,noheader,nounits |
        near "MiB free" 24576 8
}

check_allocate_makes_a_smaller_card_for_pytorch() {
    [ "$(free_mib)" -gt 26000 ] || skip "needs 26 GB"
    need_module torch
    CUDA_VISIBLE_DEVICES=$(smi --query-gpu=uuid) gpu-allocate "$GPU" all-24G -- python3 -c '
import torch
def fits(gib):
    try:
        torch.empty(gib << 30, dtype=torch.uint8, device="cuda")
    except torch.cuda.OutOfMemoryError:
        return False
    torch.cuda.empty_cache()
    return True
print(fits(20), fits(25))' >fits
    same "20 and 25 GiB" "$(cat fits)" "True False"
}

check_allocate_gives_back_after_every_signal() {
    local before
    before=$(free_mib)
    for signal in INT TERM HUP KILL; do
        start held gpu-allocate "$GPU" 2G inf
        kill "-$signal" "$job"
        ends_with $((128 + $(kill -l "$signal"))) wait "$job" 2>/dev/null
        [ "$signal" = KILL ] || grep -q 'released.*reason=signal' out
        free_mib | near "MiB free after $signal" "$before" 0
    done
}

check_allocate_passes_on_a_status_and_signals() {
    local before
    before=$(free_mib)
    ends_with 42 gpu-allocate "$GPU" 1G -- sh -c 'exit 42'
    start ready gpu-allocate "$GPU" 1G -- sh -c 'trap "exit 7" TERM; echo ready; while sleep 0.1; do :; done'
    kill -TERM "$job"
    ends_with 7 wait "$job"
    # A command that outlives gpu-allocate must not keep its memory.
    start ready gpu-allocate "$GPU" 1G -- sh -c 'echo ready; sleep 2'
    kill -KILL "$job"
    wait "$job" 2>/dev/null || true
    free_mib | near "MiB free after KILL" "$before" 0
}
