//! Running users' commands: their signals and their terminal, claims on GPUs, a private MPS daemon, and the guard of their files.

mod cap;
mod choice;
mod claim;
mod cleanup;
#[allow(unsafe_code)]
mod command;
mod groups;
#[allow(unsafe_code)]
mod guard;
mod memory;
mod mps;
#[allow(unsafe_code)]
mod signal;
mod slowdown;
#[allow(unsafe_code)]
mod suspension;

pub use cap::*;
pub use choice::{Offer, Wish, take_alone};
pub use claim::Claim;
pub use cleanup::{TempFolder, is_full};
pub use command::{GpuUse, Group, adopt_orphans, children_cpu, command, reap_orphans, run_command};
pub use groups::ProcessGroups;
pub use guard::FileGuard;
pub use memory::{descendants_memory, free_memory};
pub use mps::{Control, Daemon};
pub use slowdown::Slowdown;
pub use suspension::DeferredStop;

/// If a job's `busy` is under this, the job mostly waits for the CPU and not for the GPU.
pub const HOST_BOUND: f64 = 0.5;

/// Environment variables, with their values.
pub type Variables = Vec<(&'static str, std::ffi::OsString)>;
