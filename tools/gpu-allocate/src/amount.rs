//! The SIZE operand.

use std::str::FromStr;

use gputools_core::units::{Bytes, Ratio};

#[derive(Clone, Copy)]
pub enum Amount {
    Exactly(Bytes),
    /// A share of the GPU's total memory.
    Share(Ratio),
    /// All that is free, less this much.
    AllBut(Bytes),
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        if text == "all" {
            Ok(Self::AllBut(Bytes(0)))
        } else if let Some(left) = text.strip_prefix("all-") {
            left.parse().map(Self::AllBut)
        } else if text.ends_with('%') {
            text.parse().map(Self::Share)
        } else {
            text.parse().map(Self::Exactly)
        }
    }
}
