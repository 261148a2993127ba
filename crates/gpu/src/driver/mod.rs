//! One module for each library. All of them load at run time, on first use.

pub mod cpu_clock;
pub mod cuda;
pub mod dcgm;
pub mod nvml;
pub mod opencl;

/// A C string in a buffer, which need be neither terminated nor UTF-8.
pub fn text(buffer: &[u8]) -> String {
    let bytes = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(bytes).trim().into()
}

const MISMATCH: &str = "driver/library version mismatch: the NVIDIA libraries and the \
                        loaded kernel module differ; reboot, or reload the nvidia modules";
