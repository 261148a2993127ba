//! Failures, and the exit status that each one stands for.

use std::fmt::{self, Display};
use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit statuses of gputools(7).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    Failed = 1,
    Usage = 2,
    /// No driver, no such GPU, or no source of this reading here.
    Unavailable = 3,
    NoMemory = 4,
}

/// A reason to stop, worded `what failed: why; what to do`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    status: Status,
    message: String,
}

impl Error {
    fn new(status: Status, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, message }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Status::Failed, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Status::Usage, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Status::Unavailable, message)
    }

    pub fn no_memory(message: impl Into<String>) -> Self {
        Self::new(Status::NoMemory, message)
    }

    /// Ends the tool with nothing more to say.
    pub fn quiet(status: Status) -> Self {
        Self::new(status, "")
    }

    /// A failed system call, without Rust's "(os error 2)".
    pub fn io(what: impl Display, error: &io::Error) -> Self {
        let why = error.to_string();
        let why = why.split(" (os error").next().unwrap_or(&why);
        Self::failed(format!("{what}: {why}"))
    }

    /// Puts the subject in front of the message.
    #[must_use]
    pub fn about(self, subject: impl Display) -> Self {
        Self::new(self.status, format!("{subject}: {}", self.message))
    }

    /// Adds what to do.
    pub fn advising(self, advice: &str) -> Self {
        Self::new(self.status, format!("{}; {advice}", self.message))
    }

    pub fn status(&self) -> Status {
        self.status
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
