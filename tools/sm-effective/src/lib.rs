pub fn run() -> gputools_core::Result<()> {
    Ok(())
}
