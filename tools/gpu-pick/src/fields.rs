//! The fields of a record.

use gputools_core::record::{Field, Getter, Unit};
use gputools_run::Offer;

#[rustfmt::skip]
pub const FIELDS: &[Field<Getter<Offer>>] = &[
    Field::shown("gpu", Unit::Text, "the GPU's number, as in nvidia-smi", |offer| offer.gpu.label().into()),
    Field::shown("uuid", Unit::Text, "the GPU's UUID", |offer| offer.uuid.as_str().into()),
    Field::shown("processes", Unit::Count, "how many processes hold it", |offer| (!offer.has_hidden_holder).then_some(offer.holders as u64).into()),
    Field::shown("memory_free", Unit::Bytes, "its free memory", |offer| offer.memory.free.into()),
];
