fn main() {
    gputools_core::os::main("gpu-info", gputools_gpu_info::run)
}
