//! Facts about the terminal.

use std::os::fd::BorrowedFd;

use rustix::{process, termios};

/// Whether `fd` is a terminal, and this process is its foreground job.
pub fn in_foreground(fd: BorrowedFd<'_>) -> bool {
    termios::tcgetpgrp(fd) == Ok(process::getpgrp())
}

/// The columns of `fd`, if it is a terminal.
pub fn terminal_width(fd: BorrowedFd<'_>) -> Option<usize> {
    let columns = termios::tcgetwinsize(fd).ok()?.ws_col;
    (columns > 0).then_some(columns.into())
}
