//! The logs of a command line, which are read in order or on several cores.

mod logs;
mod parallel;

pub use logs::Logs;
