//! The processes that have a context on a GPU.

use gputools_core::Result;
use gputools_core::units::Bytes;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings as sys;

use super::{Device, optional};

#[derive(Clone, Copy)]
pub enum List {
    Compute,
    Graphics,
    Mps,
}

/// A pid, and its memory.
type Listed = (u32, Option<Bytes>);

impl Device {
    /// The pids that the driver has seen at work in the ten seconds that it remembers. Every 200 ms it names one, and
    /// gives that one the whole card's utilization, so its figures are no shares. `None` if it does not tell, as under MIG.
    pub fn working_processes(&self) -> Result<Option<Vec<u32>>> {
        const ROOM: usize = 1024;
        let read = || {
            let get = nvml_sym(
                self.handle()
                    .nvml()
                    .lib()
                    .nvmlDeviceGetProcessUtilization
                    .as_ref(),
            )?;
            // SAFETY: a sample holds only integers.
            let none: sys::nvmlProcessUtilizationSample_t = unsafe { std::mem::zeroed() };
            let (mut samples, mut count) = (vec![none; ROOM], ROOM as u32);
            // SAFETY: the handle is NVML's own, and the array has as many elements as the call is told.
            match nvml_try(unsafe {
                get(self.handle().handle(), samples.as_mut_ptr(), &mut count, 0)
            }) {
                Err(NvmlError::NotFound) => Ok(Vec::new()),
                result => result.map(|()| {
                    samples
                        .iter()
                        .take(count as usize)
                        .map(|sample| sample.pid)
                        .collect()
                }),
            }
        };
        optional(read())
    }

    /// `None` if the driver does not tell.
    pub fn processes(&self, list: List) -> Result<Option<Vec<Listed>>> {
        const MOST: usize = 1 << 16;
        let lib = self.handle().nvml().lib();
        // The older and the newer call take the same array, except that the first releases of driver
        // 535 changed it for the newer. So the older is tried first.
        let (older, newer) = match list {
            List::Compute => (
                &lib.nvmlDeviceGetComputeRunningProcesses_v2,
                &lib.nvmlDeviceGetComputeRunningProcesses_v3,
            ),
            List::Graphics => (
                &lib.nvmlDeviceGetGraphicsRunningProcesses_v2,
                &lib.nvmlDeviceGetGraphicsRunningProcesses_v3,
            ),
            List::Mps => (
                &lib.nvmlDeviceGetMPSComputeRunningProcesses_v2,
                &lib.nvmlDeviceGetMPSComputeRunningProcesses_v3,
            ),
        };
        let read = |room: usize| {
            let get = nvml_sym(older.as_ref().or(newer.as_ref()))?;
            let none = sys::nvmlProcessInfo_t {
                pid: 0,
                usedGpuMemory: 0,
                gpuInstanceId: 0,
                computeInstanceId: 0,
            };
            let (mut all, mut count) = (vec![none; room], room as u32);
            // SAFETY: the handle is NVML's own, and the array has as many elements as the call is told.
            nvml_try(unsafe { get(self.handle().handle(), &mut count, all.as_mut_ptr()) })?;
            let known = |bytes| (bytes != u64::MAX).then_some(Bytes(bytes));
            let listed = |one: &sys::nvmlProcessInfo_t| (one.pid, known(one.usedGpuMemory));
            Ok(all.iter().take(count as usize).map(listed).collect())
        };
        let mut room = 64;
        loop {
            match read(room) {
                Err(NvmlError::InsufficientSize(_)) if room < MOST => room *= 4,
                result => return optional(result),
            }
        }
    }
}
