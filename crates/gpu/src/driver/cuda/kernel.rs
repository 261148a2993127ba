//! The kernels. They are PTX, which the driver compiles for whatever GPU it has.

use std::collections::VecDeque;
use std::ffi::{CStr, c_void};
use std::ptr;
use std::time::Duration;

use cudarc::driver::result::{self, event, function, module};
use cudarc::driver::sys::{CUevent, CUevent_flags, CUfunction, CUfunction_attribute};
use gputools_core::units::Bytes;
use gputools_core::{Error, Result};

use super::api::{Failure, require};
use super::{Attribute, Context};

const SPIN: &str = concat!(include_str!("spin.ptx"), "\0");
const STALL: &str = concat!(include_str!("stall.ptx"), "\0");
const CENSUS: &str = concat!(include_str!("census.ptx"), "\0");

/// A kernel of a bound context, and the shape in which it is launched.
struct Kernel {
    function: CUfunction,
    blocks: u32,
    threads: u32,
    shared: u32,
}

impl Kernel {
    fn load(ptx: &'static str, name: &CStr, blocks: u32, threads: u32) -> Result<Self> {
        require(&[
            "cuModuleLoadData",
            "cuModuleGetFunction",
            "cuFuncSetAttribute",
            "cuLaunchKernel",
            "cuEventCreate",
            "cuEventRecord",
            "cuEventSynchronize",
            "cuMemsetD8_v2",
            "cuMemcpyDtoH_v2",
        ])?;
        // SAFETY: the text ends in NUL, and the module lasts as long as its context.
        let function = unsafe {
            let module = module::load_data(ptx.as_ptr().cast()).map_err(Failure::from)?;
            module::get_function(module, name.into()).map_err(Failure::from)?
        };
        Ok(Self {
            function,
            blocks,
            threads,
            shared: 0,
        })
    }

    /// # Safety
    /// `arguments` must be the kernel's parameters, all of which have 64 bits.
    unsafe fn launch<const N: usize>(&self, mut arguments: [u64; N]) -> Result<()> {
        let mut pointers = arguments
            .each_mut()
            .map(|a| ptr::from_mut(a).cast::<c_void>());
        let (kernel, default_stream) = (self.function, ptr::null_mut());
        let (grid, block) = ((self.blocks, 1, 1), (self.threads, 1, 1));
        // SAFETY: the driver copies the arguments before it returns.
        let launched = unsafe {
            result::launch_kernel(
                kernel,
                grid,
                block,
                self.shared,
                default_stream,
                &mut pointers,
            )
        };
        Ok(launched.map_err(Failure::from)?)
    }
}

impl Context {
    fn limit(&self, attribute: Attribute) -> Result<u32> {
        let limit = self.device.attribute(attribute)?;
        limit.ok_or_else(|| Error::unavailable("CUDA does not state this GPU's limits"))
    }

    /// How many SMs its kernels can use. An MPS limit makes that fewer than the GPU has.
    pub fn sms(&self) -> Result<u32> {
        self.limit(Attribute::Sms)
    }

    /// The most threads that a kernel with this block size sees resident at once.
    pub fn count_resident(&self, block: u32) -> Result<u32> {
        /// Four times the blocks that any SM holds.
        const BLOCKS_PER_SM: u32 = 128;
        /// Far longer than a GPU takes to fill.
        const STAY_NANOSECONDS: u64 = 10_000_000;
        /// Another process's time slice can cut one count short.
        const TRIES: usize = 3;

        let tally = self.allocate(Bytes(16))?;
        let blocks = self.sms()?.saturating_mul(BLOCKS_PER_SM);
        let kernel = Kernel::load(CENSUS, c"census", blocks, block)?;
        let mut most = 0;
        for _ in 0..TRIES {
            let mut counts = [0u32; 4];
            // SAFETY: tally and counts have 16 bytes each, and census takes these
            // two parameters. The copy waits for the kernel.
            unsafe {
                result::memset_d8_sync(tally, 0, 16).map_err(Failure::from)?;
                kernel.launch([tally, STAY_NANOSECONDS])?;
                result::memcpy_dtoh_sync(&mut counts, tally).map_err(Failure::from)?;
            }
            let [_present, peak, ..] = counts;
            most = most.max(peak);
        }
        Ok(most)
    }
}

/// Keeps a number of SMs busy, one slice of time after another.
pub struct Spinner {
    kernel: Kernel,
    /// One event for each slice that may still be queued, oldest first.
    events: VecDeque<CUevent>,
    /// False on GPUs whose blocks cannot claim enough shared memory to have an SM each.
    pub is_exact: bool,
    context: Context,
}

// SAFETY: the handles belong to the context, which every method binds first.
unsafe impl Send for Spinner {}

impl Spinner {
    /// The most slices that are ever queued.
    const DEPTH: u32 = 4;

    /// With `stalls`, its kernels compute nothing.
    pub fn new(context: Context, sms: u32, stalls: bool) -> Result<Self> {
        context.bind()?;
        let (ptx, name) = if stalls {
            (STALL, c"stall")
        } else {
            (SPIN, c"spin")
        };
        let mut kernel = Kernel::load(ptx, name, sms, context.limit(Attribute::WarpSize)?)?;
        // With over half of an SM's shared memory each, no two blocks share an SM.
        let wanted = context.limit(Attribute::SharedPerSm)? / 2 + 1024;
        let plain = context.limit(Attribute::SharedPerBlock)?;
        let opt_in = context.device.attribute(Attribute::SharedPerBlockOptIn)?;
        kernel.shared = wanted.min(plain.max(opt_in.unwrap_or(0)));
        if kernel.shared > plain {
            let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            let bytes = kernel.shared.cast_signed();
            // SAFETY: the function belongs to the bound context.
            unsafe { function::set_function_attribute(kernel.function, limit, bytes) }
                .map_err(Failure::from)?;
        }
        let event = |_| event::create(CUevent_flags::CU_EVENT_BLOCKING_SYNC);
        let events: Result<_, _> = (0..Self::DEPTH).map(event).collect();
        Ok(Self {
            events: events.map_err(Failure::from)?,
            is_exact: kernel.shared == wanted,
            kernel,
            context,
        })
    }

    /// Adds a slice, first waiting for room in the queue.
    pub fn queue(&mut self, slice: Duration) -> Result<()> {
        self.context.bind()?;
        self.events.rotate_left(1.min(self.events.len()));
        let Some(&oldest) = self.events.back() else {
            return Ok(());
        };
        let nanoseconds = slice.as_nanos().try_into().unwrap_or(u64::MAX);
        // SAFETY: the event belongs to the bound context, and both kernels take this one parameter.
        unsafe {
            event::synchronize(oldest).map_err(Failure::from)?;
            self.kernel.launch([nanoseconds])?;
            event::record(oldest, ptr::null_mut()).map_err(Failure::from)?;
        }
        Ok(())
    }

    /// Waits until every slice has run.
    pub fn drain(&mut self) -> Result<()> {
        self.context.bind()?;
        for &queued in &self.events {
            // SAFETY: the event belongs to the bound context.
            unsafe { event::synchronize(queued) }.map_err(Failure::from)?;
        }
        Ok(())
    }
}
