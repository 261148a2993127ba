//! gpu-ps: who holds each GPU.

mod fields;

use std::time::Duration;

use gputools_core::cli::{Args, Tool};
use gputools_core::record::{Output, record};
use gputools_core::{Error, Key, Result, os};
use gputools_gpu::client::{Client, JobFolder, Lister, ProcessTable, hidden_holders_memory};
use gputools_gpu::{self as gpu, Faults, Gpu};

use fields::FIELDS;

/// How long to wait for a name service, or for a process that is stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(2);

const TOOL: Tool = Tool {
    name: "gpu-ps",
    usage: "\
Usage: gpu-ps [OPTION]...
Print each process that uses a GPU, with its user, its job and its memory.

",
    example: "gpu-ps -f table",
    own_formats: &[],
    gpu_option: true,
};

pub fn run() -> Result<()> {
    let mut args = Args::new(&TOOL, FIELDS);
    if args.read_option()?.is_some() {
        return Err(args.unknown_option());
    }
    let (common, mut faults) = (args.finish(), Faults::default());
    let fields = common.fields(FIELDS, &[])?;
    let with_command = fields.iter().any(|field| field.name == "command");
    let (gpus, _) = gpu::select_healthy(&common.gpus, common.timeout, &mut faults)?;
    let jobs = JobFolder::usual().and_then(|mut folder| folder.read(|_| None));
    let list = move |gpu: Gpu| {
        let clients = Lister::new(&gpu).all()?;
        let clients =
            clients.ok_or_else(|| Error::unavailable("the driver does not list its processes"))?;
        // The list is worth printing even if the memory cannot be read.
        let hidden = hidden_holders_memory(&gpu, &clients).unwrap_or_default();
        let is_unopened = hidden.is_none() && !clients.iter().any(Client::is_holder);
        let waiting = jobs
            .iter()
            .flatten()
            .filter(|job| is_unopened && job.has(&gpu));
        let waiting = Vec::from_iter(waiting.cloned());
        let clients = clients.iter().map(|client| (&gpu, client));
        let rows = ProcessTable::new(with_command).look(clients, PATIENCE);
        Ok((rows, hidden, waiting))
    };
    // Nothing runs on a GPU in MIG mode that has no device.
    let usable: Vec<_> = gpus.iter().filter(|gpu| gpu.is_usable()).cloned().collect();
    let listed = faults.on_healthy(&usable, common.timeout, list);
    faults.settle(!listed.is_empty() || usable.len() < gpus.len())?;
    let mut writer = common.writer(Output::stdout()?);
    writer.set_keys(fields.iter().map(|field| field.name))?;
    let rows = listed.iter().flat_map(|(_, (rows, ..))| rows);
    writer.print(rows.map(|row| record(&fields, row)))?;
    for (gpu, (_, hidden, waiting)) in &listed {
        for job in waiting {
            let user = match job.name(Key::User) {
                "" => String::new(),
                user => format!(" of {user}"),
            };
            os::warn(format_args!(
                "GPU {}: job {}{user} has been given it, but no process has opened it",
                gpu.label(),
                job.name(Key::Job)
            ));
        }
        if let Some(memory) = hidden {
            os::warn(format_args!(
                "GPU {}: no listed process accounts for {memory} of the memory in use; a process in another container may hold it",
                gpu.label()
            ));
        }
    }
    Ok(())
}
