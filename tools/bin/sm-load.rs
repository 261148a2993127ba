fn main() {
    gputools_gpu::main("sm-load", gputools_sm_load::run)
}
