//! What the gputools share. Data flows one way through it:
//! [`cli`] options → chosen [`gpu`]s → readings → one [`record`] writer.

pub mod activity;
mod card;
pub mod cli;
pub mod client;
#[allow(unsafe_code)]
mod driver;
mod error;
pub mod gpu;
#[allow(unsafe_code)]
pub mod os;
pub mod record;
pub mod share;
pub mod task;
mod text;
pub mod units;

pub use error::{Error, Result, Status};
