# shellcheck shell=bash disable=SC2154
# sm-count and gpu-info against the driver's other clients.

check_sm_count_agrees_with_clinfo() {
    need clinfo
    local uuid units
    uuid=$(smi --query-gpu=uuid)
    units=$(clinfo --raw | awk -v uuid="${uuid#GPU-}" '
        $2 == "CL_DEVICE_UUID_KHR" && tolower($3) == uuid { ours = $1 }
        $2 == "CL_DEVICE_MAX_COMPUTE_UNITS" { units[$1] = $3 }
        END { print units[ours] }')
    [ -n "$units" ] || skip "clinfo does not list this GPU"
    for source in auto cuda opencl; do
        same "$source" "$(sm-count -i "$GPU" --source "$source" -o sms)" "$units"
    done
    echo "$units SMs"
}

check_sm_count_from_nvml_agrees_with_cuda() {
    sm-count -i "$GPU" --source nvml -o sms >count || skip "NVML has no sure count here"
    same nvml "$(cat count)" "$(sm-count -i "$GPU" --source cuda -o sms)"
}

check_measured_threads_equal_the_computed() {
    for block in 32 96 256 768 1024; do
        read -r threads measured < <(sm-count -i "$GPU" --block "$block" --measure -o threads,measured)
        same "block $block" "$measured" "$threads"
        echo "block $block: $measured"
    done
}

check_every_name_finds_the_same_gpu() {
    local uuid
    uuid=$(smi --query-gpu=uuid)
    for name in "$GPU" "$uuid" "${uuid:0:12}" "$(smi --query-gpu=pci.bus_id)" \
        "cuda:$(gpu-info -i "$GPU" -o cuda_ordinal)"; do
        same "$name" "$(gpu-info -i "$name" -o uuid)" "$uuid"
    done
    same visible "$(CUDA_VISIBLE_DEVICES=$uuid gpu-info -o uuid)" "$uuid"
    CUDA_VISIBLE_DEVICES='' ends_with 3 gpu-info -i "$GPU"
}

check_gpu_info_agrees_with_nvidia_smi() {
    same facts "$(gpu-info -i "$GPU" -o name,compute_capability,driver_version | sed 's/\t/, /g')" \
        "$(smi --query-gpu=name,compute_cap,driver_version)"
    for figure in total free; do
        echo $(($(gpu-info -i "$GPU" -o "memory_$figure") >> 20)) |
            near "$figure MiB" "$(smi "--query-gpu=memory.$figure")" 1
    done
}

check_gpu_info_matches_devicequery() {
    need deviceQuery
    # Less the program's name, its banner and the version of its runtime.
    deviceQuery | sed -E '1d; /CUDA Device Query/,+1d
        s,(Runtime Version +[0-9.]+ / )[0-9.]+,\1NA,; s/(Runtime Version = )[0-9.]+/\1NA/' >theirs
    gpu-info -f devicequery | sed 1d | diff theirs -
    echo "$(wc -l <theirs) lines are the same"
}
