fn main() {
    gputools_core::os::main("sm-time", gputools_sm_time::run)
}
