fn main() {
    gputools_core::os::main("sm-active", gputools_sm_active::run)
}
