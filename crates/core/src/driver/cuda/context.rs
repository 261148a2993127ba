//! A context: this process's presence on a GPU, and the memory that it holds.

use std::ptr;

use cudarc::driver::sys::{CUcontext, CUctx_flags, CUdeviceptr, CUlimit};

use super::Device;
use super::api::call;
use crate::Result;
use crate::units::Bytes;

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
        let mut handle = ptr::null_mut();
        let sleep_when_waiting = CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC as u32;
        // SAFETY: the pointer is to a live handle.
        unsafe {
            // A driver without this call only spins where it could sleep.
            let _ = call!(cuDevicePrimaryCtxSetFlags_v2(
                device.handle,
                sleep_when_waiting
            ));
            call!(cuDevicePrimaryCtxRetain(&mut handle, device.handle))?;
        }
        let context = Self { device, handle };
        context.bind()?;
        // Half of a context's memory is a stack for every thread that could run,
        // and our kernels need none. If the driver refuses, the context is just larger.
        // SAFETY: the call takes no pointer.
        let _ = unsafe { call!(cuCtxSetLimit(CUlimit::CU_LIMIT_STACK_SIZE, 0)) };
        Ok(context)
    }

    pub(super) fn bind(&self) -> Result<()> {
        // SAFETY: the context lives as long as self.
        Ok(unsafe { call!(cuCtxSetCurrent(self.handle)) }?)
    }

    pub fn free_memory(&self) -> Result<Bytes> {
        self.bind()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to live integers.
        unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(Bytes(free.min(total) as u64))
    }

    /// Takes plain device memory, which nvidia-smi shows under this process.
    /// Too little memory is [`Status::NoMemory`](crate::Status::NoMemory).
    pub fn allocate(&self, size: Bytes) -> Result<()> {
        self.address_of_new(size).map(drop)
    }

    pub(super) fn address_of_new(&self, size: Bytes) -> Result<CUdeviceptr> {
        self.bind()?;
        let mut address = 0;
        let size = size.0.try_into().unwrap_or(usize::MAX);
        // SAFETY: the pointer is to a live integer.
        unsafe { call!(cuMemAlloc_v2(&mut address, size)) }?;
        Ok(address)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // If this fails, the driver frees the context when the process ends.
        // SAFETY: this gives up the one reference that `open` took.
        let _ = unsafe { call!(cuDevicePrimaryCtxRelease_v2(self.device.handle)) };
    }
}
