//! NVML's GPM counters, which GPUs have from Hopper on.

use nvml_wrapper::Nvml;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::gpm::GpmSample;
use nvml_wrapper_sys::bindings as sys;

use super::{Device, explain, optional};
use crate::Result;

pub const SM_ACTIVE: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_SM_UTIL;
pub const OCCUPANCY: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_SM_OCCUPANCY;
pub const TENSOR: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_ANY_TENSOR_UTIL;
pub const DRAM: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_DRAM_BW_UTIL;

/// The counters at one moment.
pub struct Sample(GpmSample<'static>);

/// `None` if the GPU or the driver has no GPM, or refuses it to this device.
pub fn first_sample(device: &Device) -> Result<Option<Sample>> {
    // Dropping a sample panics in a library without this symbol.
    let can_free = device.board.nvml().lib().nvmlGpmSampleFree.is_ok();
    match can_free && optional(device.board.gpm_support())? == Some(true) {
        true => optional(take(device)),
        false => Ok(None),
    }
}

pub fn sample(device: &Device) -> Result<Sample> {
    take(device).map_err(explain)
}

fn take(device: &Device) -> Result<Sample, NvmlError> {
    let sample = match device.handle().gpm_sample() {
        // NVML's other way to the same counters goes through the whole GPU.
        Err(refusal @ (NvmlError::InvalidArg | NvmlError::NotSupported)) => {
            match device
                .instance()
                .ok()
                .flatten()
                .filter(|instance| instance.alone)
            {
                Some(instance) => device.board.gpm_mig_sample(instance.gpu_instance),
                None => Err(refusal),
            }
        }
        sample => sample,
    };
    sample.map(Sample)
}

/// Percentages between two samples; `None` for a metric that the GPU lacks. NaN passes through.
pub fn metrics<const N: usize>(
    from: &Sample,
    to: &Sample,
    ids: [u32; N],
) -> Result<[Option<f64>; N]> {
    /// The array in this request grows with each driver release. The spare
    /// room keeps a newer driver inside our memory.
    #[repr(C)]
    struct Roomy(sys::nvmlGpmMetricsGet_t, [sys::nvmlGpmMetric_t; 300]);

    let nvml: &Nvml = from.0.nvml();
    let get = nvml_sym(nvml.lib().nvmlGpmMetricsGet.as_ref()).map_err(explain)?;
    // SAFETY: all zeros is a valid request, and both samples outlive the call.
    let request = unsafe {
        let mut request: Roomy = std::mem::zeroed();
        request.0.version = sys::NVML_GPM_METRICS_GET_VERSION;
        request.0.numMetrics = N as u32;
        request.0.sample1 = from.0.handle();
        request.0.sample2 = to.0.handle();
        for (metric, id) in request.0.metrics.iter_mut().zip(ids) {
            metric.metricId = id;
        }
        nvml_try(get((&raw mut request).cast())).map_err(explain)?;
        request
    };
    Ok(std::array::from_fn(|index| {
        let metric = request.0.metrics.get(index)?;
        nvml_try(metric.nvmlReturn).ok().map(|()| metric.value)
    }))
}
