fn main() {
    gputools_gpu::main("gpu-pick", gputools_gpu_pick::run)
}
