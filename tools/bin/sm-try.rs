fn main() {
    gputools_gpu::main("sm-try", gputools_sm_try::run)
}
