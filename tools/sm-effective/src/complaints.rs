//! Messages about the input. Junk must not flood standard error.

use std::collections::HashSet;
use std::fmt::Display;

use gputools_core::{Error, os};

const MOST_MESSAGES: u64 = 10;

#[derive(Default)]
pub struct Complaints {
    lines: u64,
    said: HashSet<String>,
}

impl Complaints {
    pub fn bad_line(&mut self, input: &str, number: u64, why: impl Display) {
        self.lines += 1;
        if self.lines <= MOST_MESSAGES {
            os::report(&Error::failed(format!("{input}:{number}: {why}")));
        }
    }

    /// For trouble that many lines share.
    pub fn once(&mut self, error: &Error) {
        if (self.said.len() as u64) < MOST_MESSAGES && self.said.insert(error.to_string()) {
            os::report(error);
        }
    }

    pub fn finish(&self) {
        if let Some(more @ 1..) = self.lines.checked_sub(MOST_MESSAGES) {
            os::warn(format_args!("{more} more bad lines are not shown"));
        }
    }
}

/// The start of `text`, in quotes.
pub fn excerpt(text: &str) -> String {
    format!("'{}'", shortened(text, 60))
}

pub fn shortened(text: &str, most: usize) -> String {
    let more = if text.chars().nth(most).is_some() {
        "..."
    } else {
        ""
    };
    text.chars().take(most).chain(more.chars()).collect()
}
