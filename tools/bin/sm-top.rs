fn main() {
    gputools_core::os::main("sm-top", gputools_sm_top::run)
}
