# shellcheck shell=bash disable=SC2154
# Who holds the GPU, and the tools that act on that.

check_gpu_ps_names_two_users() {
    need_root
    trap wait EXIT
    start held as nobody gpu-allocate "$GPU" 1G 4s
    start started as daemon sm-load "$GPU" 1 2s
    same "as root" "$(gpu-ps -i "$GPU" -o user,kind | xargs)" "nobody compute daemon compute"
    same "as nobody" "$(as nobody gpu-ps -i "$GPU" -o user | xargs)" "nobody daemon"
    same "pids and memory" "$(gpu-ps -i "$GPU" -o pid,memory | awk '{ print $1 ", " $2 / 1048576 }')" \
        "$(smi --query-compute-apps=pid,used_memory | sort -n)"
}

check_sm_report_tells_who_held_it_idle_and_who_worked() {
    need_root
    need_activity
    local sms
    sms=$(quarter)
    sm-active -i "$GPU" -d 500ms -o all --log gpu.log &
    sleep 1
    as nobody gpu-allocate "$GPU" 1G 30s >/dev/null
    sleep 2
    as daemon sm-load "$GPU" "$sms" 30s >/dev/null
    sleep 1.5
    sm-report --by user gpu.log
    share "$(sm-report --where user=nobody -o held_idle_hours gpu.log)" 3600 | near "seconds held idle" 30 1.5
    share "$(sm-report --where user=daemon -o sm_hours gpu.log)" 3600 | near SM-seconds $((sms * 30)) "$(share "$sms" 1.5)"
    same "the coverage" "$(sm-report -o coverage gpu.log | cut -c1-4 | sed s/0.99/1.00/)" 1.00
}

check_sm_report_finds_a_holder_with_no_counters() {
    sm-active -i "$GPU" --source none -d 500ms -o all --log none.log &
    sleep 1
    sm-load "$GPU" 1 5s >/dev/null
    sleep 2
    gpu-allocate "$GPU" 1G 30s >/dev/null
    sleep 1.5
    sm-report -o +busy,sm_coverage none.log
    share "$(sm-report -o held_idle_hours none.log 2>/dev/null)" 3600 | near "seconds held idle" 30 1.5
}

check_gpu_pick_selects_the_gpu_for_pytorch() {
    need_module torch
    local uuid
    uuid=$(gpu-pick -i "$GPU")
    same "PyTorch's GPU" "$(CUDA_VISIBLE_DEVICES=$uuid python3 -c 'import torch; print("GPU-%s" % torch.cuda.get_device_properties(0).uuid)')" "$uuid"
    load 1
    ends_with 4 gpu-pick -i "$GPU"
    same "with --shared" "$(gpu-pick -i "$GPU" --shared)" "$uuid"
}

check_pytorch_finds_its_card_under_numbers() {
    need_module torch
    need nvidia-cuda-mps-control
    local script='import os, torch
torch.ones(1, device="cuda").item()
print(int(os.environ["CUDA_VISIBLE_DEVICES"]), "GPU-%s" % torch.cuda.get_device_properties(0).uuid)'
    same "from gpu-pick" "$(gpu-pick -i "$GPU" --numbers -- python3 -c "$script")" "$GPU $(smi --query-gpu=uuid)"
    same "from sm-limit" "$(sm-limit --numbers "$GPU" 32 -- python3 -c "$script")" "0 $(smi --query-gpu=uuid)"
}

check_reserved_memory_counts_once_and_listed_memory_is_not_called_hidden() {
    local third
    third=$(($(gpu-info -i "$GPU" -o memory_free) / 3))
    start ready gpu-pick -i "$GPU" --memory $((2 * third)) -- \
        sh -c "echo ready; until [ -e go ]; do sleep 0.05; done; exec gpu-allocate $GPU $third inf"
    for state in reserved allocated; do
        gpu-pick -i "$GPU" --shared --memory $((third * 9 / 10)) -- true || fail "no room beside $state memory"
        ends_with 4 gpu-pick -i "$GPU" --shared --memory $((third * 11 / 10)) -- true
        touch go
        until grep -q held out; do sleep 0.05; done
    done
    load 1
    same "gpu-ps's messages" "none$(gpu-ps -i "$GPU" 2>&1 >/dev/null)" none
}

check_sm_top_shows_the_busy_sms_beside_the_utilization() {
    need tmux
    need_activity
    load "$(quarter)"
    LANG=C.UTF-8 tmux -S socket -f /dev/null new -d -x 80 -y 24 "sm-top -i $GPU"
    sleep 1.6
    tmux -S socket capture-pane -p >screen
    tmux -S socket kill-server
    grep -E "thin .* $(quarter)/$(sms) +100% .* $(id -un)" screen || fail "$(cat screen)"
    grep -E " $job +$(id -un) .* sm-load $GPU" screen || fail "$(cat screen)"
    grep -Eo '[0-9]+C' screen | tr -d C | near degrees "$(smi --query-gpu=temperature.gpu)" 3
}
