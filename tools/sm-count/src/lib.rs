//! sm-count: how many SMs a GPU has, and how many threads they hold.

use gputools_core::cli::{Args, Tool, one_of};
use gputools_core::os::{self, hostname};
use gputools_core::record::{Field, Output, Query, Unit, gather};
use gputools_core::units::parse_count;
use gputools_core::{Error, Result};
use gputools_gpu::{self as gpu, Attribute, Faults, Gpu, Library, Needs};

const TOOL: Tool = Tool {
    name: "sm-count",
    usage: "\
Usage: sm-count [OPTION]...
Print how many SMs each GPU has, and how many threads they hold at once.

      --source SOURCE   auto|nvml|cuda|opencl
      --block N         count the resident threads in blocks of N
      --measure         count them with a real kernel too
",
    example: "sm-count -i 0 -o sms",
    own_formats: &[],
    gpu_option: true,
};

const SOURCES: [(&str, Option<Library>); 4] = [
    ("auto", None),
    ("nvml", Some(Library::Nvml)),
    ("cuda", Some(Library::Cuda)),
    ("opencl", Some(Library::OpenCl)),
];

/// Divides the threads per SM of every generation, and needs no more blocks than any allows.
const FILLING_BLOCK: u32 = 256;

struct Counted {
    gpu: Gpu,
    sms: u32,
    block: Option<u32>,
    measured: Option<u32>,
}

#[rustfmt::skip]
const FIELDS: &[Field<Query<Counted>>] = &[
    Field::on_request("host", Unit::Text, "this machine's name", |_| Ok(hostname().into())),
    Field::shown("gpu", Unit::Text, "the GPU's number, as in nvidia-smi", |it| Ok(it.gpu.label().into())),
    Field::shown("sms", Unit::Sms, "how many SMs the GPU has", |it| Ok(it.sms.into())),
    Field::on_request("uuid", Unit::Text, "the GPU's UUID", |it| Ok(it.gpu.uuid().into())),
    Field::on_request("name", Unit::Text, "the GPU's model", |it| Ok(it.gpu.name()?.into())),
    Field::on_request("cores", Unit::Count, "FP32 cores", |it| Ok(it.gpu.cores(it.sms)?.into())),
    Field::on_request("block", Unit::Count, "the block size that --block gave", |it| Ok(it.block.into())),
    Field::on_request("threads", Unit::Count, "threads that can be resident at once", |it| Ok(it.gpu.threads(it.sms, it.block)?.into())),
    Field::on_request("measured", Unit::Count, "resident threads that --measure's kernel counted", |it| Ok(it.measured.into())),
];

#[derive(Clone, Default)]
struct Request {
    source: Option<Library>,
    block: Option<u32>,
    measure: bool,
}

pub fn run() -> Result<()> {
    let mut args = Args::new(&TOOL, FIELDS);
    let mut request = Request::default();
    while let Some(option) = args.read_option()? {
        match option.as_str() {
            "--source" => request.source = args.value(one_of(&SOURCES))?,
            "--block" => request.block = Some(args.value(parse_count)?),
            "--measure" => request.measure = true,
            _ => return Err(args.unknown_option()),
        }
    }
    let common = args.finish();
    let mut implied = Vec::new();
    implied.extend(request.block.map(|_| ["block", "threads"]));
    implied.extend(request.measure.then_some(["threads", "measured"]));
    let fields = common.fields(FIELDS, implied.as_flattened())?;
    if !request.measure && common.names("measured") {
        return Err(Error::usage("--fields 'measured': needs --measure"));
    }

    let mut faults = Faults::default();
    let needs = Needs {
        any_vendor: matches!(request.source, None | Some(Library::OpenCl)),
        ..Needs::default()
    };
    let gpus = gpu::select(&common.gpus, needs, common.timeout, &mut faults)?;
    if request.measure || request.source == Some(Library::OpenCl) {
        gpu::confine(&gpus)?;
    }
    let records = faults.on_each(&gpus, common.timeout, move |gpu| {
        Ok(gather(&fields, &request.count(gpu)?))
    });
    let records = faults.settle_partial(records)?;
    let records = records.into_iter().map(|(_, record)| record);
    common.writer(Output::stdout()?).print(records)
}

impl Request {
    fn count(&self, gpu: Gpu) -> Result<Counted> {
        let sms = self
            .source
            .map_or_else(|| gpu.sms(), |library| gpu.sms_from(library))?;
        if let Some(block) = self.block
            && let Some(most) = gpu.attribute(Attribute::ThreadsPerBlock)?
            && block > most
        {
            return Err(Error::usage(format!(
                "--block '{block}': a block has at most {most} threads"
            )));
        }
        let measure = || {
            let (context, gpu) = (gpu.open_context()?, gpu.label());
            let share = context.sms()?;
            if share < sms {
                os::warn(format_args!(
                    "GPU {gpu}: MPS limits this process to {share} of its {sms} SMs, \
                     and only those are measured"
                ));
            }
            context.count_resident(self.block.unwrap_or(FILLING_BLOCK))
        };
        Ok(Counted {
            measured: self.measure.then(measure).transpose()?,
            block: self.block,
            sms,
            gpu,
        })
    }
}
