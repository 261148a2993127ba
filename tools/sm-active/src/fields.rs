//! The fields of a record.

use std::time::Duration;

use gputools_core::activity::{Extra, Reading, Source};
use gputools_core::gpu::Gpu;
use gputools_core::os::hostname;
use gputools_core::record::{Field, Getter, Unit};
use gputools_core::units::Time;

use crate::options::SOURCES;

/// One GPU: its fixed facts, and its latest window.
pub struct Row {
    pub gpu: Gpu,
    pub name: Option<String>,
    pub sms: Option<u32>,
    pub source: Option<Source>,
    pub time: Option<Time>,
    pub window: Duration,
    pub reading: Reading,
}

pub type Get = Getter<Row>;

#[rustfmt::skip]
pub const FIELDS: &[Field<Get>] = &[
    Field::shown("time", Unit::Time, "when the window ended", |row| row.time.into()),
    Field::shown("host", Unit::Text, "this machine's name", |_| hostname().into()),
    Field::shown("gpu", Unit::Text, "the GPU's number, as in nvidia-smi", |row| row.gpu.label().into()),
    Field::shown("window", Unit::Seconds, "the time that the reading covers", |row| row.window.into()),
    Field::shown("sms", Unit::Sms, "how many SMs the GPU has", |row| row.sms.into()),
    Field::shown("active", Unit::Ratio, "the share of the SMs' time that had work", |row| row.reading.active.into()),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |row| row.gpu.uuid().into()),
    Field::on_request("name", Unit::Text, "the GPU's model", |row| row.name.as_deref().into()),
    Field::on_request("source", Unit::Text, "where the reading came from: gpm or dcgm", |row| source_name(row).into()),
    Field::on_request("occupancy", Unit::Ratio, "the share of warp slots in use", |row| row.reading.occupancy.into()),
    Field::on_request("tensor", Unit::Ratio, "the share of time that the tensor cores worked", |row| row.reading.tensor.into()),
    Field::on_request("dram", Unit::Ratio, "the share of the memory bandwidth in use", |row| row.reading.dram.into()),
    Field::on_request("busy", Unit::Ratio, "nvidia-smi's utilization: time in which any kernel ran", |row| row.reading.busy.into()),
    Field::on_request("memory_used", Unit::Bytes, "GPU memory in use at the window's end", |row| row.reading.memory_used.into()),
];

fn source_name(row: &Row) -> Option<&'static str> {
    let named = SOURCES.iter().find(|(_, source)| *source == row.source);
    named.map(|&(name, _)| name)
}

/// The readings that cost something, and so are taken only if they are printed.
pub fn extras(fields: &[&Field<Get>]) -> Vec<Extra> {
    let extra = |field: &&Field<Get>| match field.name {
        "occupancy" => Some(Extra::Occupancy),
        "tensor" => Some(Extra::Tensor),
        "dram" => Some(Extra::Dram),
        "busy" => Some(Extra::Busy),
        "memory_used" => Some(Extra::MemoryUsed),
        _ => None,
    };
    fields.iter().filter_map(extra).collect()
}
