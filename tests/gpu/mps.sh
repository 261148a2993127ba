# shellcheck shell=bash disable=SC2154
# Inside a job that MPS limits. The daemon is private, and no client is ever killed.

check_an_mps_limit_changes_no_count_and_no_load() {
    need nvidia-cuda-mps-control
    need_activity
    local all threads share
    all=$(sms) threads=$(sm-count -i "$GPU" -o threads)
    export CUDA_MPS_PIPE_DIRECTORY=$PWD/mps CUDA_MPS_LOG_DIRECTORY=$PWD/mps CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=25
    mkdir -p mps
    nvidia-cuda-mps-control -d
    trap 'wait; echo quit | nvidia-cuda-mps-control' EXIT
    for source in auto cuda; do
        same "$source" "$(sm-count -i "$GPU" --source "$source" -o sms)" "$all"
    done
    same "servers that a query started" "$(echo get_server_list | nvidia-cuda-mps-control | wc -l)" 0
    same gpu-info "$(gpu-info -i "$GPU" -o cuda_ordinal,threads | cut -f2)" "$threads"
    same "in a job that names its GPU" \
        "$(CUDA_VISIBLE_DEVICES=$(smi --query-gpu=uuid) sm-count --source cuda -o sms)" "$all"
    ends_with 3 sm-count -i "$GPU" --source opencl 2>errors
    grep -E "MPS limits|OpenCL" errors
    sm-count -i "$GPU" --measure 2>&1 | grep "MPS limits"
    ends_with 3 sm-load "$GPU" all 1s 2>errors
    grep "MPS limits .* of its $all SMs" errors
    share=$(grep -oE '[0-9]+ or fewer' errors | cut -d' ' -f1)
    start started sm-load "$GPU" "$share" 2s
    sleep 0.2
    effective | near "sm-load $share" "$share" 0.05
}
