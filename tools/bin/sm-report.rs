fn main() {
    gputools_gpu::main("sm-report", gputools_sm_report::run)
}
