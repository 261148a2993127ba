fn main() {
    gputools_core::os::main("sm-limit", gputools_sm_limit::run)
}
