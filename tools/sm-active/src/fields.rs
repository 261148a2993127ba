//! The fields of a record.

use gputools_core::os::hostname;
use gputools_core::record::{Field, Getter, Unit, Value};
use gputools_gpu::activity::{Extra, Row, Source};

pub const SOURCES: [(&str, Option<Source>); 4] = [
    ("auto", None),
    ("gpm", Some(Source::Gpm)),
    ("dcgm", Some(Source::Dcgm)),
    ("none", Some(Source::Sensors)),
];

pub type Get = Getter<Row>;

#[rustfmt::skip]
pub const FIELDS: &[Field<Get>] = &[
    Field::shown("time", Unit::Time, "when the window ended", |row| row.time.into()),
    Field::shown("host", Unit::Text, "this machine's name", |_| hostname().into()),
    Field::shown("gpu", Unit::Text, "the GPU's number, as in nvidia-smi", |row| row.gpu.label().into()),
    Field::shown("window", Unit::Seconds, "the time that the reading covers", |row| row.window.into()),
    Field::shown("sms", Unit::Sms, "how many SMs the GPU has", |row| row.sms.into()),
    Field::shown("active", Unit::Ratio, "the fraction of the SMs' time that had work", |row| row.reading.active.into()),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |row| row.gpu.uuid().into()),
    Field::on_request("name", Unit::Text, "the GPU's model", |row| row.name.as_deref().into()),
    Field::on_request("source", Unit::Text, "where the reading came from: gpm, dcgm or none", |row| row.source_name().into()),
    Field::on_request("occupancy", Unit::Ratio, "the fraction of warp slots in use", |row| row.reading.occupancy.into()),
    Field::on_request("tensor", Unit::Ratio, "the fraction of time that the tensor cores worked", |row| row.reading.tensor.into()),
    Field::on_request("dram", Unit::Ratio, "the fraction of the memory bandwidth in use", |row| row.reading.dram.into()),
    Field::on_request("busy", Unit::Ratio, "the fraction of time in which any kernel ran", |row| row.reading.busy.into()),
    Field::on_request("memory_used", Unit::Bytes, "GPU memory in use at the window's end", |row| row.reading.memory_used.into()),
    Field::on_request("memory_total", Unit::Bytes, "all GPU memory, as in nvidia-smi", |row| row.reading.memory_total.into()),
    Field::on_request("power", Unit::Watts, "the mean power draw", |row| row.reading.power.map(|watts| Value::Decimal(watts, 1)).into()),
    Field::on_request("temperature", Unit::Celsius, "the GPU's temperature at the window's end", |row| row.reading.temperature.into()),
    Field::on_request("clock", Unit::Hertz, "the SMs' mean clock", |row| row.reading.clock.into()),
    Field::on_request("throttle", Unit::Text, "the reasons for which the clock was held down, or none", |row| row.reading.throttle.map(Value::text).into()),
    Field::on_request("pcie_tx", Unit::BytesPerSecond, "the mean PCIe traffic from the GPU", |row| row.reading.pcie_tx.into()),
    Field::on_request("pcie_rx", Unit::BytesPerSecond, "the mean PCIe traffic to the GPU", |row| row.reading.pcie_rx.into()),
    Field::on_request("processes", Unit::Count, "how many processes held the GPU in the window", |row| row.holders.as_ref().map(|holders| holders.clients.len() as u64).into()),
    Field::on_request("user", Unit::Text, "the users that had it, between commas", |row| row.users().into()),
    Field::on_request("job", Unit::Text, "the Slurm jobs or pods that had it, between commas", |row| row.jobs().into()),
    Field::on_request("card_power", Unit::Watts, "of a MIG device: the mean power draw of its whole card", |row| row.reading.card_power.map(|watts| Value::Decimal(watts, 1)).into()),
    Field::on_request("allocated", Unit::Count, "with --jobs: how many jobs the GPU was given to", |row| row.allocations.as_ref().map(|jobs| jobs.len() as u64).into()),
    Field::on_request("account", Unit::Text, "their accounts", |row| row.of_allocations(|job| &job.account).into()),
    Field::on_request("partition", Unit::Text, "their partitions", |row| row.of_allocations(|job| &job.partition).into()),
    Field::on_request("array", Unit::Text, "their job arrays", |row| row.of_allocations(|job| &job.array).into()),
    Field::on_request("task", Unit::Text, "their numbers in those arrays", |row| row.of_allocations(|job| &job.task).into()),
    Field::on_request(INTERVAL, Unit::Seconds, "with --cut: the length of a window that is not cut", |_| Value::Missing),
];

/// The name of the field whose value comes from the options, and not from the row.
pub const INTERVAL: &str = "interval";

/// Release 0.2.0 took these as the keys of tags, so a tag still takes the place of such a field.
pub const MAY_BE_TAGS: [&str; 7] = [
    "card_power",
    "allocated",
    "account",
    "partition",
    "array",
    "task",
    INTERVAL,
];

/// The readings that cost something, and so are taken only if they are printed.
pub fn extras(fields: &[&Field<Get>]) -> Vec<Extra> {
    let extra = |field: &&Field<Get>| match field.name {
        "sms" => Some(Extra::Sms),
        "name" => Some(Extra::Name),
        "occupancy" => Some(Extra::Occupancy),
        "tensor" => Some(Extra::Tensor),
        "dram" => Some(Extra::Dram),
        "busy" => Some(Extra::Busy),
        "memory_used" => Some(Extra::MemoryUsed),
        "memory_total" => Some(Extra::MemoryTotal),
        "power" => Some(Extra::Power),
        "card_power" => Some(Extra::CardPower),
        "temperature" => Some(Extra::Temperature),
        "clock" => Some(Extra::Clock),
        "throttle" => Some(Extra::Throttle),
        "pcie_tx" => Some(Extra::PcieTx),
        "pcie_rx" => Some(Extra::PcieRx),
        "processes" | "user" | "job" | "allocated" | "account" | "partition" | "array" | "task" => {
            Some(Extra::Holders)
        }
        _ => None,
    };
    fields.iter().filter_map(extra).collect()
}
