fn main() {
    gputools_core::os::main("sm-effective", gputools_sm_effective::run)
}
