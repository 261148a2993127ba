//! SM counts for readings that carry none: from `--counts`, else from this machine.

mod local;
mod saved;

pub use local::Local;
pub use saved::Saved;

/// The count, if all have the same.
fn agreed(mut counts: impl Iterator<Item = Option<u32>>) -> Option<u32> {
    let first = counts.next()?;
    first.filter(|_| counts.all(|count| count == first))
}
