//! Waiting out the time, and showing a terminal how much is left.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use gputools_core::Result;
use gputools_core::os::{self, Wake};
use gputools_core::units::show_duration;

const ERASE_LINE: &str = "\r\x1b[K";

/// Waits for `duration`. If there is no terminal to show the time on, it sleeps until the end.
pub fn wait(duration: Duration) -> Result<Wake> {
    let end = Instant::now().checked_add(duration);
    let Some(end) = end.filter(|_| io::stderr().is_terminal()) else {
        return os::wait(end, &[]);
    };
    loop {
        let seconds = end
            .saturating_duration_since(Instant::now())
            .as_secs_f64()
            .ceil() as u64;
        let left = show_duration(Duration::from_secs(seconds));
        show(&format!("{ERASE_LINE}{left} left"));
        let tick = end.checked_sub(Duration::from_secs(seconds.saturating_sub(1)));
        let wake = os::wait(tick.or(Some(end)), &[])?;
        if wake != Wake::Time || Instant::now() >= end {
            show(ERASE_LINE);
            return Ok(wake);
        }
    }
}

/// A job in the background must not write over the shell's prompt.
fn show(text: &str) {
    if os::in_foreground(io::stderr().as_fd()) {
        // A failed write does not matter: the memory is held all the same.
        drop(io::stderr().write_all(text.as_bytes()));
    }
}
