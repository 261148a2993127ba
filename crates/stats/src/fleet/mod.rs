//! Where a fleet's GPU time went, by group and period.

mod census;
mod knowledge;
mod ledger;
mod notes;
mod plan;
mod prices;
mod sharing;
mod story;
mod strays;
mod table;
mod timeline;

pub use self::knowledge::Knowledge;
pub use self::ledger::{Fleet, Measure};
pub use self::plan::Plan;
pub use self::prices::Price;
pub use self::sharing::Sharing;
pub use self::story::{Stay, Story};
pub use self::table::Row;
pub use self::timeline::{Bin, GpuHistory};
