fn main() {
    gputools_gpu::main("sm-limit", gputools_sm_limit::run)
}
