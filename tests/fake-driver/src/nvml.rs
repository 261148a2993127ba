//! NVML. A handle is a GPU's number plus one, and above that a MIG slot plus one.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use nvml_wrapper_sys::bindings as sys;

use crate::counters::{self, Counts};
use crate::profile::{Subject, enter, find, gpus, machine, tally};
use crate::{cuda, processes, put_text};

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
    tally("memory");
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

/// A device, and its counters as of their last refresh.
type Sample = (usize, Counts);

fn sample(handle: usize) -> Sample {
    static START: LazyLock<(Instant, i64)> = LazyLock::new(|| (Instant::now(), counters::now()));
    /// By device: up to when it has counted, and what.
    static COUNTED: Mutex<BTreeMap<usize, (i64, Counts)>> = Mutex::new(BTreeMap::new());
    let mut counted = COUNTED.lock().unwrap();
    // Not in step with the caller's first sample, as the real ones are not.
    let (period, phase) = (machine().or("refresh_ms", 100) * 1000, 50_000);
    let refreshes = (START.0.elapsed().as_micros() as i64 + phase) / period;
    let refreshed = START.1 - phase + refreshes * period;
    let (until, counts) = counted
        .entry(handle)
        .or_insert((refreshed, Counts::default()));
    if refreshed > *until {
        counts.add(&find(&name(handle)).unwrap(), *until, refreshed);
        *until = refreshed;
    }
    (handle, *counts)
}

/// `None` for a metric that the device lacks.
fn metric(device: &Subject, id: u32, counts: Counts) -> Option<f64> {
    tally(&format!("metric {id}"));
    match device.get(&format!("metric{id}")) {
        _ if device.text(&format!("metric{id}")) == "none" => None,
        Some(fixed) => Some(fixed),
        None if counts.micros > 0.0 => Some(counts.metric(id)),
        // Between two refreshes, the real counters give success, 0, and NaN for DRAM.
        None => Some(if id == 10 { f64::NAN } else { 0.0 }),
    }
}

fn throttle(handle: usize) -> Result<u64, i32> {
    let gpu = discrete(handle)?;
    Ok(gpu.or("throttle", (Counts::lately(&gpu).mhz() < 400.0).into()))
}

