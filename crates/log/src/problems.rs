//! Messages about the input. Junk must not flood standard error.

use std::collections::HashSet;
use std::sync::Arc;

use gputools_core::{Error, os};

const MOST_MESSAGES: u64 = 10;
/// A thread that meets more problems than this gives up its piece of the input.
const MOST_KEPT: usize = 1000;

/// Something that a user should be told about the input.
pub(crate) enum Problem {
    /// This line of this input is left out.
    BadLine(Arc<str>, u64, String),
    /// Part of the input is left out. The same one may come many times.
    Refused(Error),
    /// The readings are kept, but may not be what they seem. It does not change the exit status.
    Warning(String),
}

#[derive(Default)]
pub(crate) struct Problems {
    /// If this is set, problems are kept here and not reported.
    pub kept: Option<Vec<Problem>>,
    /// How many bad lines there have been, and how many have been shown.
    lines: u64,
    shown: u64,
    /// The fault of the first line, for as long as every line since has had it too.
    common_fault: Option<String>,
    said: HashSet<String>,
}

impl Problems {
    pub fn keeping() -> Self {
        Self {
            kept: Some(Vec::new()),
            ..Self::default()
        }
    }

    pub fn has_dropped_some(&self) -> bool {
        self.kept
            .as_ref()
            .is_some_and(|kept| kept.len() >= MOST_KEPT)
    }

    #[cold]
    pub fn add(&mut self, problem: Problem) {
        if let Some(kept) = &mut self.kept {
            return kept.extend((kept.len() < MOST_KEPT).then_some(problem));
        }
        match problem {
            Problem::BadLine(input, number, why) => {
                self.lines += 1;
                // If each line from the first on has one fault, that is the input's fault, and is told once.
                let is_unbroken = number == self.lines;
                self.common_fault
                    .take_if(|fault| !is_unbroken || *fault != why);
                let is_told = self.common_fault.is_some();
                if is_unbroken && number == 1 {
                    self.common_fault = Some(why.clone());
                }
                if self.shown < MOST_MESSAGES && !is_told {
                    self.shown += 1;
                    os::report(&Error::failed(format!("{input}:{number}: {why}")));
                }
            }
            Problem::Refused(error)
                if self.said.len() as u64 <= MOST_MESSAGES
                    && self.said.insert(error.to_string()) =>
            {
                match self.said.len() as u64 > MOST_MESSAGES {
                    true => os::warn("more such messages are not shown"),
                    false => os::report(&error),
                }
            }
            Problem::Refused(_) => {}
            Problem::Warning(text) => os::warn(text),
        }
    }

    pub fn finish(&self) {
        if let more @ 1.. = self.lines - self.shown {
            os::warn(format_args!("{more} more bad lines are not shown"));
        }
    }
}
