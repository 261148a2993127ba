fn main() {
    gputools_core::os::main("sm-count", gputools_sm_count::run)
}
