fn main() {
    gputools_core::os::main("sm-report", gputools_sm_report::run)
}
