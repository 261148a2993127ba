//! NVML. A handle is a GPU's number plus one, and above that a MIG slot plus one.

use std::sync::LazyLock;
use std::time::Instant;

use nvml_wrapper_sys::bindings as sys;

use crate::profile::{Subject, enter, find, gpus, machine};
use crate::{cuda, put_text};

const INVALID_ARGUMENT: i32 = 2;
const NOT_SUPPORTED: i32 = 3;
const NOT_FOUND: i32 = 6;

fn device(handle: usize) -> Result<Subject, i32> {
    enter(&name(handle & 0xffff))?;
    enter(&name(handle))
}

fn whole(handle: usize) -> Result<Subject, i32> {
    Some(device(handle)?)
        .filter(|gpu| !gpu.is_mig())
        .ok_or(INVALID_ARGUMENT)
}

fn mig(handle: usize) -> Result<Subject, i32> {
    Some(device(handle)?)
        .filter(Subject::is_mig)
        .ok_or(NOT_SUPPORTED)
}

/// Total, reserved and used.
fn memory(handle: usize) -> Result<(u64, u64, u64), i32> {
    let gpu = device(handle)?;
    match gpu.or("nvml_memory", true) {
        true => Ok((
            cuda::total(&gpu) + cuda::RESERVED,
            cuda::RESERVED,
            cuda::used(&gpu),
        )),
        false => Err(NOT_SUPPORTED),
    }
}

/// A device, and how often the counters had been refreshed.
type Sample = (usize, u128);

fn sample(handle: usize) -> Sample {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    // Not in step with the caller's first sample, as the real ones are not.
    (
        handle,
        (START.elapsed().as_millis() + 50) / machine().or("refresh_ms", 100),
    )
}

exports! {
    fn nvmlInit_v2() {}
    fn nvmlShutdown() {}
    fn nvmlDeviceGetCount_v2(count: *mut u32) { *count = gpus().len() as u32 }
    fn nvmlSystemGetDriverVersion(text: *mut u8, _size: u32) {
        put_text(text, &machine().or("driver", "580.178.04".to_string()))
    }
    fn nvmlSystemGetCudaDriverVersion_v2(version: *mut i32) { *version = 13000 }
    fn nvmlSystemGetCudaDriverVersion(version: *mut i32) { *version = 13000 }
    fn nvmlDeviceGetHandleByIndex_v2(index: u32, handle: *mut usize) {
        enter(&index.to_string())?;
        *handle = index as usize + 1
    }
    fn nvmlDeviceGetUUID(handle: usize, text: *mut u8, _size: u32) { put_text(text, &device(handle)?.uuid()) }
    fn nvmlDeviceGetName(handle: usize, text: *mut u8, _size: u32) { put_text(text, &device(handle)?.text("name")) }
    fn nvmlDeviceGetPciInfo_v3(handle: usize, pci: *mut sys::nvmlPciInfo_t) {
        *pci = std::mem::zeroed();
        (*pci).bus = whole(handle)?.bus()
    }
    fn nvmlDeviceGetCudaComputeCapability(handle: usize, major: *mut i32, minor: *mut i32) {
        (*major, *minor) = whole(handle)?.capability()
    }
    fn nvmlDeviceGetNumGpuCores(handle: usize, cores: *mut u32) {
        let gpu = whole(handle)?;
        *cores = gpu.or("cores", gpu.or("sms", 0) * 128)
    }
    fn nvmlDeviceGetMemoryInfo_v2(handle: usize, out: *mut sys::nvmlMemory_v2_t) {
        let (total, reserved, used) = memory(handle)?;
        ((*out).total, (*out).reserved, (*out).used, (*out).free) = (total, reserved, used, total - reserved - used)
    }
    fn nvmlDeviceGetMemoryInfo(handle: usize, out: *mut sys::nvmlMemory_t) {
        let (total, reserved, used) = memory(handle)?;
        *out = sys::nvmlMemory_t { total, free: total - reserved - used, used: reserved + used }
    }
    fn nvmlDeviceGetUtilizationRates(handle: usize, rates: *mut sys::nvmlUtilization_t) {
        let busy = whole(handle)?.or("active", 0.0) > 0.0;
        *rates = sys::nvmlUtilization_t { gpu: 100 * u32::from(busy), memory: 0 }
    }

    fn nvmlDeviceGetMigMode(handle: usize, current: *mut u32, pending: *mut u32) {
        *current = whole(handle)?.get("mig").ok_or(NOT_SUPPORTED)?;
        *pending = *current
    }
    fn nvmlDeviceGetMaxMigDeviceCount(_handle: usize, count: *mut u32) { *count = 7 }
    fn nvmlDeviceGetMigDeviceHandleByIndex(handle: usize, slot: u32, out: *mut usize) {
        enter(&find(&format!("{}:{slot}", whole(handle)?.name)).ok_or(NOT_FOUND)?.name)?;
        *out = handle | (slot as usize + 1) << 16
    }
    fn nvmlDeviceGetGpuInstanceId(handle: usize, id: *mut u32) { *id = mig(handle)?.or("gi", 0) }
    fn nvmlDeviceGetComputeInstanceId(handle: usize, id: *mut u32) { *id = mig(handle)?.or("ci", 0) }
    fn nvmlDeviceGetAttributes_v2(handle: usize, out: *mut sys::nvmlDeviceAttributes_t) {
        let device = mig(handle)?;
        *out = std::mem::zeroed();
        (*out).multiprocessorCount = device.or("sms", 0);
        (*out).computeInstanceSliceCount = 1;
        (*out).gpuInstanceSliceCount = if device.get::<u32>("ci").is_some() { 2 } else { 1 }
    }

    fn nvmlGpmQueryDeviceSupport(handle: usize, out: *mut sys::nvmlGpmSupport_t) {
        (*out).isSupportedDevice = (device(handle)?.capability().0 >= 9).into()
    }
    fn nvmlGpmSampleAlloc(out: *mut *mut Sample) { *out = Box::into_raw(Box::new((0, 0))) }
    fn nvmlGpmSampleFree(out: *mut Sample) { drop(Box::from_raw(out)) }
    fn nvmlGpmSampleGet(handle: usize, out: *mut Sample) {
        device(handle)?;
        *out = sample(handle)
    }
    fn nvmlGpmMigSampleGet(handle: usize, instance: u32, out: *mut Sample) {
        let devices = whole(handle)?.mig_devices();
        let device = devices.iter().find(|device| device.or("gi", 0) == instance).ok_or(NOT_FOUND)?;
        *out = sample(handle | usize::from(device.numbers().1) << 16)
    }
    fn nvmlGpmMetricsGet(request: *mut sys::nvmlGpmMetricsGet_t) {
        let request = &mut *request;
        let (from, to) = (*request.sample1.cast::<Sample>(), *request.sample2.cast::<Sample>());
        let active = find(&name(to.0)).unwrap().or("active", 0.0) * 100.0;
        for metric in &mut request.metrics[..request.numMetrics as usize] {
            metric.nvmlReturn = 0;
            // Between two refreshes, the real counters give success, 0, and NaN for DRAM.
            metric.value = match (metric.metricId, from.1 == to.1) {
                (10, true) => f64::NAN,
                (_, true) => 0.0,
                (2, _) => active,
                (id, _) => active / f64::from(id - 1),
            };
        }
    }
}

fn name(handle: usize) -> String {
    match handle >> 16 {
        0 => ((handle & 0xffff) - 1).to_string(),
        slot => format!("{}:{}", (handle & 0xffff) - 1, slot - 1),
    }
}
