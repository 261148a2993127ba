fn main() {
    gputools_gpu::main("gpu-allocate", gputools_gpu_allocate::run)
}
