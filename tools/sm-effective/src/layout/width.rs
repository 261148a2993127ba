//! Tells a last line that was cut off from one that only lacks its line end.

use crate::record::{Key, Record};

/// sm-active and dcgmi write every ratio with the same number of decimals.
#[derive(Default)]
pub struct Width {
    /// Of the latest ratios, and how many in a row have had it.
    usual: usize,
    run: u64,
    suspect: bool,
}

impl Width {
    pub fn suspect_next(&mut self) {
        self.suspect = true;
    }

    #[inline]
    pub fn is_cut(&mut self, line: &str, record: &Record) -> bool {
        let Some(ratio @ [b'0'..=b'9', ..]) = record.bytes(Key::Active) else {
            return false;
        };
        if self.suspect {
            let fixed =
                matches!((self.usual, self.run), (7, 1..) | (5, 2..)) && record.has(Key::Gpu);
            return fixed && ratio.len() < self.usual && line.as_bytes().ends_with(ratio);
        }
        self.run = if ratio.len() == self.usual {
            self.run + 1
        } else {
            1
        };
        self.usual = ratio.len();
        false
    }
}
