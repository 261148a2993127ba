//! The process's dealings with Linux: how it reports, waits and ends.

pub mod proc;
mod process;
mod signal;
mod terminal;
mod wait;

pub use process::{
    HeldMessages, address_space, exit, exit_like, has_reported, hostname, main, report,
    temp_folder, tool_name, warn,
};
pub use signal::{catch_signals, is_not_ignored, signalled};
pub use terminal::{in_foreground, terminal_width};
pub use wait::{Process, Wake, Watch, holds_within, open_input, readable_within, wait};

// With the unwinder linked in, libc is the only library that a tool has to load.
#[cfg(target_env = "gnu")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}
