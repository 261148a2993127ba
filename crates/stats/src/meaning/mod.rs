//! What a reading means: which GPU it is of, and what time it covers. gputools-records(5) states the rules.

mod batch;
mod conflicts;
mod cover;
mod extent;
mod filter;
mod gpus;
mod readings;
mod selection;
mod spacing;
mod stage;
mod timing;

pub(crate) use self::selection::has_value;
pub use batch::{Batch, Labels};
pub use cover::Span;
pub(crate) use cover::{ALL_TIME, Cover, SLACK};
pub use extent::{Entry, Extent};
pub use filter::{Filter, parse_condition};
pub(crate) use gpus::{Gpu, GpuId, Gpus, WHOLE};
pub use selection::Selection;
pub(crate) use spacing::RecentGaps;
pub use stage::{Consumer, Stage};
