fn main() {
    gputools_gpu::main("gpu-ps", gputools_gpu_ps::run)
}
