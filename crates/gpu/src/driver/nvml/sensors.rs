//! What NVML measures without GPM. A MIG device has its GPU's temperature and
//! clock, and no power or utilization of its own.

use std::time::Duration;

use gputools_core::Result;
use nvml_wrapper::enum_wrappers::device::{Clock, ComputeMode, TemperatureSensor};
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings as sys;

use super::{Device, optional};

impl Device {
    /// nvidia-smi's utilization, as a ratio over the driver's own latest period.
    pub fn utilization(&self) -> Result<Option<f64>> {
        let rates = optional(self.handle().utilization_rates())?;
        Ok(rates.map(|rates| f64::from(rates.gpu) / 100.0))
    }

    /// How many processes its compute mode admits, if that sets a limit.
    pub fn most_holders(&self) -> Result<Option<usize>> {
        Ok(match optional(self.handle().compute_mode())? {
            Some(ComputeMode::Prohibited) => Some(0),
            Some(ComputeMode::ExclusiveProcess | ComputeMode::ExclusiveThread) => Some(1),
            _ => None,
        })
    }

    /// NVML 13 deprecates the older call, which is the only one that old drivers have.
    pub fn celsius(&self) -> Result<Option<u32>> {
        let Ok(get) = &self.board.nvml().lib().nvmlDeviceGetTemperatureV else {
            return optional(self.board.temperature(TemperatureSensor::Gpu));
        };
        let mut request = sys::nvmlTemperature_t {
            version: size_of::<sys::nvmlTemperature_t>() as u32 | 1 << 24,
            sensorType: TemperatureSensor::Gpu.as_c(),
            temperature: 0,
        };
        // SAFETY: the handle is NVML's own, and the request has its size and version.
        let result = nvml_try(unsafe { get(self.board.handle(), &mut request) });
        Ok(optional(result)?.and_then(|()| request.temperature.try_into().ok()))
    }

    /// The SMs' clock. A driver that does not know it says 0.
    pub fn hertz(&self) -> Result<Option<f64>> {
        let megahertz = optional(self.board.clock_info(Clock::SM))?;
        Ok(megahertz
            .filter(|&clock| clock > 0)
            .map(|clock| f64::from(clock) * 1e6))
    }

    /// The bits of `nvmlClocksEventReasons`, also those that nvml-wrapper would drop as unknown.
    pub fn throttle_reasons(&self) -> Result<Option<u64>> {
        let read = || {
            let lib = self.board.nvml().lib();
            let (new, old) = (
                &lib.nvmlDeviceGetCurrentClocksEventReasons,
                &lib.nvmlDeviceGetCurrentClocksThrottleReasons,
            );
            let get = nvml_sym(new.as_ref().or(old.as_ref()))?;
            let mut bits = 0;
            // SAFETY: the handle is NVML's own, and the call writes one integer.
            nvml_try(unsafe { get(self.board.handle(), &mut bits) }).map(|()| bits)
        };
        optional(read())
    }

    /// The mean power of a whole GPU.
    pub fn watts(&self, span: Duration) -> Result<Option<f64>> {
        self.mig
            .as_ref()
            .map_or_else(|| self.board_watts(span), |_| Ok(None))
    }

    /// The mean power of the card that a MIG device is part of. A container may be refused that.
    pub fn card_watts(&self, span: Duration) -> Result<Option<f64>> {
        Ok(self.mig.as_ref().and_then(|_| self.board_watts(span).ok()?))
    }

    /// The mean power over the last `span`, from the two seconds of samples that the driver keeps. The
    /// driver's current power figure lags by half a second from Ampere on, and its energy counter is
    /// slow to read and moves in steps of 100 ms.
    fn board_watts(&self, span: Duration) -> Result<Option<f64>> {
        let milliwatts =
            match self.sampled_mean(sys::nvmlSamplingType_enum_NVML_TOTAL_POWER_SAMPLES, span)? {
                None => optional(self.board.power_usage())?.map(f64::from),
                mean => mean,
            };
        Ok(milliwatts
            .filter(|&power| power > 0.0)
            .map(|power| power / 1e3))
    }

    /// The utilization of the video encoder or decoder over the last `span`, whichever is greater. The driver keeps 14
    /// seconds of samples. They cost 1.4 ms to fetch, and so does its figure for the moment.
    pub fn video(&self, span: Duration) -> Result<Option<f64>> {
        if self.mig.is_some() {
            return Ok(None);
        }
        let encoder = self.sampled_mean(
            sys::nvmlSamplingType_enum_NVML_ENC_UTILIZATION_SAMPLES,
            span,
        )?;
        let decoder = self.sampled_mean(
            sys::nvmlSamplingType_enum_NVML_DEC_UTILIZATION_SAMPLES,
            span,
        )?;
        Ok(encoder
            .into_iter()
            .chain(decoder)
            .reduce(f64::max)
            .map(|percent| percent / 100.0))
    }

    /// The mean of the driver's samples of one kind within the last `span`.
    fn sampled_mean(&self, kind: sys::nvmlSamplingType_t, span: Duration) -> Result<Option<f64>> {
        let samples = optional(self.samples(kind))?.unwrap_or_default();
        let newest = samples.iter().map(|&(time, _)| time).max().unwrap_or(0);
        let recent = samples
            .iter()
            .filter(|&&(time, _)| u128::from(newest - time) < span.as_micros());
        let (sum, count) = recent.fold((0.0, 0.0), |(sum, count), &(_, value)| {
            (sum + f64::from(value), count + 1.0)
        });
        Ok((count > 0.0).then(|| sum / count))
    }

    /// The driver's samples of one kind, each behind its microseconds. nvml-wrapper would need two calls for them.
    fn samples(&self, kind: sys::nvmlSamplingType_t) -> Result<Vec<(u64, u32)>, NvmlError> {
        const ROOM: usize = 512;
        let get = nvml_sym(self.board.nvml().lib().nvmlDeviceGetSamples.as_ref())?;
        let (mut value_type, mut count) = (0, ROOM as u32);
        // SAFETY: the handle is NVML's own, and the array holds as many samples as the
        // call is told. They hold only integers, and those of power and of utilization are unsigned.
        unsafe {
            let mut samples: [sys::nvmlSample_t; ROOM] = std::mem::zeroed();
            let (handle, room) = (self.board.handle(), samples.as_mut_ptr());
            nvml_try(get(handle, kind, 0, &mut value_type, &mut count, room))?;
            let filled = samples.iter().take(count as usize);
            Ok(filled
                .map(|sample| (sample.timeStamp, sample.sampleValue.uiVal))
                .collect())
        }
    }
}
