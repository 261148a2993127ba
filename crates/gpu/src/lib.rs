//! The live machine: its drivers, its GPUs, their activity, and who holds them.

pub mod activity;
pub mod client;
#[allow(unsafe_code)]
mod driver;
mod gpu;
pub mod task;

use gputools_core::{Result, os};

pub use driver::cuda::{
    Attribute, Context, MPS_FOLDER, NO_MPS_FOLDER, Share, Spinner, VISIBLE_DEVICES, unconfine,
};
pub use gpu::*;

/// The whole life of a tool. A tool is also its own helper process, through which it asks CUDA in another environment.
/// So every program that asks this crate about a GPU must start here.
pub fn main(name: &'static str, run: fn() -> Result<()>) -> ! {
    if driver::cuda::serve_as_helper() {
        os::exit(0);
    }
    os::main(name, run)
}
