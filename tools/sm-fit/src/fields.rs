//! The fields of a record.

use gputools_core::record::{Field, Getter, Unit, Value};

use crate::estimate::Candidate;
use crate::workloads::Workload;

#[rustfmt::skip]
pub const FIELDS: &[Field<Getter<(Workload, Candidate)>>] = &[
    Field::shown("host", Unit::Text, "the machine's name", |(work, _)| Value::name(work.device().host)),
    Field::shown("gpu", Unit::Text, "the GPU that the workload ran on", |(work, _)| Value::name(work.device().gpu)),
    Field::shown("share", Unit::Text, "the way of sharing: mig, mps or timeslice", |(_, one)| one.way.name().into()),
    Field::shown("profile", Unit::Text, "the MIG profile, the MPS percentage, or the fraction of turns", |(_, one)| one.profile.as_deref().into()),
    Field::shown("sms", Unit::Sms, "the SMs that a copy gets", |(_, one)| one.sms.into()),
    Field::shown("memory", Unit::Bytes, "the memory that a copy gets", |(_, one)| one.memory.into()),
    Field::shown("copies", Unit::Count, "how many copies share the card", |(_, one)| one.copies.into()),
    Field::shown("slowdown", Unit::Factor, "an estimate of how many times longer a copy takes", |(_, one)| one.slowdown.map(|factor| Value::Decimal(factor, 2)).into()),
    Field::shown("fits", Unit::Flag, "whether the slowdown and the memory are acceptable", |(_, one)| one.fits.into()),
    Field::shown("limit", Unit::Text, "what stops the next step: sms, memory, bandwidth, time or none", |(_, one)| one.limit.into()),
    Field::shown("extrapolated", Unit::Flag, "whether it goes beyond the cases that were measured", |(_, one)| one.extrapolated.into()),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |(work, _)| Value::name(work.device().uuid)),
];
