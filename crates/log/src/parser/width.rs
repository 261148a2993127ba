//! Tells a last line that was cut off from one that only lacks its line end.

use gputools_core::Key;

use crate::cells::Cells;
use crate::input::Line;

/// The length of every ratio that sm-active writes, as `0.25000`.
const OWN_LENGTH: usize = 7;
/// The length of every ratio that dcgmi writes, as `0.250`.
const DCGMI_LENGTH: usize = 5;

#[derive(Clone, Default, PartialEq)]
pub struct Width {
    /// The length of the latest ratio.
    latest: usize,
    /// Whether the ratio before it had that length too.
    is_repeated: bool,
}

impl Width {
    /// Whether the line is the last, has no end, and stops in a ratio that is shorter than its writer makes them.
    #[inline]
    pub fn is_cut(&mut self, line: Line<'_>, cells: &Cells) -> bool {
        let Some(ratio @ [b'0'..=b'9', ..]) = cells.bytes(Key::Active) else {
            return false;
        };
        if line.end.is_none() {
            // Any script may write three decimals now and then, so dcgmi's length must have come twice.
            let is_fixed =
                self.latest == OWN_LENGTH || self.latest == DCGMI_LENGTH && self.is_repeated;
            return is_fixed
                && cells.has(Key::Gpu)
                && ratio.len() < self.latest
                && line.text.as_bytes().ends_with(ratio);
        }
        (self.is_repeated, self.latest) = (ratio.len() == self.latest, ratio.len());
        false
    }
}
