fn main() {
    gputools_gpu::main("gpu-info", gputools_gpu_info::run)
}
