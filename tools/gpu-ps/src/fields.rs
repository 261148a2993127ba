//! The fields of a record.

use gputools_core::os::hostname;
use gputools_core::record::{Field, Getter, Unit};
use gputools_gpu::client::{Kind, Process, ProcessRow};

#[rustfmt::skip]
pub const FIELDS: &[Field<Getter<ProcessRow>>] = &[
    Field::shown("gpu", Unit::Text, "the GPU's number, as in nvidia-smi", |row| row.gpu.label().into()),
    Field::shown("pid", Unit::Count, "the process's id, as the driver gives it", |row| row.pid().into()),
    Field::shown("user", Unit::Text, "its user's name, or else that user's number", |row| row.user.as_deref().into()),
    Field::shown("job", Unit::Text, "its Slurm job or its pod", |row| row.process().and_then(|process| process.job.as_deref()).into()),
    Field::shown("memory", Unit::Bytes, "the GPU memory that it has", |row| row.client.memory.into()),
    Field::shown("command", Unit::Text, "its command line", |row| row.command.as_deref().into()),
    Field::on_request("host", Unit::Text, "this machine's name", |_| hostname().into()),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |row| row.gpu.uuid().into()),
    Field::on_request("kind", Unit::Text, "compute, mps, mps-server or graphics", |row| kind(row.client.kind).into()),
    Field::on_request("container", Unit::Text, "the start of its container's id", |row| row.process().and_then(|process| process.container.as_deref()).into()),
    Field::on_request("pod", Unit::Text, "its Kubernetes pod's UID", |row| row.process().and_then(|process| process.pod.as_deref()).into()),
    Field::on_request("started", Unit::Time, "when it started", |row| row.process().and_then(Process::started).into()),
];

fn kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Compute => "compute",
        Kind::Mps => "mps",
        Kind::MpsServer => "mps-server",
        Kind::Graphics => "graphics",
    }
}
