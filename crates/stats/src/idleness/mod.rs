//! Which holders have done no work for some time, and still hold their GPUs. gpu-idle(1) states the rules.
//!
//! Jobs are cancelled on this, so whatever is in doubt counts as work. Readings may come in any order, so `ledger` keeps
//! only maxima and sets of times, and `spell` judges those at the end.

mod holders;
mod ledger;
mod spell;

pub use holders::{Holder, Question};
pub use ledger::Idleness;
pub use spell::{Spell, State};
