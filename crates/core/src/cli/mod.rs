//! The command-line conventions that all tools share.

mod args;
mod common;

pub use args::{Arg, Args, Tool, one_of};
pub use common::Common;
