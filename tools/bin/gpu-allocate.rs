fn main() {
    gputools_core::os::main("gpu-allocate", gputools_gpu_allocate::run)
}
