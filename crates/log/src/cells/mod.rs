//! What a layout makes of a line: named cells, and what their names mean.

mod line;
mod names;

pub(crate) use line::{Cells, Column, Form};
pub use names::rewritten_key;
pub(crate) use names::{
    Meaning, NO_UNIT, Names, is_lesser, map_advice, map_option, marks_readings,
};
