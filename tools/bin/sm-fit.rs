fn main() {
    gputools_gpu::main("sm-fit", gputools_sm_fit::run)
}
