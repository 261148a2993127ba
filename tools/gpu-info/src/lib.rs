//! gpu-info: what a GPU is.

mod arch;
mod devicequery;
mod fields;
mod list;

use gputools_core::Result;
use gputools_core::cli::{Args, Common, Tool, one_of};
use gputools_core::record::{Field, Output, gather};
use gputools_gpu::{self as gpu, Faults, Needs};

use fields::{Described, FIELDS, Get, Subject};

const TOOL: Tool = Tool {
    name: "gpu-info",
    usage: "\
Usage: gpu-info [OPTION]...
Print what each GPU is: its model, architecture, memory and limits.

      --arch STYLE      print only the compiler targets: nvcc|cmake|torch
      --targets KIND    with --arch, as 120, 120a or 120f: plain|specific|family
      --ptx             with --arch, add PTX for GPUs that are newer still
",
    example: "gpu-info -o name,memory_free",
    own_formats: &["list", "devicequery"],
    gpu_option: true,
};

pub fn run() -> Result<()> {
    let mut args = Args::new(&TOOL, FIELDS);
    let (mut style, mut targets, mut ptx) = (None, None, false);
    while let Some(option) = args.read_option()? {
        match option.as_str() {
            "--arch" => style = Some(args.value(one_of(&arch::STYLES))?),
            "--targets" => targets = Some(args.value(one_of(&arch::KINDS))?),
            "--ptx" => ptx = true,
            _ => return Err(args.unknown_option()),
        }
    }
    if style.is_none() && (targets.is_some() || ptx) {
        return Err(args.misuse("--targets and --ptx need --arch"));
    }
    let common = args.finish();
    let mut output = Output::stdout()?;
    if let Some(style) = style {
        common.refuse_layout_with("--arch")?;
        let kind = targets.unwrap_or_default();
        output.line(&arch::line(style, kind, ptx, &common)?)?;
    } else if common.own_format == Some("devicequery") {
        common.refuse_layout_with("-f devicequery")?;
        let records = describe(&common, &FIELDS.iter().collect::<Vec<_>>(), true)?;
        devicequery::print(records, common.timeout, &mut output)?;
    } else {
        let fields = common.fields(FIELDS, &[])?;
        // To number one GPU, CUDA has to start them all, which -i is meant to avoid.
        let records = describe(&common, &fields, common.names("cuda_ordinal"))?;
        if common.format().is_some() {
            let records = records.into_iter().map(|(_, record)| record);
            return common.writer(output).print(records);
        }
        list::print(&fields, &records, &mut output)?;
    }
    output.flush()
}

fn describe(
    common: &Common,
    fields: &[&'static Field<Get>],
    all_of_cuda: bool,
) -> Result<Vec<Described>> {
    let mut faults = Faults::default();
    let needs = Needs {
        any_vendor: true,
        all_of_cuda,
    };
    let gpus = gpu::select(&common.gpus, needs, common.timeout, &mut faults)?;
    // That format lists the devices that CUDA shows to this very process.
    if common.own_format == Some("devicequery") {
        gpu::confine(&gpus)?;
    }
    let fields = fields.to_vec();
    let records = faults.on_each(&gpus, common.timeout, move |gpu| {
        // Read before CUDA starts, which takes a few MiB of its own.
        let memory = gpu.memory();
        Ok(gather(&fields, &Subject { gpu, memory }))
    });
    faults.settle_partial(records)
}
