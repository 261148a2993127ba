fn main() {
    gputools_core::os::main("gpu-pick", gputools_gpu_pick::run)
}
