//! NVML's GPM counters, which GPUs have from Hopper on.

use gputools_core::card::Uuid;
use gputools_core::{Error, Result};
use nvml_wrapper::Nvml;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::gpm::GpmSample;
use nvml_wrapper_sys::bindings as sys;

use super::{Device, explain, optional};

pub const BUSY: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_GRAPHICS_UTIL;
pub const SM_ACTIVE: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_SM_UTIL;
pub const OCCUPANCY: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_SM_OCCUPANCY;
pub const TENSOR: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_ANY_TENSOR_UTIL;
pub const INTEGER: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_INTEGER_UTIL;
pub const FP16: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_FP16_UTIL;
pub const FP32: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_FP32_UTIL;
pub const FP64: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_FP64_UTIL;
pub const DRAM: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_DRAM_BW_UTIL;
pub const PCIE_TX: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_PCIE_TX_PER_SEC;
pub const PCIE_RX: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_PCIE_RX_PER_SEC;
pub const NVLINK_RX: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC;
pub const NVLINK_TX: u32 = sys::nvmlGpmMetricId_t_NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC;

/// The counters at one moment.
pub struct Sample(GpmSample<'static>);

/// A device's counters, and the call that reaches them.
pub struct Counters {
    device: Device,
    gpu_instance: Option<u32>,
}

impl Counters {
    /// The inner error tells why GPM does not serve the GPU, though DCGM might. The outer one is for a GPU
    /// that no source could read.
    pub fn open(device: &Device) -> Result<Result<Self>> {
        // Dropping a sample panics in a library without this symbol.
        let can_free = device.board.nvml().lib().nvmlGpmSampleFree.is_ok();
        // Only a sample tells whether GPM works. An H200 gives true samples while it calls its GPM stream disabled.
        let opened = match device.board.gpm_support() {
            Ok(true) if can_free => Self::reach(device),
            Ok(_) => Err(NvmlError::NotSupported),
            Err(error) => Err(error),
        };
        match opened {
            Err(error @ (NvmlError::GpuLost | NvmlError::ResetRequired)) => Err(explain(error)),
            opened => Ok(opened.map_err(refusal)),
        }
    }

    /// Finds the handle to sample, as DCGM does: a GPU instance is sampled through its GPU, and
    /// anything else through its own handle.
    fn reach(device: &Device) -> Result<Self, NvmlError> {
        let through = |gpu_instance| {
            let device = device.clone();
            let counters = Self {
                device,
                gpu_instance,
            };
            counters.take().map(|_| counters)
        };
        match device.instance().ok().flatten() {
            // A container may be refused access to the whole GPU, and still have access to its own MIG device.
            Some(part) if part.alone => through(Some(part.gpu_instance)).or_else(|_| through(None)),
            _ => through(None),
        }
    }

    pub fn sample(&self) -> Result<Sample> {
        self.take().map_err(failure)
    }

    fn take(&self) -> Result<Sample, NvmlError> {
        match self.gpu_instance {
            Some(instance) => self.device.board.gpm_mig_sample(instance).map(Sample),
            None => self.device.handle().gpm_sample().map(Sample),
        }
    }

    /// Takes fresh handles, as are needed after a reset.
    pub fn reopen(&mut self, uuid: Option<&Uuid>) {
        if let Some(device) = self.device.reopen(uuid) {
            self.device = device;
        }
    }
}

fn refusal(error: NvmlError) -> Error {
    match error {
        NvmlError::NoPermission => {
            Error::unavailable("the driver denies this user the GPM counters")
        }
        NvmlError::NoData => Error::unavailable(
            "the GPM counters have no data, as on a vGPU that is part of a card, or whose host has not enabled the GPM stream",
        ),
        error => match optional::<()>(Err(error)) {
            Ok(_) => Error::unavailable(
                "no GPM counters, which need Hopper or newer and driver 520 or newer",
            ),
            Err(error) => error.about("cannot read the GPM counters"),
        },
    }
}

fn failure(error: NvmlError) -> Error {
    match error {
        NvmlError::NoPermission | NvmlError::NoData => refusal(error),
        error => explain(error),
    }
}

/// Percentages, or MiB a second, between two samples; `None` for a metric that the GPU lacks. NaN passes through.
pub fn metrics(from: &Sample, to: &Sample, ids: &[u32]) -> Result<Vec<Option<f64>>> {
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
        request.0.numMetrics = ids.len() as u32;
        request.0.sample1 = from.0.handle();
        request.0.sample2 = to.0.handle();
        for (metric, &id) in request.0.metrics.iter_mut().zip(ids) {
            metric.metricId = id;
        }
        nvml_try(get((&raw mut request).cast())).map_err(failure)?;
        request
    };
    let value =
        |metric: &sys::nvmlGpmMetric_t| nvml_try(metric.nvmlReturn).ok().map(|()| metric.value);
    let asked = request.0.metrics.iter().take(ids.len());
    Ok(asked.map(value).collect())
}
