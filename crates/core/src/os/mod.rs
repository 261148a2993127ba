//! The process's dealings with Linux: how it reports, waits and ends.

mod apart;
mod calendar;
mod child;
mod complaints;
mod lender;
mod memory;
mod process;
mod signal;
mod suspension;
mod terminal;
pub(crate) mod tree;
mod user;
mod wait;
mod witness;
mod zone;

pub(crate) use apart::spawn_apart;
pub use apart::wrap_apart;
pub use calendar::{Period, local_time, parse_length, parse_moment, time_ago};
pub use child::{adopt_orphans, children_cpu, command, reap_orphans, run_command, wrap_command};
pub use complaints::Complaints;
pub use memory::{descendants_memory, free_memory};
pub(crate) use process::tool_name;
pub use process::{
    HeldMessages, address_space, exit_like, has_reported, hostname, main, report, temp_folder, warn,
};
pub use signal::{catch_signals, signalled};
pub use suspension::DeferredStop;
pub use terminal::{in_foreground, terminal_width};
pub(crate) use user::login_name;
pub use wait::{Process, Wake, Watch, open_input, readable_within, wait};
pub use zone::{is_local_abbreviation, local_moments, local_zone};

// With the unwinder linked in, libc is the only library that a tool has to load.
#[cfg(target_env = "gnu")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}
