fn main() {
    gputools_gpu::main("sm-time", gputools_sm_time::run)
}
