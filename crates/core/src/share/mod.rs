//! Giving a GPU, or a part of one, to a command.

mod cap;
mod choice;
mod claim;
mod crew;
mod keeper;
mod mps;
mod reservation;
mod slowdown;

pub use cap::{Cap, EvenShare, MOST_COPIES, outside_mps, shown, shown_by_daemon};
pub use choice::{Offer, Wish, take_alone};
pub use claim::Claim;
pub use crew::Crew;
pub use mps::{Control, Daemon};
pub use slowdown::Slowdown;

/// If a job's `busy` is under this, the job mostly waits for the CPU and not for the GPU.
pub const HOST_BOUND: f64 = 0.5;

/// Environment variables, with their values.
pub type Variables = Vec<(&'static str, std::ffi::OsString)>;