/// A Jetson's NVML has no sensors and no PCI address.
fn discrete(handle: usize) -> Result<Subject, i32> {
    Some(whole(handle)?)
        .filter(|gpu| !gpu.or("jetson", false))
        .ok_or(NOT_SUPPORTED)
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
    fn nvmlDeviceGetUUID(handle: usize, text: *mut u8, _size: u32) {
        let gpu = device(handle)?;
        put_text(text, &gpu.uuid()[if gpu.or("jetson", false) { 4 } else { 0 }..])
    }
    fn nvmlDeviceGetName(handle: usize, text: *mut u8, _size: u32) {
        let gpu = device(handle)?;
        put_text(text, &gpu.text("name"));
        if gpu.or("garbled", false) {
            *text = 0xf8
        }
    }
    fn nvmlDeviceGetPciInfo_v3(handle: usize, pci: *mut sys::nvmlPciInfo_t) {
        *pci = std::mem::zeroed();
        (*pci).bus = discrete(handle)?.bus()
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
        let busy = Counts::lately(&discrete(handle)?).metric(1);
        *rates = sys::nvmlUtilization_t { gpu: busy.round() as u32, memory: 0 }
    }
    fn nvmlDeviceGetMinorNumber(handle: usize, minor: *mut u32) {
        let gpu = whole(handle)?;
        *minor = gpu.or("minor", gpu.numbers().0.into())
    }
    fn nvmlDeviceGetComputeMode(handle: usize, mode: *mut u32) { *mode = whole(handle)?.or("compute_mode", 0) }
    fn nvmlDeviceGetTemperature(handle: usize, _sensor: u32, celsius: *mut u32) { *celsius = discrete(handle)?.or("celsius", 41) }
    fn nvmlDeviceGetTemperatureV(handle: usize, request: *mut sys::nvmlTemperature_t) {
        (*request).temperature = ((*request).version == 0x0100_000c).then_some(discrete(handle)?.or("celsius", 41)).ok_or(25)?
    }
    fn nvmlDeviceGetCurrentClocksEventReasons(handle: usize, reasons: *mut u64) { *reasons = throttle(handle)? }
    fn nvmlDeviceGetClockInfo(handle: usize, _clock: u32, mhz: *mut u32) {
        *mhz = Counts::lately(&discrete(handle)?).mhz().round() as u32
    }
    fn nvmlDeviceGetCurrentClocksThrottleReasons(handle: usize, reasons: *mut u64) { *reasons = throttle(handle)? }
    fn nvmlDeviceGetPowerUsage(handle: usize, milliwatts: *mut u32) {
        *milliwatts = (Counts::lately(&discrete(handle)?).watts() * 1e3).round() as u32
    }
    fn nvmlDeviceGetSamples(handle: usize, sampled: u32, _since: u64, kind: *mut u32, count: *mut u32, out: *mut sys::nvmlSample_t) {
        // Power, or the percentage of the video encoder or decoder, every 20 ms.
        let (gpu, now) = (discrete(handle)?, counters::now());
        (*kind, *count) = (1, if out.is_null() { 120 } else { 120.min(*count) });
        for index in (0..*count as usize).filter(|_| !out.is_null()) {
            let time = now - 20_000 * (*count as usize - 1 - index) as i64;
            let value = match sampled {
                sys::nvmlSamplingType_enum_NVML_ENC_UTILIZATION_SAMPLES => gpu.or("encoder", 0.0),
                sys::nvmlSamplingType_enum_NVML_DEC_UTILIZATION_SAMPLES => gpu.or("decoder", 0.0),
                _ => Counts::between(&gpu, time - 20_000, time).watts() * 1e3,
            };
            *out.add(index) = sys::nvmlSample_t { timeStamp: time as u64, sampleValue: sys::nvmlValue_t { uiVal: value.round() as u32 } }
        }
    }

    fn nvmlDeviceGetProcessUtilization(handle: usize, out: *mut sys::nvmlProcessUtilizationSample_t, count: *mut u32, _since: u64) {
        let named = discrete(handle).map_err(|_| NOT_SUPPORTED)?.get::<String>("named").ok_or(NOT_FOUND)?;
        *count = named.split(',').count() as u32;
        named.split(',').enumerate().for_each(|(index, pid)| (*out.add(index)).pid = pid.parse().unwrap())
    }
    fn nvmlDeviceGetComputeRunningProcesses_v2(handle: usize, count: *mut u32, out: *mut sys::nvmlProcessInfo_t) {
        processes::list(&device(handle)?, "cm", count, out)?
    }
    fn nvmlDeviceGetMPSComputeRunningProcesses_v2(handle: usize, count: *mut u32, out: *mut sys::nvmlProcessInfo_t) {
        processes::list(&device(handle)?, "m", count, out)?
    }
    fn nvmlDeviceGetGraphicsRunningProcesses_v3(handle: usize, count: *mut u32, out: *mut sys::nvmlProcessInfo_t) {
        processes::list(&device(handle)?, "g", count, out)?
    }

    fn nvmlDeviceGetGpuInstanceProfileInfoV(handle: usize, number: u32, out: *mut sys::nvmlGpuInstanceProfileInfo_v2_t) {
        let profiles = whole(handle)?.text("profiles");
        let parts: Vec<_> = profiles.split_terminator(',').nth(number as usize).ok_or(NOT_SUPPORTED)?.split(':').collect();
        put_text((*out).name.as_mut_ptr().cast(), &format!("MIG {}", parts[0]));
        let number = |index: usize| parts[index].parse::<u32>().unwrap();
        ((*out).instanceCount, (*out).multiprocessorCount, (*out).memorySizeMB) = (number(1), number(2), number(3).into())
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
    fn nvmlGpmSampleAlloc(out: *mut *mut Sample) { *out = Box::into_raw(Box::new((0, Counts::default()))) }
    fn nvmlGpmSampleFree(out: *mut Sample) { drop(Box::from_raw(out)) }
    fn nvmlGpmSampleGet(handle: usize, out: *mut Sample) {
        device(handle)?;
        tally("sample");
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
        let device = find(&name(to.0)).unwrap();
        for wanted in &mut request.metrics[..request.numMetrics as usize] {
            let value = metric(&device, wanted.metricId, to.1 - from.1);
            (wanted.nvmlReturn, wanted.value) = value.map_or((NOT_SUPPORTED as u32, 0.0), |value| (0, value));
        }
    }
}

fn name(handle: usize) -> String {
    match handle >> 16 {
        0 => ((handle & 0xffff) - 1).to_string(),
        slot => format!("{}:{}", (handle & 0xffff) - 1, slot - 1),
    }
}
