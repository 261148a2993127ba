//! A context: this process's presence on a GPU, and the memory that it holds.

use cudarc::driver::result::{self, ctx, primary_ctx};
use cudarc::driver::sys::{self, CUcontext, CUctx_flags, CUdeviceptr, CUlimit};
use gputools_core::Result;
use gputools_core::units::Bytes;

use super::Device;
use super::api::{Failure, require};

/// Dropping it frees all that was allocated in it.
pub struct Context {
    pub(super) device: Device,
    handle: CUcontext,
}

// SAFETY: CUDA lets any thread use a context, and every method binds it first.
unsafe impl Send for Context {}
// SAFETY: as above; the driver locks a context itself.
unsafe impl Sync for Context {}

impl Context {
    pub(crate) fn open(device: Device) -> Result<Self> {
        require(&[
            "cuDevicePrimaryCtxRetain",
            "cuDevicePrimaryCtxRelease_v2",
            "cuCtxSetCurrent",
            "cuCtxSetLimit",
            "cuMemGetInfo_v2",
            "cuMemAlloc_v2",
        ])?;
        let sleep_when_waiting = CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC as u32;
        // SAFETY: the handle is a device's.
        let handle = unsafe {
            // On a driver that lacks this call, a wait spins where it could sleep, which does no other harm.
            if require(&["cuDevicePrimaryCtxSetFlags_v2"]).is_ok() {
                sys::cuDevicePrimaryCtxSetFlags_v2(device.handle, sleep_when_waiting);
            }
            primary_ctx::retain(device.handle)
        }
        .map_err(Failure::from)?;
        let context = Self { device, handle };
        context.bind()?;
        // Half of a context's memory is a stack for every thread that could run,
        // and our kernels need none. If the driver refuses, the context is just larger.
        let _ = ctx::set_limit(CUlimit::CU_LIMIT_STACK_SIZE, 0);
        Ok(context)
    }

    pub(super) fn bind(&self) -> Result<()> {
        // SAFETY: the context lives as long as self.
        Ok(unsafe { ctx::set_current(self.handle) }.map_err(Failure::from)?)
    }

    pub fn free_memory(&self) -> Result<Bytes> {
        self.bind()?;
        let (free, total) = result::mem_get_info().map_err(Failure::from)?;
        Ok(Bytes(free.min(total) as u64))
    }

    /// Takes plain device memory, which nvidia-smi shows under this process, and gives its address.
    /// Too little memory is [`Status::NoMemory`](gputools_core::Status::NoMemory).
    pub fn allocate(&self, size: Bytes) -> Result<CUdeviceptr> {
        self.bind()?;
        let size = size.0.try_into().unwrap_or(usize::MAX);
        // SAFETY: nothing reads the memory before it is set.
        Ok(unsafe { result::malloc_sync(size) }.map_err(Failure::from)?)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // If this fails, the driver frees the context when the process ends.
        // SAFETY: this gives up the one reference that `open` took.
        let _ = unsafe { primary_ctx::release(self.device.handle) };
    }
}
