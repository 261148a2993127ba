//! What all the gputools share: records and their keys, units, the names and tables of cards, the
//! conventions of the command line, and messages. It loads no driver.

pub mod card;
pub mod cli;
mod error;
#[allow(unsafe_code)]
pub mod os;
mod reading;
pub mod record;
pub mod text;
pub mod units;

pub use error::{Error, Result, Status};
pub use reading::{IDLE_SMS, Reading, shows_hidden_holder};
pub use record::key::{Key, Keys, Role, Written};
