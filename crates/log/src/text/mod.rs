//! The words, numbers and times that every step reads.

pub mod clock;
pub mod csv;
pub mod number;

use gputools_core::text::shortened;

/// The start of `text`, in quotes, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    format!("'{}'", shortened(text, 60))
}
