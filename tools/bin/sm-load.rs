fn main() {
    gputools_core::os::main("sm-load", gputools_sm_load::run)
}
