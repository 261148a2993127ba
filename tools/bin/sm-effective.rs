fn main() {
    gputools_gpu::main("sm-effective", gputools_sm_effective::run)
}
