//! `-f html`: one page to mail or print, which needs no script and no other file.

mod axis;
mod chart;
mod map;
mod page;
mod tables;
mod tiles;
mod words;

pub use page::page;
