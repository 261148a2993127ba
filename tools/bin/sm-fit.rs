fn main() {
    gputools_core::os::main("sm-fit", gputools_sm_fit::run)
}
