//! The facts, one row each.

use gputools_core::Result;
use gputools_core::card::{Capability, Memory};
use gputools_core::os::hostname;
use gputools_core::record::{Field, Pair, Query, Unit, Value};
use gputools_core::units::Bytes;
use gputools_gpu::Attribute::{self, *};
use gputools_gpu::Gpu;

/// A GPU and its record.
pub type Described = (Gpu, Vec<Pair<'static>>);

pub struct Subject {
    pub gpu: Gpu,
    pub memory: Result<Memory>,
}

pub type Get = Query<Subject>;

#[rustfmt::skip]
pub const FIELDS: &[Field<Get>] = &[
    Field::on_request("host", Unit::Text, "this machine's name", |_| Ok(hostname().into())),
    Field::shown("gpu", Unit::Text, "the GPU's number, as in nvidia-smi", |it| Ok(it.gpu.label().into())),
    Field::shown("name", Unit::Text, "the GPU's model", |it| Ok(it.gpu.name()?.into())),
    Field::shown("vendor", Unit::Text, "who made it", |it| Ok(it.gpu.vendor().into())),
    Field::shown("uuid", Unit::Text, "the GPU's UUID", |it| Ok(it.gpu.uuid().into())),
    Field::shown("pci_address", Unit::Text, "its PCI address, as in lspci -D", |it| Ok(it.gpu.pci()?.map(Value::text).into())),
    Field::on_request("minor", Unit::Count, "the N of its device file, /dev/nvidiaN", |it| Ok(it.gpu.minor()?.into())),
    Field::shown("cuda_ordinal", Unit::Count, "CUDA's number for it", |it| Ok(it.gpu.cuda_ordinal()?.into())),
    Field::shown("driver_version", Unit::Text, "the driver's version", |it| Ok(it.gpu.driver_version()?.into())),
    Field::shown("cuda_version", Unit::Text, "the newest CUDA that the driver runs", |it| Ok(it.gpu.cuda_version()?.into())),
    Field::shown("mig_mode", Unit::Flag, "whether it is split by MIG", |it| Ok(it.gpu.mig_mode().into())),
    Field::shown("compute_mode", Unit::Text, "default, exclusive_thread, prohibited or exclusive_process", compute_mode),

    Field::shown("architecture", Unit::Text, "the generation, such as Hopper", |it| it.design(Capability::architecture)),
    Field::shown("compute_capability", Unit::Text, "such as 9.0", |it| it.design(|cc| Some(cc.to_string()))),
    Field::shown("sm_target", Unit::Text, "the target for machine code, such as sm_90", |it| it.design(|cc| Some(format!("sm_{}", cc.digits())))),
    Field::shown("ptx_target", Unit::Text, "the target for PTX, such as compute_90", |it| it.design(|cc| Some(format!("compute_{}", cc.digits())))),
    Field::shown("specific_target", Unit::Text, "the target for this capability alone, such as sm_90a", |it| it.design(Capability::specific_target)),
    Field::shown("family_target", Unit::Text, "the target for its family, such as sm_100f", |it| it.design(Capability::family_target)),
    Field::shown("toolkit_first", Unit::Text, "the first CUDA toolkit that compiles for it", |it| it.design(|cc| Some(cc.toolkits()?.0))),
    Field::shown("toolkit_last", Unit::Text, "the last such toolkit, or current", |it| it.design(|cc| Some(cc.toolkits()?.1))),

    Field::shown("sms", Unit::Sms, "how many SMs the GPU has", |it| Ok(it.sms()?.into())),
    Field::shown("cores_per_sm", Unit::Count, "FP32 cores in an SM", |it| it.design(Capability::cores_per_sm)),
    Field::shown("cores", Unit::Count, "FP32 cores", |it| Ok(it.cores()?.into())),
    Field::shown("threads", Unit::Count, "threads that can be resident at once", threads),
    Field::shown("clock", Unit::Hertz, "the SMs' peak clock, as CUDA states it", |it| Ok(it.hertz(Clock)?.into())),
    Field::shown("fp32_peak", Unit::Flops, "cores x clock x 2", fp32_peak),

    Field::shown("memory_total", Unit::Bytes, "all memory, as in nvidia-smi", |it| it.total(|memory| memory.total)),
    Field::shown("memory_allocatable", Unit::Bytes, "that less the driver's reserve: CUDA's total", |it| it.total(|memory| memory.allocatable)),
    Field::shown("memory_used", Unit::Bytes, "memory in use now", |it| Ok(it.memory.clone()?.used.into())),
    Field::shown("memory_free", Unit::Bytes, "memory that is free now", |it| Ok(it.memory.clone()?.free.into())),
    Field::shown("memory_clock", Unit::Hertz, "the memory's peak clock", |it| Ok(it.hertz(MemoryClock)?.into())),
    Field::shown("memory_bus", Unit::Bits, "the width of the memory bus", |it| it.number(BusWidth)),
    Field::shown("memory_bandwidth", Unit::BytesPerSecond, "memory_clock x 2 x memory_bus / 8", bandwidth),
    Field::shown("l2_cache", Unit::Bytes, "the L2 cache", |it| it.number(L2Cache)),
    Field::shown("ecc", Unit::Flag, "whether ECC is on", |it| it.flag(Ecc)),
    Field::shown("integrated", Unit::Flag, "whether it shares the system's memory", |it| it.flag(Integrated)),

    Field::shown("warp_size", Unit::Count, "threads in a warp", |it| it.number(WarpSize)),
    Field::shown("threads_per_sm", Unit::Count, "the most resident threads in an SM", |it| it.number(ThreadsPerSm)),
    Field::shown("blocks_per_sm", Unit::Count, "the most resident blocks in an SM", |it| it.number(BlocksPerSm)),
    Field::shown("threads_per_block", Unit::Count, "the most threads in a block", |it| it.number(ThreadsPerBlock)),
    Field::shown("block_x", Unit::Count, "the largest block, in x", |it| it.number(BlockX)),
    Field::shown("block_y", Unit::Count, "the largest block, in y", |it| it.number(BlockY)),
    Field::shown("block_z", Unit::Count, "the largest block, in z", |it| it.number(BlockZ)),
    Field::shown("grid_x", Unit::Count, "the largest grid, in x", |it| it.number(GridX)),
    Field::shown("grid_y", Unit::Count, "the largest grid, in y", |it| it.number(GridY)),
    Field::shown("grid_z", Unit::Count, "the largest grid, in z", |it| it.number(GridZ)),
    Field::shown("registers_per_sm", Unit::Count, "32-bit registers in an SM", |it| it.number(RegistersPerSm)),
    Field::shown("registers_per_block", Unit::Count, "the most registers for a block", |it| it.number(RegistersPerBlock)),
    Field::shown("shared_per_sm", Unit::Bytes, "shared memory in an SM", |it| it.number(SharedPerSm)),
    Field::shown("shared_per_block", Unit::Bytes, "the most shared memory for a block", |it| it.number(SharedPerBlock)),
    Field::shown("shared_per_block_optin", Unit::Bytes, "the same for a kernel that opts in", |it| it.number(SharedPerBlockOptIn)),
    Field::shown("constant_memory", Unit::Bytes, "constant memory", |it| it.number(ConstantMemory)),
    Field::shown("pitch", Unit::Bytes, "the largest pitch in a copy", |it| it.number(Pitch)),

    Field::shown("texture_alignment", Unit::Bytes, "the alignment that textures need", |it| it.number(TextureAlignment)),
    Field::shown("surface_alignment", Unit::Bytes, "the alignment that surfaces need", |it| it.count(SurfaceAlignment)),
    Field::shown("texture_1d_x", Unit::Count, "the largest 1D texture", |it| it.number(Texture1dX)),
    Field::shown("texture_2d_x", Unit::Count, "the largest 2D texture, in x", |it| it.number(Texture2dX)),
    Field::shown("texture_2d_y", Unit::Count, "the largest 2D texture, in y", |it| it.number(Texture2dY)),
    Field::shown("texture_3d_x", Unit::Count, "the largest 3D texture, in x", |it| it.number(Texture3dX)),
    Field::shown("texture_3d_y", Unit::Count, "the largest 3D texture, in y", |it| it.number(Texture3dY)),
    Field::shown("texture_3d_z", Unit::Count, "the largest 3D texture, in z", |it| it.number(Texture3dZ)),
    Field::shown("layered_1d_x", Unit::Count, "the largest layered 1D texture", |it| it.number(Layered1dX)),
    Field::shown("layered_1d_layers", Unit::Count, "its most layers", |it| it.number(Layered1dLayers)),
    Field::shown("layered_2d_x", Unit::Count, "the largest layered 2D texture, in x", |it| it.number(Layered2dX)),
    Field::shown("layered_2d_y", Unit::Count, "the largest layered 2D texture, in y", |it| it.number(Layered2dY)),
    Field::shown("layered_2d_layers", Unit::Count, "its most layers", |it| it.number(Layered2dLayers)),

    Field::shown("concurrent_kernels", Unit::Flag, "whether kernels can run side by side", |it| it.flag(ConcurrentKernels)),
    Field::shown("copy_engines", Unit::Count, "engines that copy while kernels run", |it| it.count(CopyEngines)),
    Field::shown("copy_overlap", Unit::Flag, "whether a copy and a kernel can overlap", |it| it.flag(CopyOverlap)),
    Field::shown("watchdog", Unit::Flag, "whether kernels have a time limit", |it| it.flag(Watchdog)),
    Field::shown("maps_host_memory", Unit::Flag, "whether it can map page-locked host memory", |it| it.flag(MapsHostMemory)),
    Field::shown("unified_addressing", Unit::Flag, "whether it shares the host's address space", |it| it.flag(UnifiedAddressing)),
    Field::shown("managed_memory", Unit::Flag, "whether it has managed memory", |it| it.flag(ManagedMemory)),
    Field::shown("preemption", Unit::Flag, "whether kernels can be preempted", |it| it.flag(Preemption)),
    Field::shown("cooperative_launch", Unit::Flag, "whether it has cooperative launches", |it| it.flag(CooperativeLaunch)),
];

type Fact = Result<Value<'static>>;

impl Subject {
    /// A size or a rate. A driver that does not know one says 0, as Thor's does for its clock.
    fn positive(&self, attribute: Attribute) -> Result<Option<u64>> {
        let value = self.gpu.attribute(attribute)?;
        Ok(value.filter(|&value| value > 0).map(u64::from))
    }

    fn number(&self, attribute: Attribute) -> Fact {
        Ok(self.positive(attribute)?.into())
    }

    /// A number of which 0 is a real value.
    fn count(&self, attribute: Attribute) -> Fact {
        Ok(self.gpu.attribute(attribute)?.into())
    }

    fn flag(&self, attribute: Attribute) -> Fact {
        let value = self.gpu.attribute(attribute)?;
        Ok(value.map(|value| value != 0).into())
    }

    fn hertz(&self, attribute: Attribute) -> Result<Option<u64>> {
        Ok(self.positive(attribute)?.map(|kilohertz| kilohertz * 1000))
    }

    fn design<T: Into<Value<'static>>>(&self, fact: fn(Capability) -> Option<T>) -> Fact {
        Ok(self.gpu.capability()?.and_then(fact).into())
    }

    fn total(&self, figure: fn(Memory) -> Option<Bytes>) -> Fact {
        match figure(self.memory.clone()?) {
            None => Ok(self.gpu.cuda_memory()?.into()),
            bytes => Ok(bytes.into()),
        }
    }

    /// `None` for a GPU in MIG mode that has no MIG device.
    fn sms(&self) -> Result<Option<u32>> {
        self.gpu.is_usable().then(|| self.gpu.sms()).transpose()
    }

    fn cores(&self) -> Result<Option<u64>> {
        self.sms()?.map_or(Ok(None), |sms| self.gpu.cores(sms))
    }
}

fn threads(it: &Subject) -> Fact {
    let threads = it.sms()?.map_or(Ok(None), |sms| it.gpu.threads(sms, None));
    Ok(threads?.into())
}

fn compute_mode(it: &Subject) -> Fact {
    const MODES: [&str; 4] = [
        "default",
        "exclusive_thread",
        "prohibited",
        "exclusive_process",
    ];
    let mode = it.gpu.attribute(ComputeMode)?;
    let name = mode.and_then(|mode| MODES.get(mode as usize));
    Ok(name.copied().into())
}

/// A fused multiply-add counts as two operations.
fn fp32_peak(it: &Subject) -> Fact {
    let both = it.cores()?.zip(it.hertz(Clock)?);
    Ok(both
        .and_then(|(cores, clock)| cores.checked_mul(clock * 2))
        .into())
}

/// Memory moves data on both edges of its clock.
fn bandwidth(it: &Subject) -> Fact {
    let both = it.positive(BusWidth)?.zip(it.hertz(MemoryClock)?);
    Ok(both
        .and_then(|(bits, clock)| Some(bits.checked_mul(clock * 2)? / 8))
        .into())
}
