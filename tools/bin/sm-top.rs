fn main() {
    gputools_gpu::main("sm-top", gputools_sm_top::run)
}
