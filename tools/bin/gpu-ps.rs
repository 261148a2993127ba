fn main() {
    gputools_core::os::main("gpu-ps", gputools_gpu_ps::run)
}
