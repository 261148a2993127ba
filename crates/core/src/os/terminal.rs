//! Facts about the terminal.

use std::os::fd::{AsRawFd, BorrowedFd};

/// Whether `fd` is a terminal, and this process is its foreground job.
pub fn in_foreground(fd: BorrowedFd<'_>) -> bool {
    // SAFETY: neither call takes a pointer.
    unsafe { libc::tcgetpgrp(fd.as_raw_fd()) == libc::getpgrp() }
}

/// The columns of `fd`, if it is a terminal.
pub fn terminal_width(fd: BorrowedFd<'_>) -> Option<usize> {
    // SAFETY: all zeros is a valid winsize, and TIOCGWINSZ writes only that.
    let size = unsafe {
        let mut size: libc::winsize = std::mem::zeroed();
        libc::ioctl(fd.as_raw_fd(), libc::TIOCGWINSZ, &mut size);
        size
    };
    Some(usize::from(size.ws_col)).filter(|&columns| columns > 0)
}
