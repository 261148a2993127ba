//! What a reading means: which GPU it is of, what time it covers, and whether that GPU was idle or held.
//! gputools-records(5) states the rules.

mod batch;
mod cover;
mod doubts;
mod entry;
mod filter;
mod gpus;
mod sample;
mod selection;
mod spacing;
mod stage;

pub use batch::Batch;
pub(crate) use batch::Packed;
pub use cover::{Cover, Span};
pub use doubts::Doubts;
pub use entry::Entry;
pub use filter::Filter;
pub(crate) use gpus::{Gpus, Placement, PlacementId, WHOLE};
pub use sample::{Extent, IDLE_SMS, Sample};
pub(crate) use sample::{is_held, millis_at_face_value};
pub use selection::{Means, Selection};
pub(crate) use spacing::RecentGaps;
pub use stage::Stage;
