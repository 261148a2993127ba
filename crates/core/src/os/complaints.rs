//! Messages about the input. Junk must not flood standard error.

use std::collections::HashSet;
use std::fmt::Display;

use super::{report, warn};
use crate::Error;

const MOST_MESSAGES: u64 = 10;

#[derive(Default)]
pub struct Complaints {
    lines: u64,
    said: HashSet<String>,
}

impl Complaints {
    pub fn bad_line(&mut self, message: impl Display) {
        self.lines += 1;
        if self.lines <= MOST_MESSAGES {
            report(&Error::failed(message.to_string()));
        }
    }

    /// Reports an error that many lines share, the first time only.
    pub fn once(&mut self, error: &Error) {
        if self.said.len() as u64 <= MOST_MESSAGES && self.said.insert(error.to_string()) {
            match self.said.len() as u64 > MOST_MESSAGES {
                true => warn("more such messages are not shown"),
                false => report(error),
            }
        }
    }

    /// Prints a message that does not change the exit status.
    pub fn remark(&self, message: impl Display) {
        warn(message);
    }

    pub fn finish(&self) {
        if let Some(more @ 1..) = self.lines.checked_sub(MOST_MESSAGES) {
            warn(format_args!("{more} more bad lines are not shown"));
        }
    }
}
