fn main() {
    gputools_gpu::main("sm-count", gputools_sm_count::run)
}
