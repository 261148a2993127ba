fn main() {
    gputools_core::os::main("gpu-idle", gputools_gpu_idle::run)
}
