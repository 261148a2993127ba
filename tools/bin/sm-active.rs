fn main() {
    gputools_gpu::main("sm-active", gputools_sm_active::run)
}
