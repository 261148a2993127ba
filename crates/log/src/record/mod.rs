//! A line's cells as a reading of one GPU.

mod keys;
mod lookup;
mod units;
mod values;

use gputools_core::Reading;
use gputools_core::card::Device;

pub use keys::Source;
pub use lookup::Finder;
pub(crate) use units::{Doubt, activity, figure, is_amount, scaled};
pub use values::is_no_name;
pub(crate) use values::{OWN_POD, complete, gpu_number, is_slice, parse_sms, read};

use crate::cells::Cells;

/// A reading, with the GPU that it is of and the other keys that came with it.
pub struct Record<'a> {
    pub device: Device<'a>,
    pub reading: &'a Reading,
    pub(crate) cells: &'a Cells,
}

impl<'a> Record<'a> {
    #[inline]
    pub(crate) fn new(device: Device<'a>, reading: &'a Reading, cells: &'a Cells) -> Self {
        Self {
            device,
            reading,
            cells,
        }
    }
}
