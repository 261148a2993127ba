//! The fields of a record.

use std::time::{Duration, Instant};

use gputools_core::client::{Client, Kind, Process, user_name};
use gputools_core::gpu::Gpu;
use gputools_core::os::hostname;
use gputools_core::record::{Field, Getter, Unit, Value};
use gputools_core::task;

/// How long to wait for a name service, or for a process that is stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct ProcessRow {
    gpu: Gpu,
    client: Client,
    user: Option<String>,
    command: Option<String>,
}

impl ProcessRow {
    pub fn all(gpu: &Gpu, clients: Vec<Client>, with_command: bool) -> Vec<Self> {
        let processes = clients
            .iter()
            .map(|client| client.process.clone().filter(|_| with_command));
        let commands = task::each(processes, PATIENCE, |process| {
            Ok(process.and_then(|process| process.command()))
        });
        let until = Instant::now() + PATIENCE;
        let row = |(client, command): (Client, Result<_, _>)| Self {
            user: client
                .process
                .as_ref()
                .map(|process| user_name(process.uid, until.duration_since(Instant::now()))),
            command: command.ok().flatten(),
            gpu: gpu.clone(),
            client,
        };
        clients.into_iter().zip(commands).map(row).collect()
    }

    fn text(&self, get: fn(&Process) -> &Option<String>) -> Value<'_> {
        self.client
            .process
            .as_ref()
            .and_then(|process| get(process).as_deref())
            .into()
    }
}

#[rustfmt::skip]
pub const FIELDS: &[Field<Getter<ProcessRow>>] = &[
    Field::shown("gpu", Unit::Text, "the GPU's number, as in nvidia-smi", |row| row.gpu.label().into()),
    Field::shown("pid", Unit::Count, "the process's id, as the driver gives it", |row| Some(row.client.pid).filter(|&pid| pid > 0).into()),
    Field::shown("user", Unit::Text, "its user's name, or else that user's number", |row| row.user.as_deref().into()),
    Field::shown("job", Unit::Text, "its Slurm job or its pod", |row| row.text(|process| &process.job)),
    Field::shown("memory", Unit::Bytes, "the GPU memory that it has", |row| row.client.memory.into()),
    Field::shown("command", Unit::Text, "its command line", |row| row.command.as_deref().into()),
    Field::on_request("host", Unit::Text, "this machine's name", |_| hostname().into()),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |row| row.gpu.uuid().into()),
    Field::on_request("kind", Unit::Text, "compute, mps, mps-server or graphics", |row| kind(row.client.kind).into()),
    Field::on_request("container", Unit::Text, "the start of its container's id", |row| row.text(|process| &process.container)),
    Field::on_request("pod", Unit::Text, "its Kubernetes pod's UID", |row| row.text(|process| &process.pod)),
    Field::on_request("started", Unit::Time, "when it started", |row| row.client.process.as_ref().and_then(|process| process.started()).into()),
];

fn kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Compute => "compute",
        Kind::Mps => "mps",
        Kind::MpsServer => "mps-server",
        Kind::Graphics => "graphics",
    }
}
